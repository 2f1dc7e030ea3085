"""Opening what a command is given. Imports wait until they are needed, to keep `--help` quick."""

import hashlib
import sys
from collections.abc import Collection, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Any

import neurocomp as nc
from neurocomp.cli.options import DataOptions, NirOptions, parse_shape
from neurocomp.errors import require


def require_no_nir_options(path: Path, options: NirOptions) -> None:
    require(options == NirOptions(), f"{path}: --dt, --reset and --reset-delay are for NIR files")


def open_model(path: Path, options: NirOptions) -> "nc.Network | nc.Program":
    if path.suffix.lower() == ".nir":
        return nc.read_nir(path, *astuple(options))
    require_no_nir_options(path, options)
    return nc.load(path)


def open_program(path: Path) -> "nc.Program":
    require(path.suffix.lower() != ".nir", f"{path}: compile it first, with neurocomp compile")
    return nc.load(path)


def read_values(
    path: Path, options: DataOptions, inputs: Sequence[Any] = (), optional: Collection[str] = ()
) -> Any:
    return nc.data.read_input(
        path,
        inputs,
        encode=options.encode,
        steps=options.steps,
        gain=options.gain,
        seed=options.encode_seed,
        window=options.window,
        sensor=parse_shape("--sensor", options.sensor) if options.sensor else None,
        optional=optional,
    )


def read_input(
    path: Path, model: "nc.Network | nc.Program", options: DataOptions, learn: bool = False
) -> tuple[dict[str, Any], int]:
    """The input, and the sample-steps in it."""
    from neurocomp.data.arrays import extent, network_inputs
    from neurocomp.program import network_of

    network = network_of(model)
    values = read_values(path, options, network.inputs, network.teaching_inputs)
    inputs = network_inputs(values, network, learn)
    steps, samples = extent(inputs)
    return inputs, steps * samples


def check_destination(output: Path, *sources: Path | None) -> None:
    """Before the work, not after it."""
    from neurocomp.data.files import split_key

    require(output.resolve().parent.is_dir(), f"cannot write {output}: its folder does not exist")
    for source in (split_key(given)[0] for given in sources if given):
        is_same = source.exists() and output.exists() and output.samefile(source)
        require(not is_same, f"cannot write {output}: it is one of the command's inputs")


def learn_in_stages(
    program: Path, x: dict[str, Any], backend: str, seed: int | None, checkpoint: Path
) -> "nc.Runner":
    """Go on from `checkpoint` if it is there, and keep it up to date."""
    from neurocomp.data.arrays import extent
    from neurocomp.data.streams import pieces

    digest = hashlib.sha256(program.read_bytes() + f"{seed} {extent(x)}".encode())
    for _, piece in (part for values in x.values() for part in pieces(values)):
        digest.update(piece.tobytes())
    runner = nc.Runner(nc.load(program), backend, True, seed)
    runner.label = digest.hexdigest()
    if checkpoint.exists():
        runner = nc.Runner.load(checkpoint)
        require(
            runner.label == digest.hexdigest(),
            f"{checkpoint}: is from another program, input or seed. Delete it to start anew.",
        )
        print(f"Resuming after {runner.samples:,} samples", file=sys.stderr)
    if runner.samples < extent(x)[1]:
        rest = {name: values[:, runner.samples :] for name, values in x.items()}
        runner.present(rest, summed=True, progress=True, checkpoint=checkpoint)
    return runner


def check_figure(path: Path | None) -> None:
    if path:
        check_destination(path)
        is_known = path.suffix.lower() in (".png", ".svg", ".pdf")
        require(is_known, f"{path}: must end in .png, .svg or .pdf")
