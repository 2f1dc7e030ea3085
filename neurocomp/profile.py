"""Hardware profiles: what a chip can hold and compute, as data."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import tomli_w
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from neurocomp.errors import FileError, NeurocompError, require, unknown
from neurocomp.storage import MAX_DEPTH, PathLike, atomic_write, describe, read_toml, reading

FORMAT_VERSION = 1

_PACKAGE = Path(__file__).parent
# Inside the package in a wheel; beside it in a checkout.
_BUILT_IN = {
    path.stem: path
    for folder in (_PACKAGE.parent, _PACKAGE)
    for path in sorted((folder / "hardware_profiles").glob("*.toml"), key=lambda path: path.stem)
}


_Count = Annotated[int, Field(ge=1, lt=2**31)]
_Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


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
    decay_groups: Annotated[int, Field(ge=1, le=64)] = 1


class SynapseLimits(_Section):
    weight_bits: Annotated[int, Field(ge=2, le=8)]
    min_exponent: Annotated[int, Field(ge=-16, le=0)]
    max_exponent: Annotated[int, Field(ge=0, le=16)]
    accumulator_bits: Annotated[int, Field(ge=10, le=24)]
    max_delay: Annotated[int, Field(ge=0, le=63)]
    weight_digits: Annotated[int, Field(ge=1, le=2)] = 1
    shared_kernels: bool = False


class SpikeLimits(_Section):
    payload_bits: Annotated[int, Field(ge=0, le=32)]


class LearningLimits(_Section):
    max_terms: Annotated[int, Field(ge=0)]
    # The rest is for generated rules.
    instructions: Annotated[int, Field(ge=0)] = 0
    reads: tuple[Literal["graded", "voltage", "factor", "random"], ...] = ()
    pre_traces: Annotated[int, Field(ge=0)] = 2
    post_traces: Annotated[int, Field(ge=0)] = 3
    tags: Annotated[int, Field(ge=0)] = 2
    trace_bits: Annotated[int, Field(ge=2, le=24)] = 7
    tag_bits: Annotated[int, Field(ge=2, le=24)] = 8
    shared_kernels: bool = False
    random: Literal["shared", "independent"] = "shared"


class CoreLimits(_Section):
    neurons: _Count
    synapse_bytes: _Count
    total_bytes: _Count
    input_axons: _Count
    output_axons: _Count
    axon_bytes: Annotated[int, Field(ge=0, le=64)]
    accumulators: _Count
    neuron_settings: _Count


class System(_Section):
    cores_per_chip: _Count
    cores_per_tile: _Count
    tiles_per_row: _Count
    chips: _Count


class Price(_Section):
    pJ: _Amount
    ns: _Amount


class Costs(_Section):
    sources: str
    dense_synapse: Price
    sparse_synapse: Price
    shared_synapse: Price
    neuron: Price
    spike: Price
    message: Price
    hop: Price
    plasticity: Price
    shortest_step_ns: _Amount
    static_mW_per_chip: _Amount


# What a profile may set for one layer and the connections into it, each with its section.
LAYER_KEYS = {
    "weight_bits": "synapse",
    "state_bits": "neuron",
    "input_shift": "neuron",
    "trace_bits": "learning",
    "tag_bits": "learning",
}


class Profile(_Section):
    name: str
    description: str = ""
    neuron: NeuronLimits
    synapse: SynapseLimits
    spike: SpikeLimits
    learning: LearningLimits
    core: CoreLimits | None = None  # without it, nothing is placed
    system: System | None = None
    cost: Costs | None = None
    layers: dict[str, dict[str, int]] = Field(default_factory=dict)

    def __hash__(self) -> int:
        return hash((self.neuron, self.synapse, self.learning))

    @model_validator(mode="after")
    def _has_whole_sections(self) -> "Profile":
        if (self.core is None) != (self.system is None) or (self.cost and not self.core):
            raise ValueError("[core] and [system] go together, and [cost] needs both")
        for name, widths in self.layers.items():
            for key in widths.keys() - LAYER_KEYS:
                raise ValueError(f"layers.{name}: {unknown('key', key, LAYER_KEYS)}")
            try:
                self.of(name)
            except FileError as error:
                raise ValueError(f"layers.{name}{str(error).removeprefix(self.name)}") from None
        return self

    def of(self, layer: str) -> "Profile":
        """As it holds for one layer."""
        if not (widths := self.layers.get(layer)):
            return self
        values = {f"{LAYER_KEYS[key]}.{key}": value for key, value in widths.items()}
        return self.changed(values | {"layers": {}})

    def changed(self, values: Mapping[str, Any]) -> "Profile":
        """With other values, for keys such as "synapse.weight_bits" or "layers.NAME.state_bits"."""
        document = self.model_dump()
        for key, value in values.items():
            section, _, rest = key.partition(".")
            layer, _, name = rest.rpartition(".")
            own = {layer: {name: value}} if layer else {name: value}
            document = _merged(document, {section: own}) if rest else document | {key: value}
        return _validated(document, self.name)

    def write(self, path: PathLike) -> None:
        """A TOML file that needs no other, and takes its name from `path`."""
        document = self.model_dump(exclude={"name"}, exclude_none=True)
        with atomic_write(path) as file:
            tomli_w.dump({"version": FORMAT_VERSION} | document, file)

    @property
    def fingerprint(self) -> str:
        """Of what decides a program's integers."""
        sections = {"neuron", "synapse", "spike", *["layers"] * bool(self.layers)}
        arithmetic = self.model_dump_json(include=sections)
        return hashlib.sha256(arithmetic.encode()).hexdigest()[:16]


