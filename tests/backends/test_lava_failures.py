"""A Lava failure is an error, never a hang, and leaves nothing running."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import neurocomp as nc
from neurocomp.backends.lava import backend, supervisor
from support import needs_lava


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
    monkeypatch.setattr(backend, "_WORKER", prelude + backend._WORKER)


def leftovers():
    listing = subprocess.run(["ps", "-A", "-ww", "-o", "args="], capture_output=True, text=True)
    workers = [line for line in listing.stdout.splitlines() if "lava.worker import main" in line]
    return workers, set(Path("/dev/shm").glob("psm_*"))


@needs_lava
@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("raise ValueError('planted fault')", "(?s)Lava failed.*planted fault"),
        ("os.kill(os.getpid(), 9)", r"ended early \(exit status -9\)"),
        ("os.kill(os.getppid(), 9)", r"Lava failed \(exit status -9\)"),
        ("time.sleep(3600)", "no progress for 8 s"),
    ],
)
def test_failures_inside_lava(monkeypatch, program, spikes, statement, message):
    before = leftovers()
    sabotage(monkeypatch, statement)
    if "sleep" in statement:
        monkeypatch.setattr(supervisor, "STALL_SECONDS", 8)
    with pytest.raises(nc.NeurocompError, match=message):
        nc.run(program, spikes, "lava")
    assert leftovers() == before


@needs_lava
def test_ctrl_c(program, spikes):
    def interrupt(done):
        if done:
            raise KeyboardInterrupt

    before = leftovers()
    with pytest.raises(KeyboardInterrupt):
        nc.run(program, spikes.repeat(100, axis=0), "lava", progress=interrupt)
    assert leftovers() == before


@needs_lava
def test_lava_ends_when_its_caller_is_killed(program, tmp_path):
    program.save(tmp_path / "net.ncp")
    script = (
        "import os, numpy, neurocomp as nc\n"
        "die = lambda done: done and os.kill(os.getpid(), 9)\n"
        "nc.run(nc.load('net.ncp'), numpy.ones((10**6, 1, 20), bool), 'lava', progress=die)"
    )
    before, environment = leftovers(), os.environ | {"TMPDIR": str(tmp_path)}
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment).returncode
        == -9
    )
    deadline = time.monotonic() + 20
    while leftovers() != before and time.monotonic() < deadline:
        time.sleep(0.1)
    assert leftovers() == before


def test_without_lava_the_rest_works(program, tmp_path):
    program.save(tmp_path / "net.ncp")
    script = (
        "import sys; sys.modules['lava'] = None\n"
        "import numpy, neurocomp as nc\n"
        "program, x = nc.load('net.ncp'), numpy.ones((5, 1, 20))\n"
        "print(nc.run(program, x).output.shape, 'torch' in sys.modules)\n"
        "nc.run(program, x, backend='lava')"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.strip() == "(5, 1, 6) False"
    assert "pip install --no-deps --ignore-requires-python lava-nc==0.10.0" in done.stderr


def test_a_float_network_is_refused(network, spikes):
    with pytest.raises(nc.NeurocompError, match="nc.compile first"):
        nc.run(network, spikes, "lava")
