"""What every experiment has: a run in float, one in fixed point, and a control that must fail."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, Literal, get_args

import numpy as np

Arm = Literal["float", "fixed", "control"]
Figures = dict[str, float]

_RUNS = 5  # of the default size


@dataclass(frozen=True)
class Options:
    full: bool = False
    seed: int = 0
    data: Path | None = None
    cells: int | None = None
    progress: bool = False


@dataclass(frozen=True)
class Run:
    figures: Figures
    picture: np.ndarray  # what the plot shows


@dataclass(frozen=True)
class Outcome:
    name: str
    passed: bool
    criterion: str
    figures: dict[Arm, Figures]  # medians over the runs
    pictures: dict[Arm, np.ndarray]  # of the first run
    host: str

    def to_dict(self) -> dict[str, Any]:
        about = {"name": self.name, "passed": self.passed, "criterion": self.criterion}
        return (
            about | {"host": self.host} | {str(arm): values for arm, values in self.figures.items()}
        )


@dataclass(frozen=True)
class Experiment:
    name: str
    group: str
    profile: str
    host: str  # what is left to the host
    run_once: Callable[[Arm, np.random.Generator, Options], Run]
    least: Callable[[Options], Figures]  # what each figure must reach

    def run(self, options: Options) -> Outcome:
        count, least = 1 if options.data else _RUNS, self.least(options)
        figures, pictures = {}, {}
        for arm in get_args(Arm):
            generators = (np.random.default_rng([options.seed, run]) for run in range(count))
            runs = [self.run_once(arm, rng, options) for rng in generators]
            figures[arm] = {
                key: median(run.figures[key] for run in runs) for key in runs[0].figures
            }
            pictures[arm] = runs[0].picture
        met = [all(found[key] >= least[key] for key in least) for found in figures.values()]
        criterion = ", ".join(f"{key} of at least {value:g}" for key, value in least.items())
        return Outcome(
            self.name, met == [True, True, False], criterion, figures, pictures, self.host
        )
