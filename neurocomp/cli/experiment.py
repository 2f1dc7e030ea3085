"""The command that runs published models."""

import warnings
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

import neurocomp as nc
from neurocomp.cli.files import check_figure
from neurocomp.cli.options import Json
from neurocomp.cli.terminal import NOT_PASSED, print_json, print_table
from neurocomp.cli.user_code import Scripts
from neurocomp.errors import require
from neurocomp.progress import reporting


def experiment(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="From --list, or a .py file of your own.")
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Run the published size.")] = False,
    seed: Annotated[int, typer.Option(min=0, help="All randomness follows from it.")] = 0,
    profile: Annotated[
        str | None, typer.Option(help="A name or a .toml file, in place of its own.")
    ] = None,
    data: Annotated[Path | None, typer.Option(help="A folder with MNIST's files.")] = None,
    cells: Annotated[
        int | None, typer.Option(min=1, help="For the digits: the size of the layer that learns.")
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(help="The .png, .svg or .pdf figure. Without --json, NAME.png by default."),
    ] = None,
    show_list: Annotated[bool, typer.Option("--list", help="List the experiments.")] = False,
    as_json: Json = False,
) -> None:
    """Run a published model in float, in fixed point and as its control."""
    if show_list:
        return _print_list(as_json)
    require(name, "name an experiment; --list shows them")
    chosen = _find(str(name))
    for key, value in {"data": data, "cells": cells}.items():
        if value and key not in chosen.reads:
            warnings.warn(
                f"{chosen.name} has no use for --{key}", nc.NeurocompWarning, stacklevel=1
            )
    plot = plot or (None if as_json else _unused_file(chosen.name))
    check_figure(plot)
    chip = None if profile is None else nc.load_profile(profile)
    options = nc.experiments.Options(full, seed, data, cells, chip, progress=full or bool(data))
    with reporting(True, "Runs", 3 * chosen.runs(options)) as report:
        outcome = chosen.run(options, report)
    if plot:
        from neurocomp.report.plots import write_figure

        write_figure(outcome.figure(), plot)
    if as_json:
        print_json(outcome.to_dict())
    else:
        _print_outcome(outcome)
        print(f"Drew {plot}\n{'Passed' if outcome.passed else 'Failed'}")
    if not outcome.passed:
        raise typer.Exit(NOT_PASSED)


def _print_list(as_json: bool) -> None:
    rows = [
        {"name": name, "group": group, "profile": nc.experiments.load(name).profile}
        for name, group in nc.experiments.NAMES.items()
    ]
    print_json(rows) if as_json else print_table("experiments", rows)


def _find(name: str) -> "nc.experiments.Experiment":
    if not name.endswith(".py"):
        return nc.experiments.load(name)
    found = Scripts().names(Path(name)).get("EXPERIMENT")
    if not isinstance(found, nc.experiments.Experiment):
        raise nc.NeurocompError(f"{name}: must set EXPERIMENT to an nc.experiments.Experiment")
    return found


def _unused_file(stem: str) -> Path:
    paths = (Path(f"{stem}{f'-{number}' * (number > 1)}.png") for number in count(1))
    return next(path for path in paths if not path.exists())


def _print_outcome(outcome: "nc.experiments.Outcome") -> None:
    about, arms = outcome.experiment, outcome.arms
    rows = [
        {"figure": key, "needs": str(arms["float"].criterion.get(key, ""))}
        | {
            name: f"{arm.figures[key]:.4g}" + " (missed)" * (key in arm.missed)
            for name, arm in arms.items()
        }
        for key in arms["float"].figures
    ]
    print(f"{about.title}, after {about.paper}")
    print_table(f"medians, with fixed point on {outcome.profile}", rows)
    print(f"The control, which must miss: {about.control}.\nThe host {about.host}.")
    for name, arm in arms.items():
        for warning in arm.warnings[:1]:
            print(f"In a {name} run, {warning}")
