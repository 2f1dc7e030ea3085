"""`nc.validate`: run both arithmetics on the same input, and measure how far they part."""

import warnings
from collections import Counter
from typing import Any

import numpy as np

from neurocomp.backends.job import Progress
from neurocomp.data.arrays import as_labels, extent, network_inputs, sample_batches
from neurocomp.errors import NeurocompWarning, require
from neurocomp.program import Program
from neurocomp.runtime import run
from neurocomp.validation.verdict import (
    Check,
    LayerComparison,
    LearningComparison,
    Report,
    TaskComparison,
    Tolerances,
)

_RASTER = np.s_[:300, 0, :100]


class _Activity:
    """Sums over time of one signal, in float and in fixed point, compared neuron by neuron."""

    def __init__(self, size: int) -> None:
        self.totals = np.zeros((2, size))
        self.difference = self.magnitude = 0.0
        self.rasters: list[np.ndarray] = []

    def add(self, *shaped: np.ndarray) -> np.ndarray:
        signals = [signal.reshape(*signal.shape[:2], -1) for signal in shaped]
        sums = np.stack([signal.sum(axis=0) for signal in signals]).astype(np.float64)
        self.totals += sums.sum(axis=1)
        self.difference += float(np.abs(sums[0] - sums[1]).sum())
        self.magnitude += float(np.abs(sums).max(axis=0).sum())
        self.rasters = self.rasters or [signal[_RASTER] != 0 for signal in signals]
        return sums


def validate(
    program: Program,
    x: Any,
    labels: Any = None,
    learn: bool = False,
    backend: str = "cpu",
    seed: int | None = None,
    tolerances: Tolerances | None = None,
    progress: Progress | None = None,
) -> Report:
    """Compare `program` with its float network on `x` of shape [T, B, ...].

    With `labels`, the class of a sample is the neuron whose first output sums highest over time.
    """
    require(
        isinstance(program, Program),
        f"validate takes a Program, not a {type(program).__name__}; see nc.compile",
    )
    network, limits = program.network, tolerances or Tolerances()
    inputs, first = network_inputs(x, network, learn), network.outputs[0]
    steps, samples = extent(inputs)
    classes = network.sizes[first.population]
    truth = None if labels is None else as_labels(labels, samples, classes)

    layers = {p.name: _Activity(p.size) for p in network.populations if p.neuron.is_spiking}
    output, predictions = _Activity(classes), []
    overflows: Counter[str] = Counter()
    float_model, fixed_model = network, program
    for number, batch in enumerate(sample_batches(inputs, sum(p.size for p in program.layers))):
        part = {name: values[:, batch] for name, values in inputs.items()}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NeurocompWarning)  # the report lists the overflows
            batch_seed = (seed or 0) + number if number else seed
            fixed = run(fixed_model, part, backend, learn, batch_seed, layers, progress=progress)
        exact = run(float_model, part, learn=learn, record=layers)
        float_model, fixed_model = exact.model, fixed.model
        overflows.update(fixed.overflows)
        for name, activity in layers.items():
            activity.add(exact.spikes[name], fixed.spikes[name])
        predictions.append(output.add(exact.output, fixed.output).argmax(axis=2))

    measured = [(name, "spike counts differ by", activity) for name, activity in layers.items()]
    if first.signal != "spikes":
        measured.append((first.population, "mean membranes differ by", output))
    limit = limits.learning_activity if learn else limits.activity
    checks = [
        Check(name, measure, activity.difference / activity.magnitude, limit)
        for name, measure, activity in measured
        if activity.magnitude
    ]
    gaps = [] if output.magnitude else [f"{first.population}: silent in both arithmetics"]

    task = None
    if truth is not None:
        by_float, by_fixed = np.concatenate(predictions, axis=1)
        right = [int((predicted == truth).sum()) for predicted in (by_float, by_fixed)]
        agreement = float((by_float == by_fixed).mean())
        task = TaskComparison(right[0] / samples, right[1] / samples, agreement)
        drop = (right[0] - right[1]) / samples
        checks.insert(0, Check(first.name, "accuracy drops by", drop, limits.accuracy_drop))

    learning = [
        LearningComparison(
            before.name,
            after.weights - before.weights,
            fixed_model.weights(before.name) - program.weights(before.name),
        )
        for before, after in zip(network.connections, float_model.connections, strict=True)
        if learn and before.rule
    ]
    if learn and not learning:
        gaps.append("no layer has a learning rule")
    for c in learning:
        if size := max(np.linalg.norm(c.float_change), np.linalg.norm(c.fixed_change)):
            error = float(np.linalg.norm(c.fixed_change - c.float_change) / size)
            checks.append(Check(c.name, "weight changes differ by", error, limits.weight_change))
        else:
            gaps.append(f"{c.name}: no weight moved in either arithmetic")

    compared = [
        LayerComparison(name, *(activity.totals / (steps * samples)), *activity.rasters)
        for name, activity in layers.items()
    ]
    found = tuple(checks), tuple(gaps), tuple(compared), tuple(learning)
    return Report(program, steps, samples, *found, task, dict(overflows))
