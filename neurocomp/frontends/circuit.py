"""`nc.Circuit`: a network built directly from populations and connections."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from neurocomp.data.arrays import to_numpy
from neurocomp.errors import require, require_integer, unknown
from neurocomp.frontends.builder import in_order, per_neuron, population_of, with_factor_inputs
from neurocomp.network import (
    Connection,
    Input,
    Network,
    Output,
    Population,
    Sent,
    Source,
    unused_name,
)
from neurocomp.neurons import Cell
from neurocomp.rules import Rule
from neurocomp.storage import frozen
from neurocomp.wiring import DENSE, Shape, Windows, Wiring


class Circuit:
    """Inputs and populations are known by their names, which the methods that add them return."""

    def __init__(self) -> None:
        self._shapes: dict[str, Shape] = {}
        self._populations: dict[str, Population] = {}
        self._connections: dict[str, Connection] = {}
        self._biases: dict[str, np.ndarray] = {}
        self._outputs: list[Output] = []
        self._names: set[str] = set()  # with NAME, where its connections are NAME@DELAY

    def input(self, name: str, shape: int | Shape) -> str:
        self._shapes[name] = _as_shape(self._new(name), shape)
        self._names.add(name)
        return name

    def population(self, name: str, shape: int | Shape, cell: Cell, bias: Any = 0.0) -> str:
        """`cell` is from `nc.neurons`. `bias` is added to the input in every step."""
        require(isinstance(cell, Cell), f"{name}: give it a neuron, such as nc.neurons.leaky()")
        own = _as_shape(self._new(name), shape)
        population = population_of(name, own, cell.neuron, cell.values)
        if cell.competes_per_place:
            population = replace(population, places=math.prod(own[1:]))
        self._biases[name] = per_neuron(f"{name}: bias", bias, own)
        self._shapes[name], self._populations[name] = own, population
        self._names.add(name)
        return name

    def connect(
        self,
        source: str,
        target: str,
        weights: Any,
        *,
        name: str | None = None,
        delay: Any = 0,
        rule: Rule | None = None,
        factors: Mapping[str, str] | None = None,
        signal: Sent | None = None,
        receptor: str = "input",
        **convolution: Any,
    ) -> str:
        """`weights` are [target, source], dense or scipy sparse; or a kernel as in torch, with its
        `stride`, `padding`, `dilation` and `groups`.

        `delay` is in steps: one number, or one for each synapse, which gives a connection
        `NAME@DELAY` for each that occurs. `factors` names the source of each of the rule's.
        `receptor` names one that the target's neuron declares.
        """
        self._known(source, self._shapes)
        self._known(target, self._populations)
        name = self._new(name or unused_name(f"{source}_to_{target}", self._names))
        require(rule is None or isinstance(rule, Rule), f"{name}: a rule is one from nc.rules")
        require(signal in (None, "spikes", "membrane"), f"{name}: signal is 'spikes' or 'membrane'")
        receptors = [given.name for given in self._populations[target].neuron.inputs]
        if receptor not in receptors:
            raise unknown(f"receptor of {target}", receptor, receptors)
        sources = {f.name: Source(f.name) for f in rule.factors} if rule else {}
        for key, sender in (factors or {}).items():
            if key not in sources:
                raise unknown(f"factor of {name}", key, sources)
            sources[key] = Source(sender, self._sent(self._known(sender, self._shapes)))
        values = weights if sparse.issparse(weights) else to_numpy(weights, f"{name}: weights")
        sizes, sent = self._sizes(target, source), signal or self._sent(source)
        if values.ndim > 2:
            require(isinstance(delay, Integral), f"{name}: a convolution has one delay")
            windows = _convolution(name, self._shapes[source], values, convolution)
            parts = {delay: (frozen(values, np.float32), windows)}
        else:
            require(
                not convolution, f"{name}: {', '.join(convolution)} is no argument for a matrix"
            )
            parts = _by_delay(name, values, delay, sizes)
        made = {}
        for steps, (values, wiring) in parts.items():
            require_integer(f"{name}: delay", steps, 0)
            own = name if isinstance(delay, Integral) else self._new(f"{name}@{steps}")
            wiring.check(own, values, *sizes)
            part = Connection(own, source, target, values, None, rule, wiring, int(steps), sent)
            made[own] = replace(part, factors=sources, receptor=receptors.index(receptor))
        self._connections |= made
        self._names |= {name, *made}
        return name

    def output(self, population: str, signal: str | None = None) -> None:
        """`signal` is "spikes", "membrane", "voltage" or a state; by default what it sends."""
        neuron = self._populations[self._known(population, self._populations)].neuron
        if signal not in (None, "spikes", *neuron.probes):
            raise unknown("signal", signal, ["spikes", *neuron.probes])
        name = population if signal is None else f"{population}.{signal}"
        self._outputs.append(Output(name, population, signal or self._sent(population)))

    def build(self) -> Network:
        """Without an `output`, it is the last population."""
        declared = [Input(n, s) for n, s in self._shapes.items() if n not in self._populations]
        made = list(self._connections.values())
        inputs = with_factor_inputs(declared, list(self._populations.values()), made)
        require(inputs and self._populations, "a circuit needs an input and a population")
        # An input that only rules read must stay one: it is optional, and has their limits.
        taught = {s.name for c in made for s in c.factors.values()} - {c.source for c in made}
        carrier = next((source.name for source in inputs if source.name not in taught), None)
        waits = {name: set[str]() for name in self._populations}
        for c in made:
            waits[c.target] |= set() if c.delay else {c.source}
        order, connections = in_order(waits), list[Connection]()
        for name in order:
            into = [c for c in made if c.target == name]
            into += self._idle(name, carrier, {c.receptor for c in into})
            bias = self._biases[name] if self._biases[name].any() else None
            connections += [replace(into[0], bias=bias), *into[1:]]
        populations, last = [self._populations[name] for name in order], list(self._populations)[-1]
        return Network(
            with_factor_inputs(declared, populations, connections),
            tuple(populations),
            tuple(connections),
            tuple(self._outputs or [Output(last, last, self._sent(last))]),
            {name: self._shapes[name] for name in order if len(self._shapes[name]) > 1},
        )

    def _idle(self, name: str, carrier: str | None, fed: set[int]) -> Iterator[Connection]:
        """Without synapses, for what runs on its bias or its noise, or has a receptor unused.
        It comes from the input `carrier`, or else from the population itself."""
        source, taken = carrier or name, set(self._names)
        for receptor in sorted({*range(len(self._populations[name].neuron.inputs))} - fed):
            weights, wiring = Wiring.of_matrix(sparse.csr_array(self._sizes(name, source)))
            taken.add(own := unused_name(f"{name}.idle", taken))
            idle = Connection(own, source, name, weights, wiring=wiring, receptor=receptor)
            yield idle if carrier else replace(idle, delay=1, signal=self._sent(name))

    def _new(self, name: str) -> str:
        require(isinstance(name, str) and name, f"a name must be text, not {name!r}")
        require(name not in self._names, f"the name {name!r} is taken")
        return name

    def _sizes(self, target: str, source: str) -> tuple[int, int]:
        return math.prod(self._shapes[target]), math.prod(self._shapes[source])

    def _known(self, name: str, among: Mapping[str, Any]) -> str:
        if not isinstance(name, str) or name not in among:
            raise unknown(
                "population" if among is self._populations else "input or population", name, among
            )
        return name

    def _sent(self, name: str) -> Sent:
        is_graded = name in self._populations and not self._populations[name].neuron.is_spiking
        return "membrane" if is_graded else "spikes"


def _as_shape(name: str, shape: int | Shape) -> Shape:
    lengths: Any = (shape,) if isinstance(shape, Integral) else shape
    require(isinstance(lengths, tuple | list), f"{name}: a shape is a number or a tuple")
    for length in lengths:
        require_integer(f"{name}: a size", length, 1)
    return tuple(map(int, lengths))


def _convolution(name: str, shape: Shape, kernel: np.ndarray, options: dict[str, Any]) -> Wiring:
    groups = options.pop("groups", 1)
    for key in options.keys() - {"stride", "padding", "dilation"}:
        raise unknown("argument", key, ["stride", "padding", "dilation", "groups"])
    require(
        len(shape) == kernel.ndim - 1,
        f"{name}: a kernel of {list(kernel.shape)} cannot slide over {list(shape)}",
    )
    return Wiring(Windows.over(shape[1:], kernel.shape[2:], **options), groups)


def _by_delay(
    name: str, matrix: Any, delay: Any, shape: Shape
) -> dict[int, tuple[np.ndarray, Wiring]]:
    """The weights that have each delay, with their wiring."""
    require(
        matrix.shape == shape,
        f"{name}: weights have shape {list(matrix.shape)}; expected [target, source], "
        f"{list(shape)}",
    )
    is_sparse = sparse.issparse(matrix)
    if isinstance(delay, Integral):
        wired = Wiring.of_matrix(matrix) if is_sparse else (frozen(matrix, np.float32), DENSE)
        return {int(delay): wired}
    delays = (
        sparse.csr_array(delay) if sparse.issparse(delay) else to_numpy(delay, f"{name}: delay")
    )
    require(delays.shape == shape, f"{name}: delay is a whole number, or has the weights' shape")
    listed = matrix.tocoo() if is_sparse else sparse.coo_array(np.ones(shape, bool))
    data = listed.data if is_sparse else matrix.ravel()
    steps = np.asarray(delays[listed.row, listed.col]).ravel()
    require(
        steps.size and (steps >= 0).all() and not (steps % 1).any(),
        f"{name}: delays are whole steps, from 0",
    )
    parts = {}
    for each in np.unique(steps):
        own = steps == each
        entries = data[own], (listed.row[own], listed.col[own])
        parts[int(each)] = Wiring.of_matrix(sparse.coo_array(entries, shape))
    return parts
