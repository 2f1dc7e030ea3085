"""What a validation measured, and what that comes to."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from neurocomp.program import Program
from neurocomp.results import describe_overflows
from neurocomp.storage import PathLike


@dataclass(frozen=True)
class Tolerances:
    """The most by which fixed point may differ from float. Each is a fraction."""

    accuracy_drop: float = 0.01
    activity: float = 0.15
    learning_activity: float = 0.25  # wider, since weight changes are rounded at random
    weight_change: float = 0.5


@dataclass(frozen=True)
class Check:
    subject: str
    measure: str
    value: float
    limit: float

    @property
    def passed(self) -> bool:
        return self.value <= self.limit

    def __str__(self) -> str:
        return f"{self.subject}: {self.measure} {self.value:.1%} (limit {self.limit:.1%})"


@dataclass(frozen=True, eq=False)
class LayerComparison:
    name: str
    float_rates: np.ndarray  # spikes per step, by neuron
    fixed_rates: np.ndarray
    float_raster: np.ndarray  # a corner of the first sample, [steps, neurons]
    fixed_raster: np.ndarray

    def figures(self) -> dict[str, float]:
        return {
            "float_rate": float(self.float_rates.mean()),
            "fixed_rate": float(self.fixed_rates.mean()),
        }


@dataclass(frozen=True, eq=False)
class LearningComparison:
    name: str
    float_change: np.ndarray
    fixed_change: np.ndarray

    @property
    def correlation(self) -> float | None:
        if not np.ptp(self.float_change) or not np.ptp(self.fixed_change):
            return None
        return float(np.corrcoef(self.float_change.ravel(), self.fixed_change.ravel())[0, 1])


@dataclass(frozen=True)
class TaskComparison:
    float_accuracy: float
    fixed_accuracy: float
    agreement: float


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    program: Program
    steps: int
    samples: int
    checks: tuple[Check, ...]
    gaps: tuple[str, ...]  # why there was nothing to compare
    layers: tuple[LayerComparison, ...]
    learning: tuple[LearningComparison, ...]
    task: TaskComparison | None
    overflows: dict[str, int]

    @property
    def verdict(self) -> Literal["passed", "failed", "inconclusive"]:
        if not all(check.passed for check in self.checks):
            return "failed"
        return "inconclusive" if self.gaps else "passed"

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"

    @property
    def reasons(self) -> list[str]:
        failures = [str(check) for check in self.checks if not check.passed]
        if failures and self.overflows:
            failures.append(describe_overflows(self.overflows))
        return [*failures, *self.gaps] or [f"all {len(self.checks)} checks are within their limits"]

    def to_dict(self) -> dict[str, Any]:
        return {
            "passed": self.passed,
            "verdict": self.verdict,
            "reasons": self.reasons,
            "profile": self.program.profile.name,
            "steps": self.steps,
            "samples": self.samples,
            "checks": [asdict(check) | {"passed": check.passed} for check in self.checks],
            "task": self.task and asdict(self.task),
            "layers": {layer.name: layer.figures() for layer in self.layers},
            "learning": {c.name: {"correlation": c.correlation} for c in self.learning},
            "overflows": self.overflows,
        }

    def write_html(self, path: PathLike) -> None:
        """One self-contained page that opens offline."""
        from neurocomp.report.page import write_page

        write_page(self, path)

    def __repr__(self) -> str:
        lines = [f"Validation on {self.program.profile.name}: {self.verdict}"]
        if task := self.task:
            lines.append(
                f"accuracy: {task.float_accuracy:.2%} float, {task.fixed_accuracy:.2%} fixed"
            )
        lines += [f"{'ok  ' if check.passed else 'FAIL'} {check}" for check in self.checks]
        if self.overflows:
            lines.append(describe_overflows(self.overflows))
        return "\n  ".join([*lines, *self.gaps])
