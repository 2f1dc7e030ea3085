"""Kernel code that is the same for every model: spikes as bits, and as lists.

Nothing here allocates, so `_nrt=False` can drop Numba's reference counting on array views.
"""

from numba import njit, uint64
from numpy import ndarray

from neurocomp.backends.cpu.simd import (
    WORD,
    count_bits,
    differs,
    lowest_bit,
    prefetch,
    store_positions,
)
from neurocomp.jit import cached

LIST_SLACK = 16  # `list_bits` leaves so many zeros past the last entry that it counts
_FEW = 8
_AHEAD = 384  # values; a processor's own prefetching stops at each page


@cached
@njit(_nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
def list_bits(track: ndarray, row: int, sample: int, indices: ndarray) -> int:
    """Write the positions of the bits of `track[row, sample]` to `indices`, and return how many
    there are. Row -1 has none.

    A branch on each bit, or on each word, would mostly be mispredicted.
    """
    count, words = 0, track[row, sample]
    for start in range(0, words.size * (row >= 0), WORD):
        used = uint64(0)
        for k in range(min(WORD, words.size - start)):
            used |= uint64(words[uint64(start + k)] != 0) << uint64(k)
        while used:
            position = start + lowest_bit(used)
            used &= used - uint64(1)
            word, at = words[uint64(position)], count
            count += count_bits(word)
            if count - at <= _FEW:
                for k in range(_FEW):
                    indices[uint64(at + k)] = position * WORD + lowest_bit(word)
                    word &= word - uint64(1)
            else:
                for k in range(0, WORD, 8):
                    store_positions(indices, at, word, position * WORD + k)
                    at += count_bits(word & uint64(255))
                    word >>= uint64(8)
    for k in range(LIST_SLACK):
        indices[uint64(count + k)] = 0
    return count


@cached
@njit(nogil=True, _nrt=False)
def pack(values: ndarray, words: ndarray) -> bool:
    """[T, B, size] values to bits. Gives up, returning False, unless all are 0 or 1."""
    size = values.shape[2]
    whole, rest = divmod(size, WORD)
    for t in range(values.shape[0]):
        for b in range(values.shape[1]):
            row, other = values[t, b], uint64(0)
            for position in range(whole):
                prefetch(row, position * WORD + _AHEAD)
                word = differs(row, position * WORD, 0)
                other |= word & differs(row, position * WORD, 1)
                words[t, b, position] = word
            if rest and whole:
                word = differs(row, size - WORD, 0)
                other |= word & differs(row, size - WORD, 1)
                words[t, b, whole] = word >> uint64(WORD - rest)
            elif rest:
                word = uint64(0)
                for k in range(rest):
                    word |= uint64(row[k] != 0) << uint64(k)
                    other |= uint64((row[k] != 0) & (row[k] != 1))
                words[t, b, 0] = word
            if other:
                return False
    return True


@cached
@njit(nogil=True, _nrt=False)
def unpack(
    words: ndarray,
    order: ndarray | None,
    values: ndarray,
    first_step: int,
    first_sample: int,
    counts: bool | None,
) -> None:
    """Write a 1 for each spike into `values`, which starts as zeros, or count them in its step 0.

    `order` has the neuron of each bit, unless that is its own number. Numba compiles a None apart.
    """
    for t in range(words.shape[0]):
        for b in range(words.shape[1]):
            row = values[first_step + t if counts is None else 0, first_sample + b]
            for position in range(words.shape[2]):
                word = words[t, b, position]
                while word:
                    bit = uint64(position * WORD + lowest_bit(word))
                    neuron = bit if order is None else order[bit]
                    if counts is None:  # reading an untouched page would cost it a second fault
                        row[neuron] = 1
                    else:
                        row[neuron] += 1
                    word &= word - uint64(1)


@cached
@njit(nogil=True, _nrt=False)
def transpose(
    starts: ndarray,
    sources: ndarray,
    values: ndarray,
    ends: ndarray,
    targets: ndarray,
    weights: ndarray,
) -> None:
    """Synapses by target to synapses by source, with no memory beyond the result.

    `ends` begins as zeros, two more than there are sources, and then says where each one's start.
    """
    for source in sources:
        ends[source + 2] += 1
    for source in range(2, ends.size):
        ends[source] += ends[source - 1]
    for target in range(starts.size - 1):
        for k in range(starts[target], starts[target + 1]):
            place = ends[sources[k] + 1]
            targets[place], weights[place] = target, values[k]
            ends[sources[k] + 1] += 1
