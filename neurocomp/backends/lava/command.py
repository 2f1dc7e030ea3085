"""What an exported folder's commands share, and its `run.py`."""

import json
import sys
import traceback
import zipfile
from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from .session import Session, Signal
from .supervisor import LavaError

VERSION = 1  # of the folders


def exit_with(command: Callable[[], int]) -> NoReturn:
    try:
        sys.exit(command())
    except (LavaError, OSError, EOFError, ValueError, zipfile.BadZipFile) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except Exception:  # Python's own status, 1, would read as a difference
        traceback.print_exc()
        sys.exit(2)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)


def read_json(path: Path) -> Any:
    document = json.loads(path.read_bytes())
    if document.get("version") != VERSION:
        raise LavaError(f"{path} has format version {document.get('version')}, not {VERSION}")
    return document


def samples(session: Session, inputs: Mapping[str, Any]) -> Iterator[dict[Signal, np.ndarray]]:
    """Each sample's signals in the model's steps, for [steps, samples, ...] of each input."""
    period, total = session.about["period"], next(iter(inputs.values())).shape[1]
    for sample in range(total):
        print(f"sample {sample + 1} of {total}", file=sys.stderr, flush=True)
        given = {name: values[:, sample].repeat(period, axis=0) for name, values in inputs.items()}
        yield {key: values[::period] for key, values in session.present(given, sample).items()}


def _read_inputs(path: Path, wanted: Mapping[str, Any]) -> dict[str, np.ndarray]:
    content = np.load(path)
    given = {next(iter(wanted)): content} if isinstance(content, np.ndarray) else dict(content)
    needed = {name for name in wanted if not wanted[name]["is_optional"]}
    if not needed <= given.keys() <= wanted.keys():
        raise LavaError(f"{path} must be a .npz file with the arrays {', '.join(wanted)}")
    extent = next(iter(given.values())).shape[:2]
    for name, values in given.items():
        size = wanted[name]["size"]
        fits = values.ndim > 2 and values.size and values[0, 0].size == size
        if not (fits and values.shape[:2] == extent and values.dtype.kind in "biuf"):
            raise LavaError(
                f"{name}: is {values.dtype} of shape {list(values.shape)}; expected numbers of "
                f"shape [steps, samples, {size}], with the same steps and samples in each input"
            )
    return given


def run(folder: Path) -> int:
    parser = ArgumentParser(description="Run the network in Lava, one sample after another.")
    parser.add_argument("input", type=Path, help="[steps, samples, ...] as .npy, or a .npz by name")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the .npz file to write")
    parser.add_argument("--target", choices=["lava", "loihi2"], default="lava")
    options, about = parser.parse_args(), read_json(folder / "network.json")
    inputs, output = _read_inputs(options.input, about["inputs"]), options.output.resolve()
    if output in (options.input.resolve(), (folder / "network.npz").resolve()):
        raise LavaError(f"cannot write {options.output}: it is one of the command's inputs")
    if not output.parent.is_dir():
        raise LavaError(f"cannot write {options.output}: its folder does not exist")
    signals = {name: (o["layer"], o["signal"]) for name, o in about["outputs"].items()}
    with Session(folder, dict.fromkeys(signals.values()), options.target) as session:
        results, learned = list(samples(session, inputs)), session.learned()
    arrays, units = {}, np.load(folder / "network.npz")
    for number, (name, signal) in enumerate(signals.items()):
        values = np.stack([result[signal] for result in results], axis=1)
        values = np.multiply(values, units[f"output{number}_unit"], dtype=np.float32)
        shape = *values.shape[:2], *about["outputs"][name]["shape"]
        arrays[f"outputs.{name}" if number else "output"] = values.reshape(shape)
    for variable, facts in about["learned"].items():
        arrays[f"learned.{facts['owner']}.{facts['key'] or 'weights'}"] = learned[variable]
    partial = output.with_name(f".{output.name}.partial")
    try:
        with partial.open("wb") as file:
            np.savez(file, **arrays)
        partial.replace(output)
    finally:
        partial.unlink(missing_ok=True)
    print(f"Wrote {options.output}: {', '.join(arrays)}")
    return 0
