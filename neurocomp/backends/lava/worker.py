"""The child process in which Lava runs."""

import os
import resource
import signal
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from neurocomp.backends.lava.exchange import Folder, Request
from neurocomp.backends.lava.shim import import_lava
from neurocomp.program import load

_WANTED_FILES = 65_536  # Lava holds about ten open for each process


def main(path: str) -> None:
    try:
        threading.Thread(target=_end_with_parent, daemon=True).start()
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _WANTED_FILES if hard == resource.RLIM_INFINITY else min(_WANTED_FILES, hard)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
        import_lava()
        _report_actor_errors()
        _run(Folder(Path(path)))
    except BaseException:
        _fail(traceback.format_exc())


def _run(folder: Folder) -> None:
    from lava.magma.core.run_conditions import RunSteps

    from neurocomp.backends.lava.graph import Graph

    request = Request.model_validate_json(folder.request.read_bytes())
    graph = Graph(load(folder.program), request, folder)
    graph.root.create_runtime(graph.config)
    done = threading.Event()
    actors = graph.root.runtime._messaging_infrastructure.actors
    watchdog = threading.Thread(target=_watch_actors, args=(actors, done), daemon=True)
    watchdog.start()
    for sample in range(request.samples):
        if sample:
            graph.clear()
        graph.root.run(RunSteps(request.steps), graph.config)
    for place, variable in graph.lasting.items():
        np.save(folder.learned(*place), variable.get().astype(np.int32))
    done.set()
    watchdog.join()
    graph.root.stop()


def _fail(reason: str) -> None:
    """Leave at once: an orderly exit would wait for Lava's processes, which never end."""
    print(reason, file=sys.stderr, flush=True)
    os._exit(1)


def _end_with_parent() -> None:
    os.read(0, 1)  # returns when the supervisor is gone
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


def _watch_actors(actors: list[Any], done: threading.Event) -> None:
    while not done.wait(0.1):
        for actor in actors:
            if actor.exitcode is not None:
                _fail(f"one of Lava's processes ended early (exit status {actor.exitcode})")
