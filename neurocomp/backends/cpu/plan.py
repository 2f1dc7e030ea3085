"""A network or program laid out for the kernels: one stage for each population."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from neurocomp import fixed
from neurocomp.backends.cpu.simd import WORD
from neurocomp.network import Network, Population
from neurocomp.program import InputFormat, Program
from neurocomp.rules.plasticity import Plasticity

_CACHE_LINE = 64


def padded(size: int) -> int:
    return -(-size // WORD) * WORD


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line: a vector load across two lines costs double."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


def _rows(weights: np.ndarray, dtype: Any) -> np.ndarray:
    """`weights` by presynaptic row, so that a spike adds one contiguous vector."""
    rows = aligned_zeros((weights.shape[1], padded(weights.shape[0])), dtype)
    rows[:, : weights.shape[0]] = weights.T
    return rows


@dataclass(eq=False)
class Link:
    """A connection, as the stage that it feeds sees it."""

    name: str | None
    source: str | None  # None is the line that is always on
    weights: np.ndarray  # [target, source]
    exponent: int = 0
    delay: int = 0
    plasticity: Plasticity | None = None
    format: InputFormat | None = None  # of the source, in a program

    @property
    def shifts(self) -> tuple[int, int]:
        """The exponent, as a left and a right shift of the sum."""
        return max(self.exponent, 0), max(-self.exponent, 0)

    @cached_property
    def static(self) -> tuple[np.ndarray, int, int]:
        """Rows, and the left and right shift of their sum. Bytes halve the memory traffic."""
        left, right = self.shifts
        if self.weights.dtype.kind == "i" and not (self.weights & 1).any():
            return _rows(self.weights >> 1, np.int8), left + 1, right
        return _rows(self.weights, self.weights.dtype), left, right

    def plastic(self) -> tuple[np.ndarray, int, int]:
        """The same, with rows of its own for one run to change."""
        return _rows(self.weights, self.weights.dtype), *self.shifts

    @cached_property
    def _matrix(self) -> np.ndarray:
        if self.format is None:
            return self.static[0]
        # Floats add integers exactly, in any order, while every sum fits their mantissa.
        largest = fixed.extreme_sums(self.weights, self.format.low, self.format.high).max()
        return _rows(self.weights, np.float32 if largest <= 2**24 else np.float64)

    def project(self, values: np.ndarray) -> np.ndarray:
        """The input that dense [T, B, size] values cause. This is BLAS work, not event work."""
        flat = values.reshape(-1, values.shape[2]).astype(self._matrix.dtype, copy=False)
        sums = (flat @ self._matrix).reshape(*values.shape[:2], -1)
        if self.format is None:
            return sums
        left, right = self.shifts
        return sums.astype(np.int32) << left >> right


@dataclass(eq=False)
class Stage:
    population: Population
    links: list[Link]
    lag: int = 0
    kernels: dict[Any, Callable[..., None]] = field(default_factory=dict)

    @property
    def dtype(self) -> Any:
        return np.float32 if self.population.neuron.input.range.real else np.int32

    @property
    def width(self) -> int:
        return padded(self.population.size)

    @cached_property
    def parameters(self) -> np.ndarray:
        symbols = self.population.neuron.parameter_symbols
        table = aligned_zeros((len(symbols), self.width), self.dtype)
        for row, symbol in zip(table, symbols, strict=True):
            row[: self.population.size] = self.population.parameters[symbol.name]
        return table


_plans: WeakKeyDictionary[Network | Program, list[Stage]] = WeakKeyDictionary()


def stages_of(model: Network | Program) -> list[Stage]:
    if model not in _plans:
        _plans[model] = _plan_program(model) if isinstance(model, Program) else _plan_network(model)
    return _plans[model]


def _plan_network(network: Network) -> list[Stage]:
    stages = []
    for population in network.populations:
        links = [
            Link(c.name, c.source, c.weights, plasticity=c.rule.plasticity() if c.rule else None)
            for c in network.into(population.name)
        ]
        # Always there, so that layers with and without a bias share a kernel.
        links.append(Link(None, None, network.bias(population.name)[:, None]))
        stages.append(Stage(population, links))
    return stages


def _plan_program(program: Program) -> list[Stage]:
    stages = {layer.name: Stage(layer, [], layer.lag) for layer in program.layers}
    for s in program.synapses:
        plasticity, form = s.rule.plasticity() if s.rule else None, program.source_format(s)
        link = Link(s.connection, s.source, s.mantissas, s.exponent, s.delay, plasticity, form)
        stages[s.target].links.append(link)
    return list(stages.values())
