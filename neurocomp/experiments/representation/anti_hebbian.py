"""Földiák's bars: Hebbian cells that learn to inhibit each other find independent features.

The cells settle under their lateral inhibition, and those that end up active fire once. Then
weights move toward the input, inhibition grows between cells that fired together, and thresholds
hold each cell to its share.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

import neurocomp as nc
from neurocomp.experiments import Experiment, Run, Trial, at_least, show_fields
from neurocomp.experiments.representation.clustering import toward_input

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SIDE, CELLS = 8, 16
CHANCE = 1 / 8  # of each bar, and the share of patterns for which a cell should fire
ALPHA, BETA, GAMMA = 0.1, 0.02, 0.02  # the rates of inhibition, weights and thresholds
GAIN = 10
STEPS, STEP = 12, 0.35  # of settling; a step is that share of the time constant
STRONGEST = 8.0  # inhibition
BARS = np.vstack([np.eye(SIDE).repeat(SIDE, axis=1), np.tile(np.eye(SIDE), SIDE)])


@nc.neurons.define
def settling(n: nc.neurons.Soma) -> nc.expr.Expr:
    y = n.state("y", limits=(0, 1))
    threshold = n.state("threshold", limits=(0, 16), slow=True, start=2.5)
    drive = nc.expr.clip(GAIN * (n.input + n.receptor("lateral") - threshold), -5, 5)
    n.membrane = settled = n.update(y, y + STEP * (nc.expr.sigmoid(drive) - y))
    is_last = n.receptor("pulse") > 0.5
    fires = is_last & (settled > 0.5)
    n.update(threshold, threshold + GAMMA * is_last * (fires - CHANCE))
    return fires


@nc.rules.define
def decorrelating(
    s: nc.rules.Synapse, rate: float, bounds: tuple[float, float] = (-STRONGEST, 0)
) -> nc.expr.Expr:
    return -rate * s.every(STEPS) * (s.post * (s.pre_activity > 0.5) - CHANCE**2)


def network(is_inhibited: bool, rng: np.random.Generator) -> nc.Network:
    from scipy import sparse

    circuit, start = nc.Circuit(), rng.random((CELLS, SIDE**2))
    start /= np.linalg.norm(start, axis=1, keepdims=True)
    cells = circuit.population("cells", CELLS, settling())
    circuit.connect(circuit.input("x", SIDE**2), cells, start, name="q", rule=toward_input(BETA))
    circuit.connect(circuit.input("pulse", 1), cells, np.ones((CELLS, 1)), receptor="pulse")
    others = sparse.csr_array(1e-6 * (np.eye(CELLS) - 1))  # a sparse zero would be no synapse
    rule = decorrelating(ALPHA) if is_inhibited else None
    circuit.connect(cells, cells, others, delay=1, rule=rule, signal="membrane", receptor="lateral")
    return circuit.build()


def patterns(count: int, rng: np.random.Generator) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The inputs, and which bars each holds."""
    is_present = rng.random((count, len(BARS))) < CHANCE
    pulse = np.zeros((STEPS, count, 1), bool)
    pulse[-1] = True
    x = np.broadcast_to(is_present @ BARS > 0, (STEPS, count, SIDE**2))
    return {"x": x, "pulse": pulse}, is_present


def correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of each row with each; 0 for one that is constant."""
    a, b = (rows - rows.mean(axis=1, keepdims=True) for rows in (first, second))
    return nc.measures.cosine(a[:, None], b)


def run_once(trial: Trial) -> Run:
    rng = trial.rng
    model = trial.compile(network(not trial.is_control, rng))
    result = trial.run(model, patterns(trial.size(4000, 16_000), rng)[0], learn=True, summed=True)
    unseen, is_present = patterns(500, rng)
    fired = trial.run(result.model, unseen).output[-1]
    likeness = correlations(BARS, result.weights["q"])
    detection = correlations(is_present.T, fired.T)
    order = likeness.argmax(axis=0).argsort()

    def draw(fields: Axes, matrix: Axes) -> None:
        show_fields(fields, result.weights["q"][order], "feedforward weights")
        image = matrix.imshow(detection[:, order], "RdBu_r", vmin=-1, vmax=1)
        matrix.figure.colorbar(image, label="correlation on new patterns", shrink=0.8)
        matrix.set(xlabel="cell", ylabel="bar", xticks=[0, 5, 10, 15], yticks=[0, 5, 10, 15])

    figures = {
        "bars found": np.sum(likeness.max(axis=1) >= 0.9),
        "correlation of a bar with its cell": detection.max(axis=1).mean(),
    }
    return Run(figures, draw)


EXPERIMENT = Experiment(
    name="anti-hebbian",
    title="Anti-Hebbian decorrelation",
    paper="Földiák 1990",
    published="Shown random overlays of 16 bars, each of 16 cells comes to detect one.",
    differences="Settling takes 12 coarse steps. Thresholds start near their balance, in place of "
    "a first phase in which only they adapt. A bar is found if a cell's weights correlate with it "
    "by 0.9. The other bars leave a uniform background, which holds even a perfect cell's plain "
    "cosine near 0.85.",
    control="no lateral learning",
    host="marks the last step of each pattern",
    profile="loihi2",
    criterion={"bars found": at_least(14), "correlation of a bar with its cell": at_least(0.8)},
    run_once=run_once,
)
