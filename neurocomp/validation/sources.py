"""What the explanations of layers and of rules share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurocomp.network import Source
from neurocomp.program import InputFormat
from neurocomp.validation.measures import Recorded


@dataclass(frozen=True)
class OwnError:
    """What a layer, or the rule of a connection into it, adds given the float network's input."""

    layer: str
    connection: str | None
    distances: dict[str, float]  # by measure
    strains: dict[str, float]  # by source, its error alone, in limits

    @property
    def shares(self) -> dict[str, float]:
        total = sum(self.strains.values()) or 1
        return {source: strain / total for source, strain in self.strains.items()}


def arriving(source: Source, inputs: Mapping[str, Any], recorded: Recorded) -> np.ndarray:
    values = inputs[source.name] if source.name in inputs else recorded[source.name, source.signal]
    delay = min(source.delay, len(values))
    return np.pad(values[: len(values) - delay], [(delay, 0), (0, 0), (0, 0)]) if delay else values


def as_integers(values: np.ndarray, form: InputFormat) -> np.ndarray:
    """Held in floats. Those out of range saturate, as a membrane that is sent on does."""
    scaled = np.nan_to_num(np.multiply(values, 1 / form.step, dtype=np.float32))
    return np.asarray(np.clip(np.rint(scaled), form.low, form.high))
