"""What NIR cannot express, stored as one JSON string in the graph's metadata."""

import json
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from neurocomp.network import Output
from neurocomp.rules import Rule
from neurocomp.storage import require_version

KEY = "neurocomp"
FORMAT_VERSION = 1


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Reset(_Record):
    reset: Literal["zero", "subtract"]
    reset_delay: bool


class Metadata(_Record):
    version: int = FORMAT_VERSION
    dt: Annotated[float, Field(gt=0, allow_inf_nan=False)]
    neurons: dict[str, Reset]  # in the network's order, which HDF5 does not keep
    connections: dict[str, Rule | None]  # likewise
    outputs: tuple[Output, ...]


def parse_metadata(text: str) -> Metadata:
    document = json.loads(text)
    require_version(document["version"], FORMAT_VERSION, "neurocomp metadata")
    return Metadata(**document)
