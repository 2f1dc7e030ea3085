"""What the model returns, sorted into outputs that each have a value for every step."""

import math
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from neurocomp.errors import UnsupportedError
from neurocomp.frontends.snntorch.calls import LayoutError
from neurocomp.frontends.snntorch.driver import Returned
from neurocomp.frontends.snntorch.history import Applied, Combined, Emitted, Place
from neurocomp.frontends.snntorch.resolver import Clock, operands_at
from neurocomp.wiring import Shape

_SUFFIXES = {"spikes": "", "u": ".syn"}
_RECOVERED_BY = {"sum": ".sum(0)", "mean": ".mean(0)", "amax": ".max(0)", "": "[-1]"}


@dataclass(frozen=True)
class Reading:
    name: str
    place: Place
    numbers: np.ndarray  # of the last step of the first sample
    shape: Shape
    values: np.ndarray  # [T, B, size], or [B, size] if the model returns less than every step
    recovered_by: str  # then, the indexing or method that gives those from an output


def read_outputs(returned: Any, clock: Clock) -> list[Reading]:
    readings = [_reading(key, pieces, clock) for key, pieces in _outputs(returned, "", clock)]
    if not readings:
        raise UnsupportedError("the model returns no tensors")
    return readings


def _outputs(value: Any, key: str, clock: Clock) -> list[tuple[str, list[Returned]]]:
    """A list that has an item for each step is one output, or as many as each item holds."""
    if isinstance(value, Returned):
        return [(key, [value])] if value.values.size else []
    if isinstance(value, dict):
        named = ((key or (k if isinstance(k, str) else ""), item) for k, item in value.items())
        return [output for name, item in named for output in _outputs(item, name, clock)]
    parts = [_outputs(item, key, clock) for item in value]

    def step_of(pieces: list[Returned]) -> int:
        return int(
            clock.moments(pieces[-1].numbers.at(np.zeros(1, int)))[0] // clock.layout.samples
        )

    if (
        len(parts) == clock.layout.steps
        and len(set(map(len, parts))) == 1
        and all(step_of(pieces) == t for t, part in enumerate(parts) for _, pieces in part[:1])
    ):
        columns = zip(*parts, strict=True)
        return [(column[0][0], [p for _, pieces in column for p in pieces]) for column in columns]
    return [output for part in parts for output in part]


def _reading(key: str, pieces: list[Returned], clock: Clock) -> Reading:
    steps, samples = clock.layout.steps, clock.layout.samples
    numbers = np.concatenate([piece.numbers.all() for piece in pieces])
    values = np.concatenate([piece.values.ravel() for piece in pieces])
    moments = clock.moments(numbers)
    last_piece = moments[-pieces[-1].values.size :].reshape(pieces[-1].values.shape)
    order = np.argsort(moments, kind="stable")

    first_step = int(moments.min() // samples)
    size = numbers.size // max((steps - first_step) * samples, 1)
    expected = np.repeat(np.arange(first_step * samples, steps * samples), size)
    if moments.max() < 0:
        raise UnsupportedError("the model returns a tensor that does not depend on its input")
    is_regular = first_step in (0, steps - 1) and np.array_equal(moments[order], expected)
    wanted = numbers[order[-samples * size :][:size]] if is_regular else numbers[-1:]
    name, place = _source(key, wanted, clock)
    if not is_regular:
        raise LayoutError(
            f"the model returns {name} for only some steps or samples, or mixes them. Return it "
            "for every step, and select from result.output instead."
        )

    recovered_by = ""
    if first_step:
        reduction, wanted = _without_reduction(wanted, clock)
        (name, place), recovered_by = _source(key, wanted, clock), _RECOVERED_BY[reduction]
    is_constant = [not np.ptp(last_piece, axis=axis).any() for axis in range(last_piece.ndim)]
    shape: Shape = tuple(compress(last_piece.shape, is_constant))
    if samples == 1 and shape[:1] == (1,):
        shape = shape[len(clock.layout.batch) :]
    shape = shape if shape and math.prod(shape) == size else (size,)
    arranged = values[order].reshape(-1, samples, size)
    return Reading(
        name, place, wanted, shape, arranged[0] if first_step else arranged, recovered_by
    )


def _without_reduction(numbers: np.ndarray, clock: Clock) -> tuple[str, np.ndarray]:
    """Of a sum, mean or maximum over all steps, its name and the last step's operands. The probe
    then shows that it is one."""
    (origin, _, positions), *others = clock.history.split(numbers)
    if others or not isinstance(origin, Combined):
        return "", numbers
    operands, last = operands_at(origin, positions), clock.layout.steps - 1
    if len(operands) == 1 and np.allclose(np.asarray(origin.factors) * (last + 1), 1):
        name, terms = _without_reduction(operands[0], clock)
        return ("mean", terms) if name == "sum" else ("", numbers)
    if origin.reduction:
        steps = clock.moments(operands[:, 0]) // clock.layout.samples
        is_over_time = np.array_equal(steps, np.arange(last + 1))
        return (origin.reduction, operands[-1]) if is_over_time else ("", numbers)
    # `total = total + value`: the first operand was made by the same line, a step before.
    before = clock.history.origin(operands[0, 0])
    is_running = isinstance(before, Combined) and before.place == origin.place
    if len(operands) == 2 and is_running and _newest_step(before, clock) < last:
        return "sum", operands[1]
    return "", numbers


def _newest_step(origin: Any, clock: Clock) -> int:
    """Of a sum's last operand."""
    return int(clock.moments(operands_at(origin, np.zeros(1, int))[-1])[0] // clock.layout.samples)


def _source(key: str, numbers: np.ndarray, clock: Clock) -> tuple[str, Place]:
    """A name for the output, and where it was made."""
    origin, *others = (origin for origin, _, _ in clock.history.split(numbers))
    if isinstance(origin, Emitted) and not others:
        suffix = _SUFFIXES.get(origin.signal, f".{origin.signal}")
        return key or clock.steps[origin.call][0] + suffix, origin.call.place
    place = origin.place if isinstance(origin, Applied | Combined) else Place("", "its output")
    return key or (place.module if isinstance(origin, Applied) else "") or "output", place
