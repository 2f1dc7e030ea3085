"""A child in a process group of its own, so that no failure in it can hang the caller."""

import errno
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

ANSWER = b"\0"  # in the child's output, this says that a request is done
STALL_SECONDS = 120.0
_POLL_SECONDS = 0.05
_GRACE_SECONDS = 2.0
_SPARE_FILES = 8  # to start a child, and to remove its folders afterwards
_LOG_LINES, _LOG_BYTES = 12, 1 << 16


class LavaError(Exception):
    """Lava is missing, has failed, or cannot take what it was given."""


class Child:
    def __init__(self, command: list[str]) -> None:
        self._log = b""
        # Its input is a lifeline too: it ends its group when that closes, however we die.
        self._process = subprocess.Popen(
            command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self.has_ended = False

    def ask(self, heartbeat: Callable[[], int], patience: float) -> None:
        """Wait for its answer, for as long as `heartbeat` changes within `patience` stalls."""
        try:
            problem = self._wait(heartbeat, STALL_SECONDS * patience)
        except BaseException:
            self.end()
            raise
        if problem:
            self.end()
            raise explained(problem, self._log.decode(errors="replace"))

    def _wait(self, heartbeat: Callable[[], int], limit: float) -> str | None:
        process = self._process
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError):
            process.stdin.write(b"?")
        beat, changed = heartbeat(), time.monotonic()
        with selectors.PollSelector() as selector:
            selector.register(process.stdout, selectors.EVENT_READ)
            while True:
                output = process.stdout.read(_LOG_BYTES) if selector.select(_POLL_SECONDS) else b""
                self._log = (self._log + output.replace(ANSWER, b""))[-_LOG_BYTES:]
                if (now := heartbeat()) != beat:
                    beat, changed = now, time.monotonic()
                if ANSWER in output:
                    return None
                if not output and (status := process.poll()) is not None:
                    return f"failed (exit status {status})"
                if time.monotonic() - changed > limit:
                    return f"made no progress for {limit:g} s, and was stopped"

    def end(self) -> None:
        """The group's output ends when the last of its processes does."""
        if self.has_ended:
            return
        self.has_ended = True
        # Python's resource tracker outlives SIGTERM, and frees the shared memory once it is alone.
        for ending in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, ending)
            with suppress(subprocess.TimeoutExpired):
                rest = self._process.communicate(timeout=_GRACE_SECONDS)[0]
                # The tracker's notice of what it has freed would push the cause out of view.
                self._log += rest.partition(b"resource_tracker")[0].rpartition(b"\n")[0]
                return


def require_spare_files() -> None:
    """The child raises its own limit. This process keeps the one that it was given."""
    try:
        with ExitStack() as files:
            for _ in range(_SPARE_FILES):
                files.callback(os.close, os.open(os.devnull, os.O_RDONLY))
    except OSError as error:
        raise LavaError(
            f"Lava cannot start: {error.strerror}. This process must be able to open "
            f"{_SPARE_FILES} more, and its limit is {os.sysconf('SC_OPEN_MAX')}. Raise that with "
            "`ulimit -n`."
        ) from None


def explained(problem: str, log: str) -> LavaError:
    if os.strerror(errno.EMFILE) in log:
        import resource

        return LavaError(
            "Lava ran out of open files. It needs about 10 for each layer, connection and "
            f"recording, and the limit is {resource.getrlimit(resource.RLIMIT_NOFILE)[1]}. Raise "
            "the hard limit, which `ulimit -Hn` shows, or record fewer layers."
        )
    return LavaError("\n  ".join([f"Lava {problem}", *log.strip().splitlines()[-_LOG_LINES:]]))
