"""Fills cores with runs of neurons, from the last layer to the first.

A neuron needs an output axon for each core that it reaches, so its targets are placed before it.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from neurocomp.placement.model import (
    BYTES,
    INPUTS,
    NEURONS,
    OUTPUTS,
    SYNAPSES,
    Bundle,
    accumulators,
    amounts,
    bundles_by_layer,
    core_of,
    limits_of,
    neuron_bytes,
    setting_of_neuron,
)
from neurocomp.placement.orders import MOST_REORDERED, Run, best_order, main_bundle
from neurocomp.placement.storages import Storages
from neurocomp.program import Layer, Program

# Of a core's memory and input axons, for a layer that others may join. Small networks try each.
_SHARES = (0.98, 0.95, 0.85, 0.7)
_MOST_REPACKED = 512  # cores
_OPEN_CORES = 512  # how many of the latest a new layer tries to share
_TRIAL_CORES = 64  # how many an order is judged by
_FEWEST_GATHERED = 16  # cores; below that it seldom saves one
_ROUNDS = 24
_SLIVER = 0.06  # of what an empty core takes of a layer


class _DeadEnd(Exception):
    """As the layers have been stored and cut so far, a neuron fits no core."""


def _is_first(numbers: np.ndarray, scratch: np.ndarray) -> np.ndarray:
    """Where each number occurs for the first time. -1 never counts."""
    places = np.arange(len(numbers), dtype=scratch.dtype)
    scratch[numbers[::-1]] = places[::-1]
    return np.asarray((scratch[numbers] == places) & (numbers >= 0))


class _Demand:
    """What a run of a layer's neurons takes of a core."""

    def __init__(self, program: Program, layer: Layer, bundles: list[Bundle]) -> None:
        self.layer, self.bundles, self.core = layer, bundles, core_of(program)
        self.shape, self.limits = program.network.shape(layer.name), limits_of(self.core)
        self.fan_out = np.zeros(layer.size)
        self.order: np.ndarray | None = None
        self._accumulators = accumulators(layer, bundles)
        self._bytes = neuron_bytes(program, layer, bundles)
        sources = {bundle.first.source for bundle in bundles}
        self._senders = sum(x.size for x in program.layers if x.name in sources)
        self._setting = setting_of_neuron(layer)
        sizes = (
            n for bundle in bundles for n in (*bundle.fields[1].shape, len(bundle.first.mantissas))
        )
        self._scratch = np.empty(1 + max([layer.size, *sizes]), np.int32)

    def _ports(self, neurons: np.ndarray) -> np.ndarray:
        return (neurons[:, None] + self.layer.size * np.arange(self.layer.dendrites)).ravel()

    def axons(self, bundle: Bundle, neurons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The axons that these neurons need, and for each the first of them that does."""
        field, lines = bundle.fields
        fields = field[self._ports(neurons)]
        new = np.flatnonzero(_is_first(fields, self._scratch))
        starts, ends = lines.indptr[fields[new]], lines.indptr[fields[new] + 1]
        counts = ends - starts
        wanted = lines.indices[
            np.arange(counts.sum()) + np.repeat(ends - np.cumsum(counts), counts)
        ]
        is_new = _is_first(wanted, self._scratch)
        return wanted[is_new], np.repeat(new // self.layer.dendrites, counts)[is_new]

    def running_total(self, neurons: np.ndarray) -> np.ndarray:
        """[resource, neuron]: what the run takes if it ends with each neuron."""
        (weights, inputs), ports = np.zeros((2, len(neurons))), self._ports(neurons)
        for bundle in self.bundles:
            axons = np.bincount(self.axons(bundle, neurons)[1], minlength=len(neurons))
            own, shared = (values[ports] for values in bundle.bytes_by_port)
            if shared.any():
                own = own + shared * _is_first(bundle.filters[ports], self._scratch)
            weights += own.reshape(len(neurons), -1).sum(axis=1) + axons * bundle.bytes_by_axon
            inputs += axons
        outputs, settings = self.fan_out[neurons], _is_first(self._setting[neurons], self._scratch)
        each = amounts(
            self.core, 1, weights, self._bytes, inputs, outputs, self._accumulators, settings
        )
        return np.cumsum(each, axis=1)

    def longest_run(
        self, neurons: np.ndarray, room: np.ndarray, guess: int
    ) -> tuple[int, np.ndarray]:
        """How many of `neurons` fit, and what they take; or 0, and what one would."""
        while True:
            totals = self.running_total(neurons[:guess])
            count = int((totals <= room[:, None]).all(axis=0).sum())
            if count < guess or guess >= len(neurons):
                return count, totals[:, max(count - 1, 0)]
            guess *= 3

    def first_run(self, neurons: np.ndarray, room: np.ndarray, guess: int) -> Run:
        """Those that fill an empty core. One alone may take more than `room`."""
        count, taken = self.longest_run(neurons, room, guess)
        if not count:
            count, taken = self.longest_run(neurons[:1], self.limits, 1)
        if not count:
            raise _DeadEnd
        return neurons[:count], taken

    def runs(self, neurons: np.ndarray, room: np.ndarray) -> Iterator[Run]:
        """Those that fill one empty core after another, each with what it takes."""
        count = 64
        while len(neurons):
            run, taken = self.first_run(neurons, room, count + count // 8 + 2)
            yield run, taken
            count = len(run)
            neurons = neurons[count:]

    def fewest_runs(self, neurons: np.ndarray, room: np.ndarray) -> list[Run]:
        """In this order, or gathered if a sparse layer is short of input axons and gains by it."""
        runs = list(self.runs(neurons, room))
        if len(runs) < _FEWEST_GATHERED or not self.bundles:
            return runs
        field, lines = main_bundle(self.bundles).fields
        if (
            np.argmax(sum(taken for _, taken in runs) / room) != INPUTS
            or lines.shape[0] < self.layer.size
            or lines.nnz > MOST_REORDERED
        ):
            return runs
        from neurocomp.placement.gather import gathered  # Numba is slow to import

        heard, axons = lines[field[: self.layer.size]], room[INPUTS]
        picked = gathered(neurons, heard, axons, lambda run: self.first_run(run, room, len(run)))
        return min(runs, list(picked), key=len)

    def score(self, order: np.ndarray) -> float:
        """How near its first cores, and their sources', come to having all the neurons they may."""
        placed, cores, fill, inputs = 0, 0, 1.0, 0.0
        for run, taken in islice(self.runs(order, self.limits), _TRIAL_CORES):
            placed, cores, fill = placed + len(run), cores + 1, (taken / self.limits).max()
            inputs += taken[INPUTS]
        if cores == 1:
            return 1.0
        # Each input axon from a layer is an output axon there, which may take more cores than the
        # neurons that send on them.
        senders = self._senders * placed / self.layer.size / self.limits[NEURONS]
        extra = max(inputs / self.limits[OUTPUTS] - senders, 0) if senders else 0
        return float(placed / (cores - 1 + fill + extra) / self.limits[NEURONS])


@dataclass
class _Packing:
    cores: dict[str, np.ndarray] = field(default_factory=dict)
    used: list[np.ndarray] = field(default_factory=list)  # by core


def pack(program: Program, storage: Storages) -> np.ndarray | None:
    """The core of each neuron, layer after layer, however many cores that takes."""
    bundles, limits = bundles_by_layer(program, storage), limits_of(core_of(program))
    demands = {x.name: _Demand(program, x, bundles[x.name]) for x in program.layers}
    try:
        best = _pack_to(demands, 1.0)
    except _DeadEnd:
        return None
    with suppress(_DeadEnd):  # more cores for one layer may leave another short of axons
        for share in _SHARES:
            needed = np.ceil(np.sum(best.used, axis=0) / limits).max()
            if needed < len(best.used) <= _MOST_REPACKED and len(demands) > 1:
                best = min(best, _pack_to(demands, share), key=lambda packing: len(packing.used))
    # Numbered from the input on, which is where a system's host is.
    return len(best.used) - 1 - np.concatenate([best.cores[name] for name in demands])


def _pack_to(demands: dict[str, _Demand], share: float) -> _Packing:
    """New cores are filled to `share` of their memory and input axons, for the layers to come."""
    from_later = {name: np.zeros(demand.layer.size) for name, demand in demands.items()}
    # What a layer reaches through feedback is known only once it is placed, so that is repeated.
    for _ in range(_ROUNDS):
        packing, measured = _pack_once(demands, from_later, share)
        if _holds(demands, packing, from_later, measured):
            return packing
        from_later = {name: np.maximum(from_later[name], measured[name]) for name in demands}
    raise _DeadEnd


def _pack_once(
    demands: dict[str, _Demand], assumed: dict[str, np.ndarray], share: float
) -> tuple[_Packing, dict[str, np.ndarray]]:
    packing = _Packing()
    through_feedback = {name: np.zeros_like(values) for name, values in assumed.items()}
    for name, demand in demands.items():
        demand.fan_out = assumed[name].copy()
    for position, (name, demand) in reversed(list(enumerate(demands.items()))):
        cores = packing.cores[name] = np.zeros(demand.layer.size, np.int32)
        reached = {
            bundle: np.zeros(bundle.fields[1].shape[1] + 1)
            for bundle in demand.bundles
            if bundle.first.source in demands
        }
        for core, run in _fill(demand, packing.used, share if position else 1.0):
            cores[run] = core
            for bundle, counts in reached.items():
                counts[demand.axons(bundle, run)[0]] += 1
        for bundle, counts in reached.items():
            source = str(bundle.first.source)
            fan_out = (
                through_feedback[source] if source in packing.cores else demands[source].fan_out
            )
            fan_out += counts[bundle.axon_of_source]
    return packing, through_feedback


def _fill(
    demand: _Demand, used: list[np.ndarray], share: float
) -> Iterator[tuple[int, np.ndarray]]:
    """Each core that gets a run of the layer: first those that have room left, then new ones."""
    if demand.order is None:
        demand.order = best_order(demand.layer, demand.shape, demand.bundles, demand.score)
    neurons = demand.order
    enough = _SLIVER * demand.longest_run(neurons, demand.limits, 64)[0]
    for core in reversed(range(max(len(used) - _OPEN_CORES, 0), len(used))):
        room = demand.limits - used[core]
        count, taken = demand.longest_run(neurons, room, 16) if len(neurons) else (0, room)
        # A sliver saves next to nothing, and its axons and filters use up others' room.
        if count and (count == len(neurons) or count >= enough):
            used[core] = used[core] + taken
            yield core, neurons[:count]
            neurons = neurons[count:]
    room = demand.limits.copy()
    room[[SYNAPSES, BYTES, INPUTS]] *= share
    for run, taken in demand.fewest_runs(neurons, room):
        used.append(taken)
        yield len(used) - 1, run


def _holds(
    demands: dict[str, _Demand],
    packing: _Packing,
    assumed: dict[str, np.ndarray],
    measured: dict[str, np.ndarray],
) -> bool:
    """Whether the cores still hold once the real feedback replaces the assumed."""
    used, any_demand = np.array(packing.used), next(iter(demands.values()))
    for name, cores in packing.cores.items():
        extra = np.bincount(cores, measured[name] - assumed[name], len(used))
        used += amounts(any_demand.core, outputs=extra).T
    return bool((used <= any_demand.limits).all())
