import csv
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import numpy as np
import pytest
from distributed import Client

import neurocomp as nc
from neurocomp.validation.points import Evaluator
from support import changed, thorough

GRID = {"synapse.weight_bits": [3, 8], "seed": range(2)}


@pytest.fixture
def measured(monkeypatch):
    calls, measure = [], Evaluator.measure
    monkeypatch.setattr(Evaluator, "measure", lambda *given: calls.append(1) or measure(*given))
    return calls


def test_each_row_is_what_compile_and_validate_give(network, spikes):
    rules = {"fc1": partial(nc.rules.stdp, tau_plus=10, tau_minus=10, bounds=(0, 0.5))}
    grid = GRID | {"rules.fc1.a_plus": np.array([0.01, 0.02])}
    rows = nc.sweep(network, spikes, grid, learn=True, rules=rules, workers=1).rows
    assert len({row["error"] for row in rows}) == 8
    for row in rows[::3]:
        own = network.with_rules({"fc1": rules["fc1"](a_plus=row["rules.fc1.a_plus"])})
        program = nc.compile(
            own, changed(synapse={"weight_bits": row["synapse.weight_bits"]}), spikes
        )
        report = nc.validate(program, spikes, learn=True, seed=row["seed"], explain=False)
        error = next(check.value for check in report.checks if check.measure == "weight changes")
        assert (row["verdict"], row["error"]) == (report.verdict, max(error, report.output_error))


def test_a_point_that_fails_keeps_its_reason_and_text_stays_text(network, spikes, tmp_path):
    deaf = changed(learning={"max_terms": 0, "instructions": 0}).changed({"name": "=1+1"})
    found = nc.sweep(network, spikes, {"profile": [deaf, "loihi2"]}, workers=1)
    found.write_csv(tmp_path / "table.csv")
    with (tmp_path / "table.csv").open() as file:
        refused, passed = csv.DictReader(file)
    assert (refused["profile"], refused["verdict"], passed["verdict"]) == (
        "'=1+1",
        "error",
        "passed",
    )
    assert "learning.max_terms" in refused["reason"] and found.figure().axes


def test_a_sweep_resumes_and_never_takes_another_inputs_points(network, spikes, tmp_path, measured):
    run = partial(nc.sweep, network, folder=tmp_path, workers=1)
    rows, journal = run(spikes, GRID).rows, tmp_path / "points.jsonl"
    journal.write_bytes(journal.read_bytes()[:-30])  # as a kill leaves it
    assert run(spikes, GRID).rows == rows and len(measured) == 5
    assert run(spikes, GRID | {"seed": range(3)}).rows[0] == rows[0] and len(measured) == 7
    assert run(spikes[::-1], GRID).rows != rows and len(measured) == 11


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"synapse.wieght_bits": [2]}, "Did you mean 'synapse.weight_bits'"),
        ({"synapse.weight_bits": [40]}, "less than or equal to 8"),
        ({"seeds": [1]}, "Did you mean 'seed'"),
        ({"seed": []}, "no values for seed"),
        ({"rules.fc1.a_plus": [1]}, "among the sweep's rules"),
        ({"seed": range(1000), "core.neurons": range(1000)}, "the limit is"),
        ({"seed": range(10**12)}, "over 100,000 values for seed"),
        ({8: [1]}, "is a string, not 8"),
    ],
)
def test_a_bad_grid_is_refused_before_the_work(network, spikes, grid, message):
    with pytest.raises(nc.NeurocompError, match=message):
        nc.sweep(network, spikes, grid)


def test_so_are_rules_and_tolerances_of_the_wrong_kind(network, spikes):
    with pytest.raises(nc.NeurocompError, match="makers of rules"):
        nc.sweep(network, spikes, GRID, learn=True, rules={"fc1": nc.rules.stdp()})
    with pytest.raises(nc.NeurocompError, match="must be an nc.Tolerances"):
        nc.sweep(network, spikes, GRID, tolerances={"activity": 0.2}, workers=1)


def test_a_killed_worker_changes_nothing(network, spikes, tmp_path):
    grid, file = {"synapse.weight_bits": [3, 8], "seed": range(10)}, tmp_path / "scheduler.json"
    run = partial(nc.sweep, network, spikes, grid, learn=True)
    serial, journal = run(workers=1).rows, tmp_path / "points.jsonl"

    def wait_for(condition):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.005)

    with ExitStack() as stack:

        def start(*arguments):
            options = "--host=127.0.0.1", "--no-dashboard", f"--scheduler-file={file}"
            command = [sys.executable, "-m", "dask", *arguments, *options]
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path))
            stack.callback(process.kill)
            return process

        pool = stack.enter_context(ThreadPoolExecutor())
        start("scheduler", "--port=0", "--dashboard-address=127.0.0.1:0")
        victim, _ = (start("worker", "--no-nanny", "--nthreads=1") for _ in range(2))
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=90)
        running = pool.submit(run, scheduler=address, folder=tmp_path)
        wait_for(
            lambda: running.done() or (journal.exists() and journal.read_text().count("\n") >= 4)
        )
        victim.kill()
        assert journal.read_text().count("\n") < len(serial)
        assert running.result(120).rows == serial


@thorough
def test_the_search_gives_the_same_on_local_workers(program, spikes):
    alone, spread = (nc.search_bits(program, spikes, learn=False, workers=n) for n in (1, 2))
    assert alone.chosen == spread.chosen and len(spread.points) > len(alone.points)
