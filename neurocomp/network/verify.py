"""The checks that every network passes, however it was made. Kernels check no bounds."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from neurocomp.errors import require
from neurocomp.memory import require_memory, require_room_for
from neurocomp.network.parts import MAX_DELAY, Connection, Source, require_array
from neurocomp.rules.definition import Rule
from neurocomp.rules.plasticity import SPIKES
from neurocomp.wiring import MAX_VALUES, Shape

if TYPE_CHECKING:
    from neurocomp.network.network import Network


def verify(network: Network) -> None:
    names = [*(i.name for i in network.inputs), *(p.name for p in network.populations)]
    for group in (names + [c.name for c in network.connections], [o.name for o in network.outputs]):
        for name, count in Counter(group).items():
            require(count == 1, f"the name {name!r} is used {count} times")
    require(network.inputs and network.outputs, "a network needs an input and an output")
    targets, known = {c.target for c in network.connections}, {p.name for p in network.populations}
    require(
        targets == known or (network.is_outline and targets and targets <= known),
        "every population, and nothing else, must be the target of a connection",
    )
    for name in names:
        _require_shape(name, network.shape(name), network.sizes[name])
    for p in network.populations:
        require(
            all(given.range.real for given in p.neuron.inputs),
            f"{p.name}: a network's neurons compute in float",
        )
        if network.scales:
            unit = network.scales.units.get(p.name, np.zeros(0))
            require_array(f"{p.name}: its scale", unit, (p.size,), np.float64)
            require(unit.min() > 0, f"{p.name}: its scale must be positive")
    order = {name: position for position, name in enumerate(names)}
    for connection in network.connections:
        _verify_connection(network, connection, order)
    for p in (p for p in network.populations if p.neuron.receptors):
        fed = {c.receptor for c in network.into(p.name)}
        require(len(fed) == len(p.neuron.inputs), f"{p.name}: a receptor has no connection")
    for output in network.outputs:
        require(
            output.population in known
            and output.signal in ("spikes", *network.population(output.population).neuron.probes),
            f"output {output.name!r} reads no signal of a population",
        )
        _require_shape(output.name, network.output_shape(output), network.sizes[output.population])


def require_room(network: Network) -> None:
    """A few bytes of a file can declare sizes that no array in it bears out."""
    for name, size in network.sizes.items():
        require_room_for(name, size)
    for c in network.connections:
        spread = c.wiring.widest_spread(c.weights)
        require_room_for(c.name, max(network.population(c.target).ports, spread))
        for read in (Source(c.source, c.signal, c.delay), *c.factors.values()):
            bits = network.sizes[read.name] * (32 if read.signal == "membrane" else 1)
            require_memory(read.delay * bits // 8, f"{c.name}: its delay of {read.delay:,}")


def _verify_connection(network: Network, c: Connection, order: Mapping[str, int]) -> None:
    require(0 <= c.delay <= MAX_DELAY, f"{c.name}: a delay is 0 to {MAX_DELAY:,} steps")
    require(
        c.source in order and (c.delay or order[c.source] < order[c.target]),
        f"{c.name}: its source {c.source!r} must come before its target {c.target!r}",
    )
    require(
        c.signal == "spikes" or network.neuron_of(c.source),
        f"{c.name}: reads the membrane of an input",
    )
    target = network.population(c.target)
    require(0 <= c.receptor < len(target.neuron.inputs), f"{c.name}: ends on no receptor")
    ports = target.ports
    maps = c.wiring.starts, c.wiring.sources, c.wiring.lines, c.wiring.rows
    require(
        all(m is None or m.dtype in (np.int32, np.int64) for m in maps),
        f"{c.name}: its indices must be int32 or int64",
    )
    c.wiring.check(c.name, c.weights, ports, network.sizes[c.source])
    require_array(f"{c.name}: weights", c.weights, c.weights.shape, np.float32)
    if c.bias is not None:
        require_array(f"{c.name}: bias", c.bias, (ports,), np.float32)
    wanted = {factor.name for factor in c.rule.factors} if c.rule else set()
    require(c.factors.keys() == wanted, f"{c.name}: its rule has the factors {sorted(wanted)}")
    if c.rule:
        _verify_rule(network, c, c.rule)


def _verify_rule(network: Network, c: Connection, rule: Rule) -> None:
    require(
        c.wiring.is_direct and network.population(c.target).dendrites == 1,
        f"{c.name}: a rule needs weights that lead straight from their source to neurons",
    )
    sources = network.readings(c)
    for reading in rule.plasticity.readings:
        name, source = reading.symbol.name, sources[reading.symbol.name]
        sender = network.neuron_of(source.name)
        require(
            source.name in network.sizes and (sender or source.signal == "spikes"),
            f"{c.name}: its rule's {name} comes from {source.name!r}, which does not send it",
        )
        require(0 <= source.delay <= MAX_DELAY, f"{c.name}: a delay is 0 to {MAX_DELAY:,} steps")
        has_spikes = source.signal == "spikes" and (not sender or sender.is_spiking)
        require(
            has_spikes or name not in SPIKES,
            f"{c.name}: its rule needs spikes, but {source.name} gives it graded values. A "
            "rule reads those as s.pre_activity and s.post_activity.",
        )
        (size,), found = network.variable_shape(c, reading.scope), network.sizes[source.name]
        require(
            found == size,
            f"{c.name}: its rule's {name} takes {size} values, but {source.name} has {found}",
        )
    slow = {trace.name: trace.side for trace in rule.traces if trace.slow}
    require(
        c.state.keys() <= slow.keys() and not (c.wiring.windows and "synapse" in slow.values()),
        f"{c.name}: its slow variables must be its rule's, and in a convolution per neuron",
    )
    for name, values in c.state.items():
        require_array(
            f"{c.name}: {name}", values, network.variable_shape(c, slow[name]), np.float32
        )


def _require_shape(name: str, shape: Shape, size: int) -> None:
    require(
        min(shape, default=0) > 0 and math.prod(shape) == size <= MAX_VALUES,
        f"{name}: has shape {shape}",
    )
