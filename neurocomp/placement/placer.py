"""The placement pass."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from neurocomp.placement.check import axons, check_placement
from neurocomp.placement.model import available_cores, system_of, tile_coordinates
from neurocomp.placement.packing import pack
from neurocomp.placement.storages import Storages, usual_storages
from neurocomp.program import Placement, Program
from neurocomp.storage import frozen

_MOST_SWAPPED = 128  # cores


def place(program: Program) -> Program:
    storage, cores = _fit(program)
    count, ends = cores.max() + 1, np.cumsum([layer.size for layer in program.layers])
    by_layer = {
        layer.name: frozen(part, np.int32)
        for layer, part in zip(program.layers, np.split(cores, ends[:-1]), strict=True)
    }
    placed = program.with_placement(Placement(by_layer, frozen(np.arange(count)), storage))
    if 2 * system_of(program).cores_per_tile < count <= _MOST_SWAPPED:
        placed = _shorten_traffic(placed)
    check_placement(placed)
    return placed


def _fit(program: Program) -> tuple[Storages, np.ndarray]:
    packings = {}
    for storage in usual_storages(program):
        cores = packings[storage] = pack(program, storage)
        if cores is not None and cores.max() < available_cores(program):
            return storage, cores
    from neurocomp.placement.search import Search  # scipy's solvers are slow to import

    return Search(program, packings).run()


def traffic(program: Program) -> np.ndarray:
    """[to, from]: the messages between cores, if every neuron fired once."""
    assert program.placement
    cores, count = program.placement.cores, len(program.placement.sites)
    messages = np.zeros((count, count))
    for bundle, _, reach in axons(program):
        if (source := bundle.first.source) in cores:
            kept = bundle.axon_of_source >= 0
            entries = np.ones(kept.sum()), (bundle.axon_of_source[kept], cores[source][kept])
            messages += (reach @ sparse.csr_array(entries, (reach.shape[1], count))).toarray()
    return messages


def _shorten_traffic(program: Program) -> Program:
    """Swaps cores while that saves hops."""
    assert program.placement
    sites, messages = program.placement.sites.copy(), traffic(program)
    messages = messages + messages.T
    np.fill_diagonal(messages, 0)
    tiles = tile_coordinates(sites, system_of(program))
    hops = np.abs(tiles[:, None] - tiles).sum(axis=2).astype(float)
    for _ in range(4 * len(sites)):
        distance = hops[np.ix_(sites, sites)]
        elsewhere = messages @ distance  # [core, whose site]: its hops if it stood there
        moved = elsewhere - np.diag(elsewhere)[:, None]
        change = moved + moved.T + 2 * messages * distance
        a, b = np.unravel_index(change.argmin(), change.shape)
        if change[a, b] > -0.5:
            break
        sites[[a, b]] = sites[[b, a]]
    return program.with_placement(replace(program.placement, sites=frozen(sites)))