def built_in_profiles() -> list[Profile]:
    return [load_profile(name) for name in _BUILT_IN]


def as_profile(given: PathLike | Profile) -> Profile:
    return given if isinstance(given, Profile) else load_profile(given)


def load_profile(name_or_path: PathLike) -> Profile:
    path = _locate(name_or_path, Path())
    return _validated(_read(path, ()), path)


def _validated(document: dict[str, Any], origin: object) -> Profile:
    try:
        return Profile(**document)
    except ValidationError as error:
        raise FileError(f"{origin}: {_misspelt_key(error) or describe(error)}") from None


def _locate(name_or_path: object, folder: Path) -> Path:
    text = str(name_or_path)
    if text in _BUILT_IN:
        return _BUILT_IN[text]
    if text.lower().endswith(".toml") or (folder / text).is_file():
        return folder / text
    raise unknown("profile", text, [*_BUILT_IN, "the path of a .toml file"])


def _read(path: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    require(path.resolve() not in children, f"{path}: profiles extend each other in a circle")
    require(len(children) < MAX_DEPTH, f"{path}: at most {MAX_DEPTH} profiles extend each other")
    with reading(path, "a TOML file in UTF-8"):
        own = {"name": path.stem, **read_toml(path, "profile", FORMAT_VERSION)}
        if "extends" not in own:
            return own
        merged = _read(_locate(own.pop("extends"), path.parent), (*children, path.resolve()))
    merged.pop("description", None)
    return _merged(merged, own)


def _merged(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    tables = (key for key in own if isinstance(own[key], dict) and isinstance(base.get(key), dict))
    return base | own | {key: _merged(base[key], own[key]) for key in tables}


def _keys(section: Any, prefix: str) -> list[str]:
    keys = []
    for name, field in getattr(section, "model_fields", {}).items():
        inner = next(iter(get_args(field.annotation)), field.annotation)
        keys += [prefix + name, *_keys(inner, f"{prefix}{name}.")]
    return keys


def _misspelt_key(error: ValidationError) -> NeurocompError | None:
    for problem in error.errors():
        if problem["type"] == "extra_forbidden":
            *sections, _ = key = tuple(map(str, problem["loc"]))
            keys = ["extends", "version", *_keys(Profile, "")]
            nearby = [k for k in keys if k.split(".")[:-1] == sections or k.endswith(f".{key[-1]}")]
            return unknown("key", ".".join(key), nearby)
    return None
