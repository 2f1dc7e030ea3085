"""A model that is fed a few steps at a time, and whose whole state can be taken and put back.

One tape serves a window of many steps, so that a single step costs little more than its kernels.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from neurocomp.backends.cpu.inputs import as_numbers, encode, is_packed
from neurocomp.backends.cpu.lasting import Lasting
from neurocomp.backends.cpu.links import Sender
from neurocomp.backends.cpu.memory import Slot, padded
from neurocomp.backends.cpu.plan import ALWAYS_ON, plan_of
from neurocomp.backends.cpu.simd import WORD
from neurocomp.backends.cpu.state import Block, Clock
from neurocomp.backends.cpu.tape import Tape
from neurocomp.backends.cpu.tracks import Track
from neurocomp.backends.job import Job, Signal
from neurocomp.errors import require
from neurocomp.network import Network
from neurocomp.program import Program, network_of

_LONGEST_WINDOW = 1024
_VALUES_PER_WINDOW = 1 << 21

# By owner and name, in the model's own order.
State = dict[str, dict[str, np.ndarray]]


class Loop:
    def __init__(self, model: Network | Program, job: Job, clock: Clock) -> None:
        self.plan, self._sizes = plan_of(model), network_of(model).sizes
        self.lasting = Lasting(model, self.plan, job, is_plastic=True)
        self.block = Block(self.plan, job, clock, self.lasting)
        self.stages = {stage.name: stage for stage in self.plan.stages}
        self._formats = model.formats if isinstance(model, Program) else {}
        self._inputs = [(n, k) for n, k in self.plan.history if n and n not in self.stages]
        # In float, an input counts as spikes until it shows otherwise.
        self._graded = {(n, "spikes") for n, form in self._formats.items() if form.graded}
        self._earlier_overflows = Counter[str]()
        self._tape: Tape | None = None
        self._signals: dict[Signal, np.ndarray] = {}
        self._rooms: dict[Sender, np.ndarray] = {}
        self._used = self._window = 0

    @property
    def step(self) -> int:
        return self.block.clock.step + self._used

    @property
    def has_learned(self) -> bool:
        return self.lasting.has_learned or (self.block.job.learn and self._used > 0)

    def overflows(self) -> Counter[str]:
        return self._earlier_overflows + self.block.overflows()

    def configure(self, signals: tuple[Signal, ...], learn: bool) -> None:
        job = self.block.job
        if (signals, learn) != (job.signals, job.learn):
            self.close_window()
            self.block.job = replace(job, signals=signals, learn=learn)
            for learner in self.lasting.learners.values() if learn != job.learn else ():
                for slot in self.block.slots()[learner.name].values():
                    slot.array.fill(0)

    def restart(self, samples: range) -> None:
        self.close_window()
        self._earlier_overflows = self.overflows()
        self.block = Block(self.plan, self.block.job, Clock(samples), self.lasting)

    def room(self) -> int:
        """The steps that the next `push` can take."""
        if self._used == self._window:
            self.close_window()
            self._open_window()
        return self._window - self._used

    def push(self, inputs: Mapping[str, np.ndarray], steps: int) -> dict[Signal, np.ndarray]:
        """Run on [steps, B, size] inputs. What it returns holds until the next call, and has
        spikes as bits. Bad input leaves the state as it was."""
        place = slice(self._used, self._used + steps)
        for sender in self._inputs:
            name, room = sender[0], self._rooms[sender][place]
            if name not in inputs:
                room[:] = 0
            elif sender in self._graded:
                room[:] = as_numbers(name, inputs[name], self._formats.get(name))
            elif sender[1] != "spikes" or not is_packed(inputs[name], room):
                values = encode(name, sender[1], inputs[name], self._formats.get(name))
                if values.dtype != room.dtype:
                    return self._push_as_graded(sender, inputs, steps)
                room[:] = values
        assert self._tape
        # Counted first: Ctrl-C cannot stop the tape, and takes effect right after it.
        self._used += steps
        self._tape.play(steps, self.block.samples, place.start)
        return {signal: self._signals[signal][place] for signal in self.block.job.signals}

    def quick_step(self, x: np.ndarray, signal: Signal) -> np.ndarray | None:
        """From [B, size] spikes of the only input to a layer's, with less Python than `push`.
        None where that has to do it: at the ends of a window, and for any other input."""
        t, samples = self._used, self.block.samples
        if not (0 < t < self._window - 1 and x.shape == self._shape and x.flags.c_contiguous):
            return None
        output = np.zeros((samples, self._sizes[signal[0]]), np.float32)
        values = x.view(np.uint8) if x.dtype == bool else x
        self._used += 1  # first, as in `push`
        if self._stepper(t, values, self._rooms[self._inputs[0]], self._signals[signal], output):
            return output
        self._used -= 1
        return None

    def _push_as_graded(
        self, sender: Signal, inputs: Mapping[str, np.ndarray], steps: int
    ) -> dict[Signal, np.ndarray]:
        for learner in self.lasting.learners.values() if self.block.job.learn else ():
            needs_spikes = "pre" in learner.rule.sources and learner.link.sender == sender
            require(
                not needs_spikes,
                f"{learner.name}: its rule needs spikes, but {sender[0]} is not all 0 and 1",
            )
        self.close_window()
        past = self._past(sender).astype(np.float32)
        self._graded.add(sender)
        self._set_past(sender, past)
        self._open_window()
        return self.push(inputs, steps)

    def _open_window(self) -> None:
        block, self._signals = self.block, {}
        steps = _VALUES_PER_WINDOW // (block.samples * max(self._sizes.values()))
        steps = max(min(steps, _LONGEST_WINDOW) // self.plan.period, 1) * self.plan.period
        for sender in self._inputs:
            size = self._sizes[sender[0]]
            form = (
                (size, np.float32) if sender in self._graded else (padded(size) // WORD, np.uint64)
            )
            self._rooms[sender] = block.open_track(sender, steps, *form)
        block.open_track(ALWAYS_ON, steps, 1, np.uint64)[:] = 1
        everything = {name for name, _ in self.plan.history}
        self._tape = block.tape(self.plan.stages, steps, everything, self._signals)
        self._window, self._stepper = steps, self._tape.stepper()
        name, kind = self._inputs[0] if len(self._inputs) == 1 else ("", "")
        is_plain = kind == "spikes" and not self._graded
        self._shape = (block.samples, self._sizes[name]) if is_plain else None

    def close_window(self) -> None:
        for sender, track in self.block.tracks.items() if self._window else ():
            self.block.tracks[sender] = track._replace(
                values=track.values[: track.history + self._used]
            )
        self.block.count(self._used)
        self._used = self._window = 0

    def _slot(self, sender: Sender, values: np.ndarray) -> Slot:
        stage = self.stages.get(str(sender[0]))
        return Slot(
            values, stage.positions if stage else slice(self._sizes.get(sender[0] or "", 1))
        )

    def _is_bits(self, sender: Sender) -> bool:
        return sender[1] != "membrane" and sender not in self._graded

    def _blank_past(self, sender: Sender) -> np.ndarray:
        size, stage = self._sizes.get(sender[0] or "", 1), self.stages.get(str(sender[0]))
        dtype = np.uint8 if self._is_bits(sender) else stage.dtype if stage else np.float32
        width = size if sender in self._graded else padded(size)
        return np.zeros((self.plan.history[sender], self.block.samples, width), dtype)

    def _past(self, sender: Sender) -> np.ndarray:
        values = self._blank_past(sender)
        if len(values) and (track := self.block.tracks.get(sender)):
            values = track.values[-len(values) :]
            if self._is_bits(sender):
                values = np.unpackbits(values.view(np.uint8), axis=-1, bitorder="little")
        return self._slot(sender, values).get()

    def _set_past(self, sender: Sender, given: np.ndarray) -> None:
        values = self._blank_past(sender)
        self._slot(sender, values).set(given)
        if self._is_bits(sender):
            values = np.packbits(values, axis=-1, bitorder="little").view(np.uint64)
        self.block.tracks[sender] = Track(values, np.arange(len(values)), len(values))

    def state(self) -> State:
        """All that is cleared between samples."""
        self.close_window()
        slots = self.block.slots()
        state = {
            owner: {k: slot.get().copy() for k, slot in slots[owner].items()} for owner in slots
        }
        for sender in self.plan.history:
            state.setdefault(sender[0] or "", {})[f"sent {sender[1]}"] = self._past(sender).copy()
        return state

    def restore(self, state: State) -> None:
        """Into a loop that has not yet run."""
        for name, signal in self._inputs if not self._formats else ():
            if state.get(name, {}).get(f"sent {signal}", np.zeros(0)).dtype == np.float32:
                self._graded.add((name, signal))

        def layout(arrays: State) -> object:
            return {o: {k: (v.shape, v.dtype) for k, v in arrays[o].items()} for o in arrays}

        require(layout(state) == layout(self.state()), "its state is not that of its model")
        for owner, slots in self.block.slots().items():
            for key, slot in slots.items():
                slot.set(state[owner][key])
        for sender in self.plan.history:
            self._set_past(sender, state[sender[0] or ""][f"sent {sender[1]}"])
