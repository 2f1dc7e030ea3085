"""The commands. Each imports what it needs when it runs, which keeps `--help` quick."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import neurocomp as nc
from neurocomp.cli.terminal import print_json, print_notes, print_table, progress_bar
from neurocomp.errors import require

if TYPE_CHECKING:
    import numpy as np

NOT_PASSED = 1

app = typer.Typer(
    help="Compile spiking networks and their learning rules to neuromorphic fixed point.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_FOREIGN = "For other tools' NIR files"
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A .ncp program or a .nir file.")]
InputFile = Annotated[
    Path, typer.Argument(metavar="INPUT", help="A .npy or .npz array: steps, samples, features.")
]
Backend = Annotated[str, typer.Option(help="cpu or lava.")]
Seed = Annotated[int | None, typer.Option(help="Replaces the program's seeds for learning.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Dt = Annotated[float | None, typer.Option(help="The time step.", rich_help_panel=_FOREIGN)]
Reset = Annotated[str | None, typer.Option(help="zero or subtract.", rich_help_panel=_FOREIGN)]
ResetDelay = Annotated[
    bool | None, typer.Option(help="Reset in the step after a spike.", rich_help_panel=_FOREIGN)
]


def _output(text: str) -> Any:
    return typer.Option("--output", "-o", help=text)


def _open(path: Path, *nir_options: Any) -> "nc.Network | nc.Program":
    if path.suffix.lower() == ".nir":
        return nc.read_nir(path, *nir_options)
    return nc.load(path)


def _open_program(path: Path) -> "nc.Program":
    require(path.suffix.lower() != ".nir", f"{path}: compile it first, with neurocomp compile")
    return nc.load(path)


def _read_input(
    path: Path, model: "nc.Network | nc.Program"
) -> tuple[dict[str, "np.ndarray"], int]:
    """The input, and the sample-steps in it."""
    from neurocomp.data.arrays import as_inputs, extent
    from neurocomp.data.files import read_arrays
    from neurocomp.program import network_of

    inputs = as_inputs(read_arrays(path), network_of(model).inputs)
    steps, samples = extent(inputs)
    return inputs, steps * samples


def _check_destination(output: Path, *sources: Path | None) -> None:
    """Before the work, not after it."""
    require(output.resolve().parent.is_dir(), f"cannot write {output}: its folder does not exist")
    for source in sources:
        is_same = source and source.exists() and output.exists() and output.samefile(source)
        require(not is_same, f"cannot write {output}: it is one of the command's inputs")


@app.command("compile")
def compile_command(
    network: Annotated[Path, typer.Argument(metavar="NETWORK", help="A .nir file.")],
    output: Annotated[Path, _output("The .ncp program to write.")],
    profile: Annotated[str, typer.Option(help="A profile's name or a .toml file.")] = "loihi2",
    calibration: Annotated[Path | None, typer.Option(help="Typical input, .npy or .npz.")] = None,
    input_range: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="For real-valued input.")
    ] = None,
    dt: Dt = None,
    reset: Reset = None,
    reset_delay: ResetDelay = None,
    as_json: Json = False,
) -> None:
    """Compile a network for a hardware profile."""
    from neurocomp.report.summary import notes, summarise

    _check_destination(output, network, calibration, Path(profile))
    model = nc.read_nir(network, dt, reset, reset_delay)
    samples = _read_input(calibration, model)[0] if calibration else None
    program = nc.compile(model, profile, samples, input_range)
    program.save(output)
    summary = summarise(program)
    if as_json:
        return print_json(summary | {"file": str(output)})
    print_notes(notes(summary))
    processes = "stock Lava processes" if program.stock else "needs microcode"
    print(f"Wrote {output} for {program.profile.name}: {processes}, latency {program.latency}")


@app.command()
def run(
    model: ModelFile,
    input_file: InputFile,
    output: Annotated[Path, _output('The .npz file to write; "output" is the first output.')],
    backend: Backend = "cpu",
    record: Annotated[
        list[str] | None, typer.Option(help="Also store this layer's spikes and voltages.")
    ] = None,
    dt: Dt = None,
    reset: Reset = None,
    reset_delay: ResetDelay = None,
    as_json: Json = False,
) -> None:
    """Run a program in fixed point, or a NIR network in float."""
    from neurocomp.data.files import write_arrays

    _check_destination(output, model, input_file)
    opened = _open(model, dt, reset, reset_delay)
    x, total = _read_input(input_file, opened)
    with progress_bar("Running", total) as progress:
        result = nc.run(opened, x, backend, record=record or (), progress=progress)
    arrays = {"output": result.output}
    arrays |= {f"outputs.{name}": values for name, values in list(result.outputs.items())[1:]}
    arrays |= {f"spikes.{name}": values for name, values in result.spikes.items()}
    arrays |= {f"voltages.{name}": values for name, values in result.voltages.items()}
    write_arrays(output, arrays)
    shapes = {name: list(values.shape) for name, values in arrays.items()}
    if as_json:
        return print_json({"file": str(output), "arrays": shapes, "overflows": result.overflows})
    print(f"Wrote {output}: {', '.join(f'{name} {shape}' for name, shape in shapes.items())}")


@app.command()
def learn(
    program: Annotated[Path, typer.Argument(metavar="PROGRAM", help="A .ncp program with a rule.")],
    input_file: InputFile,
    output: Annotated[Path, _output("The .ncp program to write, with the learned weights.")],
    backend: Backend = "cpu",
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Show the samples one after another, with the program's rules switched on."""
    _check_destination(output, input_file)
    before = _open_program(program)
    plastic = [c.name for c in before.network.connections if c.rule]
    require(
        plastic, f"{program}: has no learning rule; attach one with nc.attach and compile again"
    )
    x, total = _read_input(input_file, before)
    with progress_bar("Learning", total) as progress:
        result = nc.run(before, x, backend, learn=True, seed=seed, progress=progress)
    result.model.save(output)
    changed = {name: int((result.weights[name] != before.weights(name)).sum()) for name in plastic}
    if as_json:
        return print_json({"file": str(output), "changed": changed, "overflows": result.overflows})
    counts = (f"{count:,} weights of {name} changed" for name, count in changed.items())
    print(f"Wrote {output}: {', '.join(counts)}")


