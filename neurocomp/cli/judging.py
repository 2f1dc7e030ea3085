"""The commands that compare a program with its float network."""

from pathlib import Path
from typing import Annotated, Any

import typer

import neurocomp as nc
from neurocomp.cli.files import check_destination, check_figure, open_program, read_input
from neurocomp.cli.options import (
    Backend,
    DataOptions,
    InputFile,
    Json,
    PlotFile,
    Scheduler,
    Seed,
    output_option,
    with_groups,
)
from neurocomp.cli.terminal import NOT_PASSED, print_json, print_table
from neurocomp.errors import require

_Program = Annotated[Path, typer.Argument(metavar="PROGRAM", help="A .ncp program.")]
_Labels = Annotated[Path | None, typer.Option(help="One class for each sample.")]
_Tolerances = Annotated[
    list[str] | None,
    typer.Option("--tolerance", metavar="KEY=VALUE", help="As in accuracy_drop=0.003 or layers=0."),
]


@with_groups
def validate(
    program: _Program,
    input_file: InputFile,
    data: DataOptions,
    labels: _Labels = None,
    learn: Annotated[bool, typer.Option("--learn", help="Compare what is learned too.")] = False,
    report: Annotated[Path | None, typer.Option(help="The HTML report to write.")] = None,
    tolerances: _Tolerances = None,
    explain: Annotated[bool, typer.Option(help="Find causes, and try changes.")] = True,
    backend: Backend = "cpu",
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Compare a program with its float network. Exit status 1 if it does not pass."""
    if report:
        check_destination(report, program, input_file, labels)
    given, limits = _read(program, input_file, data, labels, learn), _parsed(tolerances)
    outcome = nc.validate(*given, learn, backend, seed, limits, progress=True, explain=explain)
    if report:
        outcome.write_html(report)
    _finish(outcome, outcome.passed, [report], as_json)


@with_groups
def search(
    program: _Program,
    input_file: InputFile,
    data: DataOptions,
    output: Annotated[Path | None, output_option("The .toml profile to write.")] = None,
    labels: _Labels = None,
    learn: Annotated[bool, typer.Option(help="Keep what is learned too.")] = True,
    plot: PlotFile = None,
    scheduler: Scheduler = None,
    workers: Annotated[int, typer.Option(min=1, help="Local processes.")] = 1,
    tolerances: _Tolerances = None,
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Find the fewest bits for each layer with which a program still passes its validation."""
    if output:
        check_destination(output, program, input_file, labels)
    check_figure(plot)
    given, limits = _read(program, input_file, data, labels, learn), _parsed(tolerances)
    found = nc.search_bits(*given, learn, seed, limits, True, scheduler, workers)
    if plot:
        from neurocomp.report.plots import write_figure

        write_figure(found.figure(), plot)
    if output and found.chosen:
        found.write_profile(output)
    _finish(found, bool(found.chosen), [output if found.chosen else None, plot], as_json)


def sweep(
    spec: Annotated[Path, typer.Argument(metavar="SPEC", help="A .toml sweep.")],
    output: Annotated[Path | None, output_option("The folder; by default NAME_results.")] = None,
    scheduler: Scheduler = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="By default one for each core.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Compile and validate over a grid of profiles, widths, rules and seeds, or resume that."""
    from neurocomp.cli.sources import Sources
    from neurocomp.deployment.recipe import Sweep
    from neurocomp.profile import as_profile
    from neurocomp.report.plots import write_figure

    task, folder = Sweep.read(spec), output or Path(f"{spec.stem}_results")
    data, grid, rules = task.data, task.axes(), task.makers()
    require(not data.input_range, f"{spec}: a sweep takes the input's range from its calibration")
    sources = Sources(spec, data)
    network = sources.network(task.model)
    if names := grid.get("profile"):
        names = names if isinstance(names, list) else [names]
        grid["profile"] = [as_profile(sources.profile(str(name))) for name in names]
    found = nc.sweep(
        network,
        sources.values(data.input, network, task.learn),
        grid,
        sources.labels(data.labels) if data.labels else None,
        task.learn,
        rules=rules,
        calibration=sources.values(data.calibration, network) if data.calibration else None,
        tolerances=task.limits(),
        folder=folder,
        scheduler=scheduler,
        workers=workers,
        progress=True,
    )
    found.write_csv(folder / "table.csv")
    write_figure(found.figure(), folder / "plot.png")
    if as_json:
        return print_json({"folder": str(folder), "rows": found.rows})
    columns = [*grid, "verdict", "accuracy", "error", "bytes"]
    columns = [key for key in columns if any(row[key] is not None for row in found.rows)]
    print_table("sweep", [{key: _shown(row[key]) for key in columns} for row in found.rows])
    print(f"Wrote {folder / 'table.csv'}, which has the reason for each failure, and plot.png")


def _shown(value: Any) -> str:
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def _read(
    path: Path, input_file: Path, data: DataOptions, labels: Path | None, learn: bool
) -> tuple["nc.Program", Any, Any]:
    x = read_input(input_file, program := open_program(path), data, learn)
    return program, x, nc.data.read_labels(labels) if labels else None


def _parsed(texts: list[str] | None) -> "nc.Tolerances":
    values: dict[str, float] = {}
    for key, _, text in (each.lower().partition("=") for each in texts or ()):
        try:
            number = float({"true": "1", "false": "0"}.get(text.strip(), text))
        except ValueError:
            raise nc.NeurocompError(f"--tolerance {key}: needs = and a number, as 0.01") from None
        values[key.strip().replace("-", "_")] = int(number) if number.is_integer() else number
    return nc.Tolerances.from_table(values)


def _finish(result: Any, passed: bool, written: list[Path | None], as_json: bool) -> None:
    if as_json:
        print_json(result.to_dict())
    else:
        print(result, *(f"Wrote {path}" for path in written if path), sep="\n")
    if not passed:
        raise typer.Exit(NOT_PASSED)
