"""`program.to_lava()` and `neurocomp export`."""

import json
import subprocess
import sys

import numpy as np
import pytest

import neurocomp as nc
from lava_support import (
    PYTHON_310,
    command,
    needs_python_310,
    varied_stock_program,
    without_neurocomp,
)
from support import needs_lava, one_layer

# A user's own graph and run configuration, in a script with no guard.
OWN_GRAPH = """
import numpy as np, neurocomp as nc
net = nc.load("net.ncp").to_lava(learn=True, seed=3)
from lava.magma.core.run_conditions import RunSteps
from lava.magma.core.run_configs import Loihi2SimCfg
from lava.proc.io import sink, source
x = np.load("x.npy")
feed, log = source.RingBuffer(data=x.T), sink.RingBuffer(shape=(6,), buffer=len(x))
feed.s_out.connect(net.inputs["input"])
net.outputs["lif1"].connect(log.a_in)
try:
    log.run(RunSteps(len(x)), Loihi2SimCfg(select_tag="fixed_pt"))
    np.savez("out.npz", spikes=log.data.get().T, weights=net.named("fc1")[0].weights.get())
finally:
    log.stop()
"""


@needs_lava
@pytest.mark.parametrize("reset", ["zero", "subtract"])
def test_processes_in_a_users_own_graph(spikes, tmp_path, reset):
    rule, weights = nc.rules.stdp(0.01, 0.012, 10, 10, (0, 0.5)), np.full((6, 20), 0.25)
    model = one_layer(weights, np.linspace(0, 0.4, 6), rule, reset=reset, threshold=2.0)
    program = nc.compile(model.network(), calibration=spikes)
    assert program.stock == (reset == "zero")
    program.save(tmp_path / "net.ncp")
    np.save(tmp_path / "x.npy", spikes[:, 0])
    (tmp_path / "own.py").write_text(OWN_GRAPH)
    subprocess.run([sys.executable, "own.py"], cwd=tmp_path, check=True, timeout=100)
    found = np.load(tmp_path / "out.npz")
    wanted = nc.Runner(program, learn=True, seed=3).run(spikes[:, :1])
    assert wanted.output.any() and np.array_equal(found["spikes"], wanted.output[:, 0])
    assert np.array_equal(found["weights"].ravel(), wanted.model.synapses[0].mantissas.ravel())


@pytest.fixture
def exported(monkeypatch, capsys, tmp_path):
    """A stock program in net_lava, its input in x.npz, and what it should give."""
    monkeypatch.chdir(tmp_path)
    program, x = varied_stock_program()
    program.save("net.ncp")
    np.savez("x.npz", **x)
    status, output, _ = command(monkeypatch, capsys, "export", "net.ncp", "--to", "lava", "--json")
    assert (status, json.loads(output)) == (0, {"folder": "net_lava", "generated": []})
    spikes, membrane = nc.run(program, x).outputs.values()
    assert spikes.any() and membrane.any()
    return {"output": spikes, "outputs.second.membrane": membrane}


@needs_lava
def test_an_export_runs_without_neurocomp(exported, tmp_path):
    done = without_neurocomp(tmp_path, "net_lava/run.py", "x.npz", "-o", "out.npz")
    assert done.returncode == 0, done.stderr
    np.testing.assert_equal(dict(np.load("out.npz")), exported)
    source = (tmp_path / "net_lava" / "network.py").read_text()
    assert "layer0_1 = LIF(" in source and "second" not in source and "$(b)" not in source


@needs_python_310
def test_an_export_runs_with_lava_installed_the_ordinary_way(exported):
    subprocess.run([PYTHON_310, "-m", "venv", "clean"], check=True)
    subprocess.run(["clean/bin/python", "-E", "-m", "pip", "-q", "install", "lava-nc"], check=True)
    subprocess.run(
        ["clean/bin/python", "-E", "net_lava/run.py", "x.npz", "-o", "o.npz"], check=True
    )
    np.testing.assert_equal(dict(np.load("o.npz")), exported)


@needs_lava
def test_an_exported_script_names_bad_input(exported, tmp_path):
    x = dict(np.load("x.npz"))
    for given, output, message in (
        (x | {"x": 5 * x["x"]}, "out.npz", "x: holds the value 5"),
        (x | {"x": x["x"][:, 0]}, "out.npz", "expected numbers of shape"),
        ({"x": x["x"]}, "out.npz", "with the arrays x, level"),
        (x, "bad.npz", "one of the command's inputs"),
    ):
        np.savez("bad.npz", **given)
        done = without_neurocomp(tmp_path, "net_lava/run.py", "bad.npz", "-o", output)
        assert done.returncode == 2 and message in done.stderr
    assert not (tmp_path / "out.npz").exists()


def test_an_export_replaces_nothing(exported, monkeypatch, capsys, tmp_path):
    before = set(tmp_path.iterdir())
    for options, message in (
        ("", "net_lava: it exists already"),
        ("-o no/where", "its folder does not exist"),
        ("-o new --to larva", "Did you mean 'lava'"),
        ("-o new --seed -1", "seed must be"),
    ):
        status, _, error = command(monkeypatch, capsys, "export", "net.ncp", *options.split())
        assert status == 2 and message in error
    assert set(tmp_path.iterdir()) == before
