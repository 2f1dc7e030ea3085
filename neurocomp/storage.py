"""Safe reading and writing of files, and how arrays appear in our JSON documents."""

import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Annotated, Any, TypeVar

import numpy as np
from pydantic import GetPydanticSchema, TypeAdapter, ValidationError
from pydantic_core import core_schema

from neurocomp.errors import FileError, NeurocompError

PathLike = str | os.PathLike[str]
_T = TypeVar("_T")

MAX_BYTES = 16 << 30  # of the arrays in a file, once unpacked


@contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """A binary file that replaces `path` only once it is complete."""
    target = Path(path).resolve()
    partial = target.parent / f".{target.name}.{secrets.token_hex(4)}.partial"
    if target.exists() and not target.is_file():
        raise FileError(f"cannot write {path}: it is not a regular file")
    try:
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


@contextmanager
def reading(path: PathLike, kind: str) -> Iterator[None]:
    """Turn whatever a parser raises on a bad file into one error that names the file."""
    if not Path(path).is_file():
        reason = "it is not a regular file" if Path(path).exists() else "no such file"
        raise FileError(f"cannot read {path}: {reason}")
    try:
        yield
    except NeurocompError as error:
        raise type(error)(f"{path}: {error}") from error
    except PermissionError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    except Exception as error:
        reason = describe(error) if isinstance(error, ValidationError) else str(error)
        raise FileError(f"{path} is damaged, or is not {kind}: {reason}") from error


def describe(error: ValidationError) -> str:
    return "; ".join(
        f"{'.'.join(map(str, problem['loc'])) or 'document'}: {problem['msg']}"
        for problem in error.errors()
    )


def require_version(found: object, newest: int, kind: str) -> None:
    if found not in range(1, newest + 1):
        raise FileError(
            f"the {kind} has format version {found!r}, and this neurocomp reads versions up to "
            f"{newest}. If a newer neurocomp wrote it, upgrade."
        )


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
    return sealed(arrays[key])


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
