import json
import subprocess
import sys
import warnings
from pathlib import Path

import h5py
import nir
import numpy as np
import pytest

import neurocomp as nc
from neurocomp.cli import main
from support import BACKENDS


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path, network, program, spikes):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)  # main() replaces it
    network.write_nir("net.nir")
    program.save("net.ncp")
    np.save("x.npy", spikes)

    def cli(line):
        monkeypatch.setattr(sys, "argv", ["neurocomp", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return cli


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_commands_give_what_python_gives(cli, network, spikes, backend):
    program = nc.compile(network, "loihi2-stock", spikes)
    assert cli("compile net.nir --profile loihi2-stock --calibration x.npy -o a.ncp")[0] == 0
    assert cli(f"run a.ncp x.npy -o out.npz --record lif1 --backend {backend}")[0] == 0
    expected = nc.run(program, spikes, record=["lif1"])
    assert np.array_equal(np.load("out.npz")["output"], expected.output)
    assert np.array_equal(np.load("out.npz")["voltages.lif1"], expected.voltages["lif1"])
    assert cli(f"learn a.ncp x.npy -o learned.ncp --seed 3 --backend {backend}")[0] == 0
    weights = nc.run(program, spikes, learn=True, seed=3).weights["fc1"]
    learned = nc.load("learned.ncp")
    assert np.array_equal(learned.weights("fc1"), weights)
    assert np.array_equal(learned.network.connections[0].weights, weights)


def test_validate_is_a_gate(cli, spikes):
    status, out, _ = cli("validate net.ncp x.npy --learn --report report.html --json")
    assert (status, json.loads(out)["passed"]) == (0, True)
    assert "Validation passed" in Path("report.html").read_text("utf-8")
    np.savez("silence.npz", 0 * spikes)
    status, out, _ = cli("validate net.ncp silence.npz")
    assert status == 1 and "inconclusive" in out


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("inspect net.ncp", "y0*x1"),
        ("inspect net.nir", "a_plus"),
        ("profiles", "loihi2-stock"),
        ("compile net.nir -o a.ncp", "weights rounded"),
        ("run net.nir x.npy -o out.npz", "output"),
        ("learn net.ncp x.npy -o net.ncp", "fc1"),
    ],
)
def test_text_and_json(cli, line, shown):
    status, out, _ = cli(line)
    assert status == 0 and shown in out
    assert shown in json.dumps(json.loads(cli(f"{line} --json")[1]))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run net.ncp wide.npy", "expected [steps, samples, 20]"),
        ("learn net.ncp wide.npy", "expected [steps, samples, 20]"),
        ("compile nan.nir", "fc1: weights: 1 values are NaN"),
        ("compile conv.nir --dt 1", "conv1d (Conv1d)"),
        ("compile net.nir --profile loihi22", "Did you mean 'loihi2'"),
        ("compile cut.nir", "cut.nir is damaged"),
        ("run cut.ncp x.npy", "cut.ncp is damaged"),
        ("run net.ncp cut.npy", "cut.npy is damaged"),
        ("run net.ncp objects.npy", "objects.npy is damaged, or is not"),
        ("run net.ncp missing.npy", "missing.npy: no such file"),
        ("learn net.nir x.npy", "compile it first"),
    ],
)
def test_bad_input_gives_one_error_and_loses_nothing(cli, line, message):
    np.save("wide.npy", np.zeros((5, 2, 21)))
    np.save("objects.npy", np.array([{}]))
    for whole in map(Path, ("net.nir", "net.ncp", "x.npy")):
        whole.with_stem("cut").write_bytes(whole.read_bytes()[: whole.stat().st_size // 2])
    Path("nan.nir").write_bytes(Path("net.nir").read_bytes())
    with h5py.File("nan.nir", "r+") as file:
        file["node/nodes/fc1/weight"][0, 0] = np.nan
    nir.write(
        "conv.nir",
        nir.NIRGraph.from_list(nir.Conv1d(4, np.ones((1, 1, 1)), 1, 0, 1, 1, np.ones(1))),
    )
    Path("old").write_text("precious")
    files = set(Path().iterdir())

    status, out, err = cli(f"{line} -o old")

    assert (status, out) == (2, "")
    assert message in err and err.startswith("error: ") and err.count("\n") == 1
    assert Path("old").read_text() == "precious" and set(Path().iterdir()) == files


def test_an_input_is_never_overwritten(cli, spikes):
    assert cli("run net.ncp x.npy -o x.npy")[0] == 2
    assert np.array_equal(np.load("x.npy"), spikes)


def test_the_installed_command_prints_no_traceback():
    command = [Path(sys.executable).with_name("neurocomp"), "inspect", "missing.ncp"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (2, "error: cannot read missing.ncp: no such file\n")
