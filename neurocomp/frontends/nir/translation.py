"""A flat NIR graph as a network."""

import math
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from neurocomp.errors import NeurocompWarning, UnsupportedError, require
from neurocomp.frontends.builder import Builder, per_neuron, population_of
from neurocomp.frontends.nir.graph import PASSAGE, Graph, Node
from neurocomp.frontends.nir.neurons import NEURONS, Discrete, Reset, discretise
from neurocomp.frontends.signals import Signal, Weights, diagonal
from neurocomp.memory import require_room_for
from neurocomp.network import MAX_DELAY, Network, unused_name
from neurocomp.rules import Rule
from neurocomp.storage import sealed
from neurocomp.wiring import MAX_VALUES, Shape, Windows, Wiring

_MOST_DELAYS = 1024  # different ones in a node; each is a connection


class _Loop(UnsupportedError):
    """A node's value was needed while it was being worked out."""


class Translation:
    def __init__(
        self, graph: Graph, dt: float, resets: Mapping[str, Reset], rules: Mapping[str, Rule | None]
    ) -> None:
        self.graph, self.dt, self.resets, self.rules = _without_time_axes(graph), dt, resets, rules
        self.builder = Builder(graph.nodes)
        self._values: dict[str, Signal] = {}
        self._started: set[str] = set()
        self._neurons: dict[str, Discrete] = {}
        self._added_inputs: dict[str, Signal] = {}
        self._operations = {
            **dict.fromkeys(("Output", PASSAGE), lambda _name, _node, signal: signal),
            **dict.fromkeys(("Linear", "Affine"), self._dense),
            **dict.fromkeys(("Conv1d", "Conv2d"), self._convolution),
            **dict.fromkeys(("AvgPool2d", "SumPool2d"), self._pool),
            "Flatten": self._flatten,
            "Scale": lambda name, node, signal: self._scaled(name, signal, node["scale"]),
            "Delay": self._delay,
        }

    def network(self) -> Network:
        graph, known = self.graph, {"Input", *NEURONS, *self._operations}
        if refused := [f"{n} ({graph.kind(n)})" for n in graph.nodes if graph.kind(n) not in known]:
            raise UnsupportedError(f"these nodes are not part of NIR 1.0: {', '.join(refused)}")
        # Older files leave out their Input and Output nodes.
        sources, targets = ({edge[k] for edge in graph.edges} for k in (0, 1))
        roots = [
            name for name in graph.nodes if name not in targets and graph.kind(name) != PASSAGE
        ]
        for name in roots:
            is_input, shape = graph.kind(name) == "Input", _input_shape(name, graph.nodes[name])
            label = name if is_input else unused_name(f"input_{name}", graph.nodes)
            (self._values if is_input else self._added_inputs)[name] = self.builder.add_input(
                label, shape
            )
        require(
            roots and set(graph.of_kind("Input")) <= set(roots), "it has no input, or feeds one"
        )

        waiting = [n for n in graph.of_kind("Delay") if self._steps(graph.nodes[n]).min() > 0]
        order, self._closing = graph.walk(roots, waiting)
        for name in order:
            if graph.kind(name) in NEURONS:
                self._value(name)
        for name, discrete in self._neurons.items():
            shape = self._values[name].shape
            current = self._scaled(name, self._input(name, shape), np.float32(discrete.gain))
            self.builder.feed(name, current.shifted(per_neuron(name, discrete.offset, shape)))
        leaves = [name for name in order if name not in sources and graph.kind(name) != "Input"]
        for name in graph.of_kind("Output") or leaves:
            signal = self._value(name)
            declared = graph.nodes[name].get("shape", signal.shape)
            require(
                np.prod(declared) == signal.size,
                f"{name}: has shape {np.ravel(declared).tolist()}, but gets {list(signal.shape)}",
            )
            self.builder.add_output(name, signal)
        return self.builder.finish()

    def _value(self, name: str) -> Signal:
        if name in self._values:
            return self._values[name]
        if name in self._started:
            raise _Loop(f"{name}: is part of a cycle that has no neuron in it")
        self._started.add(name)
        try:
            node = self.graph.nodes[name]
            if node["type"] in NEURONS:
                self._values[name] = self._population(name, node)
            else:
                self._values[name] = self._operations[node["type"]](name, node, self._input(name))
        except KeyError as error:
            raise UnsupportedError(f"{name} ({self.graph.kind(name)}): has no {error}") from None
        finally:
            self._started.remove(name)
        return self._values[name]

    def _input(self, name: str, shape: Shape | None = None) -> Signal:
        """Edges into a node add up. Of a cycle, the one that closes it comes a step late."""
        parts = [self._added_inputs[name]] if name in self._added_inputs else []
        for source in self.graph.feeds(name):
            parts.append(self._value(source).delayed(int((source, name) in self._closing)))
        require(parts, f"{name}: nothing feeds it")
        shape = shape or parts[0].shape
        for part in parts:
            require(
                part.size == math.prod(shape),
                f"{name}: takes values of shape {list(shape)}, but gets {list(part.shape)}",
            )
        return self.builder.sum(name, [part.reshaped(shape) for part in parts])

    def _population(self, name: str, node: Node) -> Signal:
        is_rleaky = f"{name.removesuffix('lif')}w_rec" in self.graph.feeds(name)
        mode = self.resets.get(name, Reset("zero", False))
        discrete = self._neurons[name] = discretise(name, node, self.dt, mode, is_rleaky)
        shape = _parameter_shape(node)
        # Parameters that are shared along an axis leave its length to the input.
        for source in self.graph.feeds(name) if 1 in shape else ():
            with suppress(_Loop):
                given = self._value(source).shape
                shape = given if math.prod(given) > math.prod(shape) else shape
        require_room_for(name, math.prod(shape))
        population = population_of(name, shape, discrete.neuron, discrete.parameters)
        return self.builder.add_population(population, shape)

    def _scaled(self, name: str, signal: Signal, factors: Any) -> Signal:
        shape = np.shape(factors) if np.size(factors) == signal.size else signal.shape
        factors = per_neuron(f"{name}: scale", factors, shape or (1,))
        return signal if (factors == 1).all() else signal.mapped(diagonal(factors), signal.shape)

    def _dense(self, name: str, node: Node, signal: Signal) -> Signal:
        weights = sealed(node["weight"], np.float32)
        *stack, outputs, inputs = weights.shape
        count = math.prod(stack)
        require(
            signal.size == count * inputs or (count == 1 and signal.shape[-1] == inputs),
            f"{name}: weights of shape {list(weights.shape)} do not fit an input of "
            f"{list(signal.shape)}",
        )
        bias = np.ravel(node["bias"]) if "bias" in node else None
        require(
            bias is None or bias.size in (1, outputs, count * outputs),
            f"{name}: its bias does not fit",
        )
        bias = None if bias is None else np.resize(bias, count * outputs)
        if count > 1:  # a stack of matrices, each for its own part of the input
            layer = Weights(
                name, weights.reshape(-1, inputs, 1), Wiring(Windows.over([1], 1), count)
            )
            return self.builder.weighted(signal, layer, bias, (*stack, outputs))
        layer = Weights(name, weights.reshape(outputs, inputs), rule=self.rules.get(name))
        require_room_for(name, signal.size // inputs * outputs)
        result = self.builder.along_last_axis(signal, layer, bias)
        return result.reshaped((*signal.shape[:-1], outputs)) if signal.size > inputs else result

    def _convolution(self, name: str, node: Node, signal: Signal) -> Signal:
        weights, groups = sealed(node["weight"], np.float32), int(node["groups"])
        axes, channels = weights.ndim - 2, weights.shape[1] * groups
        shapes = [signal.shape[-axes:], np.ravel(node.get("input_shape", ())).tolist()[-axes:]]
        fitting = [s for s in shapes if len(s) == axes and channels * math.prod(s) == signal.size]
        require(
            fitting and len(weights) % groups == 0,
            f"{name}: weights of shape {list(weights.shape)} in {groups} groups do not fit an "
            f"input of {list(signal.shape)}",
        )
        options = (node[key] for key in ("stride", "padding", "dilation"))
        windows = Windows.over(fitting[0], weights.shape[2:], *options)
        require_room_for(name, len(weights) * math.prod(windows.output))
        bias = per_neuron(f"{name}: bias", node.get("bias", 0), (len(weights),))
        layer = Weights(name, weights, Wiring(windows, groups))
        return self.builder.weighted(signal, layer, bias, (len(weights), *windows.output))

    def _pool(self, name: str, node: Node, signal: Signal) -> Signal:
        require(len(signal.shape) > 1, f"{name}: pools images, but gets {list(signal.shape)}")
        pool = Windows.over(signal.shape[-2:], node["kernel_size"], node["stride"], node["padding"])
        require_room_for(name, math.prod((*signal.shape[:-2], *pool.output, *pool.kernel)))
        factor = 1 / math.prod(pool.kernel) if node["type"] == "AvgPool2d" else 1.0
        pooled = self.builder.pooled(name, signal, pool, np.array([factor]))
        return pooled.reshaped((*signal.shape[:-2], *pool.output))

    def _flatten(self, _name: str, node: Node, signal: Signal) -> Signal:
        shape, first, last = signal.shape, int(node["start_dim"]), int(node["end_dim"])
        before, after = shape[:first], shape[last + 1 :] if last != -1 else ()
        if len(before) + len(after) >= len(shape):  # axes were counted with the batch's
            before = after = ()
        return signal.reshaped((*before, signal.size // math.prod(before + after), *after))

    def _steps(self, node: Node) -> np.ndarray:
        steps: np.ndarray = np.rint(np.asarray(node["delay"], np.float64) / self.dt)
        return steps

    def _delay(self, name: str, node: Node, signal: Signal) -> Signal:
        steps = self._steps(node)
        require(
            ((steps >= 0) & (steps <= MAX_DELAY)).all() and np.unique(steps).size <= _MOST_DELAYS,
            f"{name}: its delays come to {steps.min():g} to {steps.max():g} steps. They must lie "
            f"between 0 and {MAX_DELAY:,}, with at most {_MOST_DELAYS:,} different ones. "
            "Is dt right?",
        )
        if (error := np.abs(node["delay"] / self.dt - steps).max()) > 0.01:
            message = f"{name}: delays are rounded to whole steps, by up to {error:.2g} of a step"
            warnings.warn(message, NeurocompWarning, stacklevel=2)
        if signal.bias.any() and steps.any():  # it must start late too, and a bias cannot
            signal = self.builder.relay(f"{name}.input", signal)
        parts = [self._scaled(name, signal, steps == n).delayed(int(n)) for n in np.unique(steps)]
        return self.builder.sum(name, parts)


def _without_time_axes(graph: Graph) -> Graph:
    """Rockpool gives its ports the shape of a whole example, [samples, steps, channels]. Where
    every layer is flat, only the last axis can be meant."""
    layers = [graph.nodes[name] for name in graph.of_kind(*NEURONS)]
    if (
        not layers
        or any(len(_parameter_shape(node)) > 1 for node in layers)
        or graph.of_kind("Conv1d", "Conv2d", "AvgPool2d", "SumPool2d", "Flatten")
    ):
        return graph
    nodes = dict(graph.nodes)
    widths = {node["weight"].shape[-1] for node in nodes.values() if "weight" in node}
    widths |= {_parameter_shape(node)[0] for node in layers}
    for name in graph.of_kind("Input", "Output"):
        shape = np.ravel(nodes[name]["shape"])
        if len(shape) == 3 and shape[-1] in widths and shape.prod() not in widths:
            nodes[name] = nodes[name] | {"shape": shape[-1:]}
    return replace(graph, nodes=nodes)


def _parameter_shape(node: Node) -> Shape:
    arrays = (value for key, value in node.items() if key not in ("type", "metadata"))
    return np.broadcast_shapes((1,), *map(np.shape, arrays))


def _input_shape(name: str, node: Node) -> Shape:
    shape: Any
    if node["type"] in ("Input", "Flatten"):
        shape = node.get("shape", node.get("input_type", ()))
    elif "groups" in node:
        shape = node["weight"].shape[1] * node["groups"], *np.ravel(node.get("input_shape", 0))
    elif "weight" in node:
        shape = *node["weight"].shape[:-2], node["weight"].shape[-1]
    else:
        shape = () if "kernel_size" in node or node["type"] == "Output" else _parameter_shape(node)
    sizes = tuple(map(int, np.ravel(shape)))
    require(
        min(sizes, default=0) > 0 and math.prod(sizes) <= MAX_VALUES // 16,
        f"{name}: starts the graph, but has no usable input shape: {list(sizes)}",
    )
    require_room_for(name, math.prod(sizes))
    return sizes
