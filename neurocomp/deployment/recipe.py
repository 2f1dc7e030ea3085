"""The TOML files that say what to do with a model and its data: recipes and sweeps."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, model_validator

from neurocomp.errors import unknown
from neurocomp.rules import Rule, library
from neurocomp.storage import read_toml, reading
from neurocomp.validation import Tolerances

FORMAT_VERSION = 1

_T = TypeVar("_T", bound="_Task")
_Count = Annotated[int, Field(ge=1)]
_Seed = Annotated[int, Field(ge=0)]


def _require_known(table: Any, keys: Iterable[str], where: str) -> None:
    known = list(keys)
    for key in table if isinstance(table, dict) else ():
        if key not in known:
            raise unknown(f"key in {where}:", key, known)


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False, str_min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _has_known_keys(cls, table: Any) -> Any:
        name = cls.__name__.lower()
        _require_known(
            table, cls.model_fields, f"the {name}" if issubclass(cls, _Task) else f"[{name}]"
        )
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


class _Task(_Table):
    version: int = FORMAT_VERSION
    learn: bool = False
    model: Model
    data: Data
    tolerances: dict[str, Any] = Field(default_factory=dict)

    def limits(self) -> Tolerances:
        return Tolerances.from_table(self.tolerances)

    @classmethod
    def read(cls: type[_T], path: Path) -> _T:
        kind = cls.__name__.lower()
        with reading(path, f"a {kind} in TOML and UTF-8"):
            task = cls.model_validate(read_toml(path, kind, FORMAT_VERSION))
            task.limits()
            return task


class Recipe(_Task):
    profile: str = "loihi2-stock"
    target: Literal["lava", "loihi2"] = "loihi2"
    seed: _Seed | None = None
    bundle_samples: _Count = 10
    check: str | None = None  # file.py:name


class Sweep(_Task):
    grid: dict[str, Any]
    rules: dict[str, dict[str, Any]] = Field(default_factory=dict)  # a `name`, and constants

    def axes(self) -> dict[str, Any]:
        """TOML reads a key with dots as tables within each other."""

        def flat(table: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
            for key, value in table.items():
                is_table = isinstance(value, dict)
                yield from flat(value, f"{prefix}{key}.") if is_table else [(prefix + key, value)]

        return dict(flat(self.grid, ""))

    def makers(self) -> dict[str, Callable[..., Rule]]:
        known = {
            k: v
            for k, v in vars(library).items()
            if getattr(v, "__module__", "") == library.__name__ and k[0] != "_"
        }
        makers: dict[str, Callable[..., Rule]] = {}
        for connection, table in self.rules.items():
            if (name := str(table.get("name"))) not in known:
                raise unknown(f"name of the rule of {connection},", name, known)
            constants = {key: value for key, value in table.items() if key != "name"}
            makers[connection] = partial(known[name], **constants)
        return makers
