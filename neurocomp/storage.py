"""Safe reading and writing of files, and how arrays appear in our JSON documents."""

import math
import os
import re
import secrets
import shutil
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Annotated, Any, TypeVar
from zipfile import ZipFile

import numpy as np
from pydantic import GetPydanticSchema, TypeAdapter, ValidationError
from pydantic_core import core_schema

from neurocomp.errors import FileError, NeurocompError, require
from neurocomp.memory import SURELY_FITS, require_memory

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

PathLike = str | os.PathLike[str]
_T = TypeVar("_T")

MAX_BYTES = 16 << 30  # of the arrays in a file, once unpacked
MAX_DEPTH = 64  # of groups, keys, and profiles that extend each other
MAX_TOML_BYTES = 1 << 20

# The parser's time and memory grow with the square of a key's parts.
_DEEP_KEY = re.compile(rf"(\.[^.,\n]+){{{MAX_DEPTH}}}")
_BEST_COMPRESSION = 1100  # deflate reaches 1,032


@contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """A binary file that replaces `path` only once it is complete."""
    target = Path(path).resolve()
    partial = target.parent / f".{target.name}.{secrets.token_hex(4)}.partial"
    try:
        if target.exists() and not target.is_file():
            raise OSError("it is not a regular file")
        file = partial.open("x+b")
        try:
            with file:
                if target.exists():
                    shutil.copymode(target, partial)
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror or error}") from error


def require_unused(path: PathLike) -> None:
    if Path(path).is_symlink() or Path(path).exists():
        raise FileError(f"cannot write {path}: it exists already. Remove it, or name another.")
    if not Path(path).resolve().parent.is_dir():
        raise FileError(f"cannot write {path}: its folder does not exist")


@contextmanager
def new_folder(path: PathLike) -> Iterator[Path]:
    """A folder that appears at `path` only once it is complete."""
    require_unused(path)
    target = Path(path).resolve()
    try:
        with TemporaryDirectory(".partial", f".{target.name}.", target.parent) as parent:
            (partial := Path(parent, target.name)).mkdir()
            yield partial
            partial.rename(target)
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def reading(path: PathLike, kind: str) -> Iterator[None]:
    """Turn whatever a parser raises on a bad file into one error that names the file."""
    try:
        if not stat.S_ISREG(Path(path).stat().st_mode):
            raise OSError("it is not a regular file")
    except (FileNotFoundError, ValueError):
        raise FileError(f"cannot read {path}: no such file") from None
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror or error}") from None
    try:
        yield
    except NeurocompError as error:
        raise type(error)(f"{path}: {error}") from error
    except PermissionError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    except MemoryError as error:
        raise FileError(f"{path}: what it declares does not fit in memory") from error
    except RecursionError as error:
        raise FileError(f"{path}: its contents are nested too deeply") from error
    except Exception as error:
        reason = describe(error) if isinstance(error, ValidationError) else str(error)
        raise FileError(f"{path} is damaged, or is not {kind}: {reason}") from error


def describe(error: ValidationError) -> str:
    return "; ".join(
        f"{'.'.join(map(str, problem['loc'])) or 'document'}: {problem['msg']}"
        for problem in error.errors()
    )


def require_version(found: object, newest: int, kind: str) -> None:
    if type(found) is not int or found < 1:
        raise FileError(f"the {kind}'s version must be a whole number from 1, not {found!r}")
    if found > newest:
        raise FileError(
            f"the {kind} has format version {found!r}, and this neurocomp reads versions up to "
            f"{newest}. If a newer neurocomp wrote it, upgrade."
        )


def read_toml(path: Path, kind: str, newest: int) -> dict[str, Any]:
    """Without its version. To be called within `reading`."""
    require(path.stat().st_size <= MAX_TOML_BYTES, f"a {kind} is at most 1 MiB")
    text = path.read_text("utf-8-sig")
    require(not _DEEP_KEY.search(text), f"a key has at most {MAX_DEPTH} parts")
    try:
        document: dict[str, Any] = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        if not (place := re.search(r"at line (\d+)", str(error))):
            raise
        # Escaped, since the cause is often a space or a quotation mark that only looks right.
        line = text.split("\n")[int(place[1]) - 1]
        hint = ". In a path, write / for each backslash." * ("\\" in line)
        raise ValueError(f"{error}: {line[:100]!a}{hint}") from None
    require_version(document.pop("version", newest), newest, kind)
    return document


def require_unpackable(size: int, path: PathLike) -> None:
    """For the bytes of arrays that a file declares, before any are set aside."""
    declares, stored = f"declares {size:,} bytes of arrays", Path(path).stat().st_size
    require(size <= MAX_BYTES, f"{declares}; the limit is {MAX_BYTES:,}")
    require(
        size <= max(SURELY_FITS, _BEST_COMPRESSION * stored),
        f"{declares}, which a file of {stored:,} cannot hold",
    )
    require_memory(size, "its arrays")


def read_arrays(archive: ZipFile) -> dict[str, np.ndarray]:
    """The .npy members. numpy would set aside whatever their headers ask for."""
    require_unpackable(sum(m.file_size for m in archive.infolist()), str(archive.filename))
    arrays, npy = {}, np.lib.format
    for member in (m for m in archive.infolist() if m.filename.endswith(".npy")):
        with archive.open(member) as file:
            is_short = npy.read_magic(file) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0
            shape, _, dtype = read_header(file)
            require(not dtype.hasobject, f"{member.filename} holds Python objects, not numbers")
            size, held = math.prod(shape) * dtype.itemsize, member.file_size - file.tell()
            # Being read to its end is also what has a member's checksum checked.
            require(size == held, f"{member.filename} declares {size:,} bytes, but holds {held:,}")
            file.seek(0)
            arrays[member.filename.removesuffix(".npy")] = npy.read_array(file, allow_pickle=False)
    return arrays


def frozen(values: Any, dtype: Any = None) -> np.ndarray:
    """A read-only copy, so that models are immutable and share nothing with their source."""
    return sealed(np.array(values, dtype=dtype, order="C"))


def sealed(values: Any, dtype: Any = None) -> np.ndarray:
    """The same without the copy, for an array that nobody else will write to."""
    array = np.asarray(values, dtype=dtype, order="C").view()
    array.flags.writeable = False
    return array


def _store(array: np.ndarray, info: core_schema.SerializationInfo) -> str:
    arrays: Any = info.context
    key = f"array{len(arrays)}"
    arrays[key] = array
    return key


def _restore(key: str, info: core_schema.ValidationInfo) -> np.ndarray:
    arrays: Any = info.context
    array = np.asarray(arrays[key])
    return sealed(array, array.dtype.newbyteorder("="))  # Numba may not notice another byte order


# In JSON an array is a key into the mapping passed to pydantic as `context`.
Array = Annotated[
    np.ndarray,
    GetPydanticSchema(
        lambda _type, _handler: core_schema.with_info_after_validator_function(
            _restore,
            core_schema.str_schema(),
            serialization=core_schema.plain_serializer_function_ser_schema(_store, info_arg=True),
        )
    ),
]


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def to_document(value: object) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """A dataclass as JSON data, and the arrays that this names."""
    arrays: dict[str, np.ndarray] = {}
    kind: type = type(value)
    return _adapter(kind).dump_python(value, mode="json", context=arrays), arrays


def from_document(kind: type[_T], document: Any, arrays: Mapping[str, np.ndarray]) -> _T:
    schema: type = kind
    value: _T = _adapter(schema).validate_python(document, context=arrays)
    return value
