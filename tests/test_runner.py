import json
import signal
import subprocess
import sys
import time
from zipfile import ZipFile

import numpy as np
import pytest
import torch

import neurocomp as nc
from oracle import imported, random_input
from support import one_layer, random_model, random_spikes
from zoo import build

MODELS = [
    "rsynaptic-subtract",
    "convolutional_recurrence-RLeaky",
    "batch_norm_and_max_pool-after",
    "residual_sum_and_scaling",
    "several_inputs",
    "feedback_by_hand-two_layers",
    "delay_line-3",
]


def cut(x, part):
    return {name: values[part] for name, values in x.items()} if isinstance(x, dict) else x[part]


@pytest.mark.parametrize("profile", [None, "loihi2"])
@pytest.mark.parametrize("name", MODELS)
def test_pieces_and_checkpoints_give_the_whole_run_later(name, profile, tmp_path):
    model, x = imported(build(name)), random_input(build(name))
    model = nc.compile(model, profile, x) if profile else model
    whole, runner = nc.run(model, x), nc.Runner(model)
    first = [runner.step(cut(x, t)) for t in range(3)]
    middle = runner.run(cut(x, np.s_[3:8])).output
    runner.save(tmp_path / "c")
    runner = nc.Runner.load(tmp_path / "c")
    assert runner.steps == 8
    found = np.concatenate([first, middle, runner.run(cut(x, np.s_[8:])).output])[runner.latency :]
    assert whole.output.any() and np.allclose(
        found, whole.output[: len(found)], atol=1e-5 * (not profile)
    )
    runner.reset()
    assert np.array_equal(runner.run(x).output[runner.latency :], found)


def test_real_values_in_bits_and_every_output_equally_late(tmp_path):
    circuit, rng = nc.Circuit(), np.random.default_rng(0)
    source = circuit.input("x", 5)
    for name in "abc":
        circuit.connect(
            source,
            circuit.population(name, 5, nc.neurons.leaky()),
            rng.random((5, 5)),
            delay=2 * (name == "a"),
        )
        circuit.output(source := name)
    x = rng.random((3000, 2, 5))
    program = nc.compile(circuit.build(), "loihi1", x)
    runner = nc.Runner(program)
    head = runner.run(x[:1500]).outputs
    runner.save(tmp_path / "c")
    tail = nc.Runner.load(tmp_path / "c").run(x[1500:]).outputs
    for name, values in nc.run(program, x).outputs.items():
        assert np.array_equal(
            np.concatenate([head[name], tail[name]])[program.latency :], values[: -program.latency]
        )


