"""Short hashes that tell whether two runs had the same model and data."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np

from neurocomp.backends.cpu.inputs import encode
from neurocomp.data.streams import Values, pieces
from neurocomp.storage import to_document


def _digest(parts: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:16]


def hash_of(value: object, context: str = "") -> str:
    """Of a dataclass that can be stored."""
    document, arrays = to_document(value)
    return _digest([(json.dumps(document) + context).encode(), *arrays.values()])


def hashes_of_input(
    inputs: Mapping[str, Values], labels: np.ndarray | None = None
) -> dict[str, str]:
    hashes = {}
    for name, values in inputs.items():  # spikes as bits, which is far less to hash
        parts = (encode(name, "spikes", piece, None) for _, piece in pieces(values))
        hashes[f"input {name}"] = _digest(chain([repr(values.shape).encode()], parts))
    return hashes if labels is None else hashes | {"labels": _digest([labels])}
