"""Runs a job: blocks of samples over threads, and each block through one stage after another.

Nothing feeds back and rules are local, so a stage can take many steps before the next one
starts. Its weights then stay in cache, and its time loop stays inside the kernel.
"""

import math
import mmap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from threading import Event
from typing import Any

import numba
import numpy as np

from neurocomp.backends.cpu.plan import Stage, padded, stages_of
from neurocomp.backends.cpu.simd import WORD
from neurocomp.backends.cpu.spikes import pack, unpack
from neurocomp.backends.cpu.state import Learner, StageState
from neurocomp.backends.cpu.threads import in_parallel, pipeline, single_threaded_blas
from neurocomp.backends.job import Job, Recording, Signal
from neurocomp.errors import require
from neurocomp.network import Network
from neurocomp.program import Program

# Values (sample-steps times the widest layer) in one kernel call: enough to hide Python's
# overhead, few enough to bound memory and to answer Ctrl-C.
_VALUES_PER_CALL = 1 << 22
_FEWEST_VALUES_PER_THREAD = 1 << 20
_BLOCKS_WANTED = 16


@dataclass
class _Chunk:
    """Some steps of a block of samples: what one call of each kernel takes and gives."""

    block: slice
    samples: int
    start: int
    shown: int  # the steps that have input; the rest let it pass through the layers
    sources: dict[str | None, np.ndarray]  # the inputs, then each population's spikes
    probes: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)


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
        self.fewest_rows = max(1, _FEWEST_VALUES_PER_THREAD // padded(widest))
        self.rows_per_call = max(1, _VALUES_PER_CALL // padded(widest))
        in_order = bool(self.learners) or job.samples == 1
        if in_order:  # shorter calls, since the first input and the last result overlap nothing
            self.rows_per_call = -(-self.rows_per_call // 2)
        self.threads = job.threads or numba.config.NUMBA_NUM_THREADS
        self.is_pipelined = (
            in_order and self.threads > 1 and job.samples * self.total_steps > self.rows_per_call
        )
        zeros = _small_page_zeros if self.is_pipelined else np.zeros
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
        blocks = self._blocks()
        with single_threaded_blas():
            if self.threads > 1 and len(blocks) > 1 and not self.learners:
                alone = [[block] for block in blocks]
                counts = in_parallel(self._simulate, alone, self.threads, self.abandoned.set)
            else:
                counts = [self._simulate(blocks)]
        learned = {
            str(link.name): learner.weights[0][:, : len(link.weights)].T
            for link, learner in self.learners.items()
        }
        return Recording(self.signals, learned, dict(sum(counts, Counter())))

    def _simulate(self, blocks: list[slice]) -> Counter[str]:
        """Run `blocks` in order, and count the overflows."""
        states: list[StageState] = []
        overflows: Counter[str] = Counter()

        def advance(chunk: _Chunk) -> _Chunk:
            if chunk.start == 0:
                states[:] = (
                    StageState(stage, chunk.samples, self._probes(stage), self.learners)
                    for stage in self.stages
                )
            for state in states:
                name, is_start = state.stage.population.name, chunk.start == chunk.block.start == 0
                chunk.sources[name], chunk.probes[name] = state.advance(
                    chunk.sources, is_start, overflows
                )
            self.job.progress(chunk.shown * chunk.samples)
            return chunk

        threads = self.threads if self.is_pipelined else 1
        pipeline(self._chunks(blocks), advance, self._record, threads)
        return overflows

    def _chunks(self, blocks: list[slice]) -> Iterator[_Chunk]:
        for block in blocks:
            samples = block.stop - block.start
            stride = self.rows_per_call // samples
            for start in range(0, self.total_steps, stride):
                if self.abandoned.is_set():
                    return
                steps = min(stride, self.total_steps - start)
                shown = max(0, min(steps, self.job.steps - start))
                sources: dict[str | None, np.ndarray] = {
                    name: self._encode(name, values[start : start + shown, block], steps)
                    for name, values in self.job.inputs.items()
                }
                sources[None] = np.zeros((steps, samples, 1), np.uint64)
                sources[None][:shown] = 1
                yield _Chunk(block, samples, start, shown, sources)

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

    def _record(self, chunk: _Chunk) -> None:
        for stage in self.stages:
            name, offset = stage.population.name, chunk.start - stage.lag
            spikes = chunk.sources[name]
            first, last = max(offset, 0), min(offset + len(spikes), self.job.steps)
            if first >= last:
                continue
            kept = slice(first - offset, last - offset)
            if (name, "spikes") in self.signals:
                unpack(spikes[kept], self.signals[name, "spikes"], first, chunk.block.start)
            for probe, values in chunk.probes[name].items():
                signal = self.signals[name, probe]
                signal[first:last, chunk.block] = values[kept, :, : signal.shape[2]]
