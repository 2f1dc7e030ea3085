"""Unsupervised digits, after Diehl and Cook 2015: cells race to fire, and the winner learns.

A cell's voltage and the traces of its inputs add up the same spikes. So when it fires, its weights
times the traces equal the threshold, and moving the weights toward the traces leaves every cell
with the same norm. No host has to normalise them.
"""

import math

import numpy as np

import neurocomp as nc
from neurocomp.experiments import digits
from neurocomp.experiments.framework import Arm, Experiment, Figures, Options, Run

PROFILE = "loihi2"
STEPS = 32
WINS_PER_CELL = 75  # at the least, over the whole training


@nc.neurons.define
def racer(n: nc.neurons.Soma, threshold: float) -> nc.expr.Expr:
    v, silenced = n.state("v", limits=(0, 2 * threshold)), n.state("silenced", limits=(0, 1))
    charged = n.update(v, v + n.input)
    is_free = n.update(silenced, nc.expr.maximum(silenced, n.input < 0)) < 0.5
    return n.wins(charged) & (charged > threshold) & is_free


@nc.rules.define
def toward_trace(
    s: nc.rules.Synapse, rate: float, bounds: tuple[float, float] = (0, 1)
) -> nc.expr.Expr:
    x = s.trace(s.pre / 16, limits=(0, 1))
    return rate * s.post * (x - s.w)


def network(pixels: int, cells: int, rng: np.random.Generator) -> nc.Network:
    circuit, threshold = nc.Circuit(), 512 if pixels > 64 else 192
    layer = circuit.population("cells", cells, racer(threshold))
    # Weights start high, so that a cell which has never won wins next.
    weights, rule = rng.uniform(0.8, 1, (cells, pixels)), toward_trace(1 / 8)
    circuit.connect(circuit.input("pixels", pixels), layer, weights, name="fields", rule=rule)
    circuit.connect(layer, layer, np.full((cells, cells), -threshold), delay=1)
    return circuit.build()


def cells_of(options: Options) -> int:
    return options.cells or (400 if options.data else 100)


def run_once(arm: Arm, rng: np.random.Generator, options: Options) -> Run:
    (training, test), cells = digits.load(options.data, options.full), cells_of(options)
    start = network(training.images.shape[1], cells, rng)
    model = (
        start
        if arm == "float"
        else nc.compile(start, PROFILE, training.spikes(np.arange(200), STEPS, rng))
    )
    runner = nc.Runner(model, learn=True, seed=int(rng.integers(2**32)))

    def counts(data: digits.Digits, chosen: np.ndarray) -> np.ndarray:
        return runner.present(data.spikes(chosen, STEPS, rng), True, options.progress).output[0]

    epochs = math.ceil(WINS_PER_CELL * cells / len(training.labels))
    for chosen in () if arm == "control" else training.batches(rng, epochs):
        counts(training, chosen)
    runner.learn = False
    classes = np.eye(digits.CLASSES, dtype=np.float32)
    wins = sum(
        counts(training, chosen).T @ classes[training.labels[chosen]]
        for chosen in training.batches()
    )
    votes = np.concatenate(
        [counts(test, chosen) @ classes[np.argmax(wins, axis=1)] for chosen in test.batches()]
    )
    is_right = (votes.argmax(axis=1) == test.labels) & votes.any(axis=1)
    return Run(
        {"accuracy": float(is_right.mean()), "cells": cells},
        nc.data.mosaic(runner.weights["fields"]),
    )


def least(options: Options) -> Figures:
    is_whole = options.data and options.full
    return {"accuracy": (0.94 if cells_of(options) >= 1600 else 0.9) if is_whole else 0.85}


EXPERIMENT = Experiment(
    "mnist-stdp",
    "digits",
    PROFILE,
    "encodes images as spikes, and after training labels each cell from the training set",
    run_once,
    least,
)