def test_a_float_input_may_turn_from_spikes_to_real_values():
    network, (x,) = imported(build("delay_line-3")), random_input(build("delay_line-3")).values()
    x = np.concatenate([x > 0.5, 0.7 * x])
    runner = nc.Runner(network)
    assert np.allclose([runner.step(each) for each in x], nc.run(network, x).output, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_samples_in_batches_and_through_checkpoints_are_one_run(seed, tmp_path):
    model = random_model(seed, plastic=True)
    x = random_spikes(seed, 60, 9, model.fc1.in_features, 0.1)
    program = nc.compile(model.network(), calibration=x)
    whole, runner = nc.run(program, x, learn=True, seed=4), nc.Runner(program, learn=True, seed=4)
    head = runner.present(x[:, :4], checkpoint=tmp_path / "c").output
    tail = nc.Runner.load(tmp_path / "c").present(x[:, 4:])
    assert np.array_equal(np.concatenate([head, tail.output], axis=1), whole.output)
    np.testing.assert_equal(tail.weights, whole.weights)


def test_learning_switches_off_and_on(program, spikes):
    runner, x = nc.Runner(program, learn=True), spikes[:, :1]
    learned = runner.run(x).weights["fc1"]
    runner.learn = False
    assert np.array_equal(runner.run(x).weights["fc1"], learned)
    runner.reset()
    assert np.array_equal(runner.run(spikes).output[1:], nc.run(runner.model, spikes).output[:-1])
    runner.reset()
    runner.learn = True
    assert not np.array_equal(runner.run(x).weights["fc1"], learned)
    assert not np.array_equal(learned, program.weights("fc1"))


@pytest.mark.parametrize("profile", [None, "loihi2"])
@pytest.mark.filterwarnings("ignore:values left the range")  # a burst may fill the tag
def test_a_reward_in_a_closed_loop_teaches_one_neuron(profile):
    circuit, rng = nc.Circuit(), np.random.default_rng(0)
    cells = circuit.population("cells", 2, nc.neurons.escape(0.8, 2.0, 0.4))
    rule = nc.rules.reward_modulated(
        0.002, a_minus=0, tau_plus=5, tau_eligibility=2, bounds=(0, 0.5)
    )
    circuit.connect(circuit.input("x", 20), cells, np.full((2, 20), 0.1), name="w", rule=rule)
    runner, reward = (
        nc.Runner(nc.compile(circuit.build(), profile) if profile else circuit.build(), learn=True),
        0,
    )
    for x in rng.random((4000, 1, 20)) < 0.08:
        (fired,) = runner.step({"x": x, "reward": reward})
        reward = fired[0] - fired[1]
    rewarded, punished = runner.weights["w"].mean(axis=1)
    # A program's output is a step late, and so is its reward, which the tag then half misses.
    assert rewarded > (0.15 if profile else 0.3) and punished < 0.09


def test_snapshots_of_weights_and_traces(network, spikes):
    x = spikes[:, :2]
    for model in (network, nc.compile(network, calibration=x), nc.compile(network, "wide")):
        result = nc.run(model, x, learn=True, record=["fc1", "lif1"], every=20)
        assert result.snapshots["fc1"].shape == (4, 2, 6, 20)
        early = nc.run(model, x[:40, :1], learn=True).weights["fc1"]
        assert np.abs(result.snapshots["fc1"][1, 0] - early).max() < 0.03
        assert np.array_equal(result.snapshots["fc1"][-1, -1], result.weights["fc1"])
        post = result.spikes["lif1"][:20, 0]
        expected = np.exp(-np.arange(20)[::-1] / 10) @ post
        assert expected.any() and np.allclose(result.traces["fc1"]["y"][0, 0], expected, atol=0.1)
        live = nc.Runner(model, learn=True).run(x[:, :1], record="fc1", every=30)
        assert (
            live.snapshots["fc1"].shape == (2, 1, 6, 20)
            and np.ptp(live.snapshots["fc1"], axis=0).any()
        )


def test_a_stream_is_summed_without_being_held(network):
    stream = nc.data.rate(np.full((1, 20), 0.02), 300_000)
    for model in (network, nc.compile(network)):
        counts = nc.Runner(model).run(stream, summed=True, progress=(done := []).append).output
        assert counts.shape == (1, 1, 6) and sum(done) == 300_000 and max(done) <= 1024
        assert np.abs(counts - nc.run(model, stream, summed=True).output).max() <= 1


def test_bad_input_is_named_and_changes_nothing(program, spikes):
    runner = nc.Runner(program, learn=True)
    runner.step(torch.tensor(spikes[0, :1]))
    for x, message in (
        (spikes[0], "one sample at a time"),
        (spikes[0, 0], r"a step is \[samples, 20\]"),
        (5 + spikes[0, :1], "holds the value 5"),
        ({"input": spikes[0, :1], "reward": 1}, "unknown input 'reward'"),
        ({}, "no values were given"),
    ):
        with pytest.raises(nc.NeurocompError, match=message):
            runner.step(x)
    expected = nc.Runner(program, learn=True).run(spikes[:, :1])
    assert np.array_equal(runner.run(spikes[1:, :1]).weights["fc1"], expected.weights["fc1"])
    runner.learn = False
    with pytest.raises(nc.NeurocompError, match="call reset"):
        runner.step(spikes[0])


def test_swapped_axes_are_named_where_the_batch_is_known(program, spikes):
    with pytest.raises(nc.NeurocompError, match="one sample at a time, not 80.*Swap"):
        nc.Runner(program, learn=True).run(spikes[:, :1].swapaxes(0, 1))
    runner = nc.Runner(program)
    runner.run(spikes)
    with pytest.raises(nc.NeurocompError, match="80 samples after 6.*Swap"):
        runner.run(spikes.swapaxes(0, 1))
    with pytest.raises(nc.NeurocompError, match=r"2 samples after 6; call reset\(\) first.$"):
        runner.run(spikes[:, :2])


@pytest.mark.parametrize("summed", [False, True])
def test_a_result_in_parts_is_the_whole_one(program, spikes, summed, tmp_path, monkeypatch):
    monkeypatch.setattr("neurocomp.runner._VALUES_PER_BATCH", 7000)
    found = nc.Runner(program).present(spikes, summed, checkpoint=tmp_path / "c").output
    assert found.any() and np.array_equal(found, nc.run(program, spikes, summed=summed).output)
    x = np.tile(spikes, (20, 1, 1))  # longer than a window
    late = nc.Runner(program).run(x, record="lif1").voltages["lif1"][1:]
    assert np.array_equal(late, nc.run(program, x, record="lif1").voltages["lif1"][:-1])


def test_overflows_in_single_steps_are_reported():
    runner = nc.Runner(nc.compile(one_layer([[0.5]], rule=nc.rules.stdp()).network()), learn=True)
    with pytest.warns(nc.NeurocompWarning, match="fc1 .* times") as caught:
        for _ in range(3000):
            runner.step(1)
    assert len(caught) == 1 and runner.overflows["fc1"] > 2000


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.update(version=99), "format version 99.*upgrade"),
        (lambda d: d.update(batch=10**9), "not that of its model"),
        (lambda d: d.update(steps=-1), "counts are invalid"),
        (lambda d: d["state"]["lif1"].pop("v"), "not that of its model"),
        (lambda d: d.update(program=None), "takes a Program or a Network"),
    ],
)
def test_an_edited_checkpoint_is_refused(program, spikes, tmp_path, change, message):
    runner = nc.Runner(program)
    runner.run(spikes, checkpoint=tmp_path / "a")
    with ZipFile(tmp_path / "a") as old, ZipFile(tmp_path / "b", "w") as new:
        change(document := json.loads(old.read("checkpoint.json")))
        for name in old.namelist():
            new.writestr(name, json.dumps(document) if name.endswith("json") else old.read(name))
    with pytest.raises(nc.NeurocompError, match=message):
        nc.Runner.load(tmp_path / "b")


