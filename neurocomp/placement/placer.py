"""The placement pass."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from neurocomp.errors import UnsupportedError
from neurocomp.placement.check import axons, check_placement
from neurocomp.placement.model import bundles_by_layer, choose_storage, tile_coordinates
from neurocomp.placement.packing import LayerDemand, Packing, pack
from neurocomp.program import Placement, Program, Synapses
from neurocomp.program.parts import Storage
from neurocomp.storage import frozen

# Of a core's memory and input axons, for a layer that others may join. Small networks try each.
_SHARES = (1.0, 0.98, 0.95, 0.85, 0.7)
_MOST_REPACKED, _MOST_SWAPPED = 512, 128  # cores


def place(program: Program) -> Program:
    system = program.profile.system
    assert system
    available, problems = system.chips * system.cores_per_chip, []
    for storage in _storages(program):
        try:
            packing = _fewest_cores(program, storage)
        except UnsupportedError as error:
            problems.append(str(error))
            continue
        if (count := len(packing.used)) <= available:
            break
        problems.append(
            f"it needs {count:,} cores; the system has {available:,} (system.chips). Use fewer "
            "neurons, or fewer or narrower weights."
        )
    else:
        raise UnsupportedError(f"cannot run on {program.profile.name}\n  {problems[0]}")
    # Numbered from the input on, which is where a system's host is.
    cores = {x.name: frozen(count - 1 - packing.cores[x.name], np.int32) for x in program.layers}
    placed = program.with_placement(Placement(cores, frozen(np.arange(count)), storage))
    if 2 * system.cores_per_tile < count <= _MOST_SWAPPED:
        placed = _shorten_traffic(placed)
    check_placement(placed)
    return placed


def _storages(program: Program) -> Iterator[tuple[Storage, ...]]:
    """The one with the fewest bits, then one that saves axons by leaving out zeros."""
    cheapest = tuple(choose_storage(program, synapses) for synapses in program.synapses)
    yield cheapest
    without_zeros: tuple[Storage, ...] = tuple(
        "sparse" if kind == "dense" and not s.rule and _has_gaps(program, s) else kind
        for s, kind in zip(program.synapses, cheapest, strict=True)
    )
    if without_zeros != cheapest:
        yield without_zeros


def _has_gaps(program: Program, synapses: Synapses) -> bool:
    return program.wiring(synapses).kind == "sparse" or not synapses.mantissas.all()


def _fewest_cores(program: Program, storage: tuple[Storage, ...]) -> Packing:
    bundles = bundles_by_layer(program, storage)
    demands = {x.name: LayerDemand(program, x, bundles[x.name]) for x in program.layers}
    best = pack(demands, _SHARES[0])
    for share in _SHARES[1:]:
        needed = np.ceil(np.sum(best.used, axis=0) / next(iter(demands.values())).limits).max()
        if needed < len(best.used) <= _MOST_REPACKED and len(demands) > 1:
            try:
                best = min(best, pack(demands, share), key=lambda packing: len(packing.used))
            except UnsupportedError:  # more cores for one layer left another short of axons
                break
    return best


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
    assert program.placement and program.profile.system
    sites, messages = program.placement.sites.copy(), traffic(program)
    messages = messages + messages.T
    np.fill_diagonal(messages, 0)
    tiles = tile_coordinates(sites, program.profile.system)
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
