"""The .ncp file: a zip archive of one JSON document and the .npy arrays that it names."""

import json
from functools import cache
from typing import Any, TypeVar
from zipfile import ZipFile, ZipInfo

import numpy as np
from pydantic import TypeAdapter

from neurocomp.errors import require
from neurocomp.storage import PathLike, atomic_write, reading, require_version

FORMAT_VERSION = 1
MAX_BYTES = 16 << 30

_DOCUMENT = "program.json"
_T = TypeVar("_T")


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def write_document(program: object, path: PathLike) -> None:
    arrays: dict[str, np.ndarray] = {}
    kind: type = type(program)
    body = _adapter(kind).dump_python(program, mode="json", context=arrays)
    with atomic_write(path) as file, ZipFile(file, "w") as archive:
        # A bare ZipInfo has a fixed date, so equal programs give equal files.
        archive.writestr(ZipInfo(_DOCUMENT), json.dumps({"version": FORMAT_VERSION, **body}))
        for key, array in arrays.items():
            with archive.open(ZipInfo(f"{key}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_document(kind: type[_T], path: PathLike) -> _T:
    with reading(path, "a neurocomp program"), ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        require(size <= MAX_BYTES, f"unpacks to {size:,} bytes; the limit is {MAX_BYTES:,}")
        damaged = archive.testzip()
        require(damaged is None, f"is damaged: {damaged} fails its checksum")
        body = json.loads(archive.read(_DOCUMENT))
        require_version(body.pop("version"), FORMAT_VERSION, "program")
        arrays = {
            name.removesuffix(".npy"): np.load(archive.open(name), allow_pickle=False)
            for name in archive.namelist()
            if name != _DOCUMENT
        }
        schema: type = kind
        program: _T = _adapter(schema).validate_python(body, context=arrays)
    return program
