import os
import subprocess
import sys
from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neurocomp as nc
from neurocomp.backends.cpu import engine, kernels, slices
from neurocomp.backends.cpu.links import Link, index_list
from neurocomp.backends.cpu.memory import aligned_zeros, padded
from neurocomp.backends.cpu.plan import plan_of
from neurocomp.backends.cpu.spikes import pack, unpack
from neurocomp.backends.cpu.tape import Tape
from neurocomp.backends.cpu.tracks import Track
from neurocomp.backends.job import Job
from neurocomp.data.arrays import network_inputs
from neurocomp.program import InputFormat
from oracle import imported, random_input
from support import random_model, random_spikes, thorough
from zoo import build


@given(
    st.integers(1, 300) | st.integers(4000, 9000),
    st.floats(0, 1),
    st.sampled_from([np.uint8, np.float32, np.int64]),
)
def test_spikes_survive_as_bits(size, rate, dtype):
    x = random_spikes(size, 2, 3, size, rate).astype(dtype)
    words, again = np.zeros((2, 3, -(-size // 64)), np.uint64), np.zeros(x.shape, np.float32)
    assert pack(x, words)
    unpack(words, None, again, 0, 0, None)
    assert np.array_equal(again, x)
    events, count, tape = index_list(size), np.zeros(1, np.int64), Tape()
    tape.add(kernels.list_spikes, source=words, rows=np.array([1]), events=events, count=count)
    tape.play(1, 3)
    assert np.array_equal(events[: count[0]], np.flatnonzero(x[1, 2]))
    x[1, 1, int(rate * (size - 1))] = 2
    assert not pack(x, words)


@given(
    st.integers(0, 600),
    st.integers(1, 320),
    st.integers(-7, 7),
    st.sampled_from([(-256, 255, 1), (-256, 254, 2), (0, 255, 1), (-255, 0, 1), (-256, 0, 1)]),
)
def test_row_sums_are_exact_however_the_weights_are_stored(count, size, exponent, grid):
    rng, (low, high, spacing) = np.random.default_rng(count), grid
    weights = rng.choice(np.arange(low, high + 1, spacing, np.int16), (size, 600))
    weights[::3], weights[1::3] = low, high
    x, words = rng.permutation(600) < count, np.zeros((1, 1, 10), np.uint64)
    pack(x.view(np.uint8)[None, None], words)
    link = Link("w", ("x", "spikes"), 600, size, weights, exponent=exponent, format=InputFormat())
    sums, tape = aligned_zeros((1, padded(size)), np.int32), Tape()
    link.deliver(tape, Track(words, np.zeros(1, np.int64), 0), sums, True)
    tape.play(1, 1)
    assert np.array_equal(sums[0, :size], np.floor(weights[:, x].sum(1) * 2.0**exponent))
    assert not sums[0, size:].any()


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("kind", ["spikes", "values", "learning"])
def test_results_do_not_depend_on_the_thread_count(compiled, kind):
    model = random_model(5, plastic=kind == "learning", largest=300)
    x = random_spikes(0, 150, 201, model.fc1.in_features, rate=0.05)
    if kind == "values":
        x = x + np.random.default_rng(0).random(x.shape, np.float32)
    runnable = nc.compile(model.network(), calibration=x) if compiled else model.network()
    first, *others = (
        nc.run(runnable, x, learn=True, record=["lif1"], threads=n) for n in (1, 2, 3, 8)
    )
    assert first.spikes["lif1"].any()
    for other in others:
        for field in ("outputs", "spikes", "voltages", "weights"):
            assert all(
                np.array_equal(v, getattr(other, field)[k])
                for k, v in getattr(first, field).items()
            )


@nc.rules.define
def slow_on_every_side(s, bounds=(0.0, 0.5)):
    x, y = (s.average(spikes, 20, slow=True) for spikes in (s.pre, s.post))
    tag = s.average(s.post * s.trace(s.pre, 30), 50, slow=True)
    return 0.01 * (tag - x * y) * s.factor("reward")


@pytest.mark.parametrize("compiled", [False, True])
def test_a_layer_learns_the_same_in_slices(monkeypatch, compiled):
    rng, circuit = np.random.default_rng(0), nc.Circuit()
    cells = circuit.population("cells", 150, nc.neurons.leaky(0.8), rng.uniform(0, 0.1, 150))
    weights = rng.uniform(0, 0.1, (150, 170))
    circuit.connect(circuit.input("x", 170), cells, weights, name="w", rule=slow_on_every_side())
    x = {"x": rng.random((90, 2, 170)) < 0.02, "reward": rng.uniform(0, 1, (90, 2, 1))}
    model = nc.compile(circuit.build(), calibration=x) if compiled else circuit.build()
    x["x"][:, :, :3] = True  # so that these inputs' traces overflow
    monkeypatch.setattr(slices, "_FEWEST_SYNAPSE_STEPS", 1)
    inputs, done = network_inputs(x, circuit.build(), True), []
    signals = ("cells", "spikes"), ("cells", "voltage")
    job = Job(inputs, signals, True, progress=done.append, may_scale=True)
    assert len(slices.slices_of(plan_of(model), job, 3)) == 3
    whole, cut = (engine.execute(model, replace(job, threads=n)) for n in (1, 3))
    assert whole.signals[signals[0]].any() and bool(whole.overflows) == compiled
    np.testing.assert_equal(asdict(cut), asdict(whole))
    assert sum(done) == 2 * 90 * 2


@pytest.mark.parametrize("kind", ["spikes", "values", "constant"])
def test_results_do_not_depend_on_how_the_work_is_cut(monkeypatch, kind):
    model = next(m for m in map(random_model, range(99)) if m.skip)
    x = random_spikes(0, 50, 7, model.fc1.in_features)
    x = {"spikes": x, "values": x * 1.7, "constant": x[:1].repeat(50, axis=0) * 1.7}[kind]
    program = nc.compile(model.network(), calibration=x)
    whole = nc.run(program, x).outputs
    for steps in (1, 7, 120):
        monkeypatch.setattr(engine, "_VALUES_PER_CALL", 64 * steps)
        done = []
        cut = nc.run(program, x, progress=done.append).outputs
        assert all(np.array_equal(whole[name], cut[name]) for name in whole)
        assert sum(done) == 50 * 7


def test_snapshots_do_not_depend_on_how_the_work_is_cut(monkeypatch, program, spikes):
    whole = nc.run(program, spikes, learn=True, record="fc1", every=7)
    monkeypatch.setattr(engine, "_VALUES_PER_CALL", 64 * 9)
    cut = nc.run(program, spikes, learn=True, record="fc1", every=7)
    assert np.ptp(whole.snapshots["fc1"], axis=1).any(axis=(1, 2)).all()
    np.testing.assert_equal((cut.snapshots, cut.traces), (whole.snapshots, whole.traces))


@pytest.mark.parametrize(
    "name",
    [
        "delay_line-19",
        "feedback_by_hand-two_layers",
        "leaky_parallel-full",
        "max_pool_on_the_input",
    ],
)
def test_delays_and_loops_do_not_depend_on_how_the_work_is_cut(monkeypatch, name):
    network, x = imported(build(name)), random_input(build(name))
    for model in (network, nc.compile(network, calibration=x)):
        monkeypatch.undo()
        whole = nc.run(model, x).output
        for values in (1, 64 * 7):
            monkeypatch.setattr(engine, "_VALUES_PER_CALL", values)
            done = []
            assert np.array_equal(nc.run(model, x, progress=done.append).output, whole)
            assert sum(done) == whole.shape[0] * whole.shape[1]


@thorough
def test_kernels_are_cached_on_disk_and_run_without_a_cache(program, tmp_path):
    program.save(tmp_path / "net.ncp")
    script = (
        "import sys, numpy, neurocomp as nc\n"
        "nc.run(nc.load('net.ncp'), numpy.ones((5, 1, 20)))\n"
        "kernels = [m.kernel for name, m in sys.modules.items() if 'neurocomp_kernel' in name]\n"
        "print(*{kernel.cache_hits for kernel in kernels})"
    )

    def hits(folder):
        environment = os.environ | {"NEUROCOMP_CACHE_DIR": str(folder)}
        return int(
            subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
        )

    assert [hits(tmp_path / "cache") for _ in range(2)] == [0, 1]
    assert hits(tmp_path / "net.ncp" / "not a folder") == 0
