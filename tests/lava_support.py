"""What the tests of Lava's back end, exports and bundles share."""

import os
import subprocess
import sys
import warnings

import numpy as np
import pytest

import neurocomp as nc
from neurocomp.backends.lava import session
from neurocomp.cli import main
from support import IS_THOROUGH, random_spikes

# A Python 3.10 from which to make clean environments. That needs a package index.
PYTHON_310 = os.environ.get("NEUROCOMP_PYTHON310")
needs_python_310 = pytest.mark.skipif(not PYTHON_310, reason="NEUROCOMP_PYTHON310 is not set")

ODD_NAME = 'a\'"""\n{{ 1 }} $(b) \\ é'


def some(everything, *usual):
    """The usual cases, or in a thorough run all of them."""
    return list(everything if IS_THOROUGH else usual)


def command(monkeypatch, capsys, *arguments):
    """The exit status, output and error output of `neurocomp ARGUMENTS`."""
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)  # main() replaces it
    monkeypatch.setattr(sys, "argv", ["neurocomp", *map(str, arguments)])
    with pytest.raises(SystemExit) as stop:
        main()
    return stop.value.code, *capsys.readouterr()


def without_neurocomp(folder, *arguments):
    """Run Python in `folder`, where neither it nor its children can import neurocomp or torch."""
    blocked = folder / "blocked"
    blocked.mkdir(exist_ok=True)
    for name in ("neurocomp", "torch"):
        (blocked / f"{name}.py").write_text(f"raise SystemExit('{name} was imported')")
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(blocked)},
        capture_output=True,
        text=True,
    )


def varied_stock_program():
    """With bit planes, groups of decays, a bias, delays, resets and a membrane as an output."""
    circuit, rng = nc.Circuit(), np.random.default_rng(0)
    first = circuit.population(ODD_NAME, 4, nc.neurons.leaky([0.9, 0.5, 0.9, 0.5]), bias=0.05)
    second = circuit.population("second", 3, nc.neurons.leaky(0.8, reset="subtract"))
    circuit.connect(circuit.input("x", 5), first, rng.uniform(0, 0.6, (4, 5)))
    circuit.connect(first, second, rng.uniform(0, 0.8, (3, 4)), delay=2)
    circuit.connect(circuit.input("level", 1), second, np.full((3, 1), 0.1))
    circuit.output(first)
    circuit.output(second, "membrane")
    x = {"x": random_spikes(0, 25, 2, 5), "level": rng.integers(0, 4, (25, 2, 1))}
    return nc.compile(circuit.build(), "loihi1", x), x


def sabotage(monkeypatch, statement):
    """Make the stock LIF model run `statement` in its fifth step."""
    prelude = (
        "import os, time\n"
        "from neurocomp.backends.lava.shim import import_lava; import_lava()\n"
        "from lava.proc.lif.models import PyLifModelBitAcc as Model\n"
        "step = Model.run_spk\n"
        "def broken(self):\n"
        f"    if self.time_step == 5: {statement}\n"
        "    step(self)\n"
        "Model.run_spk = broken\n"
    )
    monkeypatch.setattr(session, "_WORKER", prelude + session._WORKER)
