"""`nc.run`: one entry to every back end, in the model's own units."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from threading import Lock
from typing import Any

import numpy as np

from neurocomp.backends.job import Job, Progress, Recording, Signal
from neurocomp.data.arrays import as_inputs
from neurocomp.data.streams import held
from neurocomp.errors import NeurocompWarning, require, require_integer, unknown
from neurocomp.network import Network
from neurocomp.program import Program, network_of

BACKENDS = ("cpu", "lava")


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Arrays are [T, B, ...]; step t lines up with the input's step t."""

    outputs: dict[str, np.ndarray]
    spikes: dict[str, np.ndarray]
    voltages: dict[str, np.ndarray]
    overflows: dict[str, int]  # by layer or plastic connection
    _before: Network | Program
    _learned: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def output(self) -> np.ndarray:
        return next(iter(self.outputs.values()))

    @cached_property
    def model(self) -> Any:
        """The network or program that ran, with the weights that it has learned."""
        if not self._learned:
            return self._before
        if isinstance(self._before, Program):
            return self._before.with_learned(self._learned)
        return self._before.with_weights(self._learned)

    @cached_property
    def weights(self) -> dict[str, np.ndarray]:
        """Each connection's weights after the run, in the model's units and layout."""
        if isinstance(self.model, Program):
            return {c.name: self.model.weights(c.name) for c in self.model.network.connections}
        return {c.name: c.weights.copy() for c in self.model.connections}

    def __repr__(self) -> str:
        return f"Result({', '.join(f'{k}: {list(v.shape)}' for k, v in self.outputs.items())})"


def run(
    model: Network | Program,
    x: Any,
    backend: str = "cpu",
    learn: bool = False,
    seed: int | None = None,
    record: Iterable[str] = (),
    threads: int | None = None,
    progress: Progress | None = None,
) -> Result:
    """Run a `Program` in fixed point, or a `Network` in float, on `x` of shape [T, B, ...].

    With `learn`, samples are shown one after another and the weights carry over; `model` itself
    never changes. `record` names the layers whose spikes and voltages to keep. `progress` is
    called with each further number of sample-steps done.
    """
    require(
        isinstance(model, Network | Program),
        f"run takes a Program or a Network, not a {type(model).__name__}; "
        "see nc.from_snntorch, nc.read_nir and nc.load",
    )
    if backend not in BACKENDS:
        raise unknown("back end", backend, BACKENDS)
    for name, value, minimum in (("seed", seed, 0), ("threads", threads, 1)):
        if value is not None:
            require_integer(name, value, minimum)
    network = network_of(model)
    layers = [population.name for population in network.populations]
    recorded = [record] if isinstance(record, str) else list(record or ())
    for name in recorded:
        if name not in layers:
            raise unknown("layer", name, layers)

    signals: list[Signal] = [(output.population, output.signal) for output in network.outputs]
    signals += [(name, signal) for name in recorded for signal in ("spikes", "voltage")]
    period = model.period if isinstance(model, Program) else 1
    job = Job(
        {name: held(values, period) for name, values in as_inputs(x, network.inputs).items()},
        tuple(dict.fromkeys(signals)),
        learn=learn and any(c.rule for c in network.connections),
        seed=seed,
        threads=threads,
        progress=_in_model_steps(progress, period) if progress else Job.progress,
    )
    recording = _execute(backend, model, job)
    if backend != "cpu":  # Lava wraps silently; the same integers take the cpu a moment
        silent = replace(job, signals=(), progress=Job.progress)
        recording.overflows = _execute("cpu", model, silent).overflows

    def read(name: str, signal: str, shape: tuple[int, ...]) -> np.ndarray:
        values = recording.signals[name, signal][::period]
        if isinstance(model, Program) and signal != "spikes":
            unit = model.voltage_unit(name).astype(np.float32)
            values = np.multiply(values, unit, dtype=np.float32)
        return np.ascontiguousarray(values).reshape(*values.shape[:2], *shape)

    if recording.overflows:
        warnings.warn(describe_overflows(recording.overflows), NeurocompWarning, stacklevel=2)
    return Result(
        {o.name: read(o.population, o.signal, network.output_shape(o)) for o in network.outputs},
        {name: read(name, "spikes", network.shape(name)) for name in recorded},
        {name: read(name, "voltage", network.shape(name)) for name in recorded},
        recording.overflows,
        model,
        recording.learned,
    )


def _execute(backend: str, model: Network | Program, job: Job) -> Recording:
    recording: Recording = import_module(f"neurocomp.backends.{backend}").execute(model, job)
    return recording


def _in_model_steps(progress: Progress, period: int) -> Progress:
    lock, total = Lock(), 0

    def report(done: int) -> None:
        nonlocal total
        with lock:
            before, total = total, total + done
            whole = total // period - before // period
        progress(whole)

    return report


def describe_overflows(overflows: dict[str, int]) -> str:
    counts = ", ".join(f"{name} {count:,} times" for name, count in overflows.items())
    return (
        f"values left the range that the program was compiled for: {counts}. "
        "Compile with calibration data that is like this input."
    )
