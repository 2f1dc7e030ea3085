"""Runs a command in a process group of its own, so that no failure in it can hang the caller."""

import os
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from neurocomp.errors import BackendError

STALL_SECONDS = 120.0
_POLL_SECONDS = 0.05
_GRACE_SECONDS = 2.0
_LOG_LINES = 12


def supervise(command: list[str], folder: Path, heartbeat: Callable[[], int]) -> None:
    """Wait for `command`, for as long as `heartbeat` keeps changing."""
    log = folder / "log.txt"
    with log.open("wb") as output:
        # The open stdin is a lifeline: the worker ends its group when the pipe closes.
        child = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True
        )
    with child:
        try:
            problem = _watch(child, heartbeat)
            tail = log.read_text("utf-8", "replace").strip().splitlines()[-_LOG_LINES:]
        finally:
            _end_group(child)
    if problem:
        raise BackendError("\n  ".join([f"Lava {problem}", *tail]))


def _watch(child: subprocess.Popen[bytes], heartbeat: Callable[[], int]) -> str | None:
    beat, changed = heartbeat(), time.monotonic()
    while True:
        with suppress(subprocess.TimeoutExpired):
            child.wait(_POLL_SECONDS)
        if (now := heartbeat()) != beat:
            beat, changed = now, time.monotonic()
        if child.returncode is not None:
            return f"failed (exit status {child.returncode})" if child.returncode else None
        if time.monotonic() - changed > STALL_SECONDS:
            return f"made no progress for {STALL_SECONDS:g} s, and was stopped"


def _end_group(child: subprocess.Popen[bytes]) -> None:
    # Python's resource tracker outlives SIGTERM, and frees the shared memory once it is alone.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGTERM)
        deadline = time.monotonic() + _GRACE_SECONDS
        while time.monotonic() < deadline:
            child.poll()
            os.killpg(child.pid, 0)
            time.sleep(_POLL_SECONDS / 5)
        os.killpg(child.pid, signal.SIGKILL)
