"""Each fault is planted in one layer of two. The first finding must name it, and cure it."""

from dataclasses import replace

import numpy as np
import pytest
import snntorch as snn

import neurocomp as nc
from neurocomp.rules.engine import Term
from support import Chain, changed, random_spikes, set_weights

FAULTS = {}


def fault(cause, layer, symptom=None):
    def register(function):
        FAULTS[function.__name__] = function, cause, layer, symptom

    return register


def two_layers(rng, first=None, second=None, rule=None, bias=0.0, weights=None):
    circuit = nc.Circuit()
    a = circuit.population("a", 30, first or nc.neurons.leaky(0.875))
    b = circuit.population("b", 10, second or nc.neurons.leaky(0.875), bias)
    own = rng.uniform(0, 0.1, (30, 40)) if rule else rng.normal(0.02, 0.12, (30, 40))
    circuit.connect(circuit.input("x", 40), a, own, name="xa", rule=rule)
    weights = rng.normal(0.05, 0.15, (10, 30)) if weights is None else weights
    circuit.connect(a, b, weights, name="ab")
    return circuit.build()


def spikes(rng, rate=0.2, steps=100, samples=20):
    return random_spikes(rng.integers(2**32), steps, samples, 40, rate)


def with_layer(program, name, **factors):
    layers = (
        replace(
            x,
            parameters={
                k: (v * factors.get(k, 1)).astype(v.dtype) for k, v in x.parameters.items()
            },
        )
        if x.name == name
        else x
        for x in program.layers
    )
    return replace(program, layers=tuple(layers))


def with_terms(program, change):
    first, *rest = program.synapses
    rule = replace(first.rule, terms=tuple(change(first.rule.terms)))
    return replace(program, synapses=(replace(first, rule=rule), *rest))


def stdp(size=0.002, **options):
    return nc.rules.stdp(size, size, 10, 10, **{"bounds": (0, 0.2)} | options)


@fault("weights", "b")
def two_bit_weights(rng):
    return nc.compile(two_layers(rng), changed(layers={"b": {"weight_bits": 2}})), spikes(rng)


@fault("decay", "b")
def a_decay_of_three_bits(rng):
    network = two_layers(rng, second=nc.neurons.leaky(0.94, 2.0))
    return nc.compile(network, changed(neuron={"decay_bits": 3})), spikes(rng)


@fault("threshold", "a")
def an_edited_threshold(rng):
    return with_layer(nc.compile(two_layers(rng)), "a", vth=1.3), spikes(rng)


@fault("bias", "b")
def a_bias_that_two_bits_cannot_hold(rng):
    weights, bias = rng.choice([-0.1, 0, 0.1], (10, 30)), rng.uniform(0.05, 0.6, 10)
    network = two_layers(rng, bias=bias, weights=weights)
    return nc.compile(network, changed(layers={"b": {"weight_bits": 2}})), spikes(rng)


@fault("state width", "b")
def a_state_of_twelve_bits(rng):
    network = two_layers(rng, second=nc.neurons.leaky(0.97, 3.0))
    return nc.compile(network, changed(layers={"b": {"state_bits": 12}})), spikes(rng)


@fault("reset", "lif2")
def a_rewritten_reset(rng):
    model = Chain([40, 30, 10], [snn.Leaky(0.9), snn.Leaky(0.9, reset_delay=False)], False)
    set_weights(model.fc1, rng.normal(0.02, 0.12, (30, 40)))
    set_weights(model.fc2, rng.uniform(2.2, 3, (10, 30)) * np.eye(10, 30))
    return nc.compile(model.network(), "loihi2-stock"), spikes(rng)


@fault("input", "a", "silent")
def an_input_range_far_too_wide(rng):
    return nc.compile(two_layers(rng), input_range=(0, 1000)), rng.uniform(0, 0.4, (100, 20, 40))


