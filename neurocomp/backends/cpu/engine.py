"""Runs a job: blocks of samples over threads, and each block through one stage after another.

A stage that nothing later feeds can take many steps before the next one starts. Its weights then
stay in cache, and its time loop stays in compiled code.
"""

import math
import mmap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from threading import Event, Lock
from typing import Any

import numba
import numpy as np

from neurocomp.backends.cpu.inputs import encode
from neurocomp.backends.cpu.lasting import Lasting, Snapshots
from neurocomp.backends.cpu.links import Sender
from neurocomp.backends.cpu.memory import keep_freed_memory, padded
from neurocomp.backends.cpu.plan import Plan, plan_of
from neurocomp.backends.cpu.slices import join, sliced, slices_of
from neurocomp.backends.cpu.state import Block, Clock
from neurocomp.backends.cpu.threads import in_parallel, pipeline, single_threaded_blas
from neurocomp.backends.cpu.tracks import Track
from neurocomp.backends.job import THREADS, Job, Recording, Signal
from neurocomp.network import Network
from neurocomp.program import Program

# Values (sample-steps times the widest array) in one call: enough to hide Python's overhead, few
# enough to bound memory and to answer Ctrl-C.
_VALUES_PER_CALL = 1 << 22
_NEURONS_PER_VALUE = 8  # a layer whose spikes alone are kept takes little memory
_ARRAYS_PER_SIGNAL = 4  # that graded values pass through on their way to the result
_FEWEST_VALUES_PER_THREAD = 1 << 20
_BLOCKS_WANTED = 16


@dataclass
class _Chunk:
    """Some steps of a block of samples: what one call of each kernel takes and gives."""

    block: slice
    samples: int
    start: int
    steps: int
    inputs: dict[Sender, Track]


def _small_page_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """numpy asks for huge pages, which a virtual machine can take longer to supply than the
    whole run. Small ones come steadily enough for a second thread to hide them."""
    memory = mmap.mmap(-1, math.prod(shape) * np.dtype(dtype).itemsize, access=mmap.ACCESS_COPY)
    return np.frombuffer(memory, dtype).reshape(shape)


def execute(model: Network | Program, job: Job) -> Recording:
    keep_freed_memory()
    plan, threads = plan_of(model), job.threads or THREADS.get() or numba.config.NUMBA_NUM_THREADS
    if not (slices := slices_of(plan, job, threads)):
        return _Run(model, plan, job, threads).execute()
    whole, abandoned = Recording(_blank_signals(model, plan, job, np.zeros)), Event()

    def run(part: slice) -> Recording:
        own = replace(job, progress=Job.progress) if part.start else job
        signals = {signal: values[..., part] for signal, values in whole.signals.items()}
        one = _Run(model, sliced(plan, part), own, 1, signals)
        one.units = {key: unit[part] if unit.ndim else unit for key, unit in one.units.items()}
        one.abandoned = abandoned
        return one.execute()

    join(plan, in_parallel(run, slices, threads, abandoned.set), whole)
    return whole


def _units(model: Network | Program, job: Job) -> dict[Signal, np.ndarray]:
    """Scaled as they are written, signals are passed over once, in the cache and in threads."""
    if not (job.may_scale and isinstance(model, Program)):
        return {}
    return {signal: model.signal_unit(*signal) for signal in job.signals if signal[1] != "spikes"}


def _blank_signals(
    model: Network | Program, plan: Plan, job: Job, zeros: Callable[..., np.ndarray]
) -> dict[Signal, np.ndarray]:
    stages, scaled = {stage.name: stage for stage in plan.stages}, _units(model, job)
    return {
        (name, kind): zeros(
            (1 if job.summed else job.steps, job.samples, stages[name].population.size),
            np.float32 if (name, kind) in scaled else stages[name].recorded_type(kind, job.summed),
        )
        for name, kind in job.signals
    }


