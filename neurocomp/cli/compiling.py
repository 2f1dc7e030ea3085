"""The commands that make a program and describe it: `compile`, `inspect` and `profiles`."""

import math
import warnings
from dataclasses import astuple
from pathlib import Path
from typing import Annotated

import typer

import neurocomp as nc
from neurocomp.cli.files import (
    check_destination,
    open_model,
    open_program,
    read_input,
    read_values,
    require_no_nir_options,
)
from neurocomp.cli.options import (
    DataOptions,
    Json,
    ModelFile,
    NirOptions,
    output_option,
    parse_shape,
    with_groups,
)
from neurocomp.cli.terminal import print_json, print_notes, print_table
from neurocomp.cli.user_code import Scripts, split_function
from neurocomp.errors import require
from neurocomp.progress import reporting


@with_groups
def compile(
    network: Annotated[
        Path,
        typer.Argument(
            metavar="NETWORK",
            help="A .nir file, or model.py:build for a function or class that makes a model.",
        ),
    ],
    nir_options: NirOptions,
    data: DataOptions,
    output: Annotated[Path | None, output_option("The .ncp program to write.")] = None,
    profile: Annotated[str, typer.Option(help="A profile's name or a .toml file.")] = "loihi2",
    calibration: Annotated[Path | None, typer.Option(help="Typical input.")] = None,
    input_range: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="For real-valued input.")
    ] = None,
    weights: Annotated[Path | None, typer.Option(help="A model's saved state dict.")] = None,
    example_shape: Annotated[
        str | None, typer.Option(help="Of what a model's forward takes, as in 1,1,28,28.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Compile a network for a hardware profile."""
    from neurocomp.report.summary import headline, notes, summarise

    script, name = split_function(str(network))
    if output is None:
        output = Path((script or network).stem + ".ncp")
        require(not output.exists(), f"{output} exists already; to replace it, pass -o {output}")
    check_destination(output, script or network, calibration, weights, Path(profile))
    require(calibration or data == DataOptions(), "the options for data go with --calibration")
    if script:
        from neurocomp.cli.script import network_of_script

        require_no_nir_options(script, nir_options)
        shapes = [parse_shape("--example-shape", example_shape)] if example_shape else []
        if calibration and not shapes:  # a step of it, or a sequence
            shape = read_values(calibration, data).shape
            require(
                len(shape) > 2,
                f"{calibration}: has shape {list(shape)}; expected [steps, samples, ...]",
            )
            steps, _, *features = shape
            shapes = [(2, *features), (2, 1, *features), (steps, 2, *features)]
        made = Scripts().call(script, name)
        model = network_of_script(script, name, made, weights, shapes)
        if not weights and made is not model:
            warnings.warn(f"no --weights: the program has those that {name} gave", stacklevel=1)
    else:
        require(not (weights or example_shape), "--weights and --example-shape are for a model.py")
        model = nc.read_nir(network, *astuple(nir_options))
    samples = read_input(calibration, model, data) if calibration else None
    program = nc.compile(model, profile, samples, input_range)
    program.save(output)
    summary = summarise(program)
    if as_json:
        return print_json(summary | {"file": str(output)})
    print_notes(notes(summary))
    print(f"Wrote {output} {headline(summary)}")


@with_groups
def inspect(
    model: ModelFile,
    nir_options: NirOptions,
    data: DataOptions,
    input_file: Annotated[
        Path | None, typer.Option("--input", help="Estimate energy and time on this input.")
    ] = None,
    learn: Annotated[bool, typer.Option("--learn", help="Estimate them while learning.")] = False,
    as_json: Json = False,
) -> None:
    """Show a file's layers, rules, integer formats and cores, and what a run would cost."""
    from neurocomp.data.arrays import extent
    from neurocomp.report.summary import cost_table, headline, notes, summarise, tables

    require(input_file or not (learn or data != DataOptions()), "those options go with --input")
    opened, cost = open_model(model, nir_options), None
    if input_file:
        program = opened if isinstance(opened, nc.Program) else open_program(model)
        x = read_input(input_file, program, data, learn)
        with reporting(True, "Running", math.prod(extent(x))) as progress:
            cost = nc.estimate(program, x, learn, progress)
    summary = summarise(opened)
    if as_json:
        return print_json(summary | ({"cost": cost.to_dict()} if cost else {}))
    if summary["kind"] == "program":
        print(f"Program {headline(summary)}\n")
    for title, rows in tables(summary).items():
        print_table(title, rows)
    if cost:
        print_table("estimated cost of a sample", cost_table(cost))
        print(cost, end="\n\n")
    print_notes(notes(summary))


def profiles(as_json: Json = False) -> None:
    """List the built-in hardware profiles."""
    from neurocomp.profile import built_in_profiles

    if as_json:
        return print_json([profile.model_dump(mode="json") for profile in built_in_profiles()])
    rows = [{"name": p.name, "description": p.description} for p in built_in_profiles()]
    print_table("profiles", rows)
