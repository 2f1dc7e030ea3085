"""A graph of populations and connections, in float and in discrete time."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from pydantic import model_validator

from neurocomp.errors import UnsupportedError, unknown
from neurocomp.network.parts import Connection, Input, Learned, Output, Population, Scales, Source
from neurocomp.network.verify import require_room, verify
from neurocomp.neurons import Neuron
from neurocomp.rules.definition import OWN_READINGS, Rule
from neurocomp.storage import PathLike, frozen
from neurocomp.wiring import Shape


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    inputs: tuple[Input, ...]
    populations: tuple[Population, ...]  # each after those that feed it without delay
    connections: tuple[Connection, ...]
    outputs: tuple[Output, ...]
    shapes: dict[str, Shape] | None = None  # of the populations that are not flat
    scales: Scales | None = None
    # That of a program from Lava has its names, sizes and wiring, but computes nothing.
    is_outline: bool = False

    def __post_init__(self) -> None:
        verify(self)

    @model_validator(mode="after")
    def _read_from_file(self) -> Network:
        require_room(self)
        return self

    def require_float(self, purpose: str) -> None:
        if self.is_outline:
            raise UnsupportedError(
                f"{purpose} does not apply to a network from nc.from_lava: it was built in "
                "integers, and has no float original. Run the program with nc.run."
            )

    def variable_shape(self, c: Connection, scope: str) -> Shape:
        sizes = {"shared": 1, "pre": self.sizes[c.source], "post": self.sizes[c.target]}
        return (sizes[scope],) if scope in sizes else c.weights.shape

    def slow_state(self, c: Connection) -> dict[str, np.ndarray]:
        """The present values of the slow variables of a connection's rule."""
        return {
            t.name: c.state.get(
                t.name, np.full(self.variable_shape(c, t.side), t.start, np.float32)
            )
            for t in (c.rule.traces if c.rule else ())
            if t.slow
        }

    def readings(self, c: Connection) -> dict[str, Source]:
        """The source of each signal that a connection's rule reads."""
        arriving, voltage = Source(c.source, c.signal, c.delay), Source(c.target, "membrane")
        activity = Source(c.target) if self.population(c.target).neuron.is_spiking else voltage
        own = arriving, arriving, Source(c.target), activity, voltage
        sources = {r.symbol.name: s for r, s in zip(OWN_READINGS, own, strict=True)} | c.factors
        read = c.rule.plasticity.readings if c.rule else ()
        return {reading.symbol.name: sources[reading.symbol.name] for reading in read}

    @cached_property
    def sent_membranes(self) -> set[str]:
        """The populations whose membrane a connection or a rule reads."""
        read = [Source(c.source, c.signal) for c in self.connections]
        read += [source for c in self.connections for source in self.readings(c).values()]
        return {source.name for source in read if source.signal == "membrane"}

    @cached_property
    def teaching_inputs(self) -> set[str]:
        """Those that only rules read."""
        read = {source.name for c in self.connections for source in c.factors.values()}
        return {i.name for i in self.inputs} & read - {c.source for c in self.connections}

    @cached_property
    def learns(self) -> bool:
        has_slow_state = any(p.neuron.slow_symbols for p in self.populations)
        return has_slow_state or any(c.rule for c in self.connections)

    @cached_property
    def _populations(self) -> dict[str, Population]:
        return {population.name: population for population in self.populations}

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The number of values in each input and population."""
        return {i.name: i.size for i in self.inputs} | {p.name: p.size for p in self.populations}

    def population(self, name: str) -> Population:
        return self._populations[name]

    def neuron_of(self, name: str) -> Neuron | None:
        """None for an input."""
        return self._populations[name].neuron if name in self._populations else None

    def shape(self, name: str) -> Shape:
        """Of an input or a population, in one step of one sample."""
        shapes = {source.name: source.shape for source in self.inputs} | (self.shapes or {})
        return shapes.get(name, (self.sizes[name],))

    def output_shape(self, output: Output) -> Shape:
        return self.shape(output.population) if output.shape is None else output.shape

    def into(self, population: str, receptor: int | None = None) -> list[Connection]:
        return [c for c in self._into[population] if receptor in (None, c.receptor)]

    @cached_property
    def _into(self) -> dict[str, list[Connection]]:
        into: dict[str, list[Connection]] = {p.name: [] for p in self.populations}
        for connection in self.connections:
            into[connection.target].append(connection)
        return into

    def receptor_name(self, c: Connection) -> str:
        return self.population(c.target).neuron.inputs[c.receptor].name

    def bias(self, population: str, receptor: int = 0) -> np.ndarray:
        """The constant input of a population: the sum of its connections' biases. It reaches the
        neuron's first input only."""
        biases = (c.bias for c in self.into(population) if c.bias is not None and not receptor)
        return sum(biases, np.zeros(self.population(population).ports, np.float32))

    def with_weights(self, weights: Mapping[str, np.ndarray]) -> Network:
        return self.with_learned(Learned(dict(weights)))

    def with_rules(self, rules: Mapping[str, Rule]) -> Network:
        """In place of those connections' own. Their factors keep their sources."""
        names = [c.name for c in self.connections]
        for name in rules.keys() - names:
            raise unknown("connection", name, names)
        connections = (replace(c, rule=rules.get(c.name, c.rule)) for c in self.connections)
        return replace(self, connections=tuple(connections)) if rules else self

    def with_learned(self, learned: Learned) -> Network:
        def states(owner: str) -> dict[str, np.ndarray]:
            return {k: frozen(v, np.float32) for k, v in learned.states.get(owner, {}).items()}

        connections = (
            replace(c, weights=frozen(weights, np.float32), state=c.state | states(c.name))
            if (weights := learned.weights.get(c.name)) is not None
            else c
            for c in self.connections
        )
        populations = (
            replace(p, parameters=p.parameters | states(p.name)) if p.name in learned.states else p
            for p in self.populations
        )
        return replace(self, populations=tuple(populations), connections=tuple(connections))

    def write_nir(self, path: PathLike) -> list[str]:
        """Write a NIR file, with what NIR cannot express in its metadata.

        Returns each way in which another tool would compute something else from the file.
        """
        from neurocomp.frontends.nir.writer import write_nir

        self.require_float("writing NIR")
        return write_nir(self, path)

    def __repr__(self) -> str:
        return f"Network({', '.join(f'{name}: {size}' for name, size in self.sizes.items())})"
