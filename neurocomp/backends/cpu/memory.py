"""Arrays as the kernels like them."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from neurocomp.backends.cpu.simd import CACHE_LINE, WORD


@cache
def keep_freed_memory() -> None:
    """glibc hands freed memory back unless it has seen a larger block freed, up to 32 MiB. Each
    call's arrays would then come as fresh pages, which takes as long as the work on them."""
    np.empty(31 << 20, np.uint8)


def padded(size: int, multiple: int = WORD) -> int:
    return -(-size // multiple) * multiple


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line: a vector load across two lines costs double. Past
    their end is room for one more vector."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 3 * CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


def aligned(values: np.ndarray, dtype: Any = None) -> np.ndarray:
    copy = aligned_zeros(values.shape, dtype or values.dtype)
    copy[...] = values
    return copy


def by_source(weights: np.ndarray, dtype: Any) -> np.ndarray:
    """Dense weights with a row for each source, so that a spike adds one contiguous vector."""
    rows = aligned_zeros((weights.shape[1], padded(weights.shape[0])), dtype)
    rows[:, : weights.shape[0]] = weights.T
    return rows


class Slot(NamedTuple):
    """Part of a run's state, and where its values are in the model's own order."""

    array: np.ndarray
    positions: slice | np.ndarray = slice(None)

    def get(self) -> np.ndarray:
        return self.array[..., self.positions]

    def set(self, values: np.ndarray) -> None:
        self.array[..., self.positions] = values
