"""Recipes, and the host job on the bundles that they give."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import neurocomp as nc
from lava_support import PYTHON_310, command, needs_python_310, some, without_neurocomp
from support import needs_lava

SHIPPED = Path(__file__).parents[2] / "deploy"
RECIPES = ["classifier", "drift", "closed_loop"]
RECIPE = """version = 1
learn = true
seed = 2
bundle_samples = 2
[model]
source = "net.nir"
[data]
input = "x.npy"
calibration = "x.npy"
"""


@pytest.fixture
def deploy(monkeypatch, capsys, tmp_path, network, spikes):
    """Runs a recipe that lies in another folder than the command does."""
    monkeypatch.chdir(tmp_path)
    (folder := Path("task")).mkdir()
    network.write_nir(folder / "net.nir")
    np.save(folder / "x.npy", spikes)

    def deploy(recipe=RECIPE, *options):
        if isinstance(recipe, str):
            (folder / "net.toml").write_text(recipe)
            recipe = folder / "net.toml"
        return command(monkeypatch, capsys, "deploy", recipe, "-o", "bundle", *options)

    return deploy


def verify(*options):
    done = without_neurocomp(Path.cwd(), "bundle/verify.py", *options)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize("name", RECIPES)
def test_the_shipped_recipes(deploy, name):
    status, output, _ = deploy(SHIPPED / f"{name}.toml", "--json")
    outcome = json.loads(output)
    assert status == 0 and outcome["validation"]["passed"] and outcome["check"]["passed"]
    assert nc.load("bundle/program.ncp").stock == (name != "closed_loop")
    if name in some(RECIPES):
        assert verify("--target", "lava", "--voltages")[0] == 0


@needs_python_310
@pytest.mark.parametrize("name", RECIPES)
def test_the_slurm_script_in_a_clean_environment(deploy, name):
    assert deploy(SHIPPED / f"{name}.toml")[0] == 0
    environment = os.environ | {"PYTHON": PYTHON_310, "PYTHONPATH": ""}
    job = ["bash", "job.slurm", "--target", "lava", "--voltages"]
    output = subprocess.check_output(job, cwd="bundle", env=environment, text=True)
    assert output.startswith("Identical on Lava's CPU models")


@needs_lava
def test_the_host_job_finds_the_first_difference(deploy):
    assert deploy()[0] == 0
    status, _, error = verify()
    assert status == 2 and "Intel's Loihi extension" in error
    status, output, _ = verify("--target", "lava", "--voltages")
    assert (status, output) == (0, "Identical on Lava's CPU models: 2 samples of 80 steps\n")

    expected = dict(np.load("bundle/expected.npz"))
    expected["synapses0.weights"][4, 7] += 1
    np.savez("bundle/expected.npz", **expected)
    status, output, _ = verify("--target", "lava")
    assert status == 1 and "learned weights, of fc1, index [4, 7]" in output

    signals = json.loads(Path("bundle/bundle.json").read_text())["signals"]
    assert (signals[0], signals[2]) == (["lif1", "spikes"], ["lif1", "voltage"])
    expected["signal0"][50, 1, 0] ^= 1
    voltage = int(expected["signal2"][30, 1, 3])
    expected["signal2"][30, 1, 3] += 1
    np.savez("bundle/expected.npz", **expected)
    status, output, _ = verify("--target", "lava", "--voltages", "--json")
    place = {"sample": 1, "step": 30, "layer": "lif1", "signal": "voltage", "neuron": 3}
    assert status == 1
    assert json.loads(output)["difference"] == place | {"expected": voltage + 1, "found": voltage}


def test_a_failed_validation_stops_it(deploy):
    circuit = nc.Circuit()  # two bits cannot tell its weights apart
    cells = circuit.population("cells", 2, nc.neurons.leaky())
    circuit.connect(circuit.input("x", 2), cells, [[3.0, 0.02], [3.0, 0.3]])
    circuit.build().write_nir("task/net.nir")
    np.save("task/x.npy", np.broadcast_to([0, 1], (50, 4, 2)))
    np.save("task/y.npy", np.ones(4))
    Path("task/coarse.toml").write_text('extends = "loihi2"\n[synapse]\nweight_bits = 2')
    recipe = """profile = "coarse.toml"
model.source = "net.nir"
data = { input = "x.npy", labels = "y.npy" }
tolerances.accuracy_drop = 0.01
"""
    status, output, _ = deploy(recipe, "--report", "report.html")
    assert status == 1 and "Nothing was bundled" in output
    assert Path("report.html").is_file() and not Path("bundle").exists()


def test_a_failed_check_stops_it_too(deploy):
    Path("task/own.py").write_text(
        "def check(result):\n"
        "    print('not JSON')\n"
        "    return {'spikes': result.output.sum(), 'passed': not result.output.any()}"
    )
    status, output, _ = deploy(f'check = "own.py:check"\n{RECIPE}', "--json")
    assert status == 1 and json.loads(output)["check"]["spikes"] > 0
    assert not Path("bundle").exists()


def test_a_torch_model_with_saved_weights_and_data_to_encode(deploy):
    Path("task/own.py").write_text(
        "import snntorch, torch\n"
        "def build():\n"
        "    leaky = snntorch.Leaky(0.9, reset_mechanism='zero', init_hidden=True)\n"
        "    return torch.nn.Sequential(torch.nn.Linear(3, 2, bias=False), leaky)\n"
        "saved = build().state_dict() | {'0.weight': torch.full((2, 3), 0.7)}\n"
        "torch.save(saved, 'task/saved.pt')"
    )
    Path("task/x.csv").write_text("a,b,c\n1,2,3\n4,0,1\n")
    recipe = """model = { source = "own.py:build", weights = "saved.pt" }
data = { input = "x.csv", encode = "rate", steps = 30, gain = 0.2 }
"""
    assert deploy(recipe)[0] == 0
    assert np.allclose(nc.load("bundle/program.ncp").network.connections[0].weights, 0.7)
    assert np.load("bundle/inputs.npz")["input0"].shape == (30, 2, 3)
    status, _, error = deploy(recipe)
    assert status == 2 and "bundle: it exists already" in error


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "format version 2"),
        ("version = 1", "version = ", "not a recipe in TOML"),
        ("learn", "lean", "Did you mean 'learn'"),
        ("calibration", "calibraton", "[data]: 'calibraton'. Did you mean 'calibration'"),
        ("true", '"no"', "learn: Input should be a valid boolean"),
        ("seed = 2", 'target = "loihi"', "target: Input should be 'lava' or 'loihi2'"),
        ("seed = 2", "tolerances.acuracy_drop = 0.1", "Did you mean 'accuracy_drop'"),
        ("seed = 2", 'tolerances.accuracy_drop = "1%"', "must be a number"),
        ("seed = 2", 'profile = "wide"', "need microcode"),
        ('input = "x.npy"', "", "data.input: Field required"),
        ('input = "x.npy"', 'input = "y.npy"', "y.npy: no such file"),
        ("net.nir", "own.py", "name a function in it"),
        ("net.nir", "own.py:bild", "Did you mean 'build'"),
        ("net.nir", "own.py:build", "ZeroDivisionError"),
    ],
)
def test_a_bad_recipe_is_refused(deploy, old, new, message):
    Path("task/own.py").write_text("def build(): 1 / 0")
    status, _, error = deploy(RECIPE.replace(old, new))
    assert status == 2 and message in error and not Path("bundle").exists()
