"""How often the search settles whether a random network fits a system that has fewer cores than
the packer takes, but no fewer than the lower bound.

Arguments: the cases of each family, the seconds for each, and the families.
"""

import math
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np
import placement as networks

import neurocomp as nc
from neurocomp.placement import place
from neurocomp.placement.bound import fewest_cores
from neurocomp.placement.check import usage
from neurocomp.placement.packing import pack
from neurocomp.placement.storages import usual_storages
from neurocomp.program import Program

SCALED = "neurons", "synapse_bytes", "total_bytes", "input_axons", "output_axons"


def pruned(sizes: np.ndarray, share: float, rng: np.random.Generator) -> nc.Network:
    network = networks.dense(*map(int, sizes))
    kept = (c.weights * (rng.random(c.weights.shape) < share) for c in network.connections)
    connections = (replace(c, weights=w) for c, w in zip(network.connections, kept, strict=True))
    return replace(network, connections=tuple(connections))


def draw(family: str, rng: np.random.Generator) -> Program:
    """On a chip with some limits scaled down, so that the network takes 2 to 30 cores by them."""
    networks.rng, layers = rng, rng.integers(3, 6)
    if family == "loihi":
        sizes = np.geomspace(100, 2500, 99).astype(int)
        network = networks.dense(*map(int, rng.choice(sizes, layers)))
        return nc.compile(network, str(rng.choice(["loihi1", "loihi2"])))
    if family == "tiny":
        network = pruned(rng.integers(3, 9, layers), rng.uniform(0.4, 1.2), rng)
    elif family == "dense":
        network = networks.dense(*map(int, rng.integers(20, 400, layers)))
    elif family == "pruned":
        network = pruned(rng.integers(20, 200, layers), rng.uniform(0.03, 0.3), rng)
    else:
        network = networks.convolutional(int(rng.integers(5, 13)), *map(int, rng.integers(1, 9, 3)))
    program, cores = nc.compile(network), rng.uniform(2, 6 if family == "tiny" else 30)
    used = usage(program)[0]
    limits = {
        f"core.{key}": math.ceil(
            used[key].sum() * rng.uniform(1, 2) / cores ** (1 - 0.6 * ("axons" in key))
        )
        for key in SCALED
        if rng.random() < 0.6
    }
    return replace(program, profile=program.profile.changed(limits))


def packed_cores(program: Program) -> int | None:
    packings = (pack(program, storage) for storage in usual_storages(program))
    return min((int(cores.max()) + 1 for cores in packings if cores is not None), default=None)


def on_system(program: Program, cores: int) -> Program:
    sizes = {"system.chips": 1, "system.cores_per_chip": cores}
    return replace(program, profile=program.profile.changed(sizes), placement=None)


def cases(family: str) -> Iterator[tuple[int, Program, int, int]]:
    """The seed, the program on its system, the bound and the packer's cores."""
    for seed in count():
        rng = np.random.default_rng(seed)
        program = draw(family, rng)
        if (packed := packed_cores(program)) and (bound := fewest_cores(program)) < packed:
            yield seed, on_system(program, int(rng.integers(bound, packed))), bound, packed


def outcome(program: Program) -> str:
    try:
        place(program)
    except nc.NeurocompError as error:
        return "open" if "open question" in str(error) else "disproved"
    return "placed"


def measure(family: str, trials: int) -> None:
    outcomes, times, drawn = Counter[str](), [], 0
    for _, (seed, program, bound, packed) in zip(range(trials), cases(family), strict=False):
        start, drawn = time.perf_counter(), seed + 1
        outcomes[result := outcome(program)] += 1
        times.append(time.perf_counter() - start)
        if result == "open":
            print(
                f"    seed {seed}: {program.profile.system.cores_per_chip} of {bound} to {packed}"
            )
    print(f"{family}: {trials} of {drawn} drawn; {dict(outcomes)}; median {np.median(times):.2f} s")


if __name__ == "__main__":
    trials, os.environ["NEUROCOMP_PLACEMENT_SECONDS"] = sys.argv[1:3] or ("20", "3")
    for family in sys.argv[3:] or ["tiny", "loihi", "dense", "pruned", "convolutional"]:
        measure(family, int(trials))
