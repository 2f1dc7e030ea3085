"""Receptive fields, side by side in one picture."""

import math

import numpy as np

from neurocomp.errors import require


def mosaic(fields: np.ndarray, side: int = 10) -> np.ndarray:
    """[fields, height, width], or flat square ones, as tiles with NaN between. It takes the first
    `side` by `side` at most, in full rows where their number allows."""
    if fields.ndim == 2 and fields.size and not fields.shape[1] % math.isqrt(fields.shape[1]):
        fields = fields.reshape(len(fields), math.isqrt(fields.shape[1]), -1)
    require(
        fields.ndim == 3 and fields.size and side > 0,
        f"mosaic takes [fields, height, width] or flat square fields, not {list(fields.shape)}",
    )
    count = min(len(fields), side**2)
    fewest = math.ceil(math.sqrt(count))
    columns = next((n for n in range(fewest, side + 1) if not count % n), fewest)
    margins = (0, -count % columns), (0, 1), (0, 1)
    framed = np.pad(fields[:count].astype(float), margins, constant_values=np.nan)
    rows = framed.reshape(-1, columns, *framed.shape[1:]).swapaxes(1, 2)
    return rows.reshape(-1, columns * framed.shape[2])[:-1, :-1]
