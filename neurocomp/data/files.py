"""Inputs and labels from files, whatever their format."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from neurocomp.data import encoders, formats
from neurocomp.data.arrays import is_one_hot, to_numpy
from neurocomp.data.events import from_events, is_events
from neurocomp.data.streams import Values
from neurocomp.data.tables import Table, read_table
from neurocomp.errors import FileError, NeurocompError, require, unknown
from neurocomp.network import Input
from neurocomp.storage import PathLike, atomic_write, read_arrays, reading

ENCODINGS = ("rate", "latency", "delta", "repeat")

_TABLES = ".csv", ".tsv", ".txt"
_EVENT_FIELDS = {"time": "t", "timestamp": "t", "polarity": "p"} | {key: key for key in "txyp"}
_LABEL_COLUMNS = ("label", "labels", "class", "target", "y")


def _read_numpy(path: Path) -> Any:
    if path.suffix.lower() == ".npy":
        return np.lib.format.open_memmap(path, mode="c")
    with ZipFile(path) as archive:
        return read_arrays(archive)


def _event_columns(names: list[str]) -> list[int]:
    known = {k: field for k, name in enumerate(names) if (field := _EVENT_FIELDS.get(name))}
    # With a z it is a signal over time, such as an accelerometer's.
    return list(known) if {"t", "x"} <= set(known.values()) and "z" not in names else []


def _label_column(names: list[str]) -> list[int]:
    return [names.index(name) for name in _LABEL_COLUMNS if name in names][:1]


def _read_text(path: Path) -> Any:
    table = read_table(path, _event_columns)
    if not _event_columns(table.names):
        return table
    return dict(zip(map(_EVENT_FIELDS.get, table.names), table.values.T, strict=True))


_READERS = {
    (".npy", ".npz"): (_read_numpy, "a .npy or .npz file of numbers"),
    _TABLES: (_read_text, "a CSV file in UTF-8"),
    (".idx", "-ubyte", ".idx.gz", "-ubyte.gz"): (formats.read_idx, "an idx file"),
    (".bin",): (formats.read_nmnist, "an N-MNIST recording"),
    (".h5", ".hdf5", ".nir"): (formats.read_activity, "NIR's recorded activity"),
}


def split_key(path: PathLike) -> tuple[Path, str]:
    """`data.npz:x` is the array x in the file data.npz."""
    file, _, key = str(path).rpartition(":")
    return (
        (Path(file), key) if not Path(path).exists() and Path(file).is_file() else (Path(path), "")
    )


def _read(path: PathLike, wanted: Sequence[str] = (), optional: Collection[str] = ()) -> Any:
    """What a file holds. Of several arrays, those `wanted` if it has all that are not optional."""
    file, key = split_key(path)
    found = [reader for endings, reader in _READERS.items() if file.name.lower().endswith(endings)]
    if not found:
        endings = ", ".join(ending for endings in _READERS for ending in endings)
        raise FileError(f"cannot read {file}: a data file's name must end in one of {endings}")
    with reading(file, found[0][1]):
        content = found[0][0](file)
        if key:
            if not isinstance(content, dict) or key not in content:
                raise unknown("array", key, content if isinstance(content, dict) else ["none"])
            return content[key]
        if not isinstance(content, dict) or is_events(content):
            return content
        if len(content) == 1:
            return content.popitem()[1]
        require(
            wanted and set(wanted) <= {*content, *optional},
            f"holds {', '.join(content) or 'nothing'}. Name one, as in {file.name}:NAME.",
        )
        return {name: content[name] for name in wanted if name in content}


def _recordings(folder: PathLike) -> list[Path]:
    paths = sorted(Path(folder).rglob("*.bin"))
    require(paths, f"{folder}: holds no N-MNIST recordings (.bin)")
    return paths


def read_array(path: PathLike) -> np.ndarray:
    """The numbers in a .npy, .npz, CSV or idx file, as they are stored."""
    content = _read(path)
    return to_numpy(content.values if isinstance(content, Table) else content, str(path))


def read_input(
    path: PathLike,
    inputs: Sequence[Input] = (),
    *,
    encode: str | None = None,
    steps: int | None = None,
    gain: float = 1,
    seed: int = 0,
    window: float | None = None,
    sensor: Sequence[int] | None = None,
    optional: Collection[str] = (),
) -> Values | dict[str, Values]:
    """A file, or a folder of N-MNIST recordings, as [steps, samples, ...] for `nc.run`.

    `inputs` are the network's. They pick arrays by name, and give the default `sensor` shape.
    Events need a `window`. Static data needs `encode` and `steps`, and is multiplied by `gain`.
    The inputs named in `optional` may be missing.
    """
    if encode not in (None, *ENCODINGS):
        raise unknown("encoding", encode, ENCODINGS)
    content: Any
    if Path(path).is_dir():
        content = [_read(file) for file in _recordings(path)]
    else:
        content = _read(path, [source.name for source in inputs], optional)
    name = split_key(path)[0].name.lower()
    if name.endswith(".bin") or isinstance(content, list):
        sensor = sensor or formats.NMNIST_SENSOR

    def convert(part: Any, shape: Sequence[int] | None, seed: int) -> Values:
        if isinstance(part, list) or is_events(part) or hasattr(part, "t_max"):
            require(not encode and gain == 1, "holds spikes already, and takes no encoding or gain")
            if hasattr(part, "t_max"):
                return formats.activity_as_input(part, window, steps)
            require(sensor or shape, "events need the shape of their sensor (--sensor)")
            return from_events(part, sensor or shape or (), window or 0, steps)
        require(window is None and not sensor, "holds no events, so it takes no window or sensor")
        is_static = encode not in (None, "delta")
        if isinstance(part, Table):  # its rows are samples, or else the steps of one sample
            part = part.values if is_static else part.values[:, None]
        elif "ubyte" in name or ".idx" in name:
            require(
                is_static,
                "holds images, so it needs --encode (rate, latency or repeat) and --steps",
            )
            part = part / np.float32(255 if part.dtype == np.uint8 else 1)
        require(bool(steps) == is_static, "--steps goes with --encode rate, latency or repeat")
        values = to_numpy(part, "its array")
        return _encoded(
            values if gain == 1 else values * np.float32(gain), encode, steps or 0, seed
        )

    try:
        if isinstance(content, dict) and not is_events(content):
            return {
                i.name: convert(content[i.name], i.shape, seed + k)
                for k, i in enumerate(inputs)
                if i.name in content
            }
        return convert(content, inputs[0].shape if inputs else None, seed)
    except NeurocompError as error:
        raise type(error)(f"{path}: {error}") from None


def _encoded(values: np.ndarray, encode: str | None, steps: int, seed: int) -> Values:
    if encode in ("rate", "latency"):
        low, high = values.min(initial=0), values.max(initial=0)
        require(
            low >= 0 and high <= 1 + 1e-6,
            f"has values from {low:g} to {high:g}, and {encode} encoding takes 0 to 1; see --gain",
        )
    if encode == "rate":
        return encoders.rate(values, steps, seed=seed)
    if encode == "latency":
        return encoders.latency(
            np.minimum(values, 1), steps, clip=True, normalize=True, linear=True
        )
    if encode == "repeat":
        return encoders.repeat(values, steps)
    return encoders.delta(values) if encode else values


def read_labels(path: PathLike) -> np.ndarray:
    """One class for each sample. In a folder of recordings, it is the name of each one's folder."""
    if Path(path).is_dir():
        folders = [file.parent.name for file in _recordings(path)]
        require(all(map(str.isdecimal, folders)), f"{path}: its folders must be named 0, 1, 2...")
        return np.array(folders, np.int64)
    if Path(path).suffix.lower() not in _TABLES:
        return read_array(path)
    with reading(path, _READERS[_TABLES][1]):
        values = read_table(Path(path), _label_column).values
        require(
            1 in values.shape or is_one_hot(values),
            "has several columns; name the one with the classes 'label'",
        )
    return values.ravel() if 1 in values.shape else values


def write_arrays(path: PathLike, arrays: Mapping[str, Any]) -> None:
    with atomic_write(path) as file:
        np.savez(file, **arrays)