def _widest_array(plan: Plan, job: Job) -> int:
    kept = {name for name, kind in job.signals if kind != "spikes"}
    widths = [_ARRAYS_PER_SIGNAL * stage.width for stage in plan.stages if stage.name in kept]
    for link in plan.links:
        may_be_numbers = link.sender[0] in job.inputs or link.sender[1] == "membrane"
        is_projected = may_be_numbers and link.wiring.kind == "dense"
        widths.append(link.sources if may_be_numbers else 0)
        widths.append(link.targets // (1 if is_projected else _NEURONS_PER_VALUE))
    return max(1, *widths)


class _Run:
    def __init__(
        self,
        model: Network | Program,
        plan: Plan,
        job: Job,
        threads: int,
        signals: dict[Signal, np.ndarray] | None = None,
    ) -> None:
        self.job, self.plan, self.threads = job, plan, threads
        self.stages = {stage.name: stage for stage in self.plan.stages}
        self.formats = model.formats if isinstance(model, Program) else {}
        self.lasting = Lasting(model, self.plan, job, is_plastic=job.learn)
        self.total_steps = job.steps + max(stage.lag for stage in self.plan.stages)
        widest = max(max(link.sources, link.targets) for link in self.plan.links)
        self.fewest_rows = max(1, _FEWEST_VALUES_PER_THREAD // padded(widest))
        # By the whole model, even in a slice: where calls end must not depend on the threads.
        self.rows_per_call = max(1, _VALUES_PER_CALL // padded(_widest_array(plan_of(model), job)))
        in_order = job.learn or job.samples == 1
        if in_order:  # shorter calls, since the first input and the last result overlap nothing
            self.rows_per_call = -(-self.rows_per_call // 2)
        self.is_pipelined = (
            in_order and self.threads > 1 and job.samples * self.total_steps > self.rows_per_call
        )
        zeros = _small_page_zeros if self.is_pipelined else np.zeros
        self.signals = signals or _blank_signals(model, plan, job, zeros)
        self.units = _units(model, job)
        self.abandoned = Event()

    def _blocks(self) -> list[slice]:
        """They never depend on the thread count, so that float results cannot either."""
        samples = self.job.samples
        # A block of several samples runs all its steps in one call, which learning relies on.
        size = max(1, self.rows_per_call // self.total_steps)
        if not self.job.learn:
            worthwhile = min(max(1, samples * self.total_steps // self.fewest_rows), _BLOCKS_WANTED)
            even = 1 << (worthwhile.bit_length() - 1)
            size = min(size, -(-samples // even))
        return [slice(at, min(at + size, samples)) for at in range(0, samples, size)]

    def execute(self) -> Recording:
        blocks = self._blocks()
        self.recording, self.lock = Recording(self.signals), Lock()
        self.snapshots = Snapshots(self.lasting, self.job, self.job.steps, self.job.samples, True)
        with single_threaded_blas():
            if self.threads > 1 and len(blocks) > 1 and not self.job.learn:
                alone = [[block] for block in blocks]
                in_parallel(self._simulate, alone, self.threads, self.abandoned.set)
            else:
                self._simulate(blocks)
        self.recording.snapshots = self.snapshots.arrays
        if self.job.learn:
            self.recording.learned = self.lasting.learned()
        return self.recording

    def _simulate(self, blocks: list[slice]) -> None:
        """Run `blocks` in order."""
        current: list[Block] = []

        def advance(chunk: _Chunk) -> tuple[_Chunk, dict[Signal, np.ndarray]]:
            if chunk.start == 0:
                first = self.job.first_sample + chunk.block.start
                clock = Clock(range(first, first + chunk.samples), self.job.steps)
                current[:] = [Block(self.plan, self.job, clock, self.lasting)]
            signals = current[0].advance(chunk.inputs, chunk.steps, self.snapshots)
            if chunk.start + chunk.steps == self.total_steps:
                self._tally(current[0])
            shown = min(chunk.start + chunk.steps, self.job.steps) - chunk.start
            self.job.progress(max(shown, 0) * chunk.samples)
            return chunk, signals

        threads = self.threads if self.is_pipelined else 1
        pipeline(self._chunks(blocks), advance, lambda done: self._record(*done), threads)

    def _tally(self, block: Block) -> None:
        overflows, peaks = self.recording.overflows, self.recording.peaks
        with self.lock:
            for name, count in block.overflows().items():
                overflows[name] = overflows.get(name, 0) + count
            for name, values in block.peaks().items() if self.job.peaks else ():
                peaks[name] = np.maximum(peaks.get(name, 0), values)

    def _chunks(self, blocks: list[slice]) -> Iterator[_Chunk]:
        senders = [sender for sender in self.plan.history if sender[0] not in self.stages]
        for block in blocks:
            samples = block.stop - block.start
            stride = self.rows_per_call // samples
            ends = {*range(0, self.total_steps, stride), self.total_steps}
            if len(ends) > 2 and not block.start:  # nothing runs until the first input is ready
                ends.add(stride // 8)
            for start, end in pairwise(sorted(ends)):
                if self.abandoned.is_set():
                    return
                steps = end - start
                inputs = {sender: self._track(sender, block, start, steps) for sender in senders}
                yield _Chunk(block, samples, start, steps, inputs)

    def _track(self, sender: Sender, block: slice, start: int, steps: int) -> Track:
        """An input is silent before its first step, and in the steps that empty the layers."""
        name, history = sender[0], self.plan.history.get(sender, 0)
        earliest, shown = start - history, self.job.steps
        first, last = min(max(earliest, 0), shown), min(start + steps, shown)
        if name is None:
            values = np.ones((1, block.stop - block.start, 1), np.uint64)
        else:
            given = self.job.inputs[name][first:last, block]
            values = encode(name, sender[1], np.asarray(given), self.formats.get(name))
        rows = np.full(history + steps, -1)
        if first < last:
            rows[first - earliest : last - earliest] = np.arange(len(values))
        return Track(values, rows, history)

    def _record(self, chunk: _Chunk, signals: dict[Signal, np.ndarray]) -> None:
        for (name, kind), recorded in self.signals.items():
            offset = chunk.start - self.stages[name].lag
            first, last = max(offset, 0), min(offset + chunk.steps, self.job.steps)
            if first >= last:
                continue
            values = signals[name, kind][first - offset : last - offset]
            how = self.job.summed, self.units.get((name, kind))
            self.stages[name].write(values, recorded, first, chunk.block.start, *how)
