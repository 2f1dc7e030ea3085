"""Two runs over the whole input, compared batch by batch."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neurocomp.backends.job import Signal
from neurocomp.errors import require
from neurocomp.validation.bench import Batch, Bench, Model, plastic_weights
from neurocomp.validation.measures import Distance, Key, norm_distance, of_sums

_FOLLOWED = 6  # synapses, whose weights are kept for the plots


@dataclass(eq=False)
class Trajectory:
    """A plastic connection in two runs. Whatever comes in pairs has the float one first."""

    name: str
    start: np.ndarray  # [2, *weights]
    end: np.ndarray
    extremes: tuple[float, float]  # that the float weights reached
    steps: list[int] = field(default_factory=lambda: [0])
    # At each of the steps, the rms of both changes and of their difference.
    sizes: list[tuple[float, ...]] = field(default_factory=lambda: [(0.0, 0.0, 0.0)])
    followed: list[np.ndarray] = field(default_factory=list)  # [2, some synapses]

    def __post_init__(self) -> None:
        self._places = np.random.default_rng(0).integers(self.start[0].size, size=_FOLLOWED)
        self.followed.append(self.start.reshape(2, -1)[:, self._places])

    def add(self, step: int, weights: np.ndarray) -> None:
        self.end, (low, high) = weights, self.extremes
        self.extremes = min(low, float(weights[0].min())), max(high, float(weights[0].max()))
        changes = self.float_change, self.fixed_change, self.float_change - self.fixed_change
        self.steps.append(step)
        self.sizes.append(tuple(float(np.linalg.norm(c) / np.sqrt(c.size)) for c in changes))
        self.followed.append(weights.reshape(2, -1)[:, self._places])

    @property
    def float_change(self) -> np.ndarray:
        return np.asarray(self.end[0] - self.start[0])

    @property
    def fixed_change(self) -> np.ndarray:
        return np.asarray(self.end[1] - self.start[1])

    @property
    def correlation(self) -> float | None:
        if not np.ptp(self.float_change) or not np.ptp(self.fixed_change):
            return None
        return float(np.corrcoef(self.float_change.ravel(), self.fixed_change.ravel())[0, 1])

    @property
    def has_moved(self) -> bool:
        return bool(np.any(self.sizes))

    @property
    def distances(self) -> dict[str, float]:
        *changes, difference = np.max(self.sizes, axis=0)
        return {
            "weight changes": norm_distance(self.float_change, self.fixed_change),
            "weight trajectories": float(difference / (max(changes) or 1)),
        }


class Totals:
    def __init__(
        self, bench: Bench, models: tuple[Model, Model], pairs: Iterable[tuple[Batch, Batch]]
    ) -> None:
        self.distances = defaultdict[Key, Distance](Distance)
        self.means = defaultdict[Signal, Any](float)  # over steps and samples, [2, size]
        self.overflows = Counter[str]()
        self.agreed, self.right = 0, Counter[tuple[bool, bool]]()
        self.learning: dict[str, Trajectory] = {}
        if bench.learn:
            exact, other = map(plastic_weights, models)
            for name, weights in exact.items():
                both, ends = np.stack([weights, other[name]]), (weights.min(), weights.max())
                self.learning[name] = Trajectory(name, both, both, (float(ends[0]), float(ends[1])))
        for first, second in pairs:
            self._add(bench, first, second)
        for signal, means in self.means.items():
            if signal[1] == "spikes":
                counts = means * bench.steps * bench.samples
                self.distances[Key(*signal, "rates")] = Distance.between(*counts)

    def _add(self, bench: Bench, first: Batch, second: Batch) -> None:
        self.overflows.update(second.overflows)
        self.learned = second.model
        for signal, a in first.sums.items():
            b = second.sums[signal]
            require(
                np.isfinite(a).all(), f"{signal[0]}: grows without limit in float, on this input"
            )
            for key, distance in of_sums(signal, a, b, bench.steps).items():
                self.distances[key] += distance
            sums = np.stack([a.sum(axis=0, dtype=float), b.sum(axis=0, dtype=float)])
            self.means[signal] += sums / (bench.steps * bench.samples)
        for step, weights in first.weights.items():
            for name, own in weights.items():
                self.learning[name].add(step, np.stack([own, second.weights[step][name]]))
        classes = [batch.sums[bench.output].argmax(axis=1) for batch in (first, second)]
        self.agreed += int((classes[0] == classes[1]).sum())
        if bench.labels is not None:
            by_float, by_other = ((c == bench.labels[first.samples]).tolist() for c in classes)
            self.right.update(zip(by_float, by_other, strict=True))
