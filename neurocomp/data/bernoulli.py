"""Random spikes from a hash of their place, so that any part of a stream can be made by itself."""

import numpy as np
from numba import float32, int32, njit, uint32, uint64


@njit(_nrt=False)
def _mix(x: int) -> int:
    """The finaliser of SplitMix64."""
    x = uint64(x) + uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> uint64(27))) * uint64(0x94D049BB133111EB)
    return x ^ (x >> uint64(31))


@njit(cache=True, nogil=True, _nrt=False)
def draw(chances: np.ndarray, seed: int, step: int, sample: int, spikes: np.ndarray) -> None:
    """Fill [T, B, size] from that step and sample on. `chances` has T rows, or one for all."""
    for b in range(spikes.shape[1]):
        own_seed = _mix(_mix(seed) ^ uint64(sample + b))
        for t in range(spikes.shape[0]):
            key = _mix(own_seed ^ uint64(step + t))
            low, high = uint32(key), uint32(key >> uint64(32))
            row, chance = spikes[t, b], chances[min(t, chances.shape[0] - 1), b]
            # Along a row the hash has 32 bits, which vectorise. The rounds are MurmurHash3's.
            for j in range(row.size):
                x = uint32(uint32(j) * uint32(0x9E3779B9) + low)
                x = uint32(uint32(x ^ (x >> uint32(16))) * uint32(0x85EBCA6B))
                x = uint32(uint32(x ^ (x >> uint32(13)) ^ high) * uint32(0xC2B2AE35))
                row[j] = float32(int32(x >> uint32(8))) < chance[j] * float32(1 << 24)
