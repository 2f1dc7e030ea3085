"""Four patterns on a sensor. Early on, most of each moves to channels that were quiet before.

The few channels that stay still make the right neuron fire now and then, and a rule does the rest.
"""

import numpy as np

import neurocomp as nc

CLASSES, CHANNELS, WIDTH, MOVED = 4, 96, 12, 8
STEPS, SAMPLES, DRIFT = 40, 240, 8  # the last is the first sample that has drifted
ACTIVE, QUIET = 0.1, 0.004  # spikes a step


def channels(shift: int) -> np.ndarray:
    """[class, channel]: whether the channel is part of the pattern."""
    offset = np.arange(CHANNELS) - np.arange(CLASSES)[:, None] * (CHANNELS // CLASSES) - shift
    return (offset >= 0) & (offset < WIDTH)


@nc.rules.define
def follow(s: nc.rules.Synapse, rate: float, offset: float, bounds: tuple[float, float]):
    """At each post spike, inputs that fired lately grow stronger and all the others weaker."""
    return rate * s.post * s.trace(s.pre, tau=5) - rate * offset * s.post


def build() -> nc.Network:
    circuit = nc.Circuit()
    cells = circuit.population("cells", CLASSES, nc.neurons.leaky(beta=0.8, threshold=4.0))
    rule = follow(rate=0.07, offset=0.25, bounds=(0, 1))
    sensor = circuit.input("sensor", CHANNELS)
    circuit.connect(sensor, cells, channels(0).astype(float), name="weights", rule=rule)
    return circuit.build()


def labels() -> np.ndarray:
    return np.arange(SAMPLES) % CLASSES


def stream() -> np.ndarray:
    has_drifted = np.arange(SAMPLES)[:, None] >= DRIFT
    patterns = np.where(has_drifted, channels(MOVED)[labels()], channels(0)[labels()])
    chance = np.random.default_rng(0).random((STEPS, SAMPLES, CHANNELS))
    return chance < np.where(patterns, ACTIVE, QUIET)


def is_right(result: nc.Result) -> np.ndarray:
    """For each sample, whether its own neuron fired more than any other."""
    counts, own = result.output.sum(axis=0), np.eye(CLASSES, dtype=bool)[labels()]
    return counts[own] > np.where(own, 0, counts).max(axis=1)


def check(program: nc.Program, result: nc.Result) -> dict[str, float]:
    learning, frozen = is_right(result), is_right(nc.run(program, stream()))
    return {
        "accuracy before the drift": learning[:DRIFT].mean(),
        "just after it": learning[DRIFT : DRIFT + 20].mean(),
        "at the end": learning[-40:].mean(),
        "at the end without learning": frozen[-40:].mean(),
        "passed": learning[-40:].mean() > 0.9 and frozen[-40:].mean() < 0.6,
    }
