"""Kohonen's map: the nearest cell wins, and it and its neighbours move toward the input.

One sheet unfolds over a square. Another also gets orientation and eye, and folds those into its
two dimensions as pinwheels and stripes.

Each weight is a synapse from a tonic input. It shares a receptor with a fixed, inhibitory synapse
from its feature, so the cell receives their difference, and distances need no normalisation.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

import neurocomp as nc
from neurocomp.experiments import Experiment, Run, Trial, at_least

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SQUARE_SIDE = 10
HELD = 2  # steps: one to find the winner, and one for its excitation to arrive
TUNING, OCULARITY = 4.0, 2.7  # of the cortex's stimuli, in distances between cells
NARROWEST = 0.2  # a width that leaves the next cell nothing


@nc.neurons.define
def matcher(n: nc.neurons.Soma, features: int, reach: float) -> nc.expr.Expr:
    differences = [nc.expr.clip(n.receptor(f"feature{k}"), -1, 1) for k in range(features)]
    mismatch = n.update(n.state("mismatch", limits=(0, features)), sum(d * d for d in differences))
    # The winner's excitation falls linearly to zero at `reach`; the cell makes a Gaussian of that.
    widths = nc.expr.clip(reach * (1 - n.input) * n.receptor("sharpness"), 0, 3)
    n.membrane = nc.expr.exp(-widths * widths / 2) * (widths < 2.9)
    return n.wins(-mismatch)


@nc.rules.define
def toward_feature(s: nc.rules.Synapse, bounds: tuple[float, float] = (0, 1)) -> nc.expr.Expr:
    rate, feature = s.factor("rate", limits=(0, 1)), s.factor("feature", limits=(0, 1))
    return s.every(HELD) * rate * s.voltage * (feature - s.w)


def places(side: int) -> np.ndarray:
    return np.indices((side, side)).reshape(2, -1).T


def sheet(start: np.ndarray, reach: float) -> nc.Network:
    """From the weights, as [side, side, features]."""
    from scipy import sparse
    from scipy.spatial.distance import cdist

    circuit, (side, _, features) = nc.Circuit(), start.shape
    cells = circuit.population("cells", side**2, matcher(features, reach))
    tonic, to_all = circuit.input("tonic", 1), np.ones((side**2, 1))
    for k, weights in enumerate(start.reshape(-1, features, 1).swapaxes(0, 1)):
        feature, rule = circuit.input(name := f"feature{k}", 1), toward_feature()
        factors = {"feature": feature}
        circuit.connect(
            tonic, cells, weights, name=f"w{k}", receptor=name, rule=rule, factors=factors
        )
        circuit.connect(feature, cells, -to_all, receptor=name)
    circuit.connect(circuit.input("sharpness", 1), cells, to_all, receptor="sharpness")
    excitation = np.maximum(1 - cdist(places(side), places(side)) / reach, 0)
    circuit.connect(cells, cells, sparse.csr_array(excitation), delay=1)
    circuit.output(cells, "mismatch")
    return circuit.build()


def inputs_of(points: np.ndarray, **others: np.ndarray | float) -> dict[str, np.ndarray]:
    values = {f"feature{k}": v for k, v in enumerate(points.T)} | {"tonic": 1.0} | others
    return {
        name: np.broadcast_to(v, len(points)).repeat(HELD).reshape(-1, 1, 1)
        for name, v in values.items()
    }


def organised(
    trial: Trial, start: np.ndarray, points: np.ndarray, widths: tuple[float, float]
) -> tuple[nc.Network | nc.Program, np.ndarray]:
    """The model and its weights, after the neighbourhood has shrunk from one width to the other."""
    features = range(start.shape[-1])
    ranges = {f"feature{k}": (0, 1) for k in features} | {"sharpness": (0, 1 / NARROWEST)}
    model = trial.compile(sheet(start, reach=3 * widths[0]), input_range=ranges)
    width = NARROWEST if trial.is_control else np.geomspace(*widths, len(points))
    x = inputs_of(points, sharpness=1 / width, rate=np.geomspace(0.5, 0.05, len(points)))
    result = trial.run(model, x, learn=True, summed=True)
    weights = np.hstack([result.weights[f"w{k}"] for k in features])
    return result.model, weights.reshape(start.shape)


def square(trial: Trial) -> tuple[np.ndarray, dict[str, float]]:
    rng = trial.rng
    start = rng.uniform(0.4, 0.6, (SQUARE_SIDE, SQUARE_SIDE, 2))
    model, weights = organised(trial, start, rng.random((trial.size(2000, 20_000), 2)), (5, 0.7))
    mismatch = trial.run(model, inputs_of(rng.random((500, 2)), sharpness=1.0)).output[::HELD, 0]
    best, second = places(SQUARE_SIDE)[mismatch.argsort(axis=1)[:, :2].T]
    return weights, {
        "best two adjacent": np.mean(abs(best - second).max(axis=1) == 1),
        "distance to the winner": np.sqrt(mismatch.min(axis=1)).mean(),
    }


def cortex(trial: Trial) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's orientation, as a complex number at twice the angle, and its eye; 1 is pure."""
    rng, (side, count) = trial.rng, trial.size((24, 3000), (48, 30_000))
    tuning, ocularity = TUNING / side, OCULARITY / side
    turns = tuning * np.exp(2j * np.pi * rng.random(count))
    eyes = rng.choice([-ocularity, ocularity], count)
    points = 0.5 + np.column_stack([rng.random((count, 2)) - 0.5, turns.real, turns.imag, eyes])
    start = np.full((side**2, 5), 0.5)  # retinotopic, and not selective
    start[:, :2] = (places(side) + 0.5) / side
    weights = organised(trial, start.reshape(side, side, 5), points, (1.5, 1.1))[1] - 0.5
    return (weights[..., 2] + 1j * weights[..., 3]) / tuning, weights[..., 4] / ocularity


