"""Input that is made as it is needed, and never exists as one dense array."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neurocomp.errors import require

_VALUES_PER_PIECE = 1 << 22


@dataclass(frozen=True, repr=False)
class Stream:
    """Stands for an array [steps, samples, ...]. Slicing its first two axes gives a stream, and
    `np.asarray` gives the values."""

    # Makes [steps, samples, size] for two ranges. The values do not depend on how they are cut.
    make: Callable[[range, range], np.ndarray]
    steps: range
    samples: range
    features: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.steps), len(self.samples), *self.features

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, key: Any) -> Stream:
        keys = key if isinstance(key, tuple) else (key, slice(None))
        require(
            len(keys) == 2 and all(isinstance(k, slice) and k.step in (None, 1) for k in keys),
            "a stream takes slices of its steps and samples only; np.asarray gives an array",
        )
        steps, samples = (slice(each.start, each.stop) for each in keys)
        return replace(self, steps=self.steps[steps], samples=self.samples[samples])

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        if not self.size:
            return np.zeros(self.shape, dtype or np.uint8)
        return np.asarray(self.make(self.steps, self.samples), dtype).reshape(self.shape)

    def reshape(self, *shape: int) -> Stream:
        require(
            shape[:2] == self.shape[:2] and math.prod(shape) == self.size,
            f"a stream of shape {list(self.shape)} cannot take the shape {list(shape)}",
        )
        return replace(self, features=shape[2:])

    def __repr__(self) -> str:
        return f"Stream({list(self.shape)})"


Values = np.ndarray | Stream


def as_slice(indices: range) -> slice:
    return slice(indices.start, indices.stop)


def pieces(values: Values) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
    """All of [steps, samples, size] a few megabytes at a time, each piece with its place."""
    steps, samples, size = values.shape
    rows = max(1, _VALUES_PER_PIECE // size)
    width = max(1, rows // steps)
    for sample in range(0, samples, width):
        for step in range(0, steps, rows):
            place = slice(step, step + rows), slice(sample, sample + width)
            yield place, np.asarray(values[place])


def held(values: Values, period: int) -> Values:
    """[steps, samples, size] with each step repeated `period` times."""
    if period == 1:
        return values

    def make(steps: range, samples: range) -> np.ndarray:
        first, last = steps[0] // period, steps[-1] // period
        given = np.asarray(values[first : last + 1, as_slice(samples)])
        return given[np.array(steps) // period - first]

    return Stream(make, range(len(values) * period), range(values.shape[1]), values.shape[2:])


def picked(values: Values, chosen: np.ndarray) -> Stream:
    """Some samples of [steps, samples, size]."""

    def make(steps: range, samples: range) -> np.ndarray:
        parts = (values[as_slice(steps), at : at + 1] for at in chosen[as_slice(samples)])
        return np.concatenate([np.asarray(part) for part in parts], axis=1)

    return Stream(make, range(len(values)), range(len(chosen)), values.shape[2:])
