"""The commands that run a model on a file: `run` and `learn`."""

import hashlib
from pathlib import Path
from typing import Annotated, Any

import typer

import neurocomp as nc
from neurocomp.cli.files import check_destination, open_model, open_program, read_input
from neurocomp.cli.options import (
    Backend,
    DataOptions,
    InputFile,
    Json,
    ModelFile,
    NirOptions,
    Seed,
    output_option,
    with_groups,
)
from neurocomp.cli.terminal import announce, print_json
from neurocomp.errors import require


@with_groups
def run(
    model: ModelFile,
    nir_options: NirOptions,
    input_file: InputFile,
    data: DataOptions,
    output: Annotated[Path, output_option('The .npz file to write; "output" is the first output.')],
    backend: Backend = "cpu",
    record: Annotated[
        list[str] | None, typer.Option(help="Also store this layer's spikes and voltages.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Run a program in fixed point, or a NIR network in float."""
    from neurocomp.data.files import write_arrays

    check_destination(output, model, input_file)
    opened = open_model(model, nir_options)
    x = read_input(input_file, opened, data)
    result = nc.run(opened, x, backend, record=record or (), progress=True)
    arrays = {"output": result.output}
    arrays |= {f"outputs.{name}": values for name, values in list(result.outputs.items())[1:]}
    arrays |= {f"spikes.{name}": values for name, values in result.spikes.items()}
    arrays |= {f"voltages.{name}": values for name, values in result.voltages.items()}
    write_arrays(output, arrays)
    shapes = {name: list(values.shape) for name, values in arrays.items()}
    if as_json:
        return print_json({"file": str(output), "arrays": shapes, "overflows": result.overflows})
    print(f"Wrote {output}: {', '.join(f'{name} {shape}' for name, shape in shapes.items())}")


@with_groups
def learn(
    program: Annotated[Path, typer.Argument(metavar="PROGRAM", help="A .ncp program with a rule.")],
    input_file: InputFile,
    data: DataOptions,
    output: Annotated[Path, output_option("The .ncp program to write, with the learned weights.")],
    backend: Backend = "cpu",
    seed: Seed = None,
    checkpoint: Annotated[
        Path | None, typer.Option(help="Save progress here each minute, and resume from it.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show the samples one after another, with the program's rules switched on."""
    check_destination(output, input_file)
    before = open_program(program)
    plastic = [c.name for c in before.network.connections if c.rule]
    require(
        before.network.learns,
        f"{program}: has no learning rule; attach one with nc.attach and compile again",
    )
    x = read_input(input_file, before, data, learn=True)
    result: nc.Result | nc.Runner
    if checkpoint:
        check_destination(checkpoint, program, input_file)
        require(checkpoint.resolve() != output.resolve(), "--checkpoint and --output must differ")
        result = _learn_in_stages(program, x, backend, seed, checkpoint)
    else:
        result = nc.run(before, x, backend, learn=True, seed=seed, progress=True, summed=True)
    result.model.save(output)
    if checkpoint:
        checkpoint.unlink()
    weights = result.weights
    changed = {name: int((weights[name] != before.weights(name)).sum()) for name in plastic}
    if as_json:
        return print_json({"file": str(output), "changed": changed, "overflows": result.overflows})
    counts = (f"{count:,} weights of {name} changed" for name, count in changed.items())
    print(f"Wrote {output}: {', '.join(counts) or 'slow state changed'}")


def _learn_in_stages(
    program: Path, x: dict[str, Any], backend: str, seed: int | None, checkpoint: Path
) -> "nc.Runner":
    """Go on from `checkpoint` if it is there, and keep it up to date."""
    from neurocomp.data.arrays import extent
    from neurocomp.data.streams import pieces

    digest = hashlib.sha256(program.read_bytes() + f"{seed} {extent(x)}".encode())
    for _, piece in (part for values in x.values() for part in pieces(values)):
        digest.update(piece.tobytes())
    if not checkpoint.exists():
        runner = nc.Runner(nc.load(program), backend, True, seed)
        runner.label = digest.hexdigest()
    else:
        runner = nc.Runner.load(checkpoint)
        require(
            runner.label == digest.hexdigest(),
            f"{checkpoint}: is from another program, input or seed. Delete it to start anew.",
        )
        require(
            runner.backend == backend,
            f"{checkpoint}: is from a run with --backend {runner.backend}, not {backend}",
        )
        announce(f"Resuming after {runner.samples:,} samples")
    if runner.samples < extent(x)[1]:
        rest = {name: values[:, runner.samples :] for name, values in x.items()}
        runner.present(rest, summed=True, progress=True, checkpoint=checkpoint)
    return runner
