import numpy as np
import pytest
from scipy import sparse

import neurocomp as nc
from identity import assert_identical
from support import needs_lava, one_layer, random_spikes

leaky = nc.neurons.leaky


def test_a_circuit_is_the_snntorch_model():
    weights, x = np.random.default_rng(0).normal(0.1, 0.3, (6, 20)), random_spikes(0, 80, 3, 20)
    circuit = nc.Circuit()
    cells = circuit.population("cells", 6, leaky(0.9, reset="subtract"), bias=0.05)
    circuit.connect(circuit.input("x", 20), cells, weights)
    model = one_layer(weights, np.full(6, 0.05), reset="subtract", reset_delay=False)
    assert np.array_equal(nc.run(circuit.build(), x).output, nc.run(model.network(), x).output)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_each_synapse_can_have_its_own_delay(form):
    circuit, delays = nc.Circuit(), np.array([[0, 4], [7, 4], [1, 0]])
    cells = circuit.population("cells", 3, leaky(0.0))
    circuit.connect(circuit.input("x", 2), cells, form(np.full((3, 2), 2.0)), delay=form(delays))
    x = np.zeros((12, 2, 2))
    x[1] = np.eye(2)
    for model in (circuit.build(), nc.compile(circuit.build(), "loihi1")):
        assert np.array_equal(nc.run(model, x).output.argmax(axis=0).T, 1 + delays)


def test_a_second_set_of_delayed_synapses_adds_to_the_first():
    circuit = nc.Circuit()
    ends = circuit.input("x", 2), circuit.population("cells", 1, leaky())
    names = [circuit.connect(*ends, [[w, w]], delay=[[1, 2]]) for w in (0.5, -0.25)]
    found = {c.name: c.weights.tolist() for c in circuit.build().connections}
    assert found == {
        f"{n}@{d}": [w] for n, w in zip(names, (0.5, -0.25), strict=True) for d in (1, 2)
    }
    with pytest.raises(nc.NeurocompError, match="is taken"):
        circuit.connect(*ends, [[1, 1]], delay=[[1, 2]], name=names[0])


def test_sparse_weights_are_listed_by_target_and_then_by_source():
    circuit, weights = nc.Circuit(), sparse.csr_array(([3.0, 1.0], [2, 0], [0, 2]), (1, 3))
    circuit.connect(circuit.input("x", 3), circuit.population("cells", 1, leaky()), weights)
    assert circuit.build().connections[0].weights.tolist() == [1, 3]


@pytest.mark.parametrize("is_declared", [False, True])
def test_a_factor_may_be_the_only_input(is_declared):
    circuit, rule = nc.Circuit(), nc.rules.reward_modulated()
    if is_declared:
        circuit.input("reward", 1)
    pacer = circuit.population("pacer", 1, leaky(), bias=0.4)
    circuit.connect(pacer, circuit.population("cell", 1, leaky()), [[0.6]], name="w", rule=rule)
    network, x = circuit.build(), np.full((60, 1, 1), 0.5)
    rewarded, punished = (nc.run(network, r, learn=True).weights["w"].item() for r in (x, -x))
    assert rewarded > 0.6 > punished
    # Which takes the rule's limits for its format, and not binary spikes.
    assert nc.run(nc.compile(network), -x).output.any()


def balanced(target):
    """Sparse excitation and inhibition, with the rule of Vogels and others on the latter."""
    rng, circuit = np.random.default_rng(0), nc.Circuit()
    sizes = {circuit.input("x", 100): 100}
    for name, size in (("e", 160), ("i", 40)):
        sizes[circuit.population(name, size, nc.neurons.refractory(0.9, noise=0.05))] = size
    for source, weight in (("x", 0.25), ("e", 0.02), ("i", -0.02)):
        for end in "ei":
            weights = sparse.csr_array(weight * (rng.random((sizes[end], sizes[source])) < 0.2))
            rule = nc.rules.inhibitory(0.002, target, 10) if (source, end) == ("i", "e") else None
            circuit.connect(source, end, weights, delay=2 * (source != "x"), rule=rule)
    circuit.output("e")
    return circuit.build()


@pytest.mark.parametrize("target", [0.02, 0.05])
def test_inhibition_learns_its_target_rate_through_nir_and_on_the_chip(target, tmp_path):
    notes = balanced(target).write_nir(tmp_path / "net.nir")
    assert "e would follow LIF's equations, not refractory's" in notes
    network, x = nc.read_nir(tmp_path / "net.nir"), random_spikes(0, 6000, 1, 100, 0.05)
    assert nc.run(network, x).output.mean() > 2 * target
    for model in (network, program := nc.compile(network, calibration=x)):
        assert nc.run(model, x, learn=True).output[4000:].mean() == pytest.approx(target, rel=0.15)
    counts = nc.estimate(program, x[:500], learn=True).counts
    assert counts["e"]["plasticity updates"] > 0 == counts["i"]["plasticity updates"]


@needs_lava
def test_such_a_circuit_runs_in_lava():
    x = random_spikes(0, 100, 2, 100, 0.05)
    assert_identical(nc.compile(balanced(0.02), calibration=x), x, learn=True)


def test_a_population_may_run_on_its_bias_alone():
    circuit = nc.Circuit()
    circuit.input("x", 1)
    circuit.population("cells", 1, leaky(1.0), bias=0.3)
    for model in (circuit.build(), nc.compile(circuit.build())):
        assert nc.run(model, np.ones((40, 1, 1))).output.sum() == 10


ONES = np.ones((3, 3))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda c: c.connect("x", "cell", ONES), "Did you mean 'cells'"),
        (lambda c: c.connect("cells", "x", ONES), "unknown population 'x'"),
        (lambda c: c.connect("x", "cells", ONES), r"expected \[target, source\], \[3, 2\]"),
        (lambda c: c.connect("cells", "cells", ONES), "cells -> cells: a loop needs a delay"),
        (lambda c: c.connect("cells", "cells", ONES, delay=1.5), "delay is a whole number"),
        (lambda c: c.connect("cells", "cells", ONES, delay=-ONES), "delays are whole steps"),
        (lambda c: c.connect("cells", "cells", ONES, delays=1), "delays is no argument"),
        (lambda c: c.connect("cells", "cells", ONES * np.nan, delay=1), "NaN"),
        (lambda c: c.connect("cells", "cells", ONES, rule=nc.rules.stdp), "a rule is one from"),
        (
            lambda c: c.connect(
                "cells", "cells", ONES, delay=1, rule=nc.rules.delta(), factors={"target": "x"}
            ),
            "target takes 3 values, but x has 2",
        ),
        (
            lambda c: c.connect(
                "cells", "cells", ONES, delay=1, rule=nc.rules.stdp(), signal="membrane"
            ),
            "its rule needs spikes",
        ),
        (lambda c: c.population("x", 2, leaky()), "'x' is taken"),
        (lambda c: c.population("more", 0, leaky()), "at least 1"),
        (lambda c: c.population("more", 2, leaky), "give it a neuron"),
        (lambda c: c.population("more", 2, leaky(beta=[0.1, 0.2, 0.3])), "beta has shape"),
        (lambda c: c.population("more", 2, leaky(beta=2)), "beta must lie between"),
        (lambda c: c.population("more", 2, leaky(beta="high")), "beta"),
        (lambda c: c.output("cells", "volts"), "Did you mean 'voltage'"),
    ],
)
def test_mistakes_are_named(mistake, message):
    circuit = nc.Circuit()
    circuit.input("x", 2)
    circuit.population("cells", 3, leaky())
    with pytest.raises(nc.NeurocompError, match=message):
        mistake(circuit)
        circuit.build()
