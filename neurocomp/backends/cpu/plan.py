"""A network or program laid out for the kernels: one stage for each population."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from neurocomp import fixed
from neurocomp.backends.cpu.links import Link, LinkRule, Sender
from neurocomp.backends.cpu.memory import aligned_zeros, padded
from neurocomp.backends.cpu.patches import channels_last
from neurocomp.backends.cpu.spikes import unpack
from neurocomp.expr import Expr
from neurocomp.network import Network, Population
from neurocomp.program import GeneratedRule, Program, Synapses, period_of

ALWAYS_ON: Sender = None, "spikes"


@dataclass(eq=False)
class Stage:
    population: Population
    links: list[Link]
    lag: int = 0
    largest_input: float = np.inf
    pattern: np.ndarray | None = None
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
        return self.table(self.population.neuron.parameter_symbols)

    @cached_property
    def uniform(self) -> frozenset[Expr]:
        """The parameters that are the same for all its neurons."""
        given, symbols = self.population.parameters, self.population.neuron.parameter_symbols
        return frozenset(p for p in symbols if not np.ptp(given[p.name]))

    @cached_property
    def spans(self) -> np.ndarray:
        """A mask for each parameter's index, so that a uniform one takes no room in the cache."""
        symbols = self.population.neuron.parameter_symbols
        return np.array([0 if p in self.uniform else -1 for p in symbols], np.int64)

    def table(self, symbols: list[Expr]) -> np.ndarray:
        """[symbol, width], of the population's values for them."""
        table = aligned_zeros((len(symbols), self.width), self.dtype)
        for row, symbol in zip(table, symbols, strict=True):
            values = self.population.parameters[symbol.name]
            row[: values.size] = values if self.order is None else values[self.order]
        return table

    def by_neuron(self, values: np.ndarray) -> np.ndarray:
        """From [..., width]."""
        return values[..., self.positions]

    def recorded_type(self, signal: str, summed: bool = False) -> Any:
        return np.float32 if signal == "spikes" else np.float64 if summed else self.dtype

    def write(
        self,
        values: np.ndarray,
        recorded: np.ndarray,
        step: int,
        sample: int,
        summed: bool = False,
        unit: np.ndarray | None = None,
    ) -> None:
        """Add what kernels left to `recorded`, from that place on, or all to its only step."""
        if values.dtype == np.uint64:
            unpack(values, self.order, recorded, step, sample, summed or None)
        elif summed:
            recorded[0, sample : sample + values.shape[1]] += self.by_neuron(values).sum(0, float)
        else:
            place = np.s_[step : step + len(values), sample : sample + values.shape[1]]
            if unit is None:
                recorded[place] = self.by_neuron(values)
            else:
                np.multiply(self.by_neuron(values), unit, out=recorded[place], dtype=np.float32)

    @cached_property
    def positions(self) -> slice | np.ndarray:
        return slice(self.population.size) if self.order is None else np.argsort(self.order)

    @property
    def reads(self) -> list[tuple[Sender, int]]:
        """What its links and their rules read, each with its delay."""
        taught = [s for link in self.links if link.rule for s in link.rule.sources.values()]
        carried = [(link.sender, link.delay) for link in self.links]
        return carried + [((source.name, source.signal), source.delay) for source in taught]


@dataclass(eq=False)
class Plan:
    stages: list[Stage]
    # Otherwise, as in Lava, what is summed in one step reaches the neurons in the next.
    in_model_time: bool
    period: int = 1

    @cached_property
    def links(self) -> list[Link]:
        return [link for stage in self.stages for link in stage.links]

    @cached_property
    def history(self) -> dict[Sender, int]:
        """The longest delay at which each sender is read."""
        reads = (read for stage in self.stages for read in stage.reads)
        return dict(sorted(reads, key=lambda read: read[1]))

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
            last_needed = max([last_needed, *(position.get(n, -1) for (n, _), _ in stage.reads)])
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
    return Plan(stages, in_model_time, period_of(model))


def _follow_canvases(stages: list[Stage]) -> None:
    """Store the neurons behind a convolution as its sums lie, so that those move in stretches."""
    taught = {
        name
        for stage in stages
        for link in stage.links
        if link.rule
        for name in (stage.name, link.sender[0], *(s.name for s in link.rule.sources.values()))
    }
    for stage in stages:
        link = next((link for link in stage.links if link.wiring.windows), None)
        # A rule's kernel takes plain weights, and ties and noise go by a neuron's number.
        neuron = stage.population.neuron
        is_free = neuron.contest is None and not neuron.draws and stage.name not in taught
        if link and is_free and stage.pattern is None:
            ranks = channels_last(link.weights, link.wiring)[: stage.population.size]
            stage.order = np.argsort(ranks, kind="stable").astype(np.uint32)
    orders: dict[str | None, np.ndarray | None] = {stage.name: stage.order for stage in stages}
    for stage in stages:
        starts = np.arange(0, stage.population.ports, stage.population.size)[:, None]
        ports = None if stage.order is None else (starts + stage.order).ravel()
        stage.links = [link.reordered(orders.get(link.sender[0]), ports) for link in stage.links]


def _network_stages(network: Network) -> list[Stage]:
    network.require_float("running in float")
    stages = []
    for population in network.populations:
        links, ports = [], population.ports
        for c in network.into(population.name):
            ends = (c.source, c.signal), network.sizes[c.source], ports
            rule = (
                LinkRule(c.rule.plasticity, network.readings(c), network.slow_state(c))
                if c.rule
                else None
            )
            link = Link(c.name, *ends, c.weights, c.wiring, c.delay, rule, receptor=c.receptor)
            links.append(link)
        if (bias := network.bias(population.name)).any():
            links.append(Link(None, ALWAYS_ON, 1, ports, bias[:, None]))
        stages.append(Stage(population, links))
    return stages


def _program_stages(program: Program, in_model_time: bool) -> list[Stage]:
    largest_input = fixed.signed(program.profile.synapse.accumulator_bits).high
    stages = {x.name: Stage(x, [], x.lag, largest_input, x.pattern) for x in program.layers}
    for s in program.synapses:
        sent = "membrane" if program.reads_membrane(s) else "spikes"
        link = Link(
            s.connection,
            (s.source, sent if s.plane is None else str(s.plane)),
            program.sources(s),
            stages[s.target].population.ports,
            s.mantissas,
            program.wiring(s),
            program.model_delay(s) if in_model_time else max(s.delay, 0),
            None if in_model_time else _program_rule(program, s),
            s.exponent,
            program.source_format(s),
            s.delay < 0,
            program.receptor(s),
        )
        stages[s.target].links += link.by_delay(s.delays)
    return list(stages.values())


def _program_rule(program: Program, synapses: Synapses) -> LinkRule | None:
    if not (rule := synapses.rule):
        return None
    own = program.lags[synapses.target]
    lag, engine = (rule.lag, None) if isinstance(rule, GeneratedRule) else (own, rule)
    return LinkRule(rule.plasticity, program.readings(synapses), synapses.state, lag, engine)
