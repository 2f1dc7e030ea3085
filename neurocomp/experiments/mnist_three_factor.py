"""Supervised digits with local rules, after Neftci et al. 2017: both layers learn on the chip.

Error neurons add up label minus output. Fixed random weights carry that to the hidden layer, as
the third factor of its rule, so no synapse needs another's weight.
"""

import numpy as np

import neurocomp as nc
from neurocomp.experiments import digits
from neurocomp.experiments.framework import Arm, Experiment, Figures, Options, Run

PROFILE = "loihi2"
STEPS = 16


@nc.neurons.define
def counter(n: nc.neurons.Soma, threshold: float, competes: bool = False) -> nc.expr.Expr:
    v = n.state("v")
    spike = n.wins(v + n.input) if competes else v + n.input > threshold
    n.update(v, v + n.input - threshold * spike)
    return spike


@nc.neurons.define
def accumulator(n: nc.neurons.Soma) -> None:
    total = n.state("total", limits=(-1, 1))
    n.update(total, total + n.input / STEPS)


@nc.rules.define
def error_driven(
    s: nc.rules.Synapse, rate: float, gated: bool, bounds: tuple[float, float] = (-1, 1)
) -> nc.expr.Expr:
    x, y = (s.trace(spikes, limits=(0, STEPS)) for spikes in (s.pre, s.post))
    error = s.factor("schedule", limits=(0, 1)) * s.factor("error", per_neuron=True)
    # A neuron that never fires, or always does, would not change its count.
    gate = (y > 0.5) & (y < STEPS - 0.5) if gated else 1
    return s.every(STEPS) * x * (rate * gate * error)


def network(pixels: int, cells: int, is_deep: bool, rng: np.random.Generator) -> nc.Network:
    circuit, same = nc.Circuit(), np.eye(digits.CLASSES)
    image, label = circuit.input("pixels", pixels), circuit.input("label", digits.CLASSES)
    hidden = circuit.population("hidden", cells, counter(16 if pixels > 64 else 4))
    output = circuit.population("output", digits.CLASSES, counter(8, competes=True))
    error = circuit.population("error", digits.CLASSES, accumulator())
    circuit.connect(label, error, same)
    circuit.connect(output, error, -same)
    circuit.connect(
        hidden,
        output,
        np.zeros((digits.CLASSES, cells)),
        rule=error_driven(1 / 256, False),
        factors={"error": error},
    )
    weights = rng.uniform(-0.5, 0.5, (cells, pixels))
    feedback = circuit.population("feedback", cells, nc.neurons.linear())
    circuit.connect(error, feedback, rng.choice([-1.0, 1.0], (cells, digits.CLASSES)))
    rule, factors = (error_driven(1 / 512, True), {"error": feedback}) if is_deep else (None, None)
    circuit.connect(image, hidden, weights, name="fields", rule=rule, factors=factors)
    circuit.output(output)
    return circuit.build()


def run_once(arm: Arm, rng: np.random.Generator, options: Options) -> Run:
    training, test = digits.load(options.data, options.full)
    cells, epochs = (512, 6) if options.data else (128, 20)
    cells, classes = options.cells or cells, np.eye(digits.CLASSES, dtype=np.uint8)

    def held(values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values, (STEPS, *values.shape))

    def lesson(chosen: np.ndarray, done: int) -> dict[str, object]:
        """The learning rate falls to zero over the whole training."""
        rates = 1 - (done + np.arange(len(chosen))[:, None]) / (epochs * len(training.labels))
        spikes, labels = training.spikes(chosen, STEPS, rng), classes[training.labels[chosen]]
        return {"pixels": spikes, "label": held(labels), "schedule": held(rates)}

    start = network(training.images.shape[1], cells, arm != "control", rng)
    model = start if arm == "float" else nc.compile(start, PROFILE, lesson(np.arange(1000), 0))
    runner, done = nc.Runner(model, learn=True, seed=int(rng.integers(2**32))), 0
    for chosen in training.batches(rng, epochs):
        runner.present(lesson(chosen, done), True, options.progress)
        done += len(chosen)
    everything = np.arange(len(test.labels))
    x = {
        "pixels": test.spikes(everything, STEPS, rng),
        "label": held(np.zeros((len(everything), digits.CLASSES))),
    }
    answers = nc.run(runner.model, x, summed=True).output[0].argmax(axis=1)
    changes = runner.weights["fields"] - nc.Runner(model).weights["fields"]
    return Run(
        {"accuracy": float((answers == test.labels).mean()), "cells": cells},
        nc.data.mosaic(changes),
    )


def least(options: Options) -> Figures:
    return {"accuracy": (0.97 if options.full else 0.93) if options.data else 0.9}


EXPERIMENT = Experiment(
    "mnist-three-factor",
    "digits",
    PROFILE,
    "encodes images as spikes, and sends the labels and a falling learning rate as inputs",
    run_once,
    least,
)
