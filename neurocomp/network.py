"""The float representation: a graph of populations and connections, in discrete time."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from neurocomp.errors import require
from neurocomp.neurons import Neuron
from neurocomp.rules import Rule
from neurocomp.storage import Array, PathLike, frozen
from neurocomp.wiring import DENSE, MAX_VALUES, Shape, Wiring

MAX_DELAY = 2**16 - 1

Sent = Literal["spikes", "membrane"]


@dataclass(frozen=True)
class Input:
    name: str
    shape: Shape  # without the time and batch axes

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Population:
    name: str
    size: int
    neuron: Neuron
    parameters: dict[str, Array]  # one value per neuron
    # A neuron with several takes the largest of their sums, which is max pooling of currents.
    dendrites: int = 1

    def __post_init__(self) -> None:
        symbols = self.neuron.parameter_symbols
        require(self.size > 0 and 0 < self.ports <= MAX_VALUES, f"{self.name}: has no neurons")
        require(
            set(self.parameters) == {symbol.name for symbol in symbols},
            f"{self.name}: its parameters are not those of a {self.neuron.name} neuron",
        )
        for symbol in symbols:
            values, bounds = self.parameters[symbol.name], symbol.range
            dtype = np.float32 if bounds.real else np.int32
            require_array(f"{self.name}: {symbol.name}", values, (self.size,), dtype)
            require(
                bounds.holds(values.min(), values.max()),
                f"{self.name}: {symbol.name} must lie between {bounds.low} and {bounds.high}",
            )

    @property
    def ports(self) -> int:
        """What connections end on: [dendrites, size], flattened."""
        return self.dendrites * self.size


@dataclass(frozen=True, eq=False)
class Connection:
    name: str
    source: str
    target: str
    weights: Array  # as in torch; see `Wiring`
    bias: Array | None = None  # for each of the target's ports, from the first step on
    rule: Rule | None = None
    wiring: Wiring = DENSE
    delay: int = 0
    signal: Sent = "spikes"  # for an input, whatever it holds


@dataclass(frozen=True)
class Output:
    name: str
    population: str
    signal: str  # "spikes", or one of the neuron's probes
    shape: Shape | None = None  # if not the population's own


@dataclass(frozen=True, eq=False)
class Scales:
    """What `nc.adapt` trained with. The compiler keeps them for the same profile."""

    profile: str  # its fingerprint
    units: dict[str, Array]  # by population, as in a program's layers
    formats: dict[str, tuple[float, int, int]]  # of real-valued senders: step, lowest and highest


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    inputs: tuple[Input, ...]
    populations: tuple[Population, ...]  # each after those that feed it without delay
    connections: tuple[Connection, ...]
    outputs: tuple[Output, ...]
    shapes: dict[str, Shape] | None = None  # of the populations that are not flat
    scales: Scales | None = None

    def __post_init__(self) -> None:
        names = [*(i.name for i in self.inputs), *(p.name for p in self.populations)]
        for group in (names + [c.name for c in self.connections], [o.name for o in self.outputs]):
            for name, count in Counter(group).items():
                require(count == 1, f"the name {name!r} is used {count} times")
        require(self.inputs and self.outputs, "a network needs an input and an output")
        require(
            {c.target for c in self.connections} == {p.name for p in self.populations},
            "every population, and nothing else, must be the target of a connection",
        )
        for name in names:
            _require_shape(name, self.shape(name), self.sizes[name])
        for p in self.populations:
            require(p.neuron.input.range.real, f"{p.name}: a network's neurons compute in float")
            if self.scales:
                unit = self.scales.units.get(p.name, np.zeros(0))
                require_array(f"{p.name}: its scale", unit, (p.size,), np.float64)
                require(unit.min() > 0, f"{p.name}: its scale must be positive")
        order = {name: position for position, name in enumerate(names)}
        for connection in self.connections:
            self._check(connection, order)
        for output in self.outputs:
            source = self._populations.get(output.population)
            require(
                source and output.signal in ("spikes", *source.neuron.probes),
                f"output {output.name!r} reads no signal of a population",
            )
            _require_shape(output.name, self.output_shape(output), self.sizes[output.population])

    def _check(self, c: Connection, order: Mapping[str, int]) -> None:
        require(0 <= c.delay <= MAX_DELAY, f"{c.name}: a delay is 0 to {MAX_DELAY:,} steps")
        require(
            c.source in order and (c.delay or order[c.source] < order[c.target]),
            f"{c.name}: its source {c.source!r} must come before its target {c.target!r}",
        )
        require(
            c.signal == "spikes" or c.source in self._populations,
            f"{c.name}: reads the membrane of an input",
        )
        ports = self.population(c.target).ports
        c.wiring.check(c.name, c.weights, ports, self.sizes[c.source])
        require_array(f"{c.name}: weights", c.weights, c.weights.shape, np.float32)
        if c.bias is not None:
            require_array(f"{c.name}: bias", c.bias, (ports,), np.float32)
        require(
            not c.rule
            or (c.wiring.is_plain and c.signal == "spikes" and ports == self.sizes[c.target]),
            f"{c.name}: a rule needs dense weights that lead straight from spikes to neurons",
        )

    @cached_property
    def _populations(self) -> dict[str, Population]:
        return {population.name: population for population in self.populations}

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The number of values in each input and population."""
        return {i.name: i.size for i in self.inputs} | {p.name: p.size for p in self.populations}

    def population(self, name: str) -> Population:
        return self._populations[name]

    def shape(self, name: str) -> Shape:
        """Of an input or a population, in one step of one sample."""
        shapes = {source.name: source.shape for source in self.inputs} | (self.shapes or {})
        return shapes.get(name, (self.sizes[name],))

    def output_shape(self, output: Output) -> Shape:
        return self.shape(output.population) if output.shape is None else output.shape

    def into(self, population: str) -> list[Connection]:
        return self._into[population]

    @cached_property
    def _into(self) -> dict[str, list[Connection]]:
        into: dict[str, list[Connection]] = {p.name: [] for p in self.populations}
        for connection in self.connections:
            into[connection.target].append(connection)
        return into

    def bias(self, population: str) -> np.ndarray:
        """The constant input of a population: the sum of its connections' biases."""
        biases = (c.bias for c in self.into(population) if c.bias is not None)
        return sum(biases, np.zeros(self.population(population).ports, np.float32))

    def with_weights(self, weights: Mapping[str, np.ndarray]) -> Network:
        connections = (
            replace(c, weights=frozen(weights[c.name], np.float32)) if c.name in weights else c
            for c in self.connections
        )
        return replace(self, connections=tuple(connections))

    def write_nir(self, path: PathLike) -> list[str]:
        """Write a NIR file, with what NIR cannot express in its metadata.

        Returns each way in which another tool would compute something else from the file.
        """
        from neurocomp.frontends.nir.writer import write_nir

        return write_nir(self, path)

    def __repr__(self) -> str:
        return f"Network({', '.join(f'{name}: {size}' for name, size in self.sizes.items())})"


def _require_shape(name: str, shape: Shape, size: int) -> None:
    require(
        min(shape, default=0) > 0 and math.prod(shape) == size <= MAX_VALUES,
        f"{name}: has shape {shape}",
    )


def require_array(what: str, array: np.ndarray, shape: Shape, dtype: type) -> None:
    require(array.shape == shape, f"{what} has shape {array.shape}; expected {shape}")
    require(array.dtype == dtype, f"{what} is {array.dtype}; expected {np.dtype(dtype)}")
    if not np.isfinite([array.min(), array.max()]).all():
        bad = np.argwhere(~np.isfinite(array))
        require(False, f"{what}: {len(bad)} values are NaN or infinite, first at {bad[0].tolist()}")


def unused_name(wanted: str, taken: Collection[str]) -> str:
    candidates = (wanted, *(f"{wanted}_{number}" for number in range(2, len(taken) + 2)))
    return next(name for name in candidates if name not in taken)
