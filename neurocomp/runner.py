"""`nc.Runner`: a run in pieces, for closed loops and for runs that must survive an interruption."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from neurocomp.backends.cpu.lasting import Snapshots
from neurocomp.backends.cpu.loop import Loop
from neurocomp.backends.cpu.state import Clock
from neurocomp.backends.job import Job, Progress, Recording, Signal
from neurocomp.backends.lava.backend import require_runnable
from neurocomp.backends.lava.export import layout_of
from neurocomp.backends.lava.stepper import Stepper
from neurocomp.checkpoint import CHECKPOINT, LAVA_OWNERS, Checkpoint, Saver
from neurocomp.data.arrays import PLAIN_TYPES, extent, network_inputs, step_inputs, swap_hint
from neurocomp.data.streams import Values
from neurocomp.errors import UnsupportedError, require
from neurocomp.network import Learned, Network
from neurocomp.program import Program, network_of, period_of
from neurocomp.progress import reporting
from neurocomp.results import Result, Selection, warn_of_overflows, weights_of, with_learned
from neurocomp.runtime import check_options, execute, raw_steps
from neurocomp.storage import PathLike, reading

_VALUES_PER_BATCH = 1 << 26  # of the samples that are shown between two looks at the clock


class Runner:
    """State carries over between calls. Outputs come `latency` steps late, as on the chip.

    On Lava the cpu back end runs alongside, to check input, count overflows and take snapshots.
    """

    def __init__(
        self,
        model: Network | Program,
        backend: str = "cpu",
        learn: bool = False,
        seed: int | None = None,
    ) -> None:
        check_options("Runner", model, backend, seed)
        self.backend, self.learn, self.seed = backend, learn, None if seed is None else int(seed)
        self.label = ""  # for the caller to recognise a checkpoint by
        self.samples = 0  # finished by `reset` or `present`
        self._model, self._network, self._period = model, network_of(model), period_of(model)
        lags = model.lags if isinstance(model, Program) else dict.fromkeys(self._network.sizes, 0)
        period = self._period
        if backend != "cpu":  # where a float network is late too
            require_runnable(model, backend)
            layout = layout_of(model)
            lags, period = layout.lags, layout.period
        self._lags = {name: lag // period for name, lag in lags.items()}
        self.latency = max(self._lags.values())
        self._outputs = Selection(model, (), None, False)
        self._loop: Loop | None = None
        self._lava: Stepper | None = None
        self._batch, self._engine_steps = 0, 0
        self._quick: tuple[bool, int] | None = None  # `learn` and the batch, for `quick_step`
        self._waiting: dict[Signal, np.ndarray] = {}
        self._overflows, self._has_warned = Counter[str](), False
        first = self._network.outputs[0]
        self._first = (first.population, first.signal), self._network.output_shape(first)

    @property
    def steps(self) -> int:
        """Since the last reset."""
        return self._loop.step // self._period if self._loop and self._batch else 0

    @property
    def model(self) -> Any:
        """The network or program, with what it has learned so far."""
        return with_learned(self._model, self._learned())

    @property
    def weights(self) -> dict[str, np.ndarray]:
        return weights_of(self.model)

    @property
    def overflows(self) -> dict[str, int]:
        """By layer or plastic connection, since the runner was made or loaded."""
        return dict(self._overflows + (self._loop.overflows() if self._loop else Counter()))

    def step(self, x: Any) -> np.ndarray:
        """From one step of input, [B, ...], to one step of the first output."""
        signal, shape = self._first
        is_usual = self._quick == (self.learn, self._batch) and type(x) is np.ndarray
        if is_usual and self._loop and x.dtype in PLAIN_TYPES:
            output = self._loop.quick_step(x, signal)
            if output is not None:
                return output
        inputs = step_inputs(x, self._network, self._learns)
        loop = self._ready(extent(inputs)[1], self._outputs.signals)
        is_last_of_window = loop.room() == self._period
        values = self._advance(loop, inputs, 1)[signal]
        if is_last_of_window:
            self._warn_once()
        counts = len(shape), self._period, len(self._outputs.signals), len(self._network.inputs)
        is_plain = counts == (1, 1, 1, 1)
        is_plain &= signal[1] == "spikes" and loop.stages[signal[0]].order is None
        if is_plain and not (self._lava or self._waiting):
            self._quick = self.learn, self._batch
        return self._outputs.in_model_units(signal, values).reshape(-1, *shape)

    def run(
        self,
        x: Any,
        record: Iterable[str] = (),
        every: int | None = None,
        summed: bool = False,
        progress: Progress | bool | None = None,
        checkpoint: PathLike | None = None,
        interval: float = 60.0,
    ) -> Result:
        """Go on for the steps of `x`, [T, B, ...]; the other arguments are as in `nc.run`.

        With `checkpoint`, it is saved there each `interval` seconds and at the end.
        """
        inputs = network_inputs(x, self._network, self._learns)
        steps, batch = extent(inputs)
        selection = Selection(self._model, record, every, self._learns)
        selection.require_room(steps, batch, summed)
        loop, before = self._ready(batch, selection.signals, steps), Counter(self.overflows)
        job = Job({}, (), watched=selection.watched, every=selection.every)
        snapshots = Snapshots(loop.lasting, job, steps, 1, False)
        saver = Saver(self.save, checkpoint, interval)
        recording, done = Recording({}, snapshots=snapshots.arrays), 0
        with reporting(progress, "Running", steps * batch) as report:
            while done < steps:
                count = min(steps - done, loop.room() // self._period)
                if selection.watched:
                    count = min(count, selection.every - done % selection.every)
                piece = {name: np.asarray(v[done : done + count]) for name, v in inputs.items()}
                for signal, values in self._advance(loop, piece, count).items():
                    if summed:
                        total = values.sum(axis=0, dtype=float, keepdims=True)
                        recording.signals[signal] = recording.signals.get(signal, 0) + total
                    else:
                        selection.keep(recording, signal, values, 0, done, steps)
                snapshots.take(done := done + count, 0)
                report(count * batch)
                saver.save(is_last=done == steps)
        recording.learned = self._learned()
        recording.overflows = dict(Counter(self.overflows) - before)
        self._has_warned |= bool(recording.overflows)
        return selection.result(recording, self._model)

    def present(
        self,
        x: Any,
        summed: bool = False,
        progress: Progress | bool | None = None,
        checkpoint: PathLike | None = None,
        interval: float = 60.0,
    ) -> Result:
        """Show whole samples as `nc.run` does, each from rest and with its outputs lined up."""
        inputs = network_inputs(x, self._network, self._learns)
        steps, samples = extent(inputs)
        budget = _VALUES_PER_BATCH // (1 if self.backend == "cpu" else 64)  # Lava is slow
        size = max(1, budget // (steps * max(self._network.sizes.values())))
        size = samples if checkpoint is None else min(size, samples)
        raw = raw_steps(self.backend, self._model, steps) * size // samples
        self._outputs.require_room(steps, samples, summed, raw)
        self.reset()
        self._overflows = Counter(self.overflows)
        self.close()
        self._model, self._engine_steps = self.model, self._steps_of_engine()
        self._loop = self._lava = None
        saver = Saver(self.save, checkpoint, interval)
        recording, overflows = Recording({}), Counter[str]()
        label = "Learning" if self._learns else "Running"
        with reporting(progress, label, steps * samples) as report:
            for start in range(0, samples, size):
                batch = {name: values[:, start : start + size] for name, values in inputs.items()}
                part = self._present(batch, summed, report)
                for signal, values in part.signals.items():
                    self._outputs.keep(recording, signal, values, 1, start, samples)
                overflows.update(part.overflows)
                saver.save(is_last=start + size >= samples)
        recording.overflows = dict(overflows)
        self._overflows += overflows
        self._has_warned |= bool(overflows)
        return self._outputs.result(recording, self._model)

    def _present(self, inputs: dict[str, Values], summed: bool, progress: Progress) -> Recording:
        job = Job(
            inputs,
            self._outputs.signals,
            self._learns,
            self.seed,
            progress=progress,
            may_scale=not summed,
            first_sample=self.samples,
            engine_steps=self._engine_steps,
            summed=summed,
        )
        recording = execute(self.backend, self._model, job)
        model, samples = with_learned(self._model, recording.learned), self.samples + job.samples
        taken = job.samples * (job.steps + self.latency) * job.learn
        # At once, so that Ctrl-C leaves them in agreement.
        self._model, self.samples, self._engine_steps = model, samples, self._engine_steps + taken
        return recording

    def reset(self) -> None:
        """Clear what a host clears between samples. Weights, slow state and random streams stay."""
        self.samples, self._batch, self._waiting = self.samples + self._batch, 0, {}
        self._warn_once()

    def close(self) -> None:
        """End Lava's processes, if there are any. A further step starts them again."""
        if self._lava:
            self._lava.close()

    def __enter__(self) -> Runner:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def save(self, path: PathLike) -> None:
        """Write a checkpoint, which holds everything. The old file stays until it is whole."""
        state = self._loop.state() if self._loop and self._batch else {}
        if self.backend != "cpu":
            own = self._lava.state(self.steps) if self._lava and self._batch else {}
            state[LAVA_OWNERS[self.backend]] = own
        model, outputs = self.model, self._network.outputs
        waiting = {
            o.name: self._waiting[s]
            for o in outputs
            if (s := (o.population, o.signal)) in self._waiting
        }
        checkpoint = Checkpoint(
            model if isinstance(model, Program) else None,
            model if isinstance(model, Network) else None,
            bool(self.learn),
            self.seed,
            str(self.label),
            self.samples,
            self._batch,
            self.steps,
            self._steps_of_engine(),
            state,
            waiting,
        )
        CHECKPOINT.write(checkpoint, path)

    @classmethod
    def load(cls, path: PathLike) -> Runner:
        """It goes on with the back end that it was saved from."""
        saved = CHECKPOINT.read(Checkpoint, path)
        with reading(path, "a neurocomp checkpoint"):
            model: Any = saved.program or saved.network
            runner = cls(model, saved.backend, saved.learn, saved.seed)
            runner.samples, runner._engine_steps = saved.samples, saved.engine_steps
            runner.label = saved.label
            if saved.batch:
                runner._resume(saved)
        return runner

    def _resume(self, saved: Checkpoint) -> None:
        loop = self._ready(saved.batch, self._outputs.signals)
        if self._lava:
            self._lava.restore(saved.state.pop(LAVA_OWNERS[self.backend]), saved.steps)
        loop.restore(saved.state)
        loop.block.clock.step = saved.steps * self._period
        for output in (o for o in self._network.outputs if o.name in saved.waiting):
            name, values = output.population, saved.waiting[output.name]
            shape = self._earliness(name), saved.batch, self._network.sizes[name]
            require(values.shape == shape, "its outputs are not those of its model")
            self._waiting[name, output.signal] = values

    @property
    def _learns(self) -> bool:
        return bool(self.learn) and self._network.learns

    def _warn_once(self) -> None:
        if not self._has_warned:
            self._has_warned = warn_of_overflows(self.overflows, stacklevel=4)

    def _learned(self) -> Learned:
        if self._lava:
            return self._lava.learned()
        return self._loop.lasting.learned() if self._loop and self._loop.has_learned else Learned()

    def _steps_of_engine(self) -> int:
        if not self._loop:
            return self._engine_steps
        self._loop.close_window()
        return self._loop.lasting.steps

    def _ready(self, batch: int, signals: tuple[Signal, ...], steps: int = 0) -> Loop:
        """For input of so many samples and, if it has that axis, steps."""
        learns, self._quick = self._learns, None
        if learns and batch != 1:
            raise UnsupportedError(
                f"a Runner that learns takes one sample at a time, not {batch}."
                + swap_hint(steps, batch, 1)
            )
        if batch != self._batch:
            require(
                not self._batch,
                f"the input has {batch} samples after {self._batch}; call reset() first."
                + swap_hint(steps, batch, self._batch),
            )
            samples = range(self.samples, self.samples + batch)
            if self._loop:
                self._loop.restart(samples)
            else:
                job = Job({}, signals, learns, self.seed, engine_steps=self._engine_steps)
                self._loop = Loop(self._model, job, Clock(samples))
                if self.backend != "cpu":
                    self._lava = Stepper(self._model, job, self.backend)
            if self._lava:
                self._lava.restart(samples)
            self._batch = batch
        assert self._loop
        self._loop.configure(signals, learns)
        if self._lava:
            self._lava.configure(signals, learns)
        return self._loop

    def _earliness(self, population: str) -> int:
        return self.latency - self._lags[population]

    def _advance(
        self, loop: Loop, inputs: Mapping[str, np.ndarray], steps: int
    ) -> dict[Signal, np.ndarray]:
        """In the model's steps, and with every signal equally late."""
        period, signals = self._period, {}
        held = inputs
        if period > 1:
            held = {name: np.repeat(values, period, axis=0) for name, values in inputs.items()}
        for signal, raw in loop.push(held, steps * period).items():
            stage = loop.stages[signal[0]]
            shape = steps, self._batch, stage.population.size
            values = signals[signal] = np.zeros(shape, stage.recorded_type(signal[1]))
            stage.write(raw if period == 1 else raw[stage.lag % period :: period], values, 0, 0)
        if self._lava:
            signals = self._lava.push(inputs, steps)
        for signal, values in signals.items():
            if early := self._earliness(signal[0]):
                before = self._waiting.get(signal)
                if before is None:
                    before = np.zeros((early, *values.shape[1:]), values.dtype)
                joined = np.concatenate([before, values])
                signals[signal], self._waiting[signal] = np.split(joined, [steps])
        return signals
