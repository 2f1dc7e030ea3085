"""The error that each layer adds by itself, and where it comes from.

A layer is cut out and fed what the float network's layers sent, its own spikes included, so that
no difference can feed on itself. Then one thing at a time takes the value that it has on the chip.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neurocomp.compiler.microcode import clock_settings
from neurocomp.compiler.parameters import float_constants
from neurocomp.expr import symbol
from neurocomp.network import Input, Network, Output, Population, Source, unused_name
from neurocomp.neurons import Neuron, Parameter, State
from neurocomp.program import Program
from neurocomp.storage import frozen
from neurocomp.validation.bench import Bench, close_signals, main_signal
from neurocomp.validation.judge import Judge
from neurocomp.validation.measures import Distance, Key, Recorded, in_time, of_sums
from neurocomp.validation.sources import OwnError, arriving, as_integers

_LONGEST_DELAY = 63


@dataclass(frozen=True)
class _Parts:
    """What a layer is made of, in float."""

    population: Population
    weights: dict[str, np.ndarray]
    bias: np.ndarray
    inputs: dict[str, np.ndarray]


def layer_errors(judge: Judge, network: Network, program: Program) -> Iterator[OwnError]:
    """`network` is what `program` should compute while nothing learns."""
    close = replace(judge.bench.close_up, network=network, learn=False)
    sent = [(name, "membrane") for name in network.sent_membranes]
    recorded = close.record(network, [*map(main_signal, network.populations), *sent])
    for population in network.populations:
        yield _Alone(judge, close, program, population, recorded).error()


class _Alone:
    def __init__(
        self, judge: Judge, close: Bench, program: Program, population: Population, sent: Recorded
    ) -> None:
        self.judge, self.close, self.program, self.name = judge, close, program, population.name
        self.feeds = close.network.into(self.name)
        taken = [self.name, *(c.name for c in self.feeds)]
        self.lines = {c.name: unused_name(f"input {n} ", taken) for n, c in enumerate(self.feeds)}
        sources = {self.lines[c.name]: Source(c.source, c.signal, c.delay) for c in self.feeds}
        self.formats = {line: program.sent_format(source) for line, source in sources.items()}
        self.exact = _Parts(
            population,
            {c.name: c.weights for c in self.feeds},
            close.network.bias(self.name),
            {line: arriving(source, close.inputs, sent) for line, source in sources.items()},
        )

    def error(self) -> OwnError:
        exact, changes, everything = self._run(self.exact), dict(self._changes()), self.exact
        pairs = {}
        for source, change in changes.items():
            pairs[source] = self._distances(exact, self._run(change(self.exact)))
            everything = change(everything)
        on_time = self._run(everything, lag=1)
        pairs["state width"] = self._distances(self._run(everything), on_time)
        layer = self.program.layer(self.name)
        # A neuron without a clock has its own bias from the chip's first step on.
        is_early = "start" not in layer.parameters and 1 < layer.lag <= _LONGEST_DELAY
        fixed = self._run(everything, layer.lag) if is_early else on_time
        pairs["timing"] = self._distances(on_time, fixed)
        whole = self._distances(exact, fixed)
        limits = {key: self.judge.limit(key, d) for key, d in whole.items()}
        strains = {
            source: max(d.value / (limits[key] or 1e-9) for key, d in distances.items())
            for source, distances in pairs.items()
        }
        return OwnError(self.name, None, {k.measure: d.value for k, d in whole.items()}, strains)

    def _distances(self, first: Recorded, second: Recorded) -> dict[Key, Distance]:
        signal = main_signal(self.exact.population)
        sums = first[signal].sum(axis=0), second[signal].sum(axis=0)
        return of_sums(signal, *sums, self.close.steps) | in_time(self.close.network, first, second)

    def _changes(self) -> Iterator[tuple[str, Any]]:
        """By source, a function that quantises it."""
        parameters, bias = float_constants(self.program, self.name)
        weights = {name: self.program.weights(name) for name in self.exact.weights}
        yield "weights", lambda parts: replace(parts, weights=weights)
        units = {p.symbol.name: p.unit for p in self.exact.population.neuron.parameters}
        for source, kinds in (("decay", ("fraction", "gain")), ("threshold", ("voltage",))):
            if own := {key: parameters[key] for key in units if units[key] in kinds}:
                yield source, lambda parts, own=own: _with_parameters(parts, own)
        if bias.any() or self.exact.bias.any():
            yield "bias", lambda parts: replace(parts, bias=bias)
        if any(form.graded for form in self.formats.values()):
            inputs = {
                line: as_integers(values, self.formats[line]) * np.float32(self.formats[line].step)
                for line, values in self.exact.inputs.items()
            }
            yield "input", lambda parts: replace(parts, inputs=inputs)
        layer = self.program.layer(self.name)
        if layer.stock and dict(layer.neuron.options).get("reset") == "subtract":
            resets = (
                s for s in self.program.synapses if not s.connection and s.source == self.name
            )
            drop = -sum(s.mantissas * 2.0**s.exponent for s in resets) / layer.parameters["vth"]
            yield "reset", lambda parts: _with_rewritten_reset(parts, drop)

    def _run(self, parts: _Parts, lag: int = 0) -> Recorded:
        """In float, or with a `lag` on the chip."""
        connections = [
            replace(
                c,
                source=self.lines[c.name],
                weights=parts.weights[c.name],
                bias=frozen(parts.bias, np.float32) if c is self.feeds[0] else None,
                rule=None,
                delay=0,
                signal="spikes",
                factors={},
                state={},
            )
            for c in self.feeds
        ]
        network = Network(
            tuple(Input(line, values.shape[2:]) for line, values in parts.inputs.items()),
            (parts.population,),
            tuple(connections),
            (Output(self.name, *main_signal(parts.population)),),
        )
        bench = replace(self.close, network=network, inputs=dict(parts.inputs))
        model = self._on_chip(network, lag) if lag else network
        return bench.record(model, close_signals(parts.population))

    def _on_chip(self, network: Network, lag: int) -> Program:
        layer, synapses = self.program.layer(self.name), []
        clock = clock_settings(lag, 1).items() if "start" in layer.parameters else ()
        values = {key: frozen(np.full(layer.size, value), np.int32) for key, value in clock}
        layer = replace(layer, parameters=layer.parameters | values, lag=lag, payload=None)
        for s in (s for s in self.program.synapses if s.target == self.name):
            source = self.lines[s.connection] if s.connection else s.source
            delay = 0 if source == self.name else lag - 1
            synapses.append(replace(s, source=source, delay=delay, rule=None, state={}))
        profile = self.program.profile.changed({"synapse.max_delay": _LONGEST_DELAY})
        return Program(network, profile, self.formats, (layer,), tuple(synapses))


def _with_parameters(parts: _Parts, values: dict[str, np.ndarray]) -> _Parts:
    population = parts.population
    ranges = {p.name: p.range.bounds for p in population.neuron.parameter_symbols}
    values = {key: frozen(np.clip(v, *ranges[key]), np.float32) for key, v in values.items()}
    return replace(parts, population=replace(population, parameters=population.parameters | values))


def _with_rewritten_reset(parts: _Parts, drop: np.ndarray) -> _Parts:
    """As Lava's LIF has it: so many thresholds are subtracted in the step after each spike."""
    u, fired, given, beta, threshold, share = map(
        symbol, ("u", "fired", "input", "beta", "threshold", "drop")
    )
    charged = beta * u + given - share * threshold * fired
    spike = charged > threshold
    neuron = Neuron(
        "rewritten",
        given,
        (State(u, charged), State(fired, 1.0 * spike)),
        tuple(Parameter(p, "any") for p in (beta, threshold, share)),
        spike,
        charged - spike * threshold,
        charged,
    )
    values = parts.population.parameters | {"drop": frozen(drop, np.float32)}
    return replace(parts, population=replace(parts.population, neuron=neuron, parameters=values))