@app.command()
def validate(
    program: Annotated[Path, typer.Argument(metavar="PROGRAM", help="A .ncp program.")],
    input_file: InputFile,
    labels: Annotated[Path | None, typer.Option(help="One class a sample, .npy or .npz.")] = None,
    learn: Annotated[bool, typer.Option("--learn", help="Compare what is learned too.")] = False,
    report: Annotated[Path | None, typer.Option(help="The HTML report to write.")] = None,
    backend: Backend = "cpu",
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Compare a program with its float network. Exit status 1 if it does not pass."""
    from neurocomp.data.files import read_arrays

    if report:
        _check_destination(report, program, input_file, labels)
    opened = _open_program(program)
    x, total = _read_input(input_file, opened)
    truth = read_arrays(labels) if labels else None
    with progress_bar("Validating", total) as progress:
        outcome = nc.validate(opened, x, truth, learn, backend, seed, progress=progress)
    if report:
        outcome.write_html(report)
    if as_json:
        print_json(outcome.to_dict())
    else:
        print(f"{outcome}\nWrote {report}" if report else outcome)
    if not outcome.passed:
        raise typer.Exit(NOT_PASSED)


@app.command()
def inspect(
    model: ModelFile,
    dt: Dt = None,
    reset: Reset = None,
    reset_delay: ResetDelay = None,
    as_json: Json = False,
) -> None:
    """Show the layers, rules and integer formats in a file."""
    from neurocomp.report.summary import notes, summarise, tables

    summary = summarise(_open(model, dt, reset, reset_delay))
    if as_json:
        return print_json(summary)
    if summary["kind"] == "program":
        print(f"Program for {summary['profile']}, latency {summary['latency']}\n")
    for title, rows in tables(summary).items():
        print_table(title, rows)
    print_notes(notes(summary))


@app.command()
def profiles(as_json: Json = False) -> None:
    """List the built-in hardware profiles."""
    from neurocomp.profile import built_in_profiles

    if as_json:
        return print_json([profile.model_dump(mode="json") for profile in built_in_profiles()])
    rows = [{"name": p.name, "description": p.description} for p in built_in_profiles()]
    print_table("profiles", rows)
