"""What a program takes of a core: the one description that placing, checking and costs share."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from neurocomp.profile import CoreLimits, System
from neurocomp.program import Layer, Program, Synapses
from neurocomp.program.parts import Storage
from neurocomp.rules.engine import EngineRule
from neurocomp.rules.imported import ImportedRule

# The keys of a profile's [core] that limit something, in the order of every table of usage.
RESOURCES = (
    "neurons",
    "synapse_bytes",
    "total_bytes",
    "input_axons",
    "output_axons",
    "accumulators",
    "neuron_settings",
)
NEURONS, SYNAPSES, BYTES, INPUTS, OUTPUTS, ACCUMULATORS, SETTINGS = range(len(RESOURCES))


def limits_of(core: CoreLimits) -> np.ndarray:
    return np.array([getattr(core, key) for key in RESOURCES], float)


def amounts(
    core: CoreLimits,
    neurons: Any = 0,
    weights: Any = 0,
    states: Any = 0,
    inputs: Any = 0,
    outputs: Any = 0,
    sums: Any = 0,
    settings: Any = 0,
) -> np.ndarray:
    """[resource, ...]. `weights` and `states` are bytes."""
    total = weights + states + core.axon_bytes * (inputs + outputs)
    rows = neurons, weights, total, inputs, outputs, sums, settings
    table = np.empty((len(rows), *np.shape(total)))
    for resource, row in enumerate(rows):
        table[resource] = row
    return table


def incidence(owners: np.ndarray, things: np.ndarray, shape: tuple[int, int]) -> Any:
    """The sparse matrix that says who has which thing. -1 is no thing."""
    kept = things >= 0
    places = owners[kept].astype(np.int32), things[kept].astype(np.int32)
    return sparse.csr_array((np.ones(kept.sum(), bool), places), shape)


def system_of(program: Program) -> System:
    assert program.profile.system
    return program.profile.system


def available_cores(program: Program) -> int:
    return system_of(program).chips * system_of(program).cores_per_chip


def core_of(program: Program) -> CoreLimits:
    assert program.profile.core
    return program.profile.core


def synapse_bits(program: Program, synapses: Synapses, storage: Storage) -> int:
    """A sparse synapse also names its neuron."""
    index = math.ceil(math.log2(core_of(program).neurons)) * (storage == "sparse")
    weight = program.profile.of(synapses.target).synapse.weight_bits
    delay = 0 if synapses.delays is None else synapses.delay.bit_length()
    return weight + index + delay + learning_bits(synapses, "synapse")


def learning_bits(synapses: Synapses, side: str) -> int:
    """Of a rule's variables, for each synapse, axon or neuron. Each takes whole bytes."""
    if not (rule := synapses.rule):
        return 0
    if isinstance(rule, EngineRule):
        return 8 * (sum(t.side == side for t in rule.traces) + (side == "synapse" and rule.tag > 0))
    if isinstance(rule, ImportedRule):
        return 8 * (sum(t.side == side for t in rule.traces) + (side == "synapse") * len(rule.tags))
    words = (variable.symbol.range for variable in rule.plasticity.on(side))
    return sum(8 * math.ceil(int(word.high - word.low).bit_length() / 8) for word in words)


