"""Runs a job: blocks of samples over threads, and each block through one stage after another.

Nothing feeds back and rules are local, so a stage can take many steps before the next one
starts. Its weights then stay in cache, and its time loop stays inside the kernel.
"""

import math
import mmap
from collections import Counter
from collections.abc import Callable
from functools import partial
from threading import Event
from typing import Any

import numba
import numpy as np

from neurocomp.backends.cpu.plan import Stage, padded, stages_of
from neurocomp.backends.cpu.simd import WORD
from neurocomp.backends.cpu.spikes import pack, unpack
from neurocomp.backends.cpu.state import Learner, StageState
from neurocomp.backends.cpu.threads import in_background, in_parallel, single_threaded_blas
from neurocomp.backends.job import Job, Recording, Signal
from neurocomp.errors import require
from neurocomp.network import Network
from neurocomp.program import Program

# Values (sample-steps times the widest layer) in one kernel call: enough to hide Python's
# overhead, few enough to bound memory and to answer Ctrl-C.
_VALUES_PER_CALL = 1 << 22
_FEWEST_VALUES_PER_THREAD = 1 << 20
_BLOCKS_WANTED = 16


def _small_page_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """numpy asks for huge pages, which a virtual machine can take longer to supply than the
    whole run. Small ones come steadily enough for a second thread to hide them."""
    memory = mmap.mmap(-1, math.prod(shape) * np.dtype(dtype).itemsize, access=mmap.ACCESS_COPY)
    return np.frombuffer(memory, dtype).reshape(shape)


def execute(model: Network | Program, job: Job) -> Recording:
    return _Run(model, job).execute()


class _Run:
    def __init__(self, model: Network | Program, job: Job) -> None:
        self.job, self.stages = job, stages_of(model)
        self.formats = model.formats if isinstance(model, Program) else {}
        seeds = job.seeds(model) if isinstance(model, Program) else {}
        self.learners = {
            link: Learner(link, seeds.get(link.name))
            for stage in self.stages
            for link in stage.links
            if job.learn and link.plasticity
        }
        self.total_steps = job.steps + max(stage.lag for stage in self.stages)
        widest = max(max(link.weights.shape) for stage in self.stages for link in stage.links)
        self.rows_per_call = max(1, _VALUES_PER_CALL // padded(widest))
        self.fewest_rows = max(1, _FEWEST_VALUES_PER_THREAD // padded(widest))
        # Steps that must run in order leave a thread free to write out the results.
        self.threads, self.blocks = job.threads or numba.config.NUMBA_NUM_THREADS, self._blocks()
        self.in_order = self.threads == 1 or len(self.blocks) == 1 or bool(self.learners)
        is_long = job.samples * self.total_steps > self.rows_per_call
        self.writes_aside = self.in_order and is_long and self.threads > 1
        zeros = _small_page_zeros if self.writes_aside else np.zeros
        by_name = {stage.population.name: stage for stage in self.stages}
        self.signals: dict[Signal, np.ndarray] = {
            (name, signal): zeros(
                (job.steps, job.samples, by_name[name].population.size),
                np.float32 if signal == "spikes" else by_name[name].dtype,
            )
            for name, signal in job.signals
        }
        self.abandoned = Event()

    def _blocks(self) -> list[slice]:
        """They never depend on the thread count, so that float results cannot either."""
        samples = self.job.samples
        # A block of several samples runs all its steps in one call, which learning relies on.
        size = max(1, self.rows_per_call // self.total_steps)
        if not self.learners:
            worthwhile = min(max(1, samples * self.total_steps // self.fewest_rows), _BLOCKS_WANTED)
            even = 1 << (worthwhile.bit_length() - 1)
            size = min(size, -(-samples // even))
        return [slice(at, min(at + size, samples)) for at in range(0, samples, size)]

    def execute(self) -> Recording:
        with single_threaded_blas():
            if self.in_order:
                with in_background(self.threads if self.writes_aside else 1) as defer:
                    counts = [self._block(block, defer) for block in self.blocks]
            else:
                counts = in_parallel(self._block, self.blocks, self.threads, self.abandoned.set)
        overflows = sum(counts, Counter())
        learned = {
            str(link.name): learner.weights[0][:, : len(link.weights)].T
            for link, learner in self.learners.items()
        }
        return Recording(self.signals, learned, {str(k): n for k, n in overflows.items() if n})

    def _block(
        self, block: slice, defer: Callable[..., None] = lambda task: task()
    ) -> Counter[str | None]:
        samples = block.stop - block.start
        states = [
            StageState(stage, samples, self._probes(stage), self.learners) for stage in self.stages
        ]
        stride = self.rows_per_call // samples
        for start in range(0, self.total_steps, stride):
            if self.abandoned.is_set():
                break
            steps = min(stride, self.total_steps - start)
            shown = max(0, min(steps, self.job.steps - start))
            sources: dict[str | None, np.ndarray] = {
                name: self._encode(name, values[start : start + shown, block], steps)
                for name, values in self.job.inputs.items()
            }
            sources[None] = np.zeros((steps, samples, 1), np.uint64)
            sources[None][:shown] = 1
            results = []
            for state in states:
                spikes, probes = state.advance(sources, is_start=start == block.start == 0)
                sources[state.stage.population.name] = spikes
                results.append((state, spikes, probes))
            defer(partial(self._record, results, start, block))
            self.job.progress(shown * samples)
        return sum((Counter(state.overflows) for state in states), Counter())

    def _probes(self, stage: Stage) -> tuple[str, ...]:
        wanted = (signal for name, signal in self.signals if name == stage.population.name)
        return tuple(sorted(signal for signal in wanted if signal != "spikes"))

    def _encode(self, name: str, values: np.ndarray, steps: int) -> np.ndarray:
        """Spike bits for `steps` steps, or dense values where the input is not spikes."""
        form = self.formats.get(name)
        if form is None or not form.graded:
            bits = np.zeros((steps, values.shape[1], padded(values.shape[2]) // WORD), np.uint64)
            if values.strides[2] != values.itemsize:
                values = np.ascontiguousarray(values)
            if pack(values.view(np.uint8) if values.dtype == bool else values, bits):
                return bits
        if not len(values):
            return values.astype(np.float32)
        constant = not values.strides[0] or (
            np.array_equal(values[0], values[-1]) and (values == values[0]).all()
        )
        distinct = values[:1] if constant else values
        if form:
            dense = form.encode(name, distinct)
        else:
            with np.errstate(over="ignore"):
                dense = distinct.astype(np.float32, copy=False)
            require(np.isfinite(dense).all(), f"{name}: holds NaN or infinite values")
            for link in self.learners:
                require(
                    link.source != name,
                    f"{link.name}: its rule needs spikes, but {name} is not all 0 and 1",
                )
        return np.broadcast_to(dense, values.shape) if constant else dense

    def _record(
        self, results: list[tuple[StageState, np.ndarray, np.ndarray]], start: int, block: slice
    ) -> None:
        for state, spikes, probes in results:
            name, offset = state.stage.population.name, start - state.stage.lag
            first, last = max(offset, 0), min(offset + len(spikes), self.job.steps)
            if first >= last:
                continue
            kept = slice(first - offset, last - offset)
            if (name, "spikes") in self.signals:
                unpack(spikes[kept], self.signals[name, "spikes"], first, block.start)
            for probe, values in zip(state.probes, probes, strict=True):
                signal = self.signals[name, probe]
                signal[first:last, block] = values[kept, :, : signal.shape[2]]
