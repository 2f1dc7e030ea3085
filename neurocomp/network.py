"""The float representation: a feed-forward graph in discrete time, with no delay on its edges."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from neurocomp.errors import require
from neurocomp.neurons import Neuron
from neurocomp.rules import Rule
from neurocomp.storage import Array, PathLike, frozen


@dataclass(frozen=True)
class Input:
    name: str
    shape: tuple[int, ...]  # without the time and batch axes

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Population:
    name: str
    size: int
    neuron: Neuron
    parameters: dict[str, Array]  # one value per neuron

    def __post_init__(self) -> None:
        symbols = self.neuron.parameter_symbols
        require(self.size > 0, f"{self.name}: has no neurons")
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


@dataclass(frozen=True, eq=False)
class Connection:
    name: str
    source: str
    target: str
    weights: Array  # [target, source], as in torch
    bias: Array | None = None
    rule: Rule | None = None


@dataclass(frozen=True)
class Output:
    name: str
    population: str
    signal: Literal["spikes", "membrane"]


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    inputs: tuple[Input, ...]
    populations: tuple[Population, ...]  # each after those that feed it
    connections: tuple[Connection, ...]
    outputs: tuple[Output, ...]

    def __post_init__(self) -> None:
        names = [*(i.name for i in self.inputs), *(p.name for p in self.populations)]
        for group in (names + [c.name for c in self.connections], [o.name for o in self.outputs]):
            for name, count in Counter(group).items():
                require(count == 1, f"the name {name!r} is used {count} times")
        require(self.inputs and self.outputs, "a network needs an input and an output")
        for source in self.inputs:
            require(min(source.shape, default=0) > 0, f"{source.name}: has shape {source.shape}")
        sizes, fed = self.sizes, {c.target for c in self.connections}
        require(
            fed == {p.name for p in self.populations},
            "every population, and nothing else, must be the target of a connection",
        )
        for c in self.connections:
            require(
                c.source in names[: names.index(c.target)],
                f"{c.name}: its source {c.source!r} must come before its target {c.target!r}",
            )
            shape = sizes[c.target], sizes[c.source]
            require_array(f"{c.name}: weights", c.weights, shape, np.float32)
            if c.bias is not None:
                require_array(f"{c.name}: bias", c.bias, shape[:1], np.float32)
        for p in self.populations:
            require(p.neuron.input.range.real, f"{p.name}: a network's neurons compute in float")
        for output in self.outputs:
            require(output.population in fed, f"output {output.name!r} reads no population")

    @property
    def sizes(self) -> dict[str, int]:
        """The number of values in each input and population."""
        return {i.name: i.size for i in self.inputs} | {p.name: p.size for p in self.populations}

    def into(self, population: str) -> list[Connection]:
        return [c for c in self.connections if c.target == population]

    def bias(self, population: str) -> np.ndarray:
        """The constant input of a population: the sum of its connections' biases."""
        biases = (c.bias for c in self.into(population) if c.bias is not None)
        return sum(biases, np.zeros(self.sizes[population], np.float32))

    def with_weights(self, weights: Mapping[str, np.ndarray]) -> Network:
        connections = (
            replace(c, weights=frozen(weights[c.name], np.float32)) if c.name in weights else c
            for c in self.connections
        )
        return replace(self, connections=tuple(connections))

    def write_nir(self, path: PathLike) -> None:
        """Write a NIR file, with what NIR cannot express in its metadata."""
        from neurocomp.frontends.nir_writer import write_nir

        write_nir(self, path)

    def __repr__(self) -> str:
        return f"Network({', '.join(f'{name}: {size}' for name, size in self.sizes.items())})"


def require_array(what: str, array: np.ndarray, shape: tuple[int, ...], dtype: type) -> None:
    require(array.shape == shape, f"{what} has shape {array.shape}; expected {shape}")
    require(array.dtype == dtype, f"{what} is {array.dtype}; expected {np.dtype(dtype)}")
    if not np.isfinite(array).all():
        bad = np.argwhere(~np.isfinite(array))
        require(False, f"{what}: {len(bad)} values are NaN or infinite, first at {bad[0].tolist()}")


def unused_name(wanted: str, taken: set[str]) -> str:
    while wanted in taken:
        wanted += "_"
    return wanted
