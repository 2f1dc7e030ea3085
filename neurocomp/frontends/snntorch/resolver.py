"""From a traced run to signals: what a tensor is, in terms of inputs and neurons.

Only the last step of the first sample is read. The probe shows that the others are alike.
"""

import math
from collections.abc import Callable

import numpy as np

from neurocomp.errors import UnsupportedError
from neurocomp.frontends.builder import Builder
from neurocomp.frontends.signals import Signal, diagonal, summing
from neurocomp.frontends.snntorch.calls import LayoutError, Series
from neurocomp.frontends.snntorch.driver import Layout
from neurocomp.frontends.snntorch.history import (
    Applied,
    Call,
    Combined,
    Constant,
    Emitted,
    Given,
    History,
    Lost,
    Origin,
    Place,
)
from neurocomp.wiring import Shape


def sample_shape(series: Series, layout: Layout) -> Shape:
    call = series.calls[0]
    shape = call.current.shape[bool(call.steps) :]
    for axes in sorted(range(len(shape) + 1), key=lambda n: abs(n - len(layout.batch))):
        if math.prod(shape[:axes]) == layout.samples:
            return shape[axes:] or (1,)
    raise LayoutError(
        call.place.say(f"gets a tensor of {list(shape)} for {layout.samples} samples")
    )


