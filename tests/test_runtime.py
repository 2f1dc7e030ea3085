import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch

import neurocomp as nc
from support import BACKENDS, one_layer


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.astype(bool),
        lambda x: x.astype(np.int8),
        lambda x: x.astype(np.float16),
        lambda x: x.astype(">f8"),
        np.asfortranarray,
        lambda x: x.repeat(2, axis=2)[:, :, ::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: x.tolist(),
        lambda x: {"input": x},
        lambda x: torch.tensor(x, requires_grad=True),
        lambda x: torch.tensor(x).bfloat16(),
    ],
)
def test_arrays_as_users_have_them(program, spikes, convert):
    expected = nc.run(program, spikes).output
    assert expected.any()
    assert np.array_equal(nc.run(program, convert(spikes)).output, expected)


def test_learning_is_repeatable_and_changes_only_the_result(program, spikes):
    before = program.weights("fc1")
    weights = [nc.run(program, spikes, learn=True, seed=s).weights["fc1"] for s in (None, None, 1)]
    assert np.array_equal(weights[0], weights[1]) and not np.array_equal(weights[0], weights[2])
    assert not np.array_equal(weights[0], before)
    assert np.array_equal(nc.run(program, spikes).weights["fc1"], before)


def test_a_program_names_its_connections(program):
    with pytest.raises(nc.NeurocompError, match="Did you mean 'fc1'"):
        program.weights("fc")


def test_learn_changes_nothing_without_a_rule(spikes):
    program = nc.compile(one_layer(np.full((2, 20), 0.3)).network())
    assert np.array_equal(
        nc.run(program, spikes, learn=True).output, nc.run(program, spikes).output
    )


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("span", "value", "message"),
    [
        (None, 5, "holds the value 5, but the program takes binary spikes"),
        (None, np.nan, "holds the value nan"),
        ((0, 1), 1.5, "holds the value 1.5, but the program takes values from 0 to 1"),
        ((0, 1), -0.25, "holds the value -0.25"),
        ((0, 1), np.nan, "holds the value nan"),
    ],
)
def test_values_that_the_format_cannot_hold_are_refused(backend, span, value, message, spikes):
    program = nc.compile(one_layer(np.ones((2, 20))).network(), input_range=span)
    spikes[-1, -1, -1] = value
    with pytest.raises(nc.NeurocompError, match=message):
        nc.run(program, spikes, backend)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": np.zeros((5, 20))}, r"has shape \[5, 20\]; expected \[steps, samples, 20\]"),
        ({"x": np.zeros((5, 2, 21))}, "expected"),
        ({"x": np.zeros((0, 2, 20))}, "no steps"),
        ({"x": "spikes.npy"}, "must hold real numbers"),
        ({"x": [[[1]], [1]]}, "not an array of numbers"),
        ({"x": {"inptu": 0}}, "Did you mean 'input'"),
        ({"x": np.full((5, 2, 20), np.inf)}, "NaN or infinite"),
        ({"x": np.full((5, 2, 20), 0.5), "learn": True}, "fc1: its rule needs spikes"),
        ({"record": ["lif"]}, "unknown layer or plastic connection 'lif'. Did you mean 'lif1'"),
        ({"backend": "gpu"}, "Choose from: cpu, lava"),
        ({"seed": -1}, "seed must be an integer of at least 0"),
        ({"model": torch.nn.Linear(1, 1)}, "takes a Program or a Network, not a Linear"),
    ],
)
def test_bad_arguments_name_their_cause(network, spikes, arguments, message):
    with pytest.raises(nc.NeurocompError, match=message):
        nc.run(**{"model": network, "x": spikes} | arguments)


def test_what_cannot_fit_in_memory_is_refused_with_its_size(program):
    x = np.broadcast_to(np.uint8(0), (2**20, 2**20, 20))
    for start in (partial(nc.run, program), nc.Runner(program).run, nc.Runner(program).present):
        with pytest.raises(nc.NeurocompError, match="needs 49,152.0 GiB"):
            start(x)
    with pytest.raises(nc.NeurocompError, match="GiB"):
        nc.run(program, x, learn=True, summed=True, record="fc1", every=1000)


def test_a_run_may_fill_the_memory_with_its_result(program, spikes, monkeypatch):
    """Spikes, membranes and voltages of 6 neurons, as float32."""
    room = 3 * 6 * 4 * len(spikes) * spikes.shape[1]
    monkeypatch.setattr("neurocomp.results.free_memory", lambda _wanted: room)
    for start in (partial(nc.run, program), nc.Runner(program).run):
        assert start(spikes, record="lif1").voltages["lif1"].any()
        with pytest.raises(nc.NeurocompError, match="Use summed=True"):
            start(np.concatenate([spikes, spikes[:1]]), record="lif1")


def test_steps_that_are_summed_only_afterwards_count_too(monkeypatch):
    circuit = nc.Circuit()
    a, b = (circuit.population(name, 1, nc.neurons.leaky()) for name in "ab")
    for source, target, delay in ((circuit.input("x", 1), a, 0), (a, b, 0), (b, a, 1)):
        circuit.connect(source, target, [[0.5]], delay=delay)
    program = nc.compile(circuit.build())
    assert program.period == 2
    monkeypatch.setattr("neurocomp.results.free_memory", lambda _wanted: 4 * 199)
    with pytest.raises(nc.NeurocompError, match=r"\. Record less"):
        nc.run(program, np.zeros((100, 1, 1)), summed=True)


def test_importing_the_package_loads_nothing_heavy():
    script = "import sys, neurocomp; print({'torch', 'numba', 'lava', 'h5py'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
    assert all(getattr(nc, name) for name in nc.__all__)
