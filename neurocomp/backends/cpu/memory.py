"""Arrays as the kernels like them."""

import math
from typing import Any

import numpy as np

from neurocomp.backends.cpu.simd import WORD

_CACHE_LINE = 64


def padded(size: int, multiple: int = WORD) -> int:
    return -(-size // multiple) * multiple


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line: a vector load across two lines costs double."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


def by_source(weights: np.ndarray, dtype: Any) -> np.ndarray:
    """Dense weights with a row for each source, so that a spike adds one contiguous vector."""
    rows = aligned_zeros((weights.shape[1], padded(weights.shape[0])), dtype)
    rows[:, : weights.shape[0]] = weights.T
    return rows
