"""`nc.run`: one entry to every back end, in the model's own units."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from threading import Lock
from typing import Any

from neurocomp.backends.job import Job, Progress, Recording
from neurocomp.data.arrays import extent, network_inputs
from neurocomp.data.streams import held
from neurocomp.errors import require, require_integer, unknown
from neurocomp.network import Network
from neurocomp.program import Program, network_of, period_of
from neurocomp.progress import reporting
from neurocomp.results import Result, Selection

BACKENDS = ("cpu", "lava", "loihi2")


def run(
    model: Network | Program,
    x: Any,
    backend: str = "cpu",
    learn: bool = False,
    seed: int | None = None,
    record: Iterable[str] = (),
    threads: int | None = None,
    progress: Progress | bool | None = None,
    every: int | None = None,
    summed: bool = False,
) -> Result:
    """Run a `Program` in fixed point, or a `Network` in float, on `x` of shape [T, B, ...].

    With `learn`, samples are shown one after another and the weights carry over; `model` itself
    never changes. `record` names the layers whose spikes and voltages to keep, and the plastic
    connections whose weights and traces to keep after `every` so many steps. With `summed`, only
    sums over time are kept. `progress` is called with each further number of sample-steps done, or
    is True for a bar.
    """
    check_options("run", model, backend, seed)
    if threads is not None:
        require_integer("threads", threads, 1)
    learn = bool(learn) and network_of(model).learns
    selection = Selection(model, record, every, learn)
    inputs = network_inputs(x, network_of(model), learn)
    steps, samples = extent(inputs)
    selection.require_room(steps, samples, summed, raw_steps(backend, model, steps))
    with reporting(progress, "Learning" if learn else "Running", steps * samples) as report:
        job = Job(inputs, selection.signals, learn, seed, threads, report, summed=summed)
        job = replace(job, watched=selection.watched, every=selection.every, may_scale=not summed)
        return selection.result(execute(backend, model, job), model)


def check_options(what: str, model: Network | Program, backend: str, seed: int | None) -> None:
    require(
        isinstance(model, Network | Program),
        f"{what} takes a Program or a Network, not a {type(model).__name__}; "
        "see nc.from_snntorch, nc.read_nir and nc.load",
    )
    if backend not in BACKENDS:
        raise unknown("back end", backend, BACKENDS)
    if seed is not None:
        require_integer("seed", seed, 0)


def raw_steps(backend: str, model: Network | Program, steps: int) -> int:
    """How many `execute` records in order to pick, sum or scale them afterwards."""
    return 0 if backend == "cpu" and period_of(model) == 1 else steps * period_of(model)


def execute(backend: str, model: Network | Program, job: Job) -> Recording:
    """A job in the model's steps, of which the chip may need several for each."""
    period, is_summed = period_of(model), job.summed
    job = replace(
        job,
        inputs={name: held(values, period) for name, values in job.inputs.items()},
        progress=_in_model_steps(job.progress, period),
        summed=is_summed and not raw_steps(backend, model, job.steps),
    )
    recording = _execute(backend, model, job)
    if backend != "cpu":  # Lava wraps silently; the same integers take the cpu a moment
        again = _execute("cpu", model, replace(job, signals=(), progress=Job.progress))
        recording.overflows, recording.snapshots = again.overflows, again.snapshots
    for signal, values in recording.signals.items():
        own = values[::period]
        recording.signals[signal] = (
            own.sum(0, float, keepdims=True) if is_summed > job.summed else own
        )
    return recording


def _execute(backend: str, model: Network | Program, job: Job) -> Recording:
    if backend == "cpu":
        from neurocomp.backends import cpu

        return cpu.execute(model, job)
    from neurocomp.backends import lava

    return lava.execute(model, job, backend)


def _in_model_steps(progress: Progress, period: int) -> Progress:
    lock, total = Lock(), 0

    def report(done: int) -> None:
        nonlocal total
        with lock:
            before, total = total, total + done
            whole = total // period - before // period
        progress(whole)

    return report