SCRIPT = """
import signal, numpy as np, neurocomp as nc
signal.signal(signal.SIGINT, signal.default_int_handler)
x = nc.data.rate(np.full((1, 20), 0.02), 10**9)
nc.Runner(nc.load("net.ncp"), learn=True).run(x, summed=True, checkpoint="saved", interval=0)
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_resumes_exactly(program, tmp_path, ending):
    program.save(tmp_path / "net.ncp")
    with subprocess.Popen(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, stderr=subprocess.DEVNULL
    ) as child:
        try:
            while not ((tmp_path / "saved").exists() and nc.Runner.load(tmp_path / "saved").steps):
                assert child.poll() is None
                time.sleep(0.05)
        finally:
            child.send_signal(ending)
    runner = nc.Runner.load(tmp_path / "saved")
    x = nc.data.rate(np.full((1, 20), 0.02), runner.steps + 500)
    expected = nc.Runner(program, learn=True).run(x).weights["fc1"]
    assert np.array_equal(runner.run(x[runner.steps :]).weights["fc1"], expected)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32, np.float64, np.int64])
def test_steps_are_one_run_across_windows_resets_and_switches(program, dtype):
    x = (np.random.default_rng(0).random((2100, 1, 20)) < 0.05).astype(dtype)
    stepped, whole = nc.Runner(program), nc.Runner(program)
    for learn, part in ((False, x), (True, x[:50]), (False, x[:50]), (False, x[:50, [0, 0]])):
        for runner in (stepped, whole):
            runner.learn = learn
            runner.reset() if part.shape[1] > 1 else None
        assert np.array_equal([stepped.step(each) for each in part], whole.run(part).output)
    with pytest.raises(nc.NeurocompError, match="holds the value 2"):
        stepped.step(np.full((2, 20), 2, np.float32))
    assert stepped.steps == 50 and np.array_equal(stepped.weights["fc1"], whole.weights["fc1"])