class Clock:
    """Says which step and sample a value belongs to, as `step * samples + sample`."""

    def __init__(self, history: History, layout: Layout, series: list[Series]) -> None:
        self.history, self.layout = history, layout
        self.sizes = {s.name: math.prod(sample_shape(s, layout)) for s in series}
        self.steps: dict[Call, tuple[str, int]] = {
            call: (s.name, step) for s in series for step, call in enumerate(s.calls)
        }

    def locate(self, origin: Given | Emitted, positions: np.ndarray) -> tuple[np.ndarray, ...]:
        """The moment of each value, and its index within the sample."""
        if isinstance(origin, Given):
            return np.divmod(positions, origin.shape[2])
        name, step = self.steps[origin.call]
        moments, indices = np.divmod(positions, self.sizes[name])
        return moments + step * self.layout.samples, indices

    def moments(self, numbers: np.ndarray) -> np.ndarray:
        """A computed value has the latest of those that went into it; a constant has -1."""
        found = np.full(numbers.size, -1)
        for origin, places, positions in self.history.split(numbers):
            if isinstance(origin, Lost):
                raise UnsupportedError(origin.message)
            if isinstance(origin, Given | Emitted):
                found[places] = self.locate(origin, positions)[0]
            elif isinstance(origin, Applied):
                rows, row_of = np.unique(positions // origin.row_sizes[1], return_inverse=True)
                inputs = self.moments(operand_rows(origin, rows))
                found[places] = inputs.reshape(len(rows), -1).max(axis=1)[row_of]
            elif isinstance(origin, Combined):
                for operand in operands_at(origin, positions)[::-1]:
                    found[places] = np.maximum(found[places], self.moments(operand))
                    if found[places].min() >= (self.layout.steps - 1) * self.layout.samples:
                        break  # nothing is later, and a running sum would lead through every step
        return found


def operand_rows(origin: Applied, rows: np.ndarray) -> np.ndarray:
    size = origin.row_sizes[0]
    return origin.operand.at((rows[:, None] * size + np.arange(size)).ravel())


def operands_at(origin: Combined, positions: np.ndarray) -> np.ndarray:
    count, *shape = origin.operands.shape
    return origin.operands.at(np.arange(count)[:, None] * math.prod(shape) + positions)


class Resolver:
    def __init__(self, clock: Clock, builder: Builder, spike_sizes: dict[str, np.ndarray]) -> None:
        self.clock, self.builder, self.spike_sizes = clock, builder, spike_sizes
        self._applied: dict[tuple[Origin, bytes], Signal] = {}

    def resolve(self, numbers: np.ndarray, place: Place) -> Signal:
        """`place` is where they are used."""
        try:
            return self._resolve(numbers, place)
        except RecursionError:
            raise _keeps_state(place) from None

    def _resolve(self, numbers: np.ndarray, place: Place) -> Signal:
        parts = []
        for origin, places, positions in self.clock.history.split(numbers):
            for signal, among, indices in self._parts(origin, positions, place):
                chosen = np.full(numbers.size, -1)
                chosen[places[among]] = indices
                parts.append(signal.picked(chosen))
        return self.builder.sum(_relay_name(place), parts)

    def _parts(
        self, origin: Origin, positions: np.ndarray, place: Place
    ) -> list[tuple[Signal, np.ndarray, np.ndarray]]:
        """Signals, each with the `positions` that it supplies and their indices in it."""
        everything = np.arange(positions.size)
        if isinstance(origin, Lost):
            raise UnsupportedError(origin.message)
        if isinstance(origin, Constant):
            return [(Signal.constant(origin.values[positions]), everything, everything)]
        if isinstance(origin, Combined):
            distinct, indices = np.unique(positions, return_inverse=True)
            return [(self._combine(origin, distinct), everything, indices)]
        if isinstance(origin, Applied):
            rows, indices = np.divmod(positions, origin.row_sizes[1])
            distinct, row_of = np.unique(rows, return_inverse=True)
            if origin.takes_several:
                indices = indices + row_of * origin.row_sizes[1]
                return [(self._apply(origin, distinct), everything, indices)]
            return _by_key(rows, indices, lambda row: self._apply(origin, np.array([row])))
        moments, indices = self.clock.locate(origin, positions)
        return _by_key(moments, indices, lambda moment: self._sent(origin, moment, place))

    def _sent(self, origin: Given | Emitted, moment: int, place: Place) -> Signal:
        layout = self.clock.layout
        step, sample = divmod(moment, layout.samples)
        if sample:
            raise MixesSamples(place.say("mixes values from different samples of a batch."))
        is_static = isinstance(origin, Given) and layout.style == "static"
        delay = 0 if is_static else layout.steps - 1 - step
        if delay >= max(layout.steps - 1, 2):
            raise _keeps_state(place)
        if isinstance(origin, Given):
            return Signal.of(origin.name, "spikes", origin.shape[2:], delay)
        name = self.clock.steps[origin.call][0]
        signal = Signal.of(name, origin.signal, (self.clock.sizes[name],), delay)
        is_graded = origin.signal == "spikes" and (self.spike_sizes[name] != 1).any()
        return signal.mapped(diagonal(self.spike_sizes[name])) if is_graded else signal

    def _apply(self, origin: Applied, rows: np.ndarray) -> Signal:
        key = origin, rows.tobytes()
        if key not in self._applied:
            signal = self._resolve(operand_rows(origin, rows), origin.place)
            self._applied[key] = origin.function(self.builder, signal)
        return self._applied[key]

    def _combine(self, origin: Combined, positions: np.ndarray) -> Signal:
        operands, name = operands_at(origin, positions), _relay_name(origin.place)
        shape = origin.operands.shape
        at = np.unravel_index(positions, shape[1:]) if shape[1:] else (None,)

        def resolved(numbers: np.ndarray) -> tuple[Signal, np.ndarray]:
            distinct, members = np.unique(numbers, return_inverse=True)
            return self._resolve(distinct, origin.place), members.reshape(numbers.shape)

        if origin.factors is None:
            return self.builder.maximum(f"{name}.max", *resolved(operands), (positions.size,))
        factors = np.broadcast_to(origin.factors, shape)[(slice(None), *at)]
        # The two sides of a plain sum are kept apart, so that a maximum in one can stay one.
        parts = []
        for side in [slice(None)] if origin.reduction else map(slice, range(shape[0]), (1, 2)):
            signal, members = resolved(operands[side])
            matrix = summing(members, factors[side], signal.size)
            parts.append(self.builder.mapped(name, signal, matrix))
        offsets = np.broadcast_to(origin.offsets, shape[1:])[at]
        return self.builder.sum(name, parts).shifted(offsets)


def _by_key(
    keys: np.ndarray, indices: np.ndarray, signal: Callable[[int], Signal]
) -> list[tuple[Signal, np.ndarray, np.ndarray]]:
    groups = ((int(key), np.flatnonzero(keys == key)) for key in np.unique(keys))
    return [(signal(key), among, indices[among]) for key, among in groups]


def _relay_name(place: Place) -> str:
    return f"{place.module}.relay".lstrip(".")


class MixesSamples(LayoutError):
    """Either the model does, or what was taken for its batch axis is something else."""


class KeepsState(UnsupportedError):
    """Also what a delay looks like that is as long as the probe."""


def _keeps_state(place: Place) -> UnsupportedError:
    return KeepsState(
        place.say(
            "uses a value that goes back to the first step, as a running sum or a hand-written "
            'neuron does. Keep such state in an snn.Leaky with reset_mechanism="none".'
        )
    )
