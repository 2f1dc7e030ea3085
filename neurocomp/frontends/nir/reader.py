"""`nc.read_nir`."""

import math
import warnings
from numbers import Real
from typing import Any

import numpy as np

from neurocomp.errors import NeurocompError, NeurocompWarning, require, unknown
from neurocomp.frontends.nir import metadata
from neurocomp.frontends.nir.graph import Graph, read_graph
from neurocomp.frontends.nir.neurons import (
    DYNAMIC,
    SPIKING,
    USUAL_STEPS,
    Reset,
    looks_like_snntorch,
)
from neurocomp.frontends.nir.plain import DT
from neurocomp.frontends.nir.translation import Translation
from neurocomp.network import Network
from neurocomp.network.verify import require_room
from neurocomp.storage import PathLike, reading

RESETS = ("zero", "subtract")


def read_nir(
    path: PathLike,
    dt: float | None = None,
    reset: str | None = None,
    reset_delay: bool | None = None,
) -> Network:
    """Read a NIR graph.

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
        graph = read_graph(path)
        if metadata.KEY in graph.metadata:
            network, stored_dt = metadata.restore(graph)
            _check_agreement(network, stored_dt, dt=dt, reset=reset, reset_delay=reset_delay)
            return network
        dt, mode = _time_step(graph, dt), Reset(_reset(graph, reset), bool(reset_delay))
        network = Translation(graph, dt, dict.fromkeys(graph.nodes, mode), {}).network()
        require_room(network)
        return network


def _time_step(graph: Graph, dt: float | None) -> float:
    if not graph.of_kind(*DYNAMIC, "Delay"):
        return 1.0  # nothing in the graph depends on it
    if dt is None:
        raise NeurocompError(
            "does not state its time step, and a wrong one gives a silent network. Pass dt= "
            f"(--dt): {USUAL_STEPS}"
        )
    unscaled = [name for name in graph.of_kind("IF") if np.all(graph.nodes[name]["r"] == 1)]
    if unscaled and dt < 0.01:
        message = f"{unscaled[0]} has r = 1, so at dt={dt:g} it may never fire. {USUAL_STEPS}"
        warnings.warn(message, NeurocompWarning, stacklevel=3)
    return dt


def _reset(graph: Graph, reset: str | None) -> str:
    spiking = graph.of_kind(*SPIKING)
    if reset or not spiking:
        return reset or "zero"
    if all(looks_like_snntorch(graph.nodes[name], DT) for name in spiking):
        raise NeurocompError(
            "looks like an export from snntorch, which drops the reset mode. Pass reset= "
            '(--reset): "subtract" or "zero". snntorch\'s default is "subtract" with '
            "reset_delay=True (--reset-delay)."
        )
    warnings.warn(
        'the file states no reset mode, so it is read as NIR defines it: reset="zero", as in '
        'Norse. Pass reset="subtract" (--reset) if the model subtracts, as Sinabs and Rockpool do '
        "by default.",
        NeurocompWarning,
        stacklevel=3,
    )
    return "zero"


def _check_agreement(network: Network, stored_dt: float, **arguments: Any) -> None:
    for population in network.populations:
        for key, stored in {"dt": stored_dt, **dict(population.neuron.options)}.items():
            require(
                arguments.get(key) in (None, stored),
                f"states {key}={stored!r} for {population.name}, but {arguments.get(key)!r} was "
                "passed. Leave it out: it is for other tools' files.",
            )
