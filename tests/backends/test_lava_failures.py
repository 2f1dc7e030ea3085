"""A Lava failure is an error, never a hang, and leaves nothing running."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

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


def wait_until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)
    return condition()


@contextmanager
def leaving_nothing(folder, seconds=0):
    """Other tests may be running Lava too. Our workers are those that name `folder`, and the
    others' shared memory goes when they end."""

    def workers():
        listing = subprocess.check_output(["ps", "-A", "-ww", "-o", "args="], text=True)
        return [x for x in listing.splitlines() if "lava.worker" in x and f"{folder}/" in x]

    def memory():
        return set(Path("/dev/shm").glob("psm_*"))

    before = memory()
    with patch.object(tempfile, "tempdir", str(folder)):
        yield workers
    assert wait_until(lambda: not workers(), seconds), workers()
    new = memory() - before
    assert wait_until(lambda: not new & memory(), 240)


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
def test_failures_inside_lava(monkeypatch, program, spikes, statement, message, tmp_path):
    sabotage(monkeypatch, statement)
    if "sleep" in statement:
        monkeypatch.setattr(supervisor, "STALL_SECONDS", 8)
    with leaving_nothing(tmp_path), pytest.raises(nc.NeurocompError, match=message):
        nc.run(program, spikes, "lava")


@needs_lava
def test_ctrl_c(program, spikes, tmp_path):
    def interrupt(done):
        if done:
            assert workers()
            raise KeyboardInterrupt

    with leaving_nothing(tmp_path) as workers, pytest.raises(KeyboardInterrupt):
        nc.run(program, spikes.repeat(100, axis=0), "lava", progress=interrupt)


@needs_lava
def test_lava_ends_when_its_caller_is_killed(program, tmp_path):
    program.save(tmp_path / "net.ncp")
    script = (
        "import os, numpy, neurocomp as nc\n"
        "die = lambda done: done and os.kill(os.getpid(), 9)\n"
        "nc.run(nc.load('net.ncp'), numpy.ones((10**6, 1, 20), bool), 'lava', progress=die)"
    )
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with leaving_nothing(tmp_path, seconds=20):
        done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment)
        assert done.returncode == -9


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
