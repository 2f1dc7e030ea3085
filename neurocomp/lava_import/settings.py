"""Reads a process's settings, and notes each one that cannot be carried."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neurocomp.expr import Range
from neurocomp.lava_import.ports import Process
from neurocomp.program import Approximation


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)
    notes: list[Approximation] = field(default_factory=list)


@dataclass
class Settings:
    """A refused value reads as one that is allowed, so that the others are looked at too."""

    process: Process
    name: str
    findings: Findings

    @property
    def kind(self) -> str:
        return type(self.process).__name__

    def refuse(self, reason: str) -> None:
        self.findings.problems.append(f"{self.name} ({self.kind}): {reason}")

    def note(self, description: str) -> None:
        self.findings.notes.append(Approximation(self.name, description))

    def given(self, key: str, default: Any = None) -> Any:
        """What a variable starts at, or else an argument of the process."""
        if key in self.process.vars.member_names:
            return getattr(self.process, key).init
        return self.process.proc_params.get(key, default)

    def numbers(self, key: str, shape: tuple[int, ...], value: Any) -> np.ndarray:
        try:
            array = np.broadcast_to(np.asarray(value, np.float64), shape)
            if np.isfinite(array).all():
                return array
        except (TypeError, ValueError):
            pass
        self.refuse(f"{key} must be finite numbers of shape {list(shape)}")
        return np.zeros(shape)

    def integers(
        self,
        key: str,
        shape: tuple[int, ...],
        bounds: Range | tuple[int, int],
        value: Any = None,
        is_cast: bool = False,
    ) -> np.ndarray:
        """Lava drops the fractions of the variables that it casts, and fails on any other's."""
        low, high = bounds.bounds if isinstance(bounds, Range) else bounds
        given = self.numbers(key, shape, self.given(key) if value is None else value)
        whole = np.trunc(given)
        if (cut := given[whole != given]).size and is_cast:
            self.note(f"{cut.size:,} values of {key} lose their fractions, as they do in Lava")
        elif cut.size:
            self.refuse(
                f"{key} is {cut[0]:g}, but Lava's fixed-point models take whole numbers. Is this a "
                "floating-point network?"
            )
        if (outside := whole[(whole < low) | (whole > high)]).size:
            self.refuse(f"{key} is {outside[0]:.0f}; it can be {low:,} to {high:,}")
        return np.clip(whole, low, high).astype(np.int32)

    def integer(self, key: str, bounds: tuple[int, int], default: int = 0) -> int:
        return int(self.integers(key, (1,), bounds, self.given(key, default))[0])
