"""What `nc.from_lava` takes and refuses, and what its programs can do. Lava never runs here."""

import re
import subprocess
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import neurocomp as nc
from neurocomp.report.summary import summarise
from support import needs_lava, random_spikes

pytestmark = needs_lava


@pytest.fixture
def lava():
    nc.import_lava()
    return import_module("lava_networks")


@pytest.fixture
def pair(lava):
    weights = np.random.default_rng(0).integers(0, 200, (4, 6))
    dense, lif = lava.Dense(weights=weights, name="dense"), lava.Case().lif(4, name="lif")
    lava.join(dense, lif)
    return dense, lif


X = random_spikes(0, 40, 3, 6, rate=0.3)


def test_everything_that_cannot_be_carried_is_named_at_once(lava):
    class Mine(lava.LIF):
        pass

    refractory = import_module("lava.proc.lif.process").LIFRefractory
    base = import_module("lava.magma.core.learning.learning_rule").LoihiLearningRule
    eye, rule = np.eye(2) * 10, lava.STDPLoihi(1, 1, -1, 10, 10)
    chain = [
        lava.DelayDense(weights=eye, delays=5, max_delay=2, name="a"),
        lava.LIF(shape=(2,), du=0.1, dv=5000, vth=np.int16(600), name="b"),
        lava.LearningDense(weights=eye * 30, learning_rule=base(dw="x0*x1"), name="c"),
        Mine(shape=(2,), name="d"),
        lava.LearningDense(weights=eye, learning_rule=rule, name="e"),
        refractory(shape=(2,), name="f"),
        lava.Dense(weights=eye * np.nan, num_weight_bits=12, name="g"),
        lava.LearningLIF(shape=(2,), name="h"),
    ]
    lava.join(*chain)
    chain[-1].s_out_bap.connect(chain[4].s_in_y1)
    import_module("lava.proc.io.reset").Reset().connect_var(chain[1].v)
    with pytest.raises(nc.NeurocompError) as caught:
        nc.from_lava(chain[0].s_in, chain[-1].s_out)
    for expected in (
        "a (DelayDense): max_delay is 2",
        "b (LIF): du is 0.1",
        "b (LIF): dv is 5000",
        "b (LIF): vth is a numpy int16",
        "c (LearningDense): 2 weights lie outside",
        "c (LearningDense): its rule sees no post spikes",
        "d (Mine): is not a stock process",
        "e (LearningDense): a two-factor rule never reads",
        "f (LIFRefractory): Lava has no fixed-point model",
        "g (Dense): weights must be finite",
        "g (Dense): num_weight_bits is 12",
        "h (LearningLIF): its model never serves s_out_bap",
        "(Reset): is not among",
    ):
        assert expected in str(caught.value)


def test_bad_arguments_are_refused(lava, pair):
    dense, lif = pair
    for arguments, options, message in (
        ((dense, lif.s_out), {}, "in_port takes an InPort"),
        ((dense.s_in, lif.a_in), {}, "out_port takes an OutPort"),
        (({}, lif.s_out), {}, "names no port"),
        ((lava.LIF(shape=(2,)).a_in, lif.s_out), {}, "not connected"),
        (({"a": dense.s_in, "b": dense.s_in}, lif.s_out), {}, "same signal"),
        ((dense.s_in, lif.s_out), {"input_range": (0, 0.5)}, "input_range takes"),
        ((dense.s_in, lif.s_out), {"input_range": {"x": (0, 5)}}, "unknown input"),
        ((dense.s_in, lif.s_out), {"reward_neurons": [lava.LIF]}, "reward_neurons takes"),
        ((dense.s_in, lif.s_out), {"profile": "loihi3"}, "unknown profile"),
    ):
        with pytest.raises(nc.NeurocompError, match=message):
            nc.from_lava(*arguments, **options)
    lif.s_out.connect(lif.a_in)
    with pytest.raises(nc.NeurocompError, match="lif: a loop without a connection"):
        nc.from_lava(dense.s_in, lif.s_out)


def test_an_input_is_as_wide_as_no_sum_can_overflow_with(lava):
    dense = lava.Dense(weights=np.full((2, 100), 200), num_message_bits=24)
    program = nc.from_lava(dense.s_in, dense.a_out)
    x = np.full((2, 1, 100), -511)
    assert nc.run(program, x).output[:, 0, 0].tolist() == [0, -511 * 200 * 100]
    for bad, message in ((x - 1, "-511 to 511"), (x / 2, "whole numbers")):
        with pytest.raises(nc.NeurocompError, match=message):
            nc.run(program, bad)
    with pytest.raises(nc.NeurocompError, match="can reach 20,000,000"):
        nc.from_lava(dense.s_in, dense.a_out, input_range=(0, 1000))


def test_a_connection_for_spikes_reads_any_value_as_one_only_if_told_of_such_values(pair):
    dense, lif = pair
    program = nc.from_lava(dense.s_in, lif.s_out)
    with pytest.raises(nc.NeurocompError, match="input_range"):
        nc.run(program, 5 * X)
    wide = nc.from_lava(dense.s_in, lif.s_out, input_range=(0, 5))
    assert np.array_equal(nc.run(wide, 5 * X).output, expected := nc.run(program, X).output)
    assert expected.any()


