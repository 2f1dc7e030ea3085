"""The .ncp file: a zip archive of one JSON document and the .npy arrays that it names."""

import json
from typing import TypeVar
from zipfile import ZipFile, ZipInfo

import numpy as np

from neurocomp.errors import require
from neurocomp.storage import (
    MAX_BYTES,
    PathLike,
    atomic_write,
    from_document,
    reading,
    require_version,
    to_document,
)

FORMAT_VERSION = 2  # version 1 lacks only fields that have defaults

_DOCUMENT = "program.json"
_T = TypeVar("_T")


def write_document(program: object, path: PathLike) -> None:
    body, arrays = to_document(program)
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
        return from_document(kind, body, arrays)
