import json
import runpy
import shutil
import subprocess
import sys
import warnings
from functools import partial
from itertools import count
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from torch import nn

import neurocomp as nc
from neurocomp.cli import main
from support import BACKENDS, one_layer, random_model, random_spikes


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


def test_learning_resumes_from_its_checkpoint(cli, monkeypatch, program, spikes):
    monkeypatch.setattr("neurocomp.runner._VALUES_PER_BATCH", 4000)
    save = nc.Runner.save

    def save_and_stop(runner, path):
        save(runner, path)
        if runner.samples:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(nc.Runner, "save", save_and_stop)
        patch.setattr("neurocomp.checkpoint.time.monotonic", partial(next, count(0, 100)))
        assert cli("learn net.ncp x.npy -o a.ncp --checkpoint saved")[0] == 130
    status, _, error = cli("learn net.ncp x.npy -o a.ncp --checkpoint saved --seed 1")
    assert status == 2 and "another program, input or seed" in error
    status, _, error = cli("learn net.ncp x.npy -o a.ncp --checkpoint saved --backend loihi2")
    assert status == 2 and "a run with --backend cpu" in error
    status, _, error = cli("learn net.ncp x.npy -o a.ncp --checkpoint saved")
    assert status == 0 and "Resuming after 2 samples" in error and not Path("saved").exists()
    expected = nc.run(program, spikes, learn=True).weights["fc1"]
    assert np.array_equal(nc.load("a.ncp").weights("fc1"), expected)


def test_a_reward_comes_from_the_input_file(cli, spikes):
    one_layer(np.full((2, 20), 0.3), rule=nc.rules.reward_modulated()).network().write_nir("r.nir")
    np.savez("both.npz", input=spikes, reward=np.ones((80, 6, 1)))
    status, out, _ = cli("compile r.nir --calibration both.npz")
    assert status == 0 and "needs microcode; dw =" in out and "expected update is off by" in out
    assert cli("run r.ncp x.npy -o out.npz")[0] == 0
    assert "the input 'reward'" in cli("learn r.ncp x.npy -o a.ncp")[2]
    assert "40 weights of fc1 changed" in cli("learn r.ncp both.npz -o a.ncp")[1]


def test_experiments(cli):
    listed = json.loads(cli("experiment --list --json")[1])
    assert {"name": "mnist-stdp", "group": "digits", "profile": "loihi2"} in listed
    status, out, _ = cli("experiment mnist-stdp --json --plot fields.png")
    document = json.loads(out)
    assert status == 0 and document["passed"] and Path("fields.png").stat().st_size
    assert document["fixed"]["cells"] == 100 and document["control"]["accuracy"] < 0.6
    assert cli("experiment mnist-stdp --cells 4")[0] == 1
    assert "Did you mean 'mnist-stdp'" in cli("experiment mnist_stdp")[2]


def test_an_experiment_of_ones_own_on_another_chip(cli):
    source = Path(nc.experiments.__file__).parent / "digits" / "mnist_stdp.py"
    Path("own.py").write_text(source.read_text("utf-8").replace('"mnist-stdp"', '"own"'), "utf-8")
    Path("own.png").write_text("mine")
    status, out, _ = cli("experiment own.py")
    assert status == 0 and "Drew own-2.png" in out and Path("own.png").read_text() == "mine"
    assert "needs microcode" in cli("experiment own.py --profile loihi1")[2]
    Path("empty.py").touch()
    assert "must set EXPERIMENT" in cli("experiment empty.py")[2]


def test_a_new_chip_needs_only_a_file(cli):
    network = random_model(2).network()
    network.write_nir("static.nir")
    np.save("static.npy", x := random_spikes(0, 100, 20, network.inputs[0].size))
    shutil.copy(Path(__file__).parents[2] / "examples" / "new_chip.toml", ".")
    assert (
        cli("compile static.nir --profile new_chip.toml --calibration static.npy -o a.ncp")[0] == 0
    )
    status, out, _ = cli("inspect a.ncp --input static.npy")
    assert status == 0 and "1 core on 1 chip" in out and "not a measurement" in out
    summary = json.loads(cli("inspect a.ncp --input static.npy --json")[1])
    assert summary["cost"]["dynamic_energy"] == nc.estimate(nc.load("a.ncp"), x).dynamic_energy
    assert {row["bits"] for row in summary["connections"]} == {6}


