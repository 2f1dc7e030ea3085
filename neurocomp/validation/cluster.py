"""Points measured on Dask's workers."""

import logging
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from threading import Lock
from typing import Any
from uuid import uuid4

from distributed import Client, LocalCluster, WorkerPlugin, as_completed, get_worker

from neurocomp.backends.job import THREADS
from neurocomp.errors import BackendError
from neurocomp.network import Network
from neurocomp.storage import from_document, to_document
from neurocomp.validation.bench import Bench
from neurocomp.validation.points import ERROR, Choice, Evaluator, Measure, Point

_PATIENCE = 10  # seconds, for a scheduler to answer
_one_at_a_time = Lock()


class _Work(WorkerPlugin):
    """What all points share. The scheduler gives it to every worker, however late."""

    def __init__(self, evaluator: Evaluator) -> None:
        bench = evaluator.bench
        self.name, self._network = f"neurocomp-{uuid4().hex}", to_document(bench.network)
        self._bench = bench.inputs, bench.labels, bench.learn, bench.seed
        self._settings = evaluator.tolerances, evaluator.calibration

    def setup(self, worker: Any) -> None:
        bench = Bench(from_document(Network, *self._network), *self._bench)
        self.evaluator = Evaluator(bench, *self._settings)


def _measure(work: str, choice: tuple[Any, Any]) -> Point:
    """A point uses all the threads that its worker was given, and no more."""
    worker: Any = get_worker()
    with _one_at_a_time:
        THREADS.set(worker.state.nthreads)
        point: Point = worker.plugins[work].evaluator.measure(from_document(Choice, *choice))
    return point


@contextmanager
def _local_workers(count: int) -> Iterator[str]:
    """Started as commands: Dask's own way would run the user's script again in each."""
    options: dict[str, Any] = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(
        n_workers=0, scheduler_port=0, silence_logs=logging.CRITICAL, **options
    ) as own:
        command = [sys.executable, "-m", "dask", "worker", own.scheduler_address, "--no-dashboard"]
        command += ["--host=127.0.0.1", f"--nworkers={count}", "--nthreads=1", "--memory-limit=0"]
        environment = os.environ | {"DASK_LOGGING__DISTRIBUTED": "critical"}
        with subprocess.Popen(command, env=environment, start_new_session=True) as workers:
            try:
                yield own.scheduler_address
            finally:
                workers.terminate()


@contextmanager
def on_cluster(evaluator: Evaluator, scheduler: str | None, workers: int) -> Iterator[Measure]:
    with ExitStack() as stack:
        address = scheduler or stack.enter_context(_local_workers(workers))
        try:
            client = stack.enter_context(Client(address, timeout=_PATIENCE, set_as_default=False))
        except (OSError, ValueError) as error:
            raise BackendError(f"no Dask scheduler answers at {address}: {error}") from None
        client.register_plugin(work := _Work(evaluator))
        stack.callback(client.unregister_worker_plugin, work.name)

        def measure(choices: Sequence[Choice]) -> Iterator[tuple[int, Point]]:
            futures = {
                client.submit(_measure, work.name, to_document(choice), pure=False): number
                for number, choice in enumerate(choices)
            }
            for future in as_completed(futures, loop=client.loop):
                try:
                    point = future.result()
                except Exception as error:  # a point that kills its workers must not end the rest
                    point = Point(ERROR, f"{type(error).__name__}: {error}")
                yield futures[future], point

        yield measure
