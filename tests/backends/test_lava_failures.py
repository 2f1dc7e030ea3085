"""A Lava failure is an error, never a hang, and leaves nothing running."""

import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import pytest

import neurocomp as nc
from lava_support import sabotage
from neurocomp.backends.lava import supervisor
from neurocomp.backends.lava.command import exit_with
from support import needs_lava


def wait_until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)
    return condition()


def workers(folder):
    """Other tests may be running Lava too. Ours are the processes that name `folder`."""
    listing = subprocess.check_output(["ps", "-A", "-ww", "-o", "pid=,args="], text=True)
    lines = (x for x in listing.splitlines() if "lavahost.worker" in x and f"{folder}/" in x)
    return [int(line.split()[0]) for line in lines]


def abandoned_memory():
    """Shared memory that no process has mapped."""
    names = {path.name for path in Path("/dev/shm").glob("psm_*")}
    for maps in Path("/proc").glob("[0-9]*/maps"):
        with suppress(OSError):
            names -= set(re.findall(r"psm_\w+", maps.read_text()))
    return names


@contextmanager
def leaving_nothing(folder, seconds=0):
    before = abandoned_memory()
    with patch.object(tempfile, "tempdir", str(folder)):
        yield
    assert wait_until(lambda: not workers(folder), seconds), workers(folder)
    assert wait_until(lambda: not abandoned_memory() - before, 20)
    assert not list(folder.glob("neurocomp-*/clock.npy"))


def python(script, folder, **options):
    """Starts a script that has no `__main__` guard, beside net.ncp."""
    (folder / "script.py").write_text(f"import numpy as np, neurocomp as nc\n{script}")
    options |= {"cwd": folder, "env": os.environ | {"TMPDIR": str(folder)}, "text": True}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "script.py"], **options, **pipes)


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
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_lava_ends_with_its_caller(program, tmp_path, ending):
    program.save(tmp_path / "net.ncp")
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "tell = lambda done: done and print(flush=True)\n"
        "nc.run(nc.load('net.ncp'), np.ones((10**6, 1, 20), bool), 'lava', progress=tell)"
    )
    with leaving_nothing(tmp_path, seconds=10), python(script, tmp_path) as caller:
        caller.stdout.readline()
        assert workers(tmp_path)
        caller.send_signal(ending)
        error = caller.communicate(timeout=10)[1]
    assert caller.returncode == -ending
    assert error.endswith("KeyboardInterrupt\n") == (ending == signal.SIGINT)


@needs_lava
@pytest.mark.parametrize("limit", [24, 48])
def test_a_low_file_limit(program, tmp_path, limit):
    program.save(tmp_path / "net.ncp")
    script = (
        f"import resource; resource.setrlimit(resource.RLIMIT_NOFILE, ({limit}, {limit}))\n"
        "nc.run(nc.load('net.ncp'), np.ones((5, 1, 20)), 'lava', record='lif1')"
    )
    with leaving_nothing(tmp_path), python(script, tmp_path) as caller:
        error = caller.communicate(timeout=60)[1]
    assert re.search(f"BackendError: Lava ran out of open files.*the limit is {limit}", error)


@needs_lava
@pytest.mark.parametrize("spare", [1, 3, 7])
def test_too_few_files_to_start_with(program, spikes, tmp_path, spare):
    start, limits = nc.run, resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack, patch.object(tempfile, "tempdir", str(tmp_path)):
        free = [os.open(os.devnull, os.O_RDONLY) for _ in range(spare)]
        for number in free:
            os.close(number)
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (free[-1] + 1, limits[1]))
        with pytest.raises(nc.NeurocompError, match=f"its limit is {free[-1] + 1}. Raise"):
            start(program, spikes, "lava")
    assert not list(tmp_path.iterdir())


@needs_lava
def test_a_temporary_folder_that_cannot_be_written(program, spikes, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    for start in (lambda: nc.run(program, spikes, "lava"), program.to_lava):
        with pytest.raises(nc.NeurocompError, match="(?s)Lava could not run.*missing"):
            start()


def test_no_failure_of_an_exported_command_reads_as_a_difference(capsys):
    with pytest.raises(SystemExit, match="2"):
        exit_with(lambda: {}["signal0"])
    assert "signal0" in capsys.readouterr().err


@needs_lava
def test_a_runner_whose_worker_was_killed_says_so(program, spikes, tmp_path):
    with leaving_nothing(tmp_path), nc.Runner(program, "lava", learn=True) as runner:
        runner.step(spikes[0, :1])
        os.kill(workers(tmp_path)[0], signal.SIGKILL)
        with pytest.raises(nc.NeurocompError, match="Lava failed"):
            runner.run(spikes[:, :1])
        with pytest.raises(nc.NeurocompError, match="load a checkpoint"):
            runner.save(tmp_path / "checkpoint")


@needs_lava
def test_a_script_without_a_guard_and_the_conditions_of_a_notebook(program, tmp_path):
    """A notebook has an event loop, threads, and streams without a file. Nor is anything closed."""
    program.save(tmp_path / "net.ncp")
    script = (
        "import asyncio, io, multiprocessing, resource, sys\n"
        "print('once', flush=True)\n"
        "multiprocessing.set_start_method('spawn')\n"
        "_, hard = resource.getrlimit(resource.RLIMIT_NOFILE)\n"
        "resource.setrlimit(resource.RLIMIT_NOFILE, (32, hard))\n"
        "sys.stdin = sys.stdout = io.StringIO()\n"
        "program, x = nc.load('net.ncp'), np.ones((5, 1, 20))\n"
        "runner = nc.Runner(program, 'lava')\n"
        "found = asyncio.run(asyncio.to_thread(runner.run, x)).output\n"
        "assert found.any() and np.array_equal(found, nc.Runner(program).run(x).output)"
    )
    with leaving_nothing(tmp_path), python(script, tmp_path) as caller:
        assert caller.communicate(timeout=60) == ("once\n", "")
    assert caller.returncode == 0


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
