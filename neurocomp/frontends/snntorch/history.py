"""What a traced run leaves behind: a number for every value, and the step that made it."""

from __future__ import annotations

import linecache
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from neurocomp.frontends.builder import Builder
from neurocomp.frontends.signals import Signal
from neurocomp.wiring import Shape


class Place(NamedTuple):
    """Where in the user's model something happened."""

    module: str
    kind: str
    file: str = ""
    line: int = 0
    is_encoding: bool = False

    def say(self, problem: str) -> str:
        if self.is_encoding:
            problem = (
                "encodes its input with spikegen. Take that out of forward, and give nc.run the "
                "same from nc.data.rate, latency or delta."
            )
        text = f"{self.module or 'the model'} ({self.kind}) {problem}"
        if not self.file:
            return text
        code = linecache.getline(self.file, self.line).strip()
        return f"{text}\n  {Path(self.file).name}:{self.line}: {code}"


class Numbers:
    """A copy of a tensor's numbers. Most are consecutive, and then take no memory."""

    def __init__(self, shadow: torch.Tensor) -> None:
        values = shadow.numpy().ravel()
        self.shape: Shape = tuple(shadow.shape)
        self._first, self._size = int(values[0]) if values.size else 0, values.size
        self._values = None if (np.diff(values) == 1).all() else values.astype(np.int64)

    def at(self, places: np.ndarray) -> np.ndarray:
        """By position in the flattened tensor."""
        return self._first + places if self._values is None else self._values[places]

    def all(self) -> np.ndarray:
        return self.at(np.arange(self._size))


@dataclass(eq=False)
class Call:
    """One run of a neuron module."""

    name: str
    module: Any
    place: Place
    previous: Call | None  # the call whose state it continues
    steps: int | None  # where it takes a whole sequence
    current: Numbers = field(init=False)
    values: dict[str, np.ndarray] = field(default_factory=dict)  # by signal


@dataclass(eq=False)
class Given:
    name: str
    shape: tuple[int, int, int]  # steps, samples, size


@dataclass(eq=False)
class Constant:
    values: np.ndarray


@dataclass(eq=False)
class Emitted:
    call: Call
    signal: str


@dataclass(eq=False)
class Applied:
    """A function of each row of `operand`, such as a convolution of each image."""

    place: Place
    operand: Numbers
    row_sizes: tuple[int, int]  # going in and coming out
    function: Callable[[Builder, Signal], Signal]  # takes one row, or several end to end
    takes_several: bool = False


@dataclass(eq=False)
class Combined:
    """The sum of `operands` times `factors`, plus `offsets`; without factors, their maximum."""

    place: Place
    operands: Numbers  # [count, *shape of the result]
    factors: np.ndarray | None  # this and the next broadcast against them
    offsets: np.ndarray | float = 0.0
    reduction: str = ""  # the name of the operation, if it removed axes


@dataclass(eq=False)
class Lost:
    """Values that went through something unsupported: an error once the network needs them."""

    message: str


Origin = Given | Constant | Emitted | Applied | Combined | Lost


class History:
    def __init__(self) -> None:
        self.calls: list[Call] = []
        # The number 0 is the value zero, so that zero padding needs no care.
        self._origins: list[Origin] = [Constant(np.zeros(1))]
        self._starts = [0, 1]

    def add(self, origin: Origin, shape: Any) -> torch.Tensor:
        """Numbers for new values. They are float64, which every torch operation takes."""
        start, size = self._starts[-1], torch.Size(shape).numel()
        self._origins.append(origin)
        self._starts.append(start + size)
        return torch.arange(start, start + size, dtype=torch.float64, device="cpu").view(shape)

    def origin(self, number: float) -> Origin:
        return self._origins[bisect_right(self._starts, number) - 1]

    def split(self, numbers: np.ndarray) -> Iterator[tuple[Origin, np.ndarray, np.ndarray]]:
        """Each origin, the places in `numbers` that come from it, and their positions in it."""
        low, high = (bisect_right(self._starts, end) - 1 for end in (numbers.min(), numbers.max()))
        owners = low + np.searchsorted(self._starts[low + 1 : high + 1], numbers, "right")
        order = np.argsort(owners, kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
            owner = owners[places[0]]
            yield self._origins[owner], places, numbers[places] - self._starts[owner]