def test_recorders_and_holders_are_passed_over_and_other_listeners_are_noted(lava, pair):
    dense, lif = pair
    alone = nc.run(nc.from_lava(dense.s_in, lif.s_out), X).output
    ports = import_module("lava.magma.core.process.ports.ports")

    class Block(import_module("lava.magma.core.process.process").AbstractProcess):
        def __init__(self):
            super().__init__()
            self.inp, self.out = ports.InPort((6,)), ports.OutPort((4,))

    block = Block()
    block.inp.connect(dense.s_in)
    lif.s_out.connect(block.out)
    lava.sink.Read(buffer=5).connect_var(lif.v)
    import_module("lava.proc.monitor.process").Monitor().probe(lif.s_out, 5)
    block.out.connect(lava.RewardLIF(shape=(4,), name="listener").a_in)
    program = nc.from_lava(block.inp, block.out)
    assert [note.subject for note in program.approximations] == ["listener"]
    assert np.array_equal(nc.run(program, X).output, alone)


def test_what_lava_changes_and_what_the_chip_lacks_is_noted(lava):
    dense = lava.Dense(weights=np.array([[300, 7.5]]), weight_exp=9, name="dense")
    program = nc.from_lava(dense.s_in, dense.a_out)
    assert program.weights("dense").tolist() == [[255, 7]]
    notes = " ".join(map(str, program.approximations))
    assert all(word in notes for word in ("fractions", "clips", "beyond loihi2"))
    assert dense.weights.init.tolist() == [[300, 7.5]]


def test_a_payload_of_one_bit_is_no_graded_spike(lava):
    dense = lava.Dense(weights=np.array([[2]]), num_message_bits=8)
    chip = nc.load_profile("loihi2").changed({"spike.payload_bits": 1})
    assert "graded input" in str(nc.from_lava(dense.s_in, dense.a_out, chip).approximations)


def test_it_is_placed_and_priced(lava):
    case = lava.build("lava_stdp_multi")
    program, x = case.program(), np.zeros((100, 1, 3))
    result = nc.run(program, x, learn=True, record=["pre", "post"])
    cost, (pre, post) = nc.estimate(program, x, learn=True), result.spikes.values()
    assert list(result.weights) == ["plastic"]
    assert cost.steps == 100 and cost.dynamic_energy > 0
    assert cost.counts["post"]["spikes"] == post.sum() > 0
    assert cost.counts["post"]["synaptic operations"] == 2 * pre.sum()
    assert cost.counts["post"]["plasticity updates"] == 2 * pre.sum() + 3 * post.sum()
    summary = summarise(result.model)
    assert summary["stock"] and summary["cores"] == 1
    assert "dw = " in summary["connections"][-1]["chip_rule"]
    assert case.program(profile="wide").placement is None


def test_what_needs_a_float_network_or_lava_says_so(lava, pair, tmp_path):
    learner = lava.build("lava_stdp").program()
    for program in (nc.from_lava(pair[0].s_in, pair[1].s_out), learner):
        x = np.zeros((5, 1, program.network.inputs[0].size))
        for attempt, arguments in (
            (nc.run, (program.network, x)),
            (nc.validate, (program, x)),
            (nc.compile, (program.network,)),
            (program.network.write_nir, (tmp_path / "net.nir",)),
            (nc.run, (program, x, "lava")),
        ):
            with pytest.raises(nc.NeurocompError, match="from nc.from_lava"):
                attempt(*arguments)


def test_what_the_kernels_rely_on_is_verified(lava):
    program = lava.build("teacher").program()
    (s,) = program.synapses
    source = next(layer for layer in program.layers if layer.pattern is not None)
    for damage in (
        {"state": {}},
        {"state": {"tag_1": s.state["tag_1"][:2]}},
        {"state": s.state | {"x1": np.zeros(9, np.int32)}},
        {"mantissas": s.mantissas * 9},
        {"exponent": 40},
        {"delay": -1},
        {"delays": np.zeros(s.mantissas.shape, np.uint8)},
        {"rule": replace(s.rule, ports=("bap", "y3"))},
    ):
        with pytest.raises(nc.NeurocompError, match="plastic|in step"):
            replace(program, synapses=(replace(s, **damage),))
    for pattern in (source.pattern[:, :2], source.pattern[:0], source.pattern + 2**24):
        layers = [replace(x, pattern=pattern) if x is source else x for x in program.layers]
        with pytest.raises(nc.NeurocompError, match="pattern|overflow"):
            replace(program, layers=tuple(layers))


def test_the_example_of_the_manual_learns(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "from-lava.md").read_text("utf-8")
    example = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    script = f"{example}\nprint(result.output.any(), (learned != weights).any())"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert (done.stdout.splitlines()[-1], done.stderr) == ("True True", "")
