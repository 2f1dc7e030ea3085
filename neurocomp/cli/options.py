"""The arguments and options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from neurocomp.errors import require

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A .ncp program or a .nir file.")]
InputFile = Annotated[
    Path,
    typer.Argument(
        metavar="INPUT",
        help="An array of steps, samples and features (.npy, .npz), a CSV file, MNIST images, "
        "events, or NIR's recorded activity.",
    ),
]
Backend = Annotated[str, typer.Option(help="cpu, lava or loihi2.")]
Seed = Annotated[int | None, typer.Option(help="Replaces the program's seeds for learning.")]
PlotFile = Annotated[Path | None, typer.Option(help="The .png, .svg or .pdf figure to write.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Of a Dask cluster.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


def output_option(text: str) -> Any:
    return typer.Option("--output", "-o", help=text)


def parse_shape(option: str, text: str) -> tuple[int, ...]:
    lengths = text.strip("()[] ,").replace("x", ",").split(",")
    require(
        all(length.strip().isdecimal() and int(length) for length in lengths),
        f"{option} takes lengths with commas between them, as in 2,34,34, not {text!r}",
    )
    return tuple(map(int, lengths))


def _foreign(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="For other tools' NIR files")


def _data(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="For data that is not yet steps of spikes")


@dataclass
class NirOptions:
    dt: Annotated[float | None, _foreign("The time step.")] = None
    reset: Annotated[str | None, _foreign("zero or subtract.")] = None
    reset_delay: Annotated[bool | None, _foreign("Reset in the step after a spike.")] = None


@dataclass
class DataOptions:
    encode: Annotated[str | None, _data("rate, latency, delta or repeat.")] = None
    steps: Annotated[int | None, _data("How many steps to make.")] = None
    gain: Annotated[float, _data("Multiplies the values before they are encoded.")] = 1.0
    encode_seed: Annotated[int, _data("The seed of rate encoding.")] = 0
    window: Annotated[float | None, _data("The time of a step, in the events' own unit.")] = None
    sensor: Annotated[str | None, _data("The events' polarities, height and width.")] = None


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer the fields of each option group as options, and hands the command the group."""
    parameters = inspect.signature(command).parameters
    groups = {
        n: p.annotation for n, p in parameters.items() if p.annotation in (NirOptions, DataOptions)
    }

    @wraps(command)
    def flat(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(*(values.pop(field.name) for field in fields(group)))
        command(**values)

    shown = [p for name, p in parameters.items() if name not in groups]
    shown += [p for group in groups.values() for p in inspect.signature(group).parameters.values()]
    shown = [p.replace(kind=p.KEYWORD_ONLY) for p in shown]
    vars(flat)["__signature__"] = inspect.Signature(shown)
    flat.__annotations__ = {p.name: p.annotation for p in shown}
    return flat
