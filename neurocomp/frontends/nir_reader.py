"""A NIR file as a network."""

import math
import warnings
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from numbers import Real
from typing import Any

import h5py
import nir
import numpy as np

from neurocomp.errors import NeurocompError, NeurocompWarning, UnsupportedError, require, unknown
from neurocomp.frontends.nir_metadata import KEY, Metadata, Reset, parse_metadata
from neurocomp.frontends.nir_writer import DT
from neurocomp.network import Connection, Input, Network, Output, Population
from neurocomp.neurons import RESETS, lif
from neurocomp.storage import PathLike, frozen, reading

MAX_BYTES = 16 << 30

# For each node type that we read, the types that may feed it.
_FED_BY = {
    "Input": (),
    "Flatten": ("Input", "Flatten", "LIF"),
    "Linear": ("Input", "Flatten", "LIF"),
    "Affine": ("Input", "Flatten", "LIF"),
    "LIF": ("Linear", "Affine"),
    "Output": ("LIF",),
}


def read_nir(
    path: PathLike,
    dt: float | None = None,
    reset: str | None = None,
    reset_delay: bool | None = None,
) -> Network:
    """Read a feed-forward NIR graph of Linear, Affine and LIF nodes.

    Files that neurocomp wrote need no arguments. Other tools' files do not state their time
    step `dt`, nor whether `reset` is "zero" or "subtract". `reset_delay` is False unless given.
    """
    if reset not in (None, *RESETS):
        raise unknown("reset", reset, RESETS)
    require(
        dt is None or (isinstance(dt, Real) and 0 < dt < math.inf),
        f"dt must be a positive number, not {dt!r}",
    )
    with reading(path, "a NIR file"):
        _check_container(path)
        graph = _Graph(nir.read(path, type_check=False))
        if graph.stored is None:
            metadata = _assume_metadata(graph, dt, reset, bool(reset_delay))
        else:
            metadata = parse_metadata(graph.stored)
            _check_agreement(metadata, dt=dt, reset=reset, reset_delay=reset_delay)
        return graph.to_network(metadata)


def _check_container(path: PathLike) -> None:
    """HDF5 can link to other files and declare any size. `nir.read` would follow along."""
    size = 0
    with h5py.File(path, "r") as file:
        links: list[tuple[str, Any]] = []
        file.visititems_links(lambda name, link: links.append((name, link)))
        for name, link in links:
            item = file[name] if isinstance(link, h5py.HardLink) else None
            is_data = isinstance(item, h5py.Dataset)
            require(
                item is not None and not (is_data and (item.external or item.is_virtual)),
                f"{name} links to data elsewhere, which is not read",
            )
            size += getattr(item, "nbytes", 0)
    require(size <= MAX_BYTES, f"declares {size:,} bytes of arrays; the limit is {MAX_BYTES:,}")


