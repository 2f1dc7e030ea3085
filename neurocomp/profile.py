"""Hardware profiles: what a chip can hold and compute, as data."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from neurocomp.errors import FileError, NeurocompError, require, unknown
from neurocomp.storage import PathLike, describe, reading, require_version

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FORMAT_VERSION = 1
MAX_FILE_BYTES = 1 << 20

_PACKAGE = Path(__file__).parent
# Inside the package in a wheel; beside it in a checkout.
_BUILT_IN = {
    path.stem: path
    for folder in (_PACKAGE.parent, _PACKAGE)
    for path in sorted((folder / "hardware_profiles").glob("*.toml"), key=lambda path: path.stem)
}


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class NeuronLimits(_Section):
    programmable: bool
    operations: tuple[Literal["add", "multiply", "shift", "compare", "select", "argmax"], ...]
    state_words: Annotated[int, Field(ge=1)]
    instructions: Annotated[int, Field(ge=1)]
    state_bits: Annotated[int, Field(ge=12, le=30)]
    decay_bits: Annotated[int, Field(ge=1, le=24)]
    input_shift: Annotated[int, Field(ge=0, le=8)]


class SynapseLimits(_Section):
    weight_bits: Annotated[int, Field(ge=2, le=8)]
    min_exponent: Annotated[int, Field(ge=-16, le=0)]
    max_exponent: Annotated[int, Field(ge=0, le=16)]
    accumulator_bits: Annotated[int, Field(ge=10, le=24)]
    max_delay: Annotated[int, Field(ge=0, le=63)]


class SpikeLimits(_Section):
    payload_bits: Annotated[int, Field(ge=0, le=32)]


class LearningLimits(_Section):
    max_terms: Annotated[int, Field(ge=0)]


class Profile(_Section):
    name: str
    description: str = ""
    neuron: NeuronLimits
    synapse: SynapseLimits
    spike: SpikeLimits
    learning: LearningLimits


def built_in_profiles() -> list[Profile]:
    return [load_profile(name) for name in _BUILT_IN]


def load_profile(name_or_path: PathLike) -> Profile:
    path = _locate(name_or_path, Path())
    try:
        return Profile(**_read(path, ()))
    except ValidationError as error:
        raise FileError(f"{path}: {_misspelt_key(error) or describe(error)}") from None


def _locate(name_or_path: object, folder: Path) -> Path:
    text = str(name_or_path)
    if text in _BUILT_IN:
        return _BUILT_IN[text]
    if text.lower().endswith(".toml") or (folder / text).is_file():
        return folder / text
    raise unknown("profile", text, [*_BUILT_IN, "the path of a .toml file"])


def _read(path: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    require(path.resolve() not in children, f"{path}: profiles extend each other in a circle")
    with reading(path, "a TOML file in UTF-8"):
        require(path.stat().st_size <= MAX_FILE_BYTES, "a profile is at most 1 MiB")
        own = {"name": path.stem, **tomllib.loads(path.read_text(encoding="utf-8-sig"))}
        require_version(own.pop("version", FORMAT_VERSION), FORMAT_VERSION, "profile")
        if "extends" not in own:
            return own
        merged = _read(_locate(own.pop("extends"), path.parent), (*children, path.resolve()))
    merged.pop("description", None)
    for key, value in own.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merged[key] | value if both_tables else value
    return merged


def _misspelt_key(error: ValidationError) -> NeurocompError | None:
    keys = ["extends", "version", *Profile.model_fields]
    for name, field in Profile.model_fields.items():
        keys += [f"{name}.{key}" for key in getattr(field.annotation, "model_fields", ())]
    for problem in error.errors():
        if problem["type"] == "extra_forbidden":
            return unknown("key", ".".join(map(str, problem["loc"])), keys)
    return None
