"""`nc.estimate`: energy and time from the spikes of a real run. They are estimates."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurocomp.backends.job import Progress
from neurocomp.data.arrays import extent, network_inputs, sample_batches
from neurocomp.data.streams import pieces
from neurocomp.errors import require
from neurocomp.expr import Expr, const, substitute
from neurocomp.placement.check import axons
from neurocomp.placement.model import Bundle, count_chips, learning_bits, tile_coordinates
from neurocomp.profile import Price
from neurocomp.program import Program, Synapses
from neurocomp.rules.imported import ImportedRule
from neurocomp.runtime import run

KINDS = (
    "synaptic operations",
    "neuron updates",
    "spikes",
    "messages",
    "hops",
    "plasticity updates",
)


@dataclass(frozen=True, eq=False, repr=False)
class Cost:
    """For one sample, on average. Energies are in joules and times in seconds."""

    profile: str
    sources: str
    steps: int  # of the chip, for a sample
    counts: dict[str, dict[str, float]]  # by layer and kind of operation
    energy_by_layer: dict[str, float]
    time_by_layer: dict[str, float]  # a step, on the layer's busiest core
    energy_by_core: np.ndarray
    time_by_core: np.ndarray  # a step
    time_per_step: float
    static_energy: float

    @property
    def dynamic_energy(self) -> float:
        return float(self.energy_by_core.sum())

    def to_dict(self) -> dict[str, Any]:
        layers = {
            name: counts | {"energy": self.energy_by_layer[name], "time": self.time_by_layer[name]}
            for name, counts in self.counts.items()
        }
        totals = ("profile", "sources", "steps", "dynamic_energy", "static_energy", "time_per_step")
        cores = {"energy": self.energy_by_core.tolist(), "time": self.time_by_core.tolist()}
        return {
            "estimate": True,
            **{k: getattr(self, k) for k in totals},
            "layers": layers,
            "cores": cores,
        }

    def __repr__(self) -> str:
        return (
            f"Estimate for {self.profile}, not a measurement: {1e6 * self.dynamic_energy:.3g} µJ a "
            f"sample, and {1e6 * self.static_energy:.3g} µJ static; "
            f"{1e6 * self.time_per_step:.3g} µs a step, {self.steps} steps.\n"
            f"Sources: {self.sources}."
        )


def estimate(
    program: Program, x: Any, learn: bool = False, progress: Progress | None = None
) -> Cost:
    """Run `program` on `x`, count its operations, and price them by its profile."""
    require(
        isinstance(program, Program), f"estimate takes a Program, not a {type(program).__name__}"
    )
    prices, system, placement = program.profile.cost, program.profile.system, program.placement
    require(
        prices and placement,
        f"the program's profile, {program.profile.name}, has no [cost]. Compile it for one that "
        "has, such as loihi2.",
    )
    assert prices and system and placement
    events, shown = _count_events(program, x, learn, progress)
    steps, count = shown * program.period + program.latency, len(placement.sites)
    counts = {layer.name: dict.fromkeys(KINDS, 0.0) for layer in program.layers}
    energy, time = (defaultdict[str, np.ndarray](lambda: np.zeros(count)) for _ in range(2))

    def charge(
        layer: str, kind: str, by_core: np.ndarray, price: Price, blocks: bool = True
    ) -> None:
        counts[layer][kind] += float(by_core.sum())
        energy[layer] += by_core * price.pJ * 1e-12
        time[layer] += by_core * price.ns * 1e-9 / steps * blocks

    for layer in program.layers:
        cores, name = placement.cores[layer.name], layer.name
        charge(name, "neuron updates", np.bincount(cores, minlength=count) * steps, prices.neuron)
        charge(name, "spikes", np.bincount(cores, events[name, None], count), prices.spike)

    tiles = tile_coordinates(placement.sites, system)
    for bundle, cores, reach in axons(program):
        source, target = bundle.first.source, bundle.first.target
        sent = _sent(program, bundle.first, events, shown)
        for synapses, storage in bundle.parts:
            operations = np.bincount(cores, _operations(bundle, synapses, storage, sent), count)
            charge(target, "synaptic operations", operations, getattr(prices, f"{storage}_synapse"))
            if learn and synapses.rule:
                post = program.connections[synapses.connection].factors.get("bap_in")
                fired = events[post.name if post and program.is_imported else target, None]
                by_port = _updates(bundle, synapses, storage, sent, fired, steps)
                charge(
                    target,
                    "plasticity updates",
                    np.bincount(cores, by_port, count),
                    prices.plasticity,
                )
        # The host's messages come in at the first tile, and are counted where they arrive.
        by_axon, kept = reach.tocsc(), np.flatnonzero(bundle.axon_of_source >= 0)
        for part in np.array_split(kept, 1 + reach.nnz * len(kept) // (reach.shape[1] << 22)):
            routes = by_axon[:, bundle.axon_of_source[part]].tocoo()
            senders, is_host = part[routes.col], source not in placement.cores
            at = routes.row if is_host else placement.cores[str(source)][senders]
            distance = np.abs(tiles[routes.row] - (0 if is_host else tiles[at])).sum(axis=1)
            payer = target if is_host else str(source)
            charge(payer, "messages", np.bincount(at, sent[senders], count), prices.message)
            charge(
                payer, "hops", np.bincount(at, sent[senders] * distance, count), prices.hop, False
            )

    time_by_core = np.sum(list(time.values()), axis=0)
    # A step ends when the busiest core's last message has crossed the mesh.
    crossing = np.ptp(tiles, axis=0).sum() * prices.hop.ns
    step = max(time_by_core.max() + crossing * 1e-9, prices.shortest_step_ns * 1e-9)
    chips = count_chips(placement.sites, system)
    return Cost(
        program.profile.name,
        prices.sources,
        steps,
        counts,
        {name: float(energy[name].sum()) for name in counts},
        {name: float(time[name].max()) for name in counts},
        np.sum(list(energy.values()), axis=0),
        time_by_core,
        float(step),
        float(step * steps * chips * prices.static_mW_per_chip * 1e-3),
    )


_ACTIVITIES = "pre", "post", "pre_activity", "post_activity"
_Events = dict[tuple[str | None, int | None], np.ndarray]


def _count_events(
    program: Program, x: Any, learn: bool, progress: Progress | None
) -> tuple[_Events, int]:
    """What each input, plane and neuron sends in a sample, on average; and a sample's steps."""
    inputs = network_inputs(x, program.network, learn)
    (steps, samples), events = extent(inputs), defaultdict[Any, Any](int)
    planes = {(s.source, s.plane) for s in program.synapses if s.source in inputs}
    for name, plane in planes | {(name, None) for name in program.network.teaching_inputs}:
        form = program.formats[str(name)]
        for _, piece in pieces(inputs[str(name)]):
            values = form.sent(str(name), piece, plane)
            events[name, plane] += np.count_nonzero(values, axis=(0, 1)) / samples
    names = [layer.name for layer in program.layers]
    for batch in sample_batches(inputs, sum(layer.size for layer in program.layers)):
        part = {name: values[:, batch] for name, values in inputs.items()}
        result = run(program, part, learn=learn, record=names, progress=progress)
        program = result.model
        for name in names:
            events[name, None] += np.count_nonzero(result.spikes[name], (0, 1)).ravel() / samples
    return events, steps


