"""A recipe: the TOML file that says what to compile, validate and bundle."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from neurocomp.errors import require, unknown
from neurocomp.profile import MAX_FILE_BYTES, tomllib
from neurocomp.storage import reading, require_version
from neurocomp.validation import Tolerances

FORMAT_VERSION = 1

_Count = Annotated[int, Field(ge=1)]
_Seed = Annotated[int, Field(ge=0)]


def _require_known(table: Any, keys: Iterable[str], where: str) -> None:
    known = list(keys)
    for key in table if isinstance(table, dict) else ():
        if key not in known:
            raise unknown(f"key in {where}:", key, known)


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _has_known_keys(cls, table: Any) -> Any:
        name = cls.__name__.lower()
        _require_known(table, cls.model_fields, "the recipe" if cls is Recipe else f"[{name}]")
        return table


class Model(_Table):
    source: str  # a .nir file, or file.py:name
    weights: str | None = None
    dt: float | None = None
    reset: str | None = None
    reset_delay: bool | None = None


class Data(_Table):
    """Each of the first three is a data file, or file.py:name."""

    input: str
    labels: str | None = None
    calibration: str | None = None
    input_range: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None
    encode: str | None = None
    steps: _Count | None = None
    gain: float = 1.0
    encode_seed: _Seed = 0
    window: float | None = None
    sensor: list[_Count] | None = None


class Recipe(_Table):
    version: int = FORMAT_VERSION
    profile: str = "loihi2-stock"
    target: Literal["lava", "loihi2"] = "loihi2"
    learn: bool = False
    seed: _Seed | None = None
    bundle_samples: _Count = 10
    check: str | None = None  # file.py:name
    model: Model
    data: Data
    tolerances: dict[str, Any] = Field(default_factory=dict)

    def limits(self) -> Tolerances:
        return Tolerances.from_table(self.tolerances)


def read_recipe(path: Path) -> Recipe:
    with reading(path, "a recipe in TOML and UTF-8"):
        require(path.stat().st_size <= MAX_FILE_BYTES, "a recipe is at most 1 MiB")
        document = tomllib.loads(path.read_text("utf-8-sig"))
        require_version(document.get("version", FORMAT_VERSION), FORMAT_VERSION, "recipe")
        recipe = Recipe.model_validate(document)
        recipe.limits()
        return recipe