def smoothness(values: np.ndarray) -> float:
    """The correlation of adjacent cells: near 0 for salt and pepper."""
    products = [v[1:] * v[:-1].conj() for v in (values, values.T)]
    return float(np.mean(products).real / np.mean(abs(values) ** 2))


def run_once(trial: Trial) -> Run:
    (net, figures), (orientation, eye) = square(trial), cortex(trial)
    figures |= {
        "smoothness of orientation": smoothness(orientation),
        "smoothness of eye": smoothness(eye),
        "orientation selectivity": abs(orientation).mean(),
        "ocular dominance": abs(eye).mean(),
    }

    def draw(plane: Axes, pinwheels: Axes, stripes: Axes) -> None:
        for lines in (net, net.swapaxes(0, 1)):
            plane.plot(lines[..., 0], lines[..., 1], "k.-", lw=0.7)
        plane.set(xlim=(0, 1), ylim=(0, 1), aspect=1, xlabel="$w_1$", ylabel="$w_2$")
        degrees = np.angle(orientation, deg=True) / 2 % 180
        degrees[abs(orientation) < 0.05] = np.nan  # not selective
        for axes, values, colours, limits, label in (
            (pinwheels, degrees, "hsv", (0, 180), "orientation (degrees)"),
            (stripes, eye, "gray", (-1, 1), "eye (left to right)"),
        ):
            image = axes.imshow(values, colours, clim=limits)
            axes.figure.colorbar(image, label=label, shrink=0.8)
            axes.set(xlabel="cell", ylabel="cell")

    return Run(figures, draw)


EXPERIMENT = Experiment(
    name="kohonen-map",
    title="Kohonen's map",
    paper="Kohonen 1982; Obermayer, Blasdel and Schulten 1992",
    published="A sheet of cells unfolds in order over its inputs. With orientation and eye among "
    "the features, it forms pinwheels and ocular-dominance stripes.",
    differences="The cortex has 24x24 cells (48x48 with `--full`), far fewer than the paper's, and "
    "open edges; it starts retinotopic. Diagonal cells count as adjacent. To the square's order "
    "the criterion adds that cells become selective and that both cortical maps are smooth.",
    control="a neighbourhood of the winner alone",
    host="sends the falling learning rate and the neighbourhood's width",
    profile="loihi2",
    criterion={
        "best two adjacent": at_least(0.9),
        "smoothness of orientation": at_least(0.6),
        "smoothness of eye": at_least(0.6),
        "orientation selectivity": at_least(0.4),
        "ocular dominance": at_least(0.4),
    },
    run_once=run_once,
)