def test_validate_is_a_gate(cli, spikes):
    status, out, _ = cli("validate net.ncp x.npy --learn --report report.html --json")
    assert (status, json.loads(out)["passed"]) == (0, True)
    assert "Validation passed" in Path("report.html").read_text("utf-8")
    np.savez("silence.npz", 0 * spikes)
    status, out, _ = cli("validate net.ncp silence.npz")
    assert status == 1 and "inconclusive" in out
    strict = "--tolerance margin=0 --tolerance Voltage=0 --no-explain"
    status, out, _ = cli(f"validate net.ncp x.npy {strict}")
    assert status == 1 and "voltages differ" in out and "Change" not in out
    for wrong, message in (("voltge=1", "Did you mean 'voltage'"), ("voltage", "needs = and a")):
        status, _, error = cli(f"validate net.ncp x.npy --tolerance {wrong}")
        assert status == 2 and message in error


def test_a_sweep_writes_a_table_and_a_plot(cli):
    spec = """learn = true
        model.source = "net.nir"
        data.input = "x.npy"
        rules.fc1 = { name = "stdp", tau_plus = 10, tau_minus = 10, bounds = [0, 0.5] }
        [grid]
        profile = ["loihi2-stock"]
        synapse.weight_bits = [4, 8]
        rules.fc1.a_plus = [0.01, 0.02]"""
    Path("bits.toml").write_text(spec)
    status, out, error = cli("sweep bits.toml --workers 1 --json")
    assert "Read x.npy: 80 steps of 6 samples" in error
    verdicts = [row["verdict"] for row in json.loads(out)["rows"]]
    assert (status, verdicts) == (0, ["error", "error", "passed", "passed"])
    assert len(Path("bits_results/table.csv").read_text().splitlines()) == 5
    assert Path("bits_results/plot.png").is_file() and "passed" in cli("sweep bits.toml")[1]
    for old, new, message in (("stdp", "sdtp", "'stdp'?"), ("a_plus", "aplus", "aplus")):
        Path("bits.toml").write_text(spec.replace(old, new))
        status, _, error = cli("sweep bits.toml")
        assert status == 2 and message in error


def test_search_writes_a_profile_that_passes(cli):
    status, out, _ = cli("search net.ncp x.npy --no-learn -o lean.toml --plot front.svg --json")
    assert status == 0 and json.loads(out)["chosen"]["widths"]["lif1"]["weight_bits"] < 8
    assert Path("front.svg").stat().st_size
    assert cli("compile net.nir --profile lean.toml --calibration x.npy -o lean.ncp")[0] == 0
    assert cli("validate lean.ncp x.npy")[0] == 0


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("inspect net.ncp", "y0*x1"),
        ("inspect net.nir", "stdp: dw = 0.01"),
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
        ("compile net.nir --weights x.npy", "are for a model.py"),
        ("run net.ncp x.npy --dt 1", "are for NIR files"),
        ("run net.ncp x.npy --window 1", "x.npy: holds no events"),
        ("run net.ncp x.npy --sensor 4,5", "takes no window or sensor"),
        ("run net.ncp x.npy --encode rate", "--steps goes with --encode"),
        ("run net.ncp x.mat", "must end in one of .npy"),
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
    Path("old").write_text("precious")
    files = set(Path().iterdir())

    status, out, err = cli(f"{line} -o old")

    assert (status, out) == (2, "")
    assert message in err and err.startswith("error: ") and err.count("\n") == 1
    assert Path("old").read_text() == "precious" and set(Path().iterdir()) == files


@pytest.mark.parametrize(
    "line",
    [
        "compile net.nir --calibration x.npy -o a.ncp",
        "run net.ncp x.npy -o out.npz",
        "learn net.ncp x.npy -o a.ncp",
        "inspect net.ncp --input x.npy",
    ],
)
def test_commands_say_what_they_took_for_steps_and_samples(cli, line):
    status, _, error = cli(f"{line} --json")
    assert (status, error) == (0, "Read x.npy: 80 steps of 6 samples\n")


@pytest.mark.parametrize(
    ("output", "message"), [(".", "not a regular file"), ("a" * 300, "too long")]
)
def test_an_impossible_destination_is_refused_before_the_work(cli, output, message):
    status, _, error = cli(f"run net.ncp x.npy -o {output}")
    assert status == 2 and error.startswith("error: ") and message in error


def test_compile_takes_a_function_that_gives_a_network(cli):
    Path("own.py").write_text("import neurocomp as nc\ndef build(): return nc.read_nir('net.nir')")
    assert cli("compile own.py:build")[0] == 0
    assert Path("own.ncp").read_bytes() == Path("net.ncp").read_bytes()


def test_an_input_is_never_overwritten(cli, spikes):
    assert cli("run net.ncp x.npy -o x.npy")[0] == 2
    assert np.array_equal(np.load("x.npy"), spikes)


