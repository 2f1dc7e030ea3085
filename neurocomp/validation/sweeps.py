"""`nc.sweep`: a grid over profiles, widths, rules and seeds, each point compiled and validated."""

from __future__ import annotations

import csv
import io
import json
import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import islice, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from joblib import cpu_count

from neurocomp import __version__
from neurocomp.data.arrays import network_inputs
from neurocomp.errors import FileError, require, require_integer, unknown
from neurocomp.network import Network
from neurocomp.profile import Profile, as_profile
from neurocomp.program import Program, network_of
from neurocomp.progress import reporting
from neurocomp.rules import Rule
from neurocomp.runtime import check_options
from neurocomp.storage import PathLike, atomic_write, require_version
from neurocomp.validation.bench import Bench
from neurocomp.validation.hashes import hash_of, hashes_of_input
from neurocomp.validation.points import ERROR, Choice, Evaluator, Point, measuring
from neurocomp.validation.tolerances import Tolerances, as_tolerances

if TYPE_CHECKING:
    from matplotlib.figure import Figure

JOURNAL_VERSION = 1
MAX_POINTS = 100_000

Rules = Mapping[str, Callable[..., Rule]]


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    grid: dict[str, list[Any]]
    rows: list[dict[str, Any]]  # one for each point: its place on the grid, and what was measured

    def write_csv(self, path: PathLike) -> None:
        def cell(value: Any) -> Any:  # so that a spreadsheet takes no text for a formula
            return (
                f"'{value}" if isinstance(value, str) and value[:1] in tuple("=+-@\t\r") else value
            )

        lines = [self.rows[0], *(row.values() for row in self.rows)]
        csv.writer(text := io.StringIO()).writerows(map(cell, line) for line in lines)
        with atomic_write(path) as file:
            file.write(text.getvalue().encode())

    def figure(self) -> Figure:
        from neurocomp.report.search_plots import plot_sweep

        return plot_sweep(self)

    def __repr__(self) -> str:
        verdicts = [row["verdict"] for row in self.rows]
        return f"Sweep({', '.join(f'{verdicts.count(v)} {v}' for v in sorted(set(verdicts)))})"


