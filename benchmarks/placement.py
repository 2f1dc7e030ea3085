"""Time, memory and cores to compile and place networks of 1 million neurons and 100 million
synapses, and of ordinary sizes. Each runs in a process of its own."""

import math
import resource
import subprocess
import sys
import time
from itertools import pairwise

import numpy as np
from placement_chance import fewest_cores_by_chance

import neurocomp as nc
from neurocomp.network import Connection, Input, Output, Population
from neurocomp.neurons import lif
from neurocomp.placement.bound import fewest_cores
from neurocomp.placement.check import usage
from neurocomp.storage import sealed
from neurocomp.wiring import DENSE, Windows, Wiring

rng = np.random.default_rng(0)
Shape = tuple[int, ...]


def weights(*shape: int, fan_in: int) -> np.ndarray:
    values = rng.random(shape, np.float32)
    values -= 0.5
    values *= 4 / math.sqrt(fan_in)
    return sealed(values)


def chain(shapes: list[Shape], links: list[tuple[np.ndarray, Wiring]]) -> nc.Network:
    names, populations = [f"layer{k}" for k in range(len(shapes))], []
    for name, size in zip(names[1:], map(math.prod, shapes[1:]), strict=True):
        values = {"beta": 0.9, "threshold": 1.0}
        parameters = {key: np.full(size, value, np.float32) for key, value in values.items()}
        populations.append(Population(name, size, lif("zero", True), parameters))
    connections = (
        Connection(f"to_{target}", source, target, values, wiring=wiring)
        for (source, target), (values, wiring) in zip(pairwise(names), links, strict=True)
    )
    ends = (Input(names[0], shapes[0]),), (Output("output", names[-1], "spikes"),)
    images = {name: s for name, s in zip(names[1:], shapes[1:], strict=True) if len(s) > 1}
    return nc.Network(ends[0], tuple(populations), tuple(connections), ends[1], images or None)


def dense(*sizes: int) -> nc.Network:
    links = [(weights(b, a, fan_in=a), DENSE) for a, b in pairwise(sizes)]
    return chain([(size,) for size in sizes], links)


def convolutional(side: int, *channels: int) -> nc.Network:
    windows = Windows((side, side), (side, side), (3, 3), (1, 1), (1, 1), (1, 1))
    links = [(weights(b, a, 3, 3, fan_in=9 * a), Wiring(windows)) for a, b in pairwise(channels)]
    return chain([(count, side, side) for count in channels], links)


def sparse(size: int, layers: int, reach: int, fan_in: int = 100) -> nc.Network:
    """Each neuron listens to `fan_in` of the `reach` nearest in the layer before."""
    links, band = [], reach // fan_in
    first = np.arange(size, dtype=np.int32)[:, None] * np.int64(size - reach) // size
    for _ in range(layers):
        sources = rng.integers(0, band, (size, fan_in), np.int32)
        sources += (first + band * np.arange(fan_in)).astype(np.int32)
        wiring = Wiring(starts=np.arange(size + 1) * fan_in, sources=sealed(sources.ravel()))
        links.append((weights(size * fan_in, fan_in=fan_in), wiring))
    return chain([(size,)] * (layers + 1), links)


NETWORKS = {
    "dense 784-1000-1000-10": lambda: dense(784, 1000, 1000, 10),
    "convolutional 32x32, 2-16-32-32": lambda: convolutional(32, 2, 16, 32, 32),
    "sparse 2 x 10,000": lambda: sparse(10_000, 2, 1000),
    "random sparse 2 x 100,000": lambda: sparse(100_000, 2, 100_000),
    "convolutional 32x32, 3-64-128-128": lambda: convolutional(32, 3, 64, 128, 128),
    "dense 100-1,000,000": lambda: dense(100, 1_000_000),
    "convolutional 145x145, 4 x 12": lambda: convolutional(145, 12, 12, 12, 12, 12),
    "sparse 4 x 250,000": lambda: sparse(250_000, 4, 1000),
    "sparse 1,000,000": lambda: sparse(1_000_000, 1, 1000),
}


def measure(name: str, profile: str) -> None:
    network, start = NETWORKS[name](), time.perf_counter()
    program = nc.compile(network, profile)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    cores, bound = len(program.placement.sites), fewest_cores(program)
    used, core = usage(program)[0], program.profile.core
    axons = max(used[key].mean() / getattr(core, key) for key in ("input_axons", "output_axons"))
    print(
        f"{name:34}{profile:8}{seconds:6.1f} s {peak / 2**20:5.2f} GiB {cores:6} cores, "
        f"at least {bound} (+{cores / bound - 1:.0%}), axons {axons:.0%} used"
    )
    if name == "random sparse 2 x 100,000":
        bound = fewest_cores_by_chance(100_000, 2, 100, core.input_axons, risk=1e-9)
        print(f"    all but 1e-9 of such draws need at least {bound} (+{cores / bound - 1:.0%})")


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(*sys.argv[1:])
    else:
        for name in NETWORKS:
            for profile in ("loihi2", "loihi1"):
                subprocess.run([sys.executable, __file__, name, profile], check=True)
