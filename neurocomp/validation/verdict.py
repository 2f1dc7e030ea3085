"""What a comparison measured, and what that comes to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from neurocomp.program import Program
from neurocomp.validation.measures import drop_interval, share_interval
from neurocomp.validation.totals import Trajectory
from neurocomp.validation.windows import Window

_VERBS = {"accuracy": "drops by", "spike timing": "differs by", "predictions": "differ in"}
_SILENT, _RUNAWAY = 0.1, 2.0  # times the float rate


@dataclass(frozen=True)
class Check:
    subject: str
    measure: str
    value: float
    limit: float
    floor: float | None = None  # how far noise moves the float network from itself

    @property
    def passed(self) -> bool:
        return self.value <= self.limit

    @property
    def strain(self) -> float:
        """Its value in limits."""
        return self.value / (self.limit or 1e-9)

    @property
    def statement(self) -> str:
        verb = _VERBS.get(self.measure, "differ by")
        return f"{self.subject}: {self.measure} {verb} {self.value:.1%}"

    def __str__(self) -> str:
        floor = "" if self.floor is None else f", noise floor {self.floor:.1%}"
        return f"{self.statement} (limit {self.limit:.1%}{floor})"


@dataclass(frozen=True, eq=False)
class LayerComparison:
    """Each array has the float run's values, then the fixed-point run's."""

    name: str
    rates: np.ndarray  # spikes a step, or the mean membrane: [2, neurons]
    rasters: np.ndarray | None  # a corner of the first sample, [2, steps, neurons]
    voltages: np.ndarray

    @property
    def symptom(self) -> Literal["silent", "runaway"] | None:
        exact, fixed = np.abs(self.rates).mean(axis=1)
        return (
            "silent" if fixed < _SILENT * exact else "runaway" if fixed > _RUNAWAY * exact else None
        )


@dataclass(frozen=True)
class TaskComparison:
    """The intervals hold the true value with 95% confidence."""

    float_accuracy: float
    fixed_accuracy: float
    drop: float
    agreement: float
    float_interval: tuple[float, float]
    fixed_interval: tuple[float, float]
    drop_interval: tuple[float, float]

    @classmethod
    def of(cls, right: Mapping[tuple[bool, bool], int], agreed: int) -> TaskComparison:
        total, both = sum(right.values()), right[True, True]
        lost, gained = right[True, False], right[False, True]
        return cls(
            (both + lost) / total,
            (both + gained) / total,
            (lost - gained) / total,
            agreed / total,
            share_interval(both + lost, total),
            share_interval(both + gained, total),
            drop_interval(lost, gained, total),
        )

    def __str__(self) -> str:
        low, high = (100 * end for end in self.drop_interval)
        return (
            f"Accuracy is {self.float_accuracy:.2%} in float and {self.fixed_accuracy:.2%} in "
            f"fixed point, a drop of {low:.2f} to {high:.2f} points with 95% confidence. "
            f"{self.agreement:.2%} of the predictions agree."
        )


@dataclass(frozen=True)
class Parting:
    """The first difference, among the samples that were recorded step by step."""

    layer: str
    neuron: int  # in the flattened layer
    step: int
    sample: int
    signal: str
    float_value: float
    fixed_value: float

    def __str__(self) -> str:
        what = f"is {self.float_value:.3g} in float and {self.fixed_value:.3g} in fixed point"
        if self.signal == "spikes":
            what = f"fires only in {'float' if self.float_value else 'fixed point'}"
        return (
            f"The two first part in step {self.step} of sample {self.sample}, where neuron "
            f"{self.neuron} of {self.layer} {what}."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    program: Program
    steps: int
    samples: int
    checks: tuple[Check, ...]
    gaps: tuple[str, ...]  # why there was too little to compare
    layers: tuple[LayerComparison, ...]
    learning: tuple[Trajectory, ...]
    windows: dict[str, Window]
    task: TaskComparison | None
    overflows: dict[str, int]
    output_error: float  # the distance of the first output's sums
    learned: Program
    parting: Parting | None

    @property
    def failures(self) -> list[Check]:
        """The accuracy first, and then the worst."""
        failed = (check for check in self.checks if not check.passed)
        return sorted(failed, key=lambda check: (check.measure != "accuracy", -check.strain))

    @property
    def verdict(self) -> Literal["passed", "failed", "inconclusive"]:
        return "failed" if self.failures else "inconclusive" if self.gaps else "passed"

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"
