"""Runs a command in a process group of its own, so that no failure in it can hang the caller."""

import os
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress

from neurocomp.errors import BackendError

STALL_SECONDS = 120.0
_POLL_SECONDS = 0.05
_GRACE_SECONDS = 2.0
_LOG_LINES = 12


def supervise(command: list[str], heartbeat: Callable[[], int]) -> None:
    """Wait for `command`, for as long as `heartbeat` keeps changing."""
    # A lifeline: the worker ends its group when this pipe closes, however this process dies.
    theirs, ours = os.pipe()
    with os.fdopen(theirs, "rb") as stdin, os.fdopen(ours, "wb"):
        child = subprocess.Popen(
            command,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            problem = _watch(child, heartbeat)
        finally:
            output = _end_group(child)
    if problem:
        lines = output.decode(errors="replace").strip().splitlines()
        raise BackendError("\n  ".join([f"Lava {problem}", *lines[-_LOG_LINES:]]))


def _watch(child: subprocess.Popen[bytes], heartbeat: Callable[[], int]) -> str | None:
    beat, changed = heartbeat(), time.monotonic()
    while True:
        with suppress(subprocess.TimeoutExpired):
            child.communicate(timeout=_POLL_SECONDS)
        status = child.poll()
        if (now := heartbeat()) != beat:
            beat, changed = now, time.monotonic()
        if status is not None:
            return f"failed (exit status {status})" if status else None
        if time.monotonic() - changed > STALL_SECONDS:
            return f"made no progress for {STALL_SECONDS:g} s, and was stopped"


def _end_group(child: subprocess.Popen[bytes]) -> bytes:
    """Returns the group's output, which ends when the last of its processes does."""
    # Python's resource tracker outlives SIGTERM, and frees the shared memory once it is alone.
    for ending in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, ending)
        with suppress(subprocess.TimeoutExpired):
            return child.communicate(timeout=_GRACE_SECONDS)[0]
    return b""
