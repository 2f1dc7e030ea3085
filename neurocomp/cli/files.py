"""Opening what a command is given. Imports wait until they are needed, to keep `--help` quick."""

from collections.abc import Sequence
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


def read_values(path: Path, options: DataOptions, inputs: Sequence[Any] = ()) -> Any:
    return nc.data.read_input(
        path,
        inputs,
        encode=options.encode,
        steps=options.steps,
        gain=options.gain,
        seed=options.encode_seed,
        window=options.window,
        sensor=parse_shape("--sensor", options.sensor) if options.sensor else None,
    )


def read_input(
    path: Path, model: "nc.Network | nc.Program", options: DataOptions
) -> tuple[dict[str, Any], int]:
    """The input, and the sample-steps in it."""
    from neurocomp.data.arrays import as_inputs, extent
    from neurocomp.program import network_of

    sources = network_of(model).inputs
    inputs = as_inputs(read_values(path, options, sources), sources)
    steps, samples = extent(inputs)
    return inputs, steps * samples


def check_destination(output: Path, *sources: Path | None) -> None:
    """Before the work, not after it."""
    from neurocomp.data.files import split_key

    require(output.resolve().parent.is_dir(), f"cannot write {output}: its folder does not exist")
    for source in (split_key(given)[0] for given in sources if given):
        is_same = source.exists() and output.exists() and output.samefile(source)
        require(not is_same, f"cannot write {output}: it is one of the command's inputs")