def test_the_installed_command_prints_no_traceback():
    command = [Path(sys.executable).with_name("neurocomp"), "inspect", "missing.ncp"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (2, "error: cannot read missing.ncp: no such file\n")


SCRIPT = """
import snntorch as snn
from torch import nn
from sizes import HIDDEN

def build(reset="subtract"):
    print("building")
    neuron = snn.Leaky(0.9, init_hidden=True, reset_mechanism=reset)
    return nn.Sequential(nn.Linear(20, HIDDEN), neuron)

def images():
    return nn.Sequential(nn.Conv2d(1, 2, 3), snn.Leaky(0.9, init_hidden=True))

def broken():
    return 1 / 0

if __name__ == "__main__":
    raise SystemExit("trains for a week")
"""


@pytest.fixture
def trained(cli, monkeypatch):
    Path("model.py").write_text(SCRIPT)
    Path("sizes.py").write_text("HIDDEN = 6")
    monkeypatch.syspath_prepend(".")
    build = runpy.run_path("model.py")["build"]
    monkeypatch.delitem(sys.modules, "sizes")
    sys.path.pop(0)
    model = build()
    model[0].weight.data.uniform_(0, 1)
    torch.save(model.state_dict(), "state.pt")
    torch.save({"epoch": 3, "state_dict": nn.DataParallel(model).state_dict()}, "checkpoint.pt")
    torch.save(build("zero").state_dict(), "zero.pt")
    torch.save({"0.weight": torch.zeros(1)}, "other.pt")
    torch.save({"0.weight": Path("no tensor")}, "objects.pt")
    return model


@pytest.mark.parametrize("weights", ["state.pt", "checkpoint.pt"])
def test_compile_takes_a_model_and_its_weights(trained, cli, spikes, weights, capsys):
    capsys.readouterr()
    status, out, _ = cli(f"compile model.py:build --weights {weights} --json")
    assert (status, json.loads(out)["file"]) == (0, "model.ncp")
    expected = nc.run(nc.compile(nc.from_snntorch(trained, spikes[0])), spikes).output
    assert expected.any() and np.array_equal(nc.run(nc.load("model.ncp"), spikes).output, expected)
    assert "exists already" in cli(f"compile model.py:build --weights {weights}")[2]


@pytest.mark.parametrize("hint", ["--example-shape 1,1,5,4", "--calibration images.npy"])
def test_a_convolutional_model_needs_the_shape_of_its_input(trained, cli, spikes, hint):
    np.save("images.npy", spikes.reshape(80, 6, 5, 4))
    assert "--example-shape" in cli("compile model.py:images")[2]
    with pytest.warns(UserWarning, match="no --weights"):
        assert cli(f"compile model.py:images {hint}")[0] == 0
    assert cli("run model.ncp images.npy -o out.npz")[0] == 0
    assert np.load("out.npz")["output"].shape == (80, 6, 2, 3, 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("model.py", "as in model.py:build"),
        ("model.py:biuld", "Did you mean 'build'"),
        ("model.py:broken", "ZeroDivisionError: division by zero\n  model.py:15: return 1 / 0"),
        ("model.py:build --weights objects.pt", "objects.pt: is not a file of weights alone"),
        ("model.py:build --weights other.pt", "other.pt: does not fit the model"),
        ("model.py:build --weights zero.pt", "another reset_mechanism for 1"),
        ("model.py:build --calibration row.npy", "has shape [20]; expected [steps, samples"),
        ("missing.py:build", "no such file"),
    ],
)
def test_a_model_that_cannot_be_made_gives_one_error(trained, cli, line, message):
    np.save("row.npy", np.zeros(20))
    status, _, err = cli(f"compile {line}")
    assert status == 2 and message in err and not Path("model.ncp").exists()


def test_static_data_is_encoded_and_labels_come_from_a_table(cli, program):
    pixels = np.random.default_rng(0).integers(0, 40, (30, 20))
    np.savetxt("pixels.csv", pixels, "%d", ",")
    Path("labels.csv").write_text("label\n" + "0\n" * 30)
    options = "--encode rate --steps 50 --gain 0.00390625"
    assert cli(f"run net.ncp pixels.csv -o out.npz {options} --encode-seed 3")[0] == 0
    expected = nc.run(program, nc.data.rate(pixels / 256, 50, seed=3)).output
    assert expected.any() and np.array_equal(np.load("out.npz")["output"], expected)
    _, out, _ = cli(f"validate net.ncp pixels.csv --labels labels.csv {options} --json")
    assert json.loads(out)["samples"] == 30 and json.loads(out)["task"]
