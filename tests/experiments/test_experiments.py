import ast
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import neurocomp as nc
from identity import assert_identical
from lava_support import some
from neurocomp.experiments import NAMES, Experiment, Options, Run, Trial, at_least, load
from support import SHARED_DATA, needs_data, needs_lava, thorough


@pytest.mark.parametrize("name", NAMES)
def test_each_passes(name):
    outcome = load(name).run()
    assert outcome.passed, outcome.to_dict()
    assert outcome.experiment.name == name
    assert all(axes.has_data() for axes in outcome.figure().axes)


@needs_data
@pytest.mark.parametrize("name", ["mnist-stdp", "mnist-three-factor", "stdp-hierarchy"])
@thorough
def test_all_of_mnist_in_fixed_point(name):
    assert not load(name).arm("fixed", Options(full=True, data=SHARED_DATA / "mnist")).missed


@needs_lava
@pytest.mark.parametrize("name", some(NAMES, "clustering"))
def test_lava_computes_the_same(name):
    rng = np.random.default_rng(0)
    trial = Trial(Options(), rng, load(name).profile, is_control=False)
    load(name).run_once(trial)
    program, x = trial.compiled[0][0], {}
    for source in program.network.inputs:
        form, shape = program.formats[source.name], (35, 1, source.size)
        values = rng.integers(form.low, form.high + 1, shape) // (2 if form.graded else 1)
        x[source.name] = values * form.step
    assert_identical(program, x, learn=program.network.learns, must_act=False)


def test_they_name_only_what_is_public():
    """The import contract cannot see attributes."""
    for path in Path(nc.experiments.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            parts = ast.unparse(node).split(".") if isinstance(node, ast.Attribute) else []
            if parts[:1] == ["nc"] and all(map(str.isidentifier, parts)):
                assert parts[1] in nc.__all__, path
                public = getattr(getattr(nc, parts[1]), "__all__", None)
                assert not public or len(parts) < 3 or parts[2] in public, path


def echo(values):
    """One whose figure is `values[arm]`."""

    def run_once(trial):
        circuit = nc.Circuit()
        circuit.connect(
            circuit.input("x", 1), circuit.population("y", 1, nc.neurons.leaky()), [[1]]
        )
        is_fixed = isinstance(trial.compile(circuit.build()), nc.Program)
        return Run(
            {"value": values[is_fixed + trial.is_control], "luck": trial.rng.random()}, print
        )

    texts = dict.fromkeys(
        ("name", "title", "paper", "published", "differences", "control", "host"), "echo"
    )
    return Experiment(
        **texts, profile="loihi2", criterion={"value": at_least(1)}, run_once=run_once
    )


@pytest.mark.parametrize("values", [(1, 1, 0), (0, 1, 0), (1, 0, 0), (1, 1, 1)])
def test_both_arithmetics_must_pass_and_the_control_must_not(values):
    assert echo(values).run().passed == (values == (1, 1, 0))


def test_arms_share_their_random_numbers_and_runs_and_seeds_do_not():
    def luck(arm, seed):
        return [run.figures["luck"] for run in echo((1, 1, 0)).arm(arm, Options(seed=seed)).runs]

    assert luck("float", 0) == luck("control", 0)
    assert len({*luck("float", 0), *luck("float", 1)}) == 10


def test_data_that_it_does_not_read_costs_it_no_runs():
    assert len(echo((1, 1, 0)).arm("float", Options(data=Path())).runs) == 5


def test_a_run_that_proves_nothing_is_refused():
    with pytest.raises(nc.NeurocompError, match="control run gives nan for value"):
        echo((1, 1, np.nan)).run()
    with pytest.raises(nc.NeurocompError, match="never calls trial.compile"):
        replace(echo(()), run_once=lambda trial: Run({"value": 1}, print)).run()


def test_a_misspelt_experiment_or_arm_is_named():
    with pytest.raises(nc.NeurocompError, match="Did you mean 'pair-stdp'"):
        nc.experiments.load("pair_stdp")
    with pytest.raises(nc.NeurocompError, match="unknown arm 'Float'"):
        echo((1, 1, 0)).arm("Float")
