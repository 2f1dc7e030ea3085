"""A network or program laid out for the kernels: one stage for each population."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from neurocomp import fixed
from neurocomp.backends.cpu.links import Link, Sender
from neurocomp.backends.cpu.memory import aligned_zeros, padded
from neurocomp.network import Network, Population
from neurocomp.program import Program

ALWAYS_ON: Sender = None, "spikes"


@dataclass(eq=False)
class Stage:
    population: Population
    links: list[Link]
    lag: int = 0
    largest_input: float = np.inf

    @property
    def name(self) -> str:
        return self.population.name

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


@dataclass(eq=False)
class Plan:
    stages: list[Stage]

    @cached_property
    def links(self) -> list[Link]:
        return [link for stage in self.stages for link in stage.links]

    @cached_property
    def history(self) -> dict[Sender, int]:
        """The longest delay at which each sender is read."""
        return {link.sender: link.delay for link in sorted(self.links, key=lambda x: x.delay)}

    @cached_property
    def groups(self) -> list[list[Stage]]:
        """The shortest runs of stages that nothing later feeds. Each advances step by step."""
        position: dict[str | None, int] = {s.name: index for index, s in enumerate(self.stages)}
        groups: list[list[Stage]] = []
        last_needed = -1
        for index, stage in enumerate(self.stages):
            if index > last_needed:
                groups.append([])
            groups[-1].append(stage)
            last_needed = max(last_needed, *(position.get(x.sender[0], -1) for x in stage.links))
        return groups


_plans: WeakKeyDictionary[Network | Program, Plan] = WeakKeyDictionary()


def plan_of(model: Network | Program) -> Plan:
    if model not in _plans:
        stages = _program_stages(model) if isinstance(model, Program) else _network_stages(model)
        _plans[model] = Plan(stages)
    return _plans[model]


def _network_stages(network: Network) -> list[Stage]:
    stages = []
    for population in network.populations:
        links, ports = [], population.ports
        for c in network.into(population.name):
            ends = (c.source, c.signal), network.sizes[c.source], ports
            rule = c.rule.plasticity() if c.rule else None
            links.append(Link(c.name, *ends, c.weights, c.wiring, c.delay, rule))
        if (bias := network.bias(population.name)).any():
            links.append(Link(None, ALWAYS_ON, 1, ports, bias[:, None]))
        stages.append(Stage(population, links))
    return stages


def _program_stages(program: Program) -> list[Stage]:
    largest_input = fixed.signed(program.profile.synapse.accumulator_bits).high
    stages = {x.name: Stage(x, [], x.lag, largest_input) for x in program.layers}
    for s in program.synapses:
        link = Link(
            s.connection,
            (s.source, "membrane" if program.reads_membrane(s) else "spikes"),
            1 if s.source is None else program.network.sizes[s.source],
            stages[s.target].population.ports,
            s.mantissas,
            program.wiring(s),
            s.delay,
            s.rule.plasticity() if s.rule else None,
            s.exponent,
            program.source_format(s),
        )
        stages[s.target].links.append(link)
    return list(stages.values())
