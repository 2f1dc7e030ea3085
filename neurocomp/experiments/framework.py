"""What every experiment has: a run in float, one in fixed point, and a control that must fail."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import median
from typing import TYPE_CHECKING, Any

import numpy as np

import neurocomp as nc
from neurocomp.experiments.criteria import Criterion
from neurocomp.experiments.trial import Options, Trial

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ARMS = "float", "fixed", "control"
_RUNS = 5


@dataclass(frozen=True)
class Run:
    figures: Mapping[str, Any]  # numbers
    draw: Callable[..., object]  # is given as many matplotlib axes as it has parameters


@dataclass(frozen=True)
class Arm:
    """The runs in one arithmetic, or of the control."""

    runs: list[Run]
    criterion: Criterion
    compiled: list[tuple[nc.Program, Any]]  # by the first run, with their calibration
    warnings: list[str]

    @property
    def figures(self) -> dict[str, float]:
        """The medians."""
        keys = self.runs[0].figures
        return {key: median(float(run.figures[key]) for run in self.runs) for key in keys}

    @property
    def missed(self) -> list[str]:
        return [k for k, limits in self.criterion.items() if not limits.holds(self.figures[k])]

    @property
    def is_stock(self) -> bool:
        return bool(self.compiled) and all(program.stock for program, _ in self.compiled)

    def __str__(self) -> str:
        return ", ".join(f"{key} {value:.3g}" for key, value in self.figures.items())


@dataclass(frozen=True)
class Outcome:
    experiment: "Experiment"
    arms: dict[str, Arm]

    @property
    def passed(self) -> bool:
        return [bool(self.arms[name].missed) for name in ARMS] == [False, False, True]

    @property
    def criterion(self) -> str:
        return ", ".join(f"{key} {limits}" for key, limits in self.arms["float"].criterion.items())

    @property
    def profile(self) -> str:
        return self.arms["fixed"].compiled[0][0].profile.name

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.experiment.name,
            "passed": self.passed,
            "criterion": self.criterion,
            "profile": self.profile,
            "stock": self.arms["fixed"].is_stock,
            "host": self.experiment.host,
            "warnings": {name: arm.warnings for name, arm in self.arms.items() if arm.warnings},
        } | {name: arm.figures for name, arm in self.arms.items()}

    def figure(self) -> "Figure":
        """The first run of each arm, side by side."""
        from neurocomp.experiments.drawing import side_by_side

        titles = "float", f"fixed point ({self.profile})", "control"
        draws = (self.arms[name].runs[0].draw for name in ARMS)
        return side_by_side(self.experiment.title, dict(zip(titles, draws, strict=True)))


@dataclass(frozen=True, kw_only=True)
class Experiment:
    name: str
    title: str
    paper: str
    published: str  # its result
    is_checked: bool = False  # whether that was read in a source, and not only remembered
    differences: str  # from the paper, at the default size
    control: str
    host: str  # what is left to the host
    profile: str  # the strictest on which it works
    criterion: Criterion | Callable[[Options], Criterion]
    run_once: Callable[[Trial], Run]
    reads: tuple[str, ...] = ()  # which of the options `data` and `cells`
    # If it fails on loihi2: the changes to that profile with which it works.
    recovers_with: Mapping[str, Any] = field(default_factory=dict)

    def runs(self, options: Options) -> int:
        return 1 if options.data and "data" in self.reads else _RUNS

    def run(
        self, options: Options | None = None, progress: Callable[[int], None] | None = None
    ) -> Outcome:
        """`progress` is called with 1 after each run."""
        return Outcome(self, {name: self.arm(name, options, progress) for name in ARMS})

    def arm(
        self,
        name: str,
        options: Options | None = None,
        progress: Callable[[int], None] | None = None,
    ) -> Arm:
        """Each of `ARMS` gets the same random numbers. The control is in fixed point."""
        if name not in ARMS:
            raise nc.NeurocompError(f"unknown arm {name!r}. Choose from: {', '.join(ARMS)}")
        options, runs, compiled = options or Options(), list[Run](), list[Any]()
        profile = None if name == "float" else options.profile or self.profile
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", nc.NeurocompWarning)
            for number in range(self.runs(options)):
                rng = np.random.default_rng([options.seed, number])
                runs.append(self.run_once(trial := Trial(options, rng, profile, name == "control")))
                self._require_finite(name, runs[-1])
                compiled = compiled or trial.compiled
                if progress:
                    progress(1)
        if profile and not compiled:
            raise nc.NeurocompError(f"{self.name}: never calls trial.compile, so it runs in float")
        criterion = self.criterion(options) if callable(self.criterion) else self.criterion
        if missing := criterion.keys() - runs[0].figures.keys():
            raise nc.NeurocompError(f"{self.name}: its criterion needs the figure {min(missing)!r}")
        return Arm(runs, criterion, compiled, list(dict.fromkeys(str(w.message) for w in caught)))

    def _require_finite(self, arm: str, run: Run) -> None:
        """Or a control would fail only because it could not be measured."""
        for key, value in run.figures.items():
            if not math.isfinite(value):
                raise nc.NeurocompError(f"{self.name}: its {arm} run gives {value} for {key}")
