"""Edits of a file's contents that leave its container, and so its checksums, valid."""

import io
import json
import math
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, TypeVar
from zipfile import ZipFile

import h5py
import numpy as np
import tomli_w

from neurocomp.storage import tomllib

_T = TypeVar("_T")

INTEGERS = 0, 1, -1, 2, 3, 7, 31, 64, 255, 4096, 30_000, 65_535, 10**7, 2**31 - 1, 2**63, -(2**63)
FLOATS = 0.0, -1.0, 0.5, 1e-300, 1e-40, 3e38, 1e300, math.inf, math.nan
OTHERS: tuple[Any, ...] = None, True, "", "a\n'\"{{", "voltage", "membrane", [], {}, [[]], 1.5, 1
TYPES = "?", "i1", "u1", "<i2", "<i4", ">i4", "<i8", "<u8", "<f2", "<f4", ">f4", "<f8", "c8", "S3"


class Choices:
    """Decisions taken from bytes, which are a fuzzer's or a seeded generator's."""

    def __init__(self, data: bytes) -> None:
        self._data = io.BytesIO(data)
        self.log: list[str] = []

    def pick(self, options: Sequence[_T]) -> _T:
        number = int.from_bytes(self._data.read(1 if len(options) < 64 else 3), "little")
        return options[number % len(options)]

    def rounds(self) -> range:
        return range(self.pick((1, 1, 1, 2, 3)))


def _places(node: Any, kind: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each value's path without its list positions, its container, and its key in that."""
    for key in node if isinstance(node, dict) else range(len(node)):
        yield (own := f"{kind}.{key}" if isinstance(node, dict) else f"{kind}[]"), node, key
        if isinstance(node[key], dict | list):
            yield from _places(node[key], own)


def edit_document(document: dict[str, Any], choices: Choices) -> None:
    places, kinds = list(_places(document)), defaultdict(list)
    for kind, parent, key in places:
        kinds[kind].append((parent, key))
    # By kind, or nearly every edit would fall on the rows of an expression.
    parent, key = choices.pick(kinds[kind := choices.pick(list(kinds))])
    old, way = parent[key], choices.pick(("near", "near", "all", "all", "copy", "odd", "drop"))
    if way == "drop":
        del parent[key]
    elif way == "odd":
        parent[key] = deepcopy(choices.pick(OTHERS))
    elif way == "copy" or isinstance(old, str | dict | None):
        alike = [p[k] for _, p, k in places if type(p[k]) is type(old) and isinstance(k, type(key))]
        named = [p[k] for _, p, k in places if k == key and p[k] != old]
        parent[key] = deepcopy(choices.pick(choices.pick((named or alike, alike))))
    else:
        new = _near(old, choices)
        # A program states much twice, and refuses at once what was changed in one place only.
        twins = [p for _, p, k in places if way == "all" and k == key and p[k] == old]
        for each in twins if isinstance(key, str) and twins else [parent]:
            each[key] = deepcopy(new)
    choices.log.append(
        f"{kind}: {way}, from {old!r:.60}" + (f" to {parent[key]!r:.60}" if way != "drop" else "")
    )


def _near(value: Any, choices: Choices) -> Any:
    if isinstance(value, bool):
        return not value
    if isinstance(value, list):
        return choices.pick((value[::-1], value + value[-1:], value[:-1], value[1:]))
    nearby = value + 1, value - 1, 2 * value, -value
    return choices.pick(choices.pick((nearby, INTEGERS if isinstance(value, int) else FLOATS)))


def edited_array(array: np.ndarray, choices: Choices) -> np.ndarray:
    way = choices.pick(("one", "one", "all", "type", "shape"))
    if array.dtype.kind not in "biuf" or not array.size or way == "shape":
        flat = array.ravel()
        shapes = array.T, flat, flat[:0], flat[1:], np.tile(flat, 2), array[None], flat[::-1]
        new = choices.pick((*shapes, *flat[:1]))
    elif way == "type":
        new = array.astype(choices.pick(TYPES))
    else:
        value = choices.pick(
            choices.pick((INTEGERS, FLOATS, (array.max() + 1.0, array.min() - 1.0)))
        )
        new, way = array.copy(), f"{way} {value}"
        where = choices.pick(range(array.size)) if way.startswith("one") else slice(None)
        new.flat[where] = np.array(value).astype(array.dtype)
    new = np.asarray(new)
    choices.log.append(f"{way}, from {array.dtype}{array.shape} to {new.dtype}{new.shape}")
    return new


def edit_archive(source: Path, target: Path, choices: Choices) -> None:
    """A program, a checkpoint or an .npz file."""
    with ZipFile(source) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    documents = [name for name in members if name.endswith(".json")]
    for _ in choices.rounds():
        name = choices.pick(choices.pick([list(members), *[documents] * 2 * len(documents)]))
        choices.log.append(name)
        if name in documents:
            edit_document(document := json.loads(members[name]), choices)
            members[name] = json.dumps(document).encode()
        else:
            np.save(file := io.BytesIO(), edited_array(np.load(io.BytesIO(members[name])), choices))
            members[name] = file.getvalue()
    with ZipFile(target, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def edit_hdf5(source: Path, target: Path, choices: Choices) -> None:
    """A NIR graph, with our metadata or without, or recorded activity."""
    shutil.copy(source, target)
    with h5py.File(target, "r+") as file:
        ours, names = "node/metadata/neurocomp", list[str]()
        file.visit(names.append)
        for _ in choices.rounds():
            name = choices.pick(choices.pick([names, *[[ours]] * 2 * (ours in names)]))
            choices.log.append(name)
            if name not in file:
                continue
            item, is_dropped = file.pop(name), choices.pick(range(8)) == 7
            if is_dropped or not isinstance(item, h5py.Dataset):
                continue
            if name == ours:
                edit_document(document := json.loads(item[()]), choices)
                file[name] = json.dumps(document)
            elif isinstance(item[()], bytes):
                file[name] = choices.pick(
                    ("LIF", "I", "Delay", "Scale", "Conv1d", "Output", "same")
                )
            else:
                new = edited_array(np.asarray(item[()]), choices)
                file[name] = new.astype("S") if new.dtype == object else new


def edit_toml(source: Path, target: Path, choices: Choices) -> None:
    document = tomllib.loads(source.read_text("utf-8"))
    for _ in choices.rounds():
        edit_document(document, choices)
    for _, parent, key in list(_places(document)):
        parent[key] = "none" if parent[key] is None else parent[key]  # TOML has no null
    target.write_text(tomli_w.dumps(document), "utf-8")


def edit_bytes(source: Path, target: Path, choices: Choices) -> None:
    data = bytearray(source.read_bytes())
    for _ in choices.rounds():
        at = choices.pick(range(len(data) + 1))
        texts = b"", b",", b";", b"\n", b'"', b"-", b".", b"e99", b"9999999999", b"nan", b"#"
        new = choices.pick((choices.pick(texts), bytes([choices.pick(range(256))])))
        data[at : at + choices.pick((0, 1, 1, 5, len(data)))] = new
        choices.log.append(f"{new!r} at {at}")
    target.write_bytes(data)


EDITORS: dict[str, Callable[[Path, Path, Choices], None]] = {
    **dict.fromkeys((".ncp", ".checkpoint", ".npz"), edit_archive),
    **dict.fromkeys((".nir", ".h5"), edit_hdf5),
    **dict.fromkeys((".npy", ".csv", ".bin", ".idx"), edit_bytes),
    ".toml": edit_toml,
}
