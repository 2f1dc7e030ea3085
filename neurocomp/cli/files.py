"""Opening what a command is given, and checking where it will write."""

from collections.abc import Collection, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Any

import neurocomp as nc
from neurocomp.cli.options import DataOptions, NirOptions, parse_shape
from neurocomp.cli.terminal import announce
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
) -> dict[str, Any]:
    from neurocomp.program import network_of

    network = network_of(model)
    values = read_values(path, options, network.inputs, network.teaching_inputs)
    return announced_inputs(path, values, network, learn)


def announced_inputs(origin: object, x: Any, network: "nc.Network", learn: bool) -> dict[str, Any]:
    """Often nothing but the user can tell that steps and samples are swapped."""
    from neurocomp.data.arrays import extent, network_inputs

    inputs = network_inputs(x, network, learn)
    counts = zip(extent(inputs), ("step", "sample"), strict=True)
    announce(f"Read {origin}: " + " of ".join(f"{n:,} {what}{'s' * (n > 1)}" for n, what in counts))
    return inputs


def check_destination(output: Path, *sources: Path | None) -> None:
    """Before the work, not after it."""
    from neurocomp.data.files import split_key

    require(output.resolve().parent.is_dir(), f"cannot write {output}: its folder does not exist")
    require(
        output.is_file() or not output.exists(), f"cannot write {output}: it is not a regular file"
    )
    for source in (split_key(given)[0] for given in sources if given):
        is_same = source.exists() and output.exists() and output.samefile(source)
        require(not is_same, f"cannot write {output}: it is one of the command's inputs")


def check_figure(path: Path | None) -> None:
    if path:
        check_destination(path)
        is_known = path.suffix.lower() in (".png", ".svg", ".pdf")
        require(is_known, f"{path}: must end in .png, .svg or .pdf")