@dataclass(eq=False)
class Bundle:
    """Synapses that share their input axons.

    Ports that read the same axons have the same field: all of a dense layer's, or those at one
    place of a convolution. So no convolution is ever written out.
    """

    program: Program
    parts: list[tuple[Synapses, Storage]]

    @property
    def first(self) -> Synapses:
        return self.parts[0][0]

    @property
    def is_sparse(self) -> bool:
        return all(storage == "sparse" for _, storage in self.parts)

    @cached_property
    def fields(self) -> tuple[np.ndarray, Any]:
        """Each port's field or -1, and a sparse matrix with the axons of each field."""
        synapses = self.first
        wiring, mantissas = self.program.wiring(synapses), synapses.mantissas
        ports, sources = self.program.layer(synapses.target).ports, self.program.sources(synapses)
        if wiring.starts is not None and self.is_sparse:
            entries = np.ones(mantissas.size, bool), wiring.sources, _narrow(wiring.starts)
            return np.arange(ports), sparse.csr_array(entries, (ports, sources))
        if wiring.starts is not None:
            return np.zeros(ports, int), sparse.csr_array(np.ones((1, sources), bool))
        outputs, lines = wiring.core_shape(mantissas)
        rows = np.arange(ports) if wiring.rows is None else wiring.rows
        if windows := wiring.windows:
            places, fan_in = math.prod(windows.output), mantissas.shape[1]
            members = windows.members(fan_in * wiring.groups).astype(np.int32)
            grouped = members.reshape(len(members), wiring.groups, fan_in, places)
            by_field = grouped.transpose(1, 3, 2, 0).reshape(wiring.groups * places, -1)
            starts = np.append(0, np.cumsum((by_field >= 0).sum(axis=1)))
            entries = np.ones(starts[-1], bool), by_field[by_field >= 0], _narrow(starts)
            field = rows // (outputs // wiring.groups) * places + rows % places
            return np.where(rows < 0, -1, field), sparse.csr_array(entries, (len(by_field), lines))
        if self.is_sparse:
            return rows, sparse.csr_array(
                np.any([part.mantissas for part, _ in self.parts], axis=0)
            )
        return np.minimum(rows, 0), sparse.csr_array(np.ones((1, lines), bool))

    @cached_property
    def axon_of_source(self) -> np.ndarray:
        lines = self.program.wiring(self.first).lines
        return np.arange(self.program.sources(self.first)) if lines is None else lines

    @cached_property
    def filters(self) -> np.ndarray:
        return self.program.wiring(self.first).filters(self.first.mantissas)

    def _stored(self, synapses: Synapses, storage: Storage) -> np.ndarray:
        """For each port, how many synapses its filter has in memory."""
        wiring, mantissas = self.program.wiring(synapses), synapses.mantissas
        if wiring.starts is not None:
            counts = np.diff(wiring.starts)
            return (
                counts
                if storage == "sparse"
                else np.full_like(counts, self.program.sources(synapses))
            )
        flat = mantissas.reshape(len(mantissas), -1)
        counts = (
            np.count_nonzero(flat, axis=1)
            if storage == "sparse"
            else np.full(len(flat), flat.shape[1])
        )
        return np.append(counts, 0)[self.filters]

    @cached_property
    def bytes_by_port(self) -> tuple[np.ndarray, np.ndarray]:
        """What each port takes by itself, and what its filter takes once on a core."""
        own, shared = np.zeros((2, self.program.layer(self.first.target).ports))
        for synapses, storage in self.parts:
            size = (
                self._stored(synapses, storage) * synapse_bits(self.program, synapses, storage) / 8
            )
            own, shared = (own, shared + size) if storage == "shared" else (own + size, shared)
        return own + self._trace_bytes("post"), shared

    @property
    def bytes_by_axon(self) -> int:
        return self._trace_bytes("pre")

    def _trace_bytes(self, side: str) -> int:
        return sum(learning_bits(synapses, side) for synapses, _ in self.parts) // 8


def _narrow(starts: np.ndarray) -> np.ndarray:
    """scipy would otherwise widen every index to match."""
    return starts.astype(np.int32) if starts[-1] < 2**31 else starts


def bundles_by_layer(program: Program, storage: tuple[Storage, ...]) -> dict[str, list[Bundle]]:
    bundles: dict[tuple[Any, ...], Bundle] = {}
    for synapses, kind in zip(program.synapses, storage, strict=True):
        key = synapses.target, synapses.connection, synapses.source, synapses.plane
        bundles.setdefault(key, Bundle(program, [])).parts.append((synapses, kind))
    by_layer: dict[str, list[Bundle]] = {layer.name: [] for layer in program.layers}
    for bundle in bundles.values():
        by_layer[bundle.first.target].append(bundle)
    return by_layer


def accumulators(layer: Layer, bundles: list[Bundle]) -> int:
    """Of one neuron: one for each dendrite or receptor and step of delay. A bias can wait at its
    source."""
    delays = (bundle.first.delay for bundle in bundles if bundle.first.source is not None)
    return layer.dendrites * len(layer.neuron.inputs) * (1 + max([0, *delays]))


def neuron_bytes(program: Program, layer: Layer, bundles: list[Bundle]) -> float:
    """Its state and accumulators, and the constants that it does not share with its layer."""
    limits = program.profile.of(layer.name)
    words = len(layer.neuron.states) + sum(bool(np.ptp(v)) for v in layer.parameters.values())
    sums = accumulators(layer, bundles) * limits.synapse.accumulator_bits
    return (words * limits.neuron.state_bits + sums) / 8


def setting_of_neuron(layer: Layer) -> np.ndarray:
    settings = np.zeros(layer.size, int)
    for number, group in enumerate(layer.groups):
        settings[group] = number
    return settings


def count_chips(sites: np.ndarray, system: System) -> int:
    return len(np.unique(sites // system.cores_per_chip))


def tile_coordinates(sites: np.ndarray, system: System) -> np.ndarray:
    """[sites, 2]. Chips lie in a row, and tiles are counted along a snake, so that neighbours in
    number are neighbours on the mesh."""
    chip, core = np.divmod(sites, system.cores_per_chip)
    row, column = np.divmod(core // system.cores_per_tile, system.tiles_per_row)
    rows = -(-system.cores_per_chip // (system.cores_per_tile * system.tiles_per_row))
    column = np.where(row % 2, system.tiles_per_row - 1 - column, column)
    return np.stack([chip * rows + row, column], axis=1)
