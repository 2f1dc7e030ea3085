"""The two workloads, and how each side times and reports them. Needs only numpy."""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

BETA = 0.9
REPEATS = 7

W_MAX = 0.04
A_PLUS, A_MINUS = 0.01 * W_MAX, 0.0105 * W_MAX
TAU = 20


@dataclass(frozen=True)
class Workload:
    """Layers of LIF neurons that reset to zero, which every peer has built in."""

    weights: list[np.ndarray]
    threshold: float
    spikes: np.ndarray  # [steps, samples, inputs], float32 as snntorch takes them


def inference() -> Workload:
    rng = np.random.default_rng(0)
    weights = [rng.normal(0.001, 0.04, (512, 784)), rng.normal(0.003, 0.05, (10, 512))]
    spikes = rng.random((100, 1000, 784), np.float32) < 0.064
    return Workload([w.astype(np.float32) for w in weights], 1.0, spikes.astype(np.float32))


def learning() -> Workload:
    """About 7 presynaptic and 3 postsynaptic spikes a step."""
    rng = np.random.default_rng(0)
    weights = rng.uniform(0, W_MAX, (400, 784)).astype(np.float32)
    spikes = rng.random((20_000, 1, 784), np.float32) < 0.009
    return Workload([weights], 1.71, spikes.astype(np.float32))


def timed(work: Callable[[], Any], repeats: int = REPEATS) -> tuple[list[float], Any]:
    """Seconds for each warm call, and the result of the first call, which is not timed."""
    result, seconds = work(), []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return seconds, result


def report(setting: str, seconds: list[float], steps: int, samples: int, spikes: float) -> None:
    """`spikes` is the output's count over the workload's first `steps` and `samples`."""
    rates = sorted(steps * samples / s for s in seconds)
    row = {"setting": setting, "rates": rates, "steps": steps, "samples": samples}
    print(json.dumps(row | {"spikes": float(spikes)}), flush=True)


def main(**sides: Callable[[Workload], None]) -> None:
    name = sys.argv[1]
    sides[name]({"inference": inference, "learning": learning}[name]())
