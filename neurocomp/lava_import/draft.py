"""The layers and synapses of an imported network, and the program that they make."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from neurocomp import fixed
from neurocomp.errors import UnsupportedError
from neurocomp.expr import const, symbol
from neurocomp.network import Connection, Input, Network, Output, Population, Source
from neurocomp.neurons import Neuron, imported
from neurocomp.profile import Profile
from neurocomp.program import Approximation, InputFormat, Layer, Program, Synapses
from neurocomp.program.verify import largest_sum
from neurocomp.rules.definition import PRE_ACTIVITY, UNBOUNDED, Factor, Rule
from neurocomp.storage import frozen
from neurocomp.wiring import Shape, Wiring

_CONV_SUM = fixed.signed(24).high  # past it, Lava's Conv wraps


@dataclass(eq=False)
class Node:
    shape: Shape
    neuron: Neuron | None = None  # or it is a port, which passes on the sum of what arrives
    parameters: dict[str, np.ndarray] = field(default_factory=dict)
    pattern: np.ndarray | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def sends_values(self) -> bool:
        return self.neuron is None or self.neuron.payload is not None


@dataclass(eq=False)
class Edge:
    name: str
    source: Source
    target: str
    synapses: Synapses
    wiring: Wiring
    factors: dict[str, Source] = field(default_factory=dict)


@dataclass
class Draft:
    inputs: dict[str, Shape]
    nodes: dict[str, Node] = field(default_factory=dict)
    edges: list[Edge] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._largest_sum = cache(
            lambda edge, form: largest_sum(
                edge.synapses, edge.wiring, self._size(edge.source.name), form
            )
        )

    def _size(self, name: str) -> int:
        return math.prod(self.inputs.get(name) or self.nodes[name].shape)

    def overflows(self, formats: Mapping[str, InputFormat]) -> tuple[list[str], dict[str, int]]:
        """What could overflow with inputs of these formats, and the most that reaches each node."""
        problems, reach = [], dict[str, int]()

        def sent(source: Source) -> InputFormat:
            if source.signal == "spikes":
                return formats.get(source.name, InputFormat())
            node = self.nodes[source.name]
            return _payload(node.neuron or _port(reached(source.name)))

        def reached(name: str) -> int:
            if name not in reach:
                pattern, reach[name] = self.nodes[name].pattern, 2**31  # if it feeds itself
                total = 0 if pattern is None else int(np.abs(pattern, dtype=np.int64).max())
                for edge in (edge for edge in self.edges if edge.target == name):
                    largest = self._largest_sum(edge, sent(edge.source))
                    if largest > (limit := _CONV_SUM if edge.wiring.windows else fixed.INT32.high):
                        problems.append(f"{edge.name}: its sum can pass {limit:,}, and wrap")
                    total += math.ceil(largest * 2.0**edge.synapses.exponent)
                reach[name] = total
            return reach[name]

        problems += [
            f"{name}: its input can reach {total:,} in a step; the limit is 2**24"
            for name in self.nodes
            if (total := reached(name)) > fixed.ACTIVATION.high
        ]
        return problems, reach

    def order(self) -> list[str]:
        """Each node after those that are wired to it, and where no loop forbids, after all."""
        ordered, waiting = dict.fromkeys(self.inputs), list(self.nodes)
        while waiting:
            due = [edge for edge in self.edges if edge.source.name not in ordered]
            blocked = {e.target for e in due}, {e.target for e in due if e.synapses.delay < 0}
            name = next((n for held in blocked for n in waiting if n not in held), None)
            if name is None:
                raise UnsupportedError(
                    f"{', '.join(waiting)}: a loop without a connection process, where Lava hangs"
                )
            waiting.remove(name)
            ordered[name] = None
        return list(ordered)[len(self.inputs) :]

    def program(
        self, formats: dict[str, InputFormat], profile: Profile, notes: list[Approximation]
    ) -> Program:
        order, reach = self.order(), self.overflows(formats)[1]
        edges = sorted(self.edges, key=lambda edge: order.index(edge.target))
        neurons = {name: self.nodes[name].neuron or _port(reach[name]) for name in order}
        network = Network(
            tuple(Input(name, shape) for name, shape in self.inputs.items()),
            tuple(Population(n, self._size(n), _outline(neurons[n]), {}) for n in order),
            tuple(map(_connection, edges)),
            tuple(self.outputs),
            {name: self.nodes[name].shape for name in order},
            is_outline=True,
        )
        layers = (
            Layer(
                name,
                node.size,
                neurons[name],
                {key: frozen(values) for key, values in node.parameters.items()},
                # So that a voltage reads as Lava's own integer.
                unit=frozen(np.full(node.size, 2.0 ** profile.of(name).neuron.input_shift)),
                lag=0,
                payload=_payload(neurons[name]) if name in network.sent_membranes else None,
                pattern=node.pattern,
            )
            for name in order
            for node in [self.nodes[name]]
        )
        synapses = (
            replace(e.synapses, connection=e.name, source=e.source.name, target=e.target)
            for e in edges
        )
        return Program(network, profile, formats, tuple(layers), tuple(synapses), tuple(notes))


def _port(reach: int) -> Neuron:
    """Its limit is rounded up, so that ports share their kernels."""
    return imported.port(min(2 ** max(reach, 1).bit_length() - 1, int(fixed.ACTIVATION.high)))


def _payload(neuron: Neuron) -> InputFormat:
    assert neuron.payload is not None
    low, high = neuron.payload.range.bounds
    return InputFormat(True, 1.0, min(int(low), 0), max(int(high), 0))


def _outline(neuron: Neuron) -> Neuron:
    given = symbol("input")
    return Neuron(neuron.name.partition(".")[2], given, (), (), const(0), given, given)


def _connection(edge: Edge) -> Connection:
    rule = None
    if edge.synapses.rule:
        bounds = edge.synapses.rule.bounds
        factors = tuple(Factor(name, True, UNBOUNDED) for name in edge.factors)
        rule = Rule("Lava's engine", (), {}, PRE_ACTIVITY, bounds, factors, is_outline=True)
    return Connection(
        edge.name,
        edge.source.name,
        edge.target,
        frozen(edge.synapses.mantissas, np.float32),
        rule=rule,
        wiring=edge.wiring,
        delay=1 + edge.synapses.delay,
        signal=edge.source.signal,
        factors=edge.factors,
    )
