"""The child process in which Lava runs. It answers a `Session`'s requests."""

import json
import os
import resource
import shutil
import signal
import sys
import threading
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from .shim import import_lava
from .supervisor import ANSWER, LavaError

_WANTED_FILES = 65_536  # Lava holds about ten open for each process


def main(path: str) -> None:
    try:
        scratch, asked = Path(path), threading.Semaphore(0)
        threading.Thread(target=_listen, args=(asked, scratch), daemon=True).start()
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _WANTED_FILES if hard == resource.RLIM_INFINITY else min(_WANTED_FILES, hard)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
        import_lava()
        _report_actor_errors()
        _serve(scratch, asked)
    except LavaError as error:
        _fail(str(error))
    except BaseException:
        _fail(traceback.format_exc())


def _serve(scratch: Path, asked: threading.Semaphore) -> None:
    from .graph import Graph

    watching = threading.Lock()

    def watch(runtime: Any) -> None:
        actors = runtime._messaging_infrastructure.actors
        threading.Thread(target=_watch_actors, args=(actors, watching), daemon=True).start()

    settings = json.loads((scratch / "settings.json").read_bytes())
    graph = Graph(import_module("network"), scratch, settings, watch)
    while asked.acquire():
        request = json.loads((scratch / "request.json").read_bytes())
        if request.get("stop"):
            watching.acquire()
            graph.stop()
            os.write(1, ANSWER)
            return
        with np.load(scratch / "request.npz") as file:
            given = iter(file.values())
            for key in request.get("set", ()):
                graph.set(key, next(given))
            inputs = dict(zip(request.get("inputs", ()), given, strict=True))
        answer = graph.run(inputs, **request["run"]) if "run" in request else []
        np.savez(scratch / "answer.npz", *answer, *map(graph.get, request.get("get", ())))
        os.write(1, ANSWER)


def _fail(reason: str) -> NoReturn:
    """Leave at once: an orderly exit would wait for Lava's processes, which never end."""
    print(reason, file=sys.stderr, flush=True)
    os._exit(1)


def _listen(asked: threading.Semaphore, scratch: Path) -> None:
    while os.read(0, 1):
        asked.release()
    # The pipe has closed, so the supervisor is gone, however it died.
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGTERM)


def _report_actor_errors() -> None:
    """Lava keeps an actor's traceback to itself, and the other actors then wait forever."""
    from lava.magma.runtime import runtime

    run_actor = runtime.target_fn

    def run_actor_aloud(*args: Any, **kwargs: Any) -> None:
        try:
            run_actor(*args, **kwargs)
        except Exception:
            _fail(traceback.format_exc())

    runtime.target_fn = run_actor_aloud


def _watch_actors(actors: list[Any], watching: threading.Lock) -> None:
    while not threading.Event().wait(0.1):
        with watching:
            for actor in actors:
                if actor.exitcode is not None:
                    _fail(f"one of Lava's processes ended early (exit status {actor.exitcode})")
