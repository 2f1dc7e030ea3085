"""One suite for the runner on each back end. The judge is a whole run on the cpu."""

from dataclasses import replace

import numpy as np
import pytest

import neurocomp as nc
from lava_support import sabotage, some
from neurocomp.rules.engine import Term
from oracle import imported, random_input
from protocols import CASES, program_of
from support import BACKENDS, needs_lava
from zoo import ZOO, build

each_backend = pytest.mark.parametrize("backend", BACKENDS)


def cut(x, part):
    return {name: values[part] for name, values in x.items()}


def resumed(runner, path):
    with runner:
        runner.save(path)
    loaded = nc.Runner.load(path)
    assert (loaded.backend, loaded.steps) == (runner.backend, runner.steps)
    return loaded


def assert_resumes(model, x, backend, path, tolerance=0):
    whole, runner = nc.run(model, x).output, nc.Runner(model, backend)
    parts = [[runner.step(cut(x, t)) for t in range(2)], runner.run(cut(x, np.s_[2:9])).output]
    with resumed(runner, path) as runner:
        found = np.concatenate([*parts, runner.run(cut(x, np.s_[9:])).output])[runner.latency :]
        assert found.any() and np.allclose(found, whole[: len(found)], 0, tolerance)
        runner.reset()
        again = runner.run(cut(x, np.s_[:, :1])).output[runner.latency :]
        assert np.allclose(again, found[:, :1], 0, tolerance)


@each_backend
@pytest.mark.parametrize("name", some(ZOO, "delay_line-3"))
def test_a_batch_in_pieces_and_through_a_checkpoint(name, backend, tmp_path):
    x = random_input(build(name))
    assert_resumes(nc.compile(imported(build(name)), calibration=x), x, backend, tmp_path / "c")


@each_backend
def test_a_float_network_too(backend, tmp_path):
    case = build("feedback_by_hand-two_layers")
    assert_resumes(
        imported(case), cut(random_input(case), np.s_[:, :2]), backend, tmp_path / "c", 1e-5
    )


def stream_of(name, steps):
    x = CASES[name].inputs()
    return {key: np.resize(v.swapaxes(0, 1), (steps, 1, v.shape[2])) for key, v in x.items()}


@each_backend
@pytest.mark.parametrize("name", some(CASES, "stdp", "reward_modulated"))
@pytest.mark.filterwarnings("ignore:values left the range")  # samples follow with no reset
def test_learning_pauses_and_resumes(name, backend, tmp_path):
    """The cpu runner that judges is never saved."""
    program, x = program_of(name), stream_of(name, 300)
    judge, runner = (nc.Runner(program, each, learn=True, seed=1) for each in ("cpu", backend))
    for part, learn in (
        (np.s_[:57], True),
        (np.s_[57:205], True),
        (np.s_[205:206], False),
        (np.s_[206:], True),
    ):
        judge.learn = runner.learn = learn
        wanted, found = (each.run(cut(x, part), record="cells") for each in (judge, runner))
        np.testing.assert_equal((found.voltages, found.weights), (wanted.voltages, wanted.weights))
        runner = runner if part.start else resumed(runner, tmp_path / "c")
    runner.close()
    assert np.array_equal(runner.weights["plastic"], judge.weights["plastic"])
    assert not np.array_equal(runner.weights["plastic"], program.weights("plastic"))


@each_backend
def test_samples_through_a_checkpoint_are_one_run(program, spikes, backend, tmp_path):
    first, *others = program.synapses  # with a term that acts in every eighth of the engine's steps
    rule = replace(first.rule, terms=(*first.rule.terms, Term(1, -1, "u3")))
    program = replace(program, synapses=(replace(first, rule=rule), *others))
    whole = nc.run(program, spikes[:, :3], learn=True, seed=4)
    runner = nc.Runner(program, backend, learn=True, seed=4)
    runner.present(spikes[:, :2])
    tail = resumed(runner, tmp_path / "c").present(spikes[:, 2:3])
    assert np.array_equal(tail.output, whole.output[:, 2:])
    np.testing.assert_equal(tail.weights, whole.weights)


@needs_lava
def test_its_answers_are_lavas(program, spikes, monkeypatch):
    """And not those of the cpu back end that runs alongside."""
    sabotage(monkeypatch, "self.v[:] = 2**22")
    x = 0 * spikes[:8, :1]
    with nc.Runner(program, "lava") as runner:
        with pytest.raises(nc.NeurocompError, match="holds the value 5"):
            runner.step(5 + x[0])
        assert runner.run(x).output[4].all() and not nc.Runner(program).run(x).output.any()
