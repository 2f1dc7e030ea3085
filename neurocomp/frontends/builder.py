"""Puts a network together from populations and the signals that feed them."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
from scipy import sparse

from neurocomp import neurons
from neurocomp.data.arrays import to_numpy
from neurocomp.errors import UnsupportedError
from neurocomp.frontends.folding import fold
from neurocomp.frontends.signals import Matrix, Signal, Term, Weights, summing
from neurocomp.network import Connection, Input, Network, Output, Population, Source, unused_name
from neurocomp.storage import frozen
from neurocomp.wiring import Shape, Windows, Wiring, selection


def population_of(
    name: str, shape: Shape, neuron: neurons.Neuron, parameters: Mapping[str, Any]
) -> Population:
    """Each parameter is broadcast over `shape`; those that the neuron lacks are left out."""
    keys = [symbol.name for symbol in neuron.parameter_symbols + neuron.slow_symbols]
    values = {key: per_neuron(f"{name}: {key}", parameters[key], shape) for key in keys}
    return Population(name, math.prod(shape), neuron, values)


def per_neuron(what: str, values: Any, shape: Shape) -> np.ndarray:
    given = to_numpy(values, what)
    try:
        # Leading axes of length one, such as a batch axis, are dropped.
        spread = np.broadcast_to(given, (*[1] * (given.ndim - len(shape)), *shape))
    except ValueError:
        raise UnsupportedError(
            f"{what} has shape {list(given.shape)}, which does not fit {list(shape)} values"
        ) from None
    return frozen(spread.ravel(), np.float32)


def in_order(waits: Mapping[str, set[str]]) -> list[str]:
    """As they were added, except that each comes after those that it waits for."""
    position = {name: index for index, name in enumerate(waits)}
    sorter = TopologicalSorter({name: waits[name] & position.keys() for name in waits})
    try:
        sorter.prepare()
    except CycleError as error:
        loop = " -> ".join(error.args[1])
        raise UnsupportedError(
            f"{loop}: a loop needs a delay. Give its connections delay=1."
        ) from None
    order, ready = [], set[str]()
    while sorter.is_active():
        ready.update(sorter.get_ready())
        order.append(min(ready, key=position.__getitem__))
        ready.remove(order[-1])
        sorter.done(order[-1])
    return order


def with_factor_inputs(
    inputs: Sequence[Input], populations: Sequence[Population], connections: Sequence[Connection]
) -> tuple[Input, ...]:
    """A third factor that nothing supplies becomes a further input."""
    sizes = {p.name: p.size for p in populations}
    result = {source.name: source for source in inputs}
    for c in connections:
        for factor in c.rule.factors if c.rule else ():
            if (name := c.factors[factor.name].name) not in sizes:
                result.setdefault(name, Input(name, (sizes[c.target] if factor.per_neuron else 1,)))
    return tuple(result.values())


class Builder:
    """Whatever is not linear becomes a population. Those that the model lacks are relays."""

    def __init__(self, reserved: Collection[str]) -> None:
        self._reserved = set(reserved)  # the model's own names, which nothing else may take
        self._inputs: list[Input] = []
        self._populations: dict[str, Population] = {}
        self._shapes: dict[str, Shape] = {}
        self._feeds: dict[str, Signal] = {}
        self._outputs: dict[str, Output] = {}

    def add_input(self, name: str, shape: Shape) -> Signal:
        self._inputs.append(Input(name, shape))
        return Signal.of(name, "spikes", shape)

    def add_population(self, population: Population, shape: Shape) -> Signal:
        """Returns what it sends. `feed` must follow."""
        self._populations[population.name], self._shapes[population.name] = population, shape
        sent = "spikes" if population.neuron.is_spiking else "membrane"
        return Signal.of(population.name, sent, shape)

    def feed(self, population: str, signal: Signal) -> None:
        assert signal.size == self._populations[population].size
        self._feeds[population] = signal

    def add_output(self, name: str, signal: Signal) -> None:
        if not self._is_one_population(signal):
            is_binary = np.all(self._spike_sizes(signal) == 1)
            signal = (self._any_spike if is_binary else self.relay)(f"{name}.readout", signal)
        term, name = signal.terms[0], unused_name(name, self._outputs)
        shape = None if signal.shape == self._shapes[term.source] else signal.shape
        self._outputs[name] = Output(name, term.source, term.signal, shape)

    def relay(self, name: str, signal: Signal) -> Signal:
        """The same values, sent on by a population."""
        return self._add_relay(name, signal, neurons.relay(), {})

    def mapped(
        self, name: str, signal: Signal, matrix: Matrix, shape: Shape | None = None
    ) -> Signal:
        # A maximum can wait until after a positive factor, but not until after a sum.
        if signal.branches > 1 and np.diff(matrix.indptr).max() <= 1 and (matrix.data > 0).all():
            each = sparse.block_diag([matrix] * signal.branches, "csr")
            return signal.mapped(sparse.csr_array(each), shape, signal.branches)
        return self._linear(name, signal).mapped(matrix, shape)

    def weighted(self, signal: Signal, layer: Weights, bias: Any, shape: Shape) -> Signal:
        """`bias` has one value for each of the layer's filters."""
        signal, size = self._linear(f"{layer.name}.input", signal), math.prod(shape)
        offsets = np.zeros(size) if bias is None else np.repeat(bias, size // len(layer.values))
        if signal.bias.any():
            layer.without_rule("a constant is added to its input")
            offsets = (
                offsets + layer.wiring.apply(layer.values, np.array([signal.bias], np.float32))[0]
            )
        terms = tuple(term.through(layer) for term in signal.terms)
        return Signal(terms, offsets.astype(np.float64), shape)

    def along_last_axis(self, signal: Signal, layer: Weights, bias: Any) -> Signal:
        """A dense layer on each run of as many values as it has inputs."""
        outputs, rows = len(layer.values), signal.size // layer.values.shape[1]
        if rows == 1:
            return self.weighted(signal, layer, bias, (outputs,))
        # The same weights at several places are a convolution, with the channels first.
        layer.without_rule("is applied to several parts of a sample")
        layer = replace(
            layer, values=layer.values[:, :, None], wiring=Wiring(Windows.over([rows], 1))
        )
        signal = signal.picked(np.arange(signal.size).reshape(rows, -1).T.ravel())
        signal = self.weighted(signal, layer, bias, (outputs, rows))
        return signal.picked(np.arange(signal.size).reshape(-1, rows).T.ravel(), (rows, outputs))

    def sum(self, name: str, signals: list[Signal]) -> Signal:
        def add(a: Signal, b: Signal) -> Signal:
            a, b = (a, b) if a.branches >= b.branches else (b, a)
            # Two maxima that lie side by side, as after a concatenation, share their branches.
            if b.branches > 1 and (a.branches != b.branches or (a.is_used & b.is_used).any()):
                b = self.relay(name, b)
            if a.branches > b.branches:
                b = b.mapped(selection(np.arange(a.bias.size) % b.size, b.size), None, a.branches)
            return a.plus(b)

        return reduce(add, signals)

    def pooled(self, name: str, signal: Signal, pool: Windows, factors: np.ndarray) -> Signal:
        """The sum over each window of each channel, times the window's factor."""
        signal = self._linear(f"{name}.input", signal)
        channels = signal.size // math.prod(pool.input)
        members, shape = pool.members(channels), (channels, *pool.output)
        matrix = summing(members, np.resize(factors, members.shape[1]), signal.size)
        is_uniform = members.min() >= 0 and not np.ptp(factors)
        terms = (
            (is_uniform and term.pooled(pool, factors.flat[0]))
            or replace(term, outer=matrix @ term.outer)
            for term in signal.terms
        )
        return Signal(tuple(terms), matrix @ signal.bias, shape)

    def maximum(self, name: str, signal: Signal, members: np.ndarray, shape: Shape) -> Signal:
        """The largest of `signal[members]` along the first axis. -1 is no member."""
        full = np.where(members < 0, members.max(axis=0), members)
        sizes = self._spike_sizes(signal)
        if sizes.min() > 0 and not np.ptp(sizes[full], axis=0).any():
            counts = signal.mapped(summing(members, 1 / sizes[full], signal.size), shape)
            fired = self._any_spike(name, counts)
            return fired.mapped(sparse.diags_array(sizes[full[0]], format="csr"), shape)
        places = full + signal.size * np.arange(signal.branches)[:, None, None]
        branches = signal.branches * len(members)
        return signal.mapped(selection(places.ravel(), signal.bias.size), shape, branches)

    def finish(self) -> Network:
        names = {*self._populations, *(source.name for source in self._inputs)}
        order = in_order(
            {n: {t.source for t in self._feeds[n].terms if not t.delay} for n in self._populations}
        )
        connections = [c for name in order for c in self._connect(name, names)]
        ruled = [t.weights for feed in self._feeds.values() for t in feed.terms if t.weights]
        for layer in ruled:
            if layer.rule and sum(other.name == layer.name for other in ruled) > 1:
                layer.without_rule("is used more than once in a step")
        populations = [
            replace(self._populations[n], dendrites=self._feeds[n].branches) for n in order
        ]
        return Network(
            with_factor_inputs(self._inputs, populations, connections),
            tuple(populations),
            tuple(connections),
            tuple(self._outputs.values()),
            {name: shape for name, shape in self._shapes.items() if len(shape) > 1},
        )

    def _linear(self, name: str, signal: Signal) -> Signal:
        return signal if signal.branches == 1 else self.relay(name, signal)

    def _add_relay(
        self, name: str, signal: Signal, neuron: neurons.Neuron, parameters: Mapping[str, float]
    ) -> Signal:
        name = unused_name(name, self._populations.keys() | self._reserved)
        population = population_of(name, signal.shape, neuron, parameters)
        sent = self.add_population(population, signal.shape)
        self.feed(name, signal)
        return sent

    def _any_spike(self, name: str, counts: Signal) -> Signal:
        parameters = {"beta": 0.0, "threshold": 0.5}
        return self._add_relay(name, counts, neurons.lif("zero", False), parameters)

    def _spike_sizes(self, signal: Signal) -> np.ndarray:
        """For each value, its size if it is one neuron's spike, and otherwise zero."""
        zeros = np.zeros(signal.size)
        if signal.branches > 1 or any(
            term.weights or term.signal != "spikes" or term.source not in self._populations
            for term in signal.terms
        ):
            return zeros
        counts = sum((np.diff(term.outer.indptr) for term in signal.terms), zeros)
        sizes = sum((term.outer.sum(axis=1) for term in signal.terms), zeros)
        return np.where((counts == 1) & (signal.bias == 0), sizes, 0)

    def _is_one_population(self, signal: Signal) -> bool:
        if len(signal.terms) != 1 or signal.branches > 1 or signal.bias.any():
            return False
        (term,), identity = signal.terms, sparse.eye_array(signal.size)
        return (
            term.source in self._populations
            and not (term.weights or term.delay)
            and term.outer.shape == identity.shape
            and not (term.outer != identity).nnz
        )

    def _connect(self, target: str, names: set[str]) -> Iterator[Connection]:
        signal, first = self._feeds[target], self._inputs[0]
        idle = Term(first.name, "spikes", sparse.csr_array((signal.bias.size, first.size)))
        bias = frozen(signal.bias, np.float32) if signal.bias.any() else None
        for term in signal.terms or [idle]:
            layer = term.weights
            name = unused_name(layer.name if layer else f"{term.source}_to_{target}", names)
            names.add(name)
            if term.signal not in ("spikes", "membrane"):
                raise UnsupportedError(
                    f"{target}: reads the synaptic current of {term.source}. A layer can read "
                    "another's spikes or membrane."
                )
            try:
                weights, wiring = fold(term)
            except UnsupportedError as error:
                raise UnsupportedError(f"{name}: {str(error).removeprefix(f'{name}: ')}") from None
            sent: Any = term.signal
            rule = layer.rule if layer else None
            factors = {f.name: Source(f.name) for f in rule.factors} if rule else {}
            factors |= dict(layer.factors) if layer else {}
            yield Connection(
                name, term.source, target, weights, bias, rule, wiring, term.delay, sent, factors
            )
            bias = None