def _sent(program: Program, synapses: Synapses, events: _Events, steps: int) -> np.ndarray:
    """A bias, and a membrane that is sent on, come in every step. Lava's graded spikes do not."""
    if synapses.source is None or (program.reads_membrane(synapses) and not program.is_imported):
        return np.full(program.sources(synapses), float(steps))
    return events[synapses.source, synapses.plane]


def _operations(bundle: Bundle, synapses: Synapses, storage: str, sent: np.ndarray) -> np.ndarray:
    """By port. A stored zero is an operation like any other."""
    wiring = bundle.program.wiring(synapses)
    if wiring.kind == "sparse" and storage == "dense":
        return np.full(len(bundle.filters), sent.sum())
    is_stored = (synapses.mantissas != 0) | (storage != "sparse" or wiring.kind == "sparse")
    operations: np.ndarray = wiring.apply(
        is_stored.astype(np.float32), sent[None].astype(np.float32)
    )[0]
    return operations


def _updates(
    bundle: Bundle,
    synapses: Synapses,
    storage: str,
    sent: np.ndarray,
    fired: np.ndarray,
    steps: int,
) -> np.ndarray:
    """By port. A pre spike updates its row and a post spike its column. A tag, or a term that
    needs no spike, updates every synapse in each step or epoch."""
    assert synapses.rule
    rule, fan_in = (
        synapses.rule.plasticity,
        _operations(bundle, synapses, storage, np.ones_like(sent)),
    )
    if isinstance(synapses.rule, ImportedRule):
        gates, epochs = {term.gate for term in synapses.rule.terms}, steps // synapses.rule.epoch
        if not gates <= {"x0", "y0"}:
            return fan_in * epochs
        rows = _operations(bundle, synapses, storage, np.minimum(sent, epochs)) * ("x0" in gates)
        return np.minimum(rows + fan_in * fired * ("y0" in gates), fan_in * epochs)

    def is_idle(*zeros: Expr) -> bool:
        return substitute(rule.change, dict.fromkeys(zeros, const(0))).is_const(0)

    own = {r.symbol: r.scope for r in rule.readings if r.symbol.name in _ACTIVITIES}
    pre = [signal for signal in own if own[signal] == "pre"]
    on_spikes = pre + [signal for signal in own if signal not in pre and signal.range.is_binary]
    periods = [draw.every for draw in rule.draws if draw.every and is_idle(draw.symbol)]
    if learning_bits(synapses, "synapse") or not (periods or is_idle(*on_spikes)):
        return fan_in * steps
    if periods:
        return fan_in * (steps // max(periods))
    rows = _operations(bundle, synapses, storage, sent) * (not is_idle(*on_spikes[len(pre) :]))
    updates: np.ndarray = rows + fan_in * fired * (not is_idle(*pre))
    return updates if updates.any() else _operations(bundle, synapses, storage, sent)