def sweep(
    model: Network | Program,
    x: Any,
    grid: Mapping[str, Any],
    labels: Any = None,
    learn: bool = False,
    *,
    rules: Rules | None = None,
    calibration: Any = None,
    tolerances: Tolerances | None = None,
    folder: PathLike | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Sweep:
    """Compile and validate `model` for every combination of the values in `grid`.

    Its keys are "profile", "seed", a profile's own such as "synapse.weight_bits", and
    "rules.CONNECTION.CONSTANT" for a connection whose maker of rules is in `rules`. Points are kept
    in `folder` as they arrive, and those already there are not measured again.
    """
    check_options("sweep", model, "cpu", None)
    require(
        rules is None or (isinstance(rules, Mapping) and all(map(callable, rules.values()))),
        'rules takes makers of rules by connection, such as {"fc1": nc.rules.stdp}',
    )
    network, axes = network_of(model), _axes(grid)
    usual = model.profile if isinstance(model, Program) else "loihi2"
    places = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    choices = [_choice(place, usual, rules or {}) for place in places]
    require(learn or not rules, "rules change nothing unless the sweep learns")
    bench = Bench.of(network.with_rules(choices[0].rules), x, labels, learn, None)
    require(bench.learn or not learn, "the sweep should learn, but no layer has a learning rule")
    samples = None if calibration is None else network_inputs(calibration, bench.network, False)
    evaluator = Evaluator(bench, as_tolerances(tolerances), samples)

    shared = hash_of(network), hashes_of_input(bench.inputs, bench.labels)
    settings = (
        __version__,
        shared,
        hashes_of_input(samples or {}),
        bench.learn,
        evaluator.tolerances,
    )
    keys = [hash_of(choice, repr(settings)) for choice in choices]
    journal = _Journal(folder)
    # Those that share a float run come together, so that it is made once.
    missing = [number for number, key in enumerate(keys) if key not in journal.points]
    missing.sort(key=lambda number: repr((choices[number].rules, choices[number].seed)))
    count = min(cpu_count(), max(len(missing), 1)) if workers is None else workers
    with reporting(progress, "Sweeping", len(missing)) as report:
        if missing:
            with measuring(evaluator, scheduler, count) as measure:
                for number, point in measure([choices[number] for number in missing]):
                    journal.add(keys[missing[number]], point)
                    report(1)
    rows = [
        {name: _label(value) for name, value in place.items()} | asdict(journal.points[key])
        for place, key in zip(places, keys, strict=True)
    ]
    return Sweep({name: list(map(_label, values)) for name, values in axes.items()}, rows)


def _label(value: Any) -> Any:
    if isinstance(value, Profile):
        return value.name
    return value if isinstance(value, int | float | str | None) else str(value)


def _axes(grid: Mapping[str, Any]) -> dict[str, list[Any]]:
    require(isinstance(grid, Mapping) and grid, "a grid needs a key with its values")
    axes = {}
    for key, given in grid.items():
        require(isinstance(key, str), f"a key of the grid is a string, not {key!r}")
        is_several = isinstance(given, Iterable) and not isinstance(given, str | Profile)
        values = given if is_several else [given]
        axes[key] = [
            value.item() if isinstance(value, np.generic) else value
            for value in islice(values, MAX_POINTS + 1)
        ]
        require(axes[key], f"the grid has no values for {key}")
        require(len(axes[key]) <= MAX_POINTS, f"the grid has over {MAX_POINTS:,} values for {key}")
    size = math.prod(map(len, axes.values()))
    require(size <= MAX_POINTS, f"the grid has {size:,} points; the limit is {MAX_POINTS:,}")
    return axes


def _choice(place: Mapping[str, Any], usual: Any, rules: Rules) -> Choice:
    values, constants = dict(place), {name: dict[str, Any]() for name in rules}
    profile, seed = as_profile(values.pop("profile", usual)), values.pop("seed", None)
    if seed is not None:
        require_integer("seed", seed, 0)
    for key in [key for key in values if key.startswith("rules.")]:
        name, _, constant = key.removeprefix("rules.").rpartition(".")
        if name not in rules:
            raise unknown("connection among the sweep's rules,", name, rules)
        constants[name][constant] = values.pop(key)
    for key in (key for key in values if "." not in key):
        raise unknown("key of the grid", key, ["profile", "seed", "synapse.weight_bits"])
    return Choice(profile.changed(values), seed, {k: rules[k](**constants[k]) for k in rules})


class _Journal:
    """A line of JSON for each point. It is only added to, so a kill can cost the last at most."""

    def __init__(self, folder: PathLike | None) -> None:
        self.points: dict[str, Point] = {}
        self._path = None if folder is None else Path(folder) / "points.jsonl"
        self._append("")  # a folder that cannot be written fails before the work
        for line in self._path.read_bytes().splitlines() if self._path else ():
            with suppress(ValueError, TypeError, KeyError):
                entry = json.loads(line)
                require_version(entry["version"], JOURNAL_VERSION, f"journal {self._path}")
                if (point := Point(**entry["point"])).verdict != ERROR:  # which may have passed
                    self.points[entry["key"]] = point

    def add(self, key: str, point: Point) -> None:
        self.points[key] = point
        self._append(
            "\n" + json.dumps({"version": JOURNAL_VERSION, "key": key, "point": asdict(point)})
        )

    def _append(self, text: str) -> None:
        if self._path:
            try:
                self._path.parent.mkdir(exist_ok=True)
                with self._path.open("a", encoding="utf-8") as file:
                    file.write(text)
            except OSError as error:
                raise FileError(f"cannot write {self._path}: {error.strerror}") from None
