"""A network or program laid out for the kernels: one stage for each population."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from neurocomp import fixed
from neurocomp.backends.cpu.links import Link, Sender
from neurocomp.backends.cpu.memory import aligned_zeros, padded
from neurocomp.backends.cpu.patches import channels_last
from neurocomp.network import Network, Population
from neurocomp.program import Program

ALWAYS_ON: Sender = None, "spikes"


@dataclass(eq=False)
class Stage:
    population: Population
    links: list[Link]
    lag: int = 0
    largest_input: float = np.inf
    order: np.ndarray | None = None  # the neuron in each position, unless it is its own number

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
            values = self.population.parameters[symbol.name]
            row[: values.size] = values if self.order is None else values[self.order]
        return table

    def by_neuron(self, values: np.ndarray) -> np.ndarray:
        """From [..., width]."""
        return (
            values[..., : self.population.size]
            if self.order is None
            else values[..., self._positions]
        )

    @cached_property
    def _positions(self) -> np.ndarray:
        return np.argsort(np.asarray(self.order))


@dataclass(eq=False)
class Plan:
    stages: list[Stage]
    # Otherwise, as in Lava, what is summed in one step reaches the neurons in the next.
    in_model_time: bool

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
        _plans[model] = new_plan(model, in_model_time=not isinstance(model, Program))
    return _plans[model]


def new_plan(model: Network | Program, in_model_time: bool) -> Plan:
    stages = (
        _program_stages(model, in_model_time)
        if isinstance(model, Program)
        else _network_stages(model)
    )
    _follow_canvases(stages)
    return Plan(stages, in_model_time)


def _follow_canvases(stages: list[Stage]) -> None:
    """Store the neurons behind a convolution as its sums lie, so that those move in stretches."""
    ends = [
        (stage.name, link.sender[0]) for stage in stages for link in stage.links if link.plasticity
    ]
    for stage in stages:
        link = next((link for link in stage.links if link.wiring.windows), None)
        # A rule's kernel takes plain weights, and a contest's ties go to the first neuron.
        is_free = stage.population.neuron.contest is None and not any(stage.name in e for e in ends)
        if link and is_free:
            ranks = channels_last(link.weights, link.wiring)[: stage.population.size]
            stage.order = np.argsort(ranks, kind="stable").astype(np.uint32)
    orders: dict[str | None, np.ndarray | None] = {stage.name: stage.order for stage in stages}
    for stage in stages:
        starts = np.arange(0, stage.population.ports, stage.population.size)[:, None]
        ports = None if stage.order is None else (starts + stage.order).ravel()
        stage.links = [link.reordered(orders.get(link.sender[0]), ports) for link in stage.links]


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


def _program_stages(program: Program, in_model_time: bool) -> list[Stage]:
    largest_input = fixed.signed(program.profile.synapse.accumulator_bits).high
    stages = {x.name: Stage(x, [], x.lag, largest_input) for x in program.layers}
    for s in program.synapses:
        sent = "membrane" if program.reads_membrane(s) else "spikes"
        link = Link(
            s.connection,
            (s.source, sent if s.plane is None else str(s.plane)),
            program.sources(s),
            stages[s.target].population.ports,
            s.mantissas,
            program.wiring(s),
            program.model_delay(s) if in_model_time else s.delay,
            s.rule.plasticity() if s.rule else None,
            s.exponent,
            program.source_format(s),
        )
        stages[s.target].links.append(link)
    return list(stages.values())
