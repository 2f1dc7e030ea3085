"""A validation's result, for code, for the terminal and for a notebook."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from neurocomp.cost import Cost
from neurocomp.results import describe_overflows
from neurocomp.storage import PathLike
from neurocomp.validation.findings import Finding
from neurocomp.validation.sources import OwnError
from neurocomp.validation.verdict import Comparison

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_REASONS = 3
_MOSTLY = 0.9


@dataclass(frozen=True, eq=False, repr=False)
class Report(Comparison):
    findings: tuple[Finding, ...]
    errors: tuple[OwnError, ...]
    cost: Cost | None
    provenance: dict[str, Any]

    @property
    def reasons(self) -> list[str]:
        failures = [str(check) for check in self.failures[:_MOST_REASONS]]
        if (more := len(self.failures) - _MOST_REASONS) > 0:
            failures[-1] += f", and {more} more"
        return [*failures, *self.gaps] or [f"all {len(self.checks)} checks are within their limits"]

    @property
    def notes(self) -> list[str]:
        """What the user should know, whatever the verdict."""
        notes = [describe_overflows(self.overflows)] if self.overflows else []
        for layer in (layer for layer in self.layers if layer.rasters is not None):
            if not layer.rates.any():
                notes.append(f"{layer.name}: is silent in float too.")
            elif layer.rates[0].mean() > _MOSTLY:
                notes.append(f"{layer.name}: runs away in float, and fires in nearly every step.")
        for trajectory in self.learning:
            rule = self.program.connections[trajectory.name].rule
            pinned = np.isin(trajectory.end[0], np.array(rule and rule.bounds, np.float32)).mean()
            if pinned > _MOSTLY:
                notes.append(f"{trajectory.name}: in float, {pinned:.0%} end pinned at a bound.")
        return notes

    def assert_passed(self) -> None:
        """For pytest: the message is the summary."""
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError(repr(self))

    def to_dict(self) -> dict[str, Any]:
        rates = {x.name: x.rates.mean(axis=1).tolist() for x in self.layers}
        return {
            "passed": self.passed,
            "verdict": self.verdict,
            "reasons": self.reasons,
            "findings": [finding.to_dict() for finding in self.findings],
            "notes": self.notes,
            "profile": self.program.profile.name,
            "steps": self.steps,
            "samples": self.samples,
            "checks": [asdict(check) | {"passed": check.passed} for check in self.checks],
            "task": self.task and asdict(self.task),
            "layers": {k: {"float_rate": a, "fixed_rate": b} for k, (a, b) in rates.items()},
            "learning": {c.name: {"correlation": c.correlation} for c in self.learning},
            "overflows": self.overflows,
            "parting": self.parting and asdict(self.parting),
            "errors": [asdict(error) | {"shares": error.shares} for error in self.errors],
            "provenance": self.provenance,
        }

    def figures(self) -> dict[str, Figure]:
        """Every plot, by title."""
        from neurocomp.report.page import plots_of

        return {plot.title: plot.draw() for plots in plots_of(self).values() for plot in plots}

    def write_html(self, path: PathLike) -> None:
        """One self-contained page that opens offline."""
        from neurocomp.report.page import write_page

        write_page(self, path)

    def _repr_html_(self) -> str:
        from neurocomp.report.page import render

        return render(self, "report.html.jinja")

    def __repr__(self) -> str:
        lines = [f"Validation on {self.program.profile.name}: {self.verdict}", *self.reasons]
        lines += [str(self.task)] * bool(self.task)
        lines += [str(self.parting)] * bool(self.parting and self.failures)
        lines += [f"{n}. {f}".replace("\n", "\n   ") for n, f in enumerate(self.findings, 1)]
        return "\n  ".join([*lines, *self.notes])
