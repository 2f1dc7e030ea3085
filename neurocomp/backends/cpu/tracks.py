"""What an input or a population sends over some steps."""

from typing import NamedTuple

import numpy as np


class Track(NamedTuple):
    values: np.ndarray  # [row, sample, ...]: spikes as bits in uint64, or numbers
    # The row of each step, or -1 for silence. Steps that are alike can share one.
    rows: np.ndarray
    history: int  # how many steps before the first are there, for delayed connections

    @property
    def is_spikes(self) -> bool:
        return bool(self.values.dtype == np.uint64)

    def rows_at(self, delay: int) -> np.ndarray:
        return self.rows[self.history - delay :]