class _Graph:
    def __init__(self, graph: nir.NIRGraph) -> None:
        self.stored, self.nodes = graph.metadata.get(KEY), graph.nodes
        self.kinds = {name: type(node).__name__ for name, node in graph.nodes.items()}
        if refused := [f"{n} ({kind})" for n, kind in self.kinds.items() if kind not in _FED_BY]:
            raise UnsupportedError(
                f"these nodes are not supported: {', '.join(refused)}. "
                f"Supported types: {', '.join(_FED_BY)}."
            )
        if len(inputs := [name for name, kind in self.kinds.items() if kind == "Input"]) > 1:
            raise UnsupportedError(f"several inputs are not supported: {', '.join(inputs)}")
        self.feeds: dict[str, list[str]] = {name: [] for name in graph.nodes}
        self.targets: dict[str, list[str]] = defaultdict(list)
        for source, target in graph.edges:
            require({source, target} <= set(self.nodes), f"edge {source} -> {target} names no node")
            if self.kinds[source] not in _FED_BY[self.kinds[target]]:
                raise UnsupportedError(
                    f"{source} ({self.kinds[source]}) feeds {target} ({self.kinds[target]}). "
                    "Only weight nodes that alternate with LIF nodes are supported."
                )
            self.feeds[target].append(source)
            self.targets[source].append(target)
        for name, kind in self.kinds.items():
            weighs = kind in ("Linear", "Affine")
            if (kind not in ("Input", "LIF") and len(self.feeds[name]) != 1) or (
                weighs and len(self.targets[name]) != 1
            ):
                raise UnsupportedError(f"{name} ({kind}) must have one source and one target")
        try:
            self.order = list(TopologicalSorter(self.feeds).static_order())
        except CycleError as error:
            cycle = " -> ".join(error.args[1])
            raise UnsupportedError(f"recurrence is not supported: {cycle}") from None

    def of_kind(self, *kinds: str) -> list[str]:
        return [name for name in self.order if self.kinds[name] in kinds]

    def source_of(self, name: str) -> str:
        source = self.feeds[name][0]
        return self.source_of(source) if self.kinds[source] == "Flatten" else source

    def parameter(self, name: str, key: str) -> np.ndarray:
        return np.asarray(getattr(self.nodes[name], key), np.float64).ravel()

    def to_network(self, metadata: Metadata) -> Network:
        require(
            set(metadata.neurons) == set(self.of_kind("LIF"))
            and set(metadata.connections) == set(self.of_kind("Linear", "Affine")),
            "its neurocomp metadata does not describe its nodes; was the graph edited?",
        )
        inputs = [
            Input(name, tuple(map(int, self.nodes[name].input_type["input"])))
            for name in self.of_kind("Input")
        ]
        populations = [self._population(name, metadata) for name in metadata.neurons]
        connections = [self._connection(name, metadata) for name in metadata.connections]
        return Network(tuple(inputs), tuple(populations), tuple(connections), metadata.outputs)

    def _population(self, name: str, metadata: Metadata) -> Population:
        tau, reset = self.parameter(name, "tau"), metadata.neurons[name]
        if self.parameter(name, "v_reset").any():
            raise UnsupportedError(f"{name}: a v_reset other than zero is not supported")
        require(
            (tau >= metadata.dt * (1 - 1e-6)).all(),
            f"{name}: tau ({tau.min():g}) must be at least dt ({metadata.dt:g}). Is dt right?",
        )
        parameters = {
            "beta": frozen(np.maximum(1 - metadata.dt / tau, 0), np.float32),
            "threshold": frozen(self.parameter(name, "v_threshold"), np.float32),
        }
        return Population(name, tau.size, lif(reset.reset, reset.reset_delay), parameters)

    def _connection(self, name: str, metadata: Metadata) -> Connection:
        """Forward Euler, with the neuron's input gain and resting voltage folded in."""
        node, target = self.nodes[name], self.targets[name][0]
        leak = metadata.dt / self.parameter(target, "tau")
        require(
            node.weight.ndim == 2 and len(node.weight) == leak.size,
            f"{name}: weights of shape {node.weight.shape} do not fit the {leak.size} neurons "
            f"of {target}",
        )
        gain = (self.parameter(target, "r") * leak).astype(np.float32)
        bias = self.parameter(name, "bias") * gain if self.kinds[name] == "Affine" else None
        rest = self.parameter(target, "v_leak") * leak
        if rest.any() and name == self.feeds[target][0]:
            bias = rest if bias is None else bias + rest
        return Connection(
            name,
            self.source_of(name),
            target,
            frozen(node.weight * gain[:, None], np.float32),
            None if bias is None else frozen(bias, np.float32),
            metadata.connections[name],
        )


def _assume_metadata(
    graph: _Graph, dt: float | None, reset: str | None, reset_delay: bool
) -> Metadata:
    if dt is None:
        raise NeurocompError(
            "does not state its time step, and a wrong one gives a silent network. Pass dt= "
            "(--dt): snntorch always uses 1e-4, Sinabs 1, Norse and Rockpool the model's own."
        )
    neurons = graph.of_kind("LIF")
    if reset is None:
        if all(
            np.allclose(graph.parameter(n, "r") * DT, graph.parameter(n, "tau")) for n in neurons
        ):
            raise NeurocompError(
                "looks like an export from snntorch, which drops the reset mode. Pass reset= "
                '(--reset): "subtract" or "zero". snntorch\'s default is "subtract" with '
                "reset_delay=True (--reset-delay)."
            )
        warnings.warn(
            'the file states no reset mode, so it is read as NIR defines it: reset="zero". '
            'Pass reset="subtract" (--reset) if the model subtracts.',
            NeurocompWarning,
            stacklevel=3,
        )
    mode = Reset.model_validate({"reset": reset or "zero", "reset_delay": reset_delay})
    return Metadata(
        dt=dt,
        neurons=dict.fromkeys(neurons, mode),
        connections=dict.fromkeys(graph.of_kind("Linear", "Affine")),
        outputs=tuple(Output(n, graph.source_of(n), "spikes") for n in graph.of_kind("Output")),
    )


def _check_agreement(metadata: Metadata, **arguments: Any) -> None:
    for name, neuron in metadata.neurons.items():
        for key, stored in {"dt": metadata.dt, **neuron.model_dump()}.items():
            require(
                arguments[key] in (None, stored),
                f"states {key}={stored!r} for {name}, but {arguments[key]!r} was passed. "
                "Leave it out: it is for other tools' files.",
            )