@fault("weights", "b", "runaway")
def inhibition_that_rounds_away(rng):
    weights = np.where(rng.permuted(np.tile(np.arange(30), (10, 1)), axis=1) < 5, 0.5, -0.09)
    network = two_layers(rng, nc.neurons.leaky(0.875, 0.5), weights=weights)
    return nc.compile(network, changed(layers={"b": {"weight_bits": 2}})), spikes(rng, 0.5)


@fault("timing", "a")
def learning_in_the_extra_steps_of_short_samples(rng):
    circuit, x = nc.Circuit(), spikes(rng, 0.5, 4, 100)
    last = circuit.population("a", 10, nc.neurons.leaky(0.8, alpha=0.95))
    weights = rng.uniform(0, 0.02, (10, 40))
    circuit.connect(
        circuit.input("x", 40), last, weights, name="xa", rule=stdp(0.0002, bounds=(0, 0.1))
    )
    for name in "bcdef":
        circuit.connect(
            last, last := circuit.population(name, 10, nc.neurons.leaky(0)), 2 * np.eye(10)
        )
    return nc.compile(circuit.build(), "loihi2-stock", x), x, True


@fault("traces", "a")
def traces_of_three_bits(rng):
    x, profile = spikes(rng, 0.1, 200, 4), changed(learning={"trace_bits": 3})
    return nc.compile(two_layers(rng, rule=stdp()), profile, x), x, True


@fault("saturated traces", "a")
def fast_input_without_calibration(rng):
    network = two_layers(
        rng, nc.neurons.leaky(0.875, 4.0), rule=nc.rules.stdp(5e-4, 5e-4, bounds=(0, 0.2))
    )
    return nc.compile(network), spikes(rng, 0.6, 300, 2), True


@fault("rule constants", "a")
def a_rule_of_the_wrong_sign(rng):
    program = nc.compile(two_layers(rng, rule=stdp()), calibration=(x := spikes(rng, 0.1, 200, 4)))
    return (
        with_terms(program, lambda terms: (replace(t, mantissa=-t.mantissa) for t in terms)),
        x,
        True,
    )


@fault("drift", "a")
def a_constant_term(rng):
    program = nc.compile(two_layers(rng, rule=stdp()), calibration=(x := spikes(rng, 0.1, 200, 4)))
    return with_terms(program, lambda terms: (*terms, Term(1, -3, "u0"))), x, True


@fault("update rounding", "a")
def bounds_far_too_wide(rng):
    x, network = spikes(rng, 0.1, 200, 4), two_layers(rng, rule=stdp(bounds=(0, 5.1)))
    on_the_grid = np.round(network.connections[0].weights / 0.02) * 0.02
    return nc.compile(network.with_weights({"xa": on_the_grid}), calibration=x), x, True


@fault("updates lost to rounding", "a")
def a_tiny_learning_rate(rng):
    x = spikes(rng, 0.1, 100, 2)
    return nc.compile(two_layers(rng, rule=stdp(2e-6)), calibration=x), x, True


@fault("weights pinned at a bound", "a")
def a_rule_without_bounds(rng):
    @nc.rules.define
    def growth(s):
        return 0.003 * s.post * s.trace(s.pre, 10)

    return nc.compile(two_layers(rng, rule=growth())), spikes(rng, 0.1, 200, 3), True


@pytest.mark.parametrize("name", FAULTS)
def test_the_first_finding_names_the_fault_and_its_change_cures_it(name, seed=0):
    plant, cause, layer, symptom = FAULTS[name]
    program, x, *learn = plant(np.random.default_rng(seed))
    report = nc.validate(program, x, learn=bool(learn))
    assert report.verdict == "failed"
    first = report.findings[0]
    assert (first.cause, first.layer) == (cause, layer), report
    assert symptom is None or first.symptoms[layer] == symptom

    # As the user would: from the change's network and profile, not the program that was measured.
    cured = nc.compile(first.program.network, first.program.profile, calibration=x)
    again = nc.validate(cured, x, learn=bool(learn), explain=False)
    again.assert_passed()
    assert first.verdict == "passed" and first.after in again.checks and not first.before.passed
