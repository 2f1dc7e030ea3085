"""The kernels that are the same for every model. Each does step `t` of sample `b`.

They are never called: a tape compiles the body of each, as it does generated statements. So they
see only what `kernel.py.jinja` imports.

A source's values for step t are in `rows[t]` of its array; -1 is silence. Listing a source
leaves its active indices in `events`, and their number in `count[0]`.
"""

from numba import uint64
from numpy import ndarray

from neurocomp.backends.cpu.loops import lanes, shifted, singly
from neurocomp.backends.cpu.products import COLUMNS, add_double_rows, add_scaled_rows
from neurocomp.backends.cpu.rows import add_double_tile, add_tile
from neurocomp.backends.cpu.simd import (
    WORD,
    add_scaled,
    count_bits,
    differs,
    lowest_bit,
    prefetch,
)
from neurocomp.backends.cpu.spikes import list_bits


def list_spikes(
    t: int, b: int, source: ndarray, rows: ndarray, events: ndarray, count: ndarray
) -> None:
    count[0] = list_bits(source, rows[t], b, events)


def list_values(
    t: int,
    b: int,
    source: ndarray,
    rows: ndarray,
    size: int,
    events: ndarray,
    amounts: ndarray,
    count: ndarray,
) -> None:
    found, whole, row = 0, size // WORD * WORD, rows[t]
    if row >= 0:
        values = source[row, b]
        for start in range(0, whole, WORD):
            word = differs(values, start, 0)
            if count_bits(word) >= WORD - 6:  # a few zeros cost less than finding the others
                for k in lanes(0, WORD):
                    events[found + k] = start + k
                    amounts[found + k] = values[start + k]
                found, word = found + WORD, uint64(0)
            while word:
                i = uint64(start + lowest_bit(word))
                word &= word - uint64(1)
                events[uint64(found)], amounts[uint64(found)] = i, values[i]
                found += 1
        for i in range(whole, size):
            events[uint64(found)], amounts[uint64(found)] = i, values[i]
            found += values[i] != 0
    count[0] = found


def load_spikes(
    t: int, b: int, source: ndarray, rows: ndarray, events: ndarray, count: ndarray, signal: ndarray
) -> None:
    """As numbers. Those of the last call are still listed, and so are quick to wipe."""
    for p in lanes(0, count[0]):
        signal[events[p]] = 0
    count[0] = list_bits(source, rows[t], b, events)
    for p in lanes(0, count[0]):
        signal[events[p]] = 1


def load_values(t: int, b: int, source: ndarray, rows: ndarray, size: int, signal: ndarray) -> None:
    values, is_silent = source[rows[t], b], rows[t] < 0
    for i in range(size):  # an input's array has no room past its end
        signal[i] = 0 if is_silent else values[i]


def add_dense(
    t: int,
    b: int,
    sums: ndarray,
    source: ndarray,
    rows: ndarray,
    events: ndarray,
    lines: ndarray,
    weights: ndarray,
    canvas: ndarray,
    lowest: int,
    left: int,
    right: int,
) -> None:
    """Lists the spikes too: this is most of most runs, and a call costs as much as a small layer.
    `lines` is empty unless the sources are mapped."""
    count = list_bits(source, rows[t], b, events)
    if lines.size:
        listed, count = count, 0
        for p in range(listed):
            events[uint64(count)] = line = lines[events[p]]
            count += line >= 0
    if count:
        total, column, form = canvas if right else sums[b], 0, (lowest, left)
        # A double tile of floats does not fit in AVX2's registers.
        while weights.itemsize < 4 and column + 2 * WORD <= total.size:
            add_double_tile(total, weights, events, count, column, form)
            column += 2 * WORD
        while column < total.size:
            add_tile(total, weights, events, count, column, form)
            column += WORD
        for j in lanes(0, canvas.size if right else 0):  # only the whole sum is rounded
            sums[b, j] = sums[b, j] + shifted(canvas[j], 0, right)
            canvas[j] = 0


def add_currents(t: int, b: int, sums: ndarray, currents: ndarray, rows: ndarray) -> None:
    if rows[t] >= 0:
        for j in lanes(0, sums.shape[1]):
            sums[b, j] = sums[b, j] + currents[rows[t], b, j]


def add_pattern(t: int, b: int, sums: ndarray, pattern: ndarray, first: int) -> None:
    total, row = sums[b], pattern[(first + t) % len(pattern)]
    for j in range(row.size):
        total[j] += row[j]


def spread_patches(
    t: int,
    b: int,
    events: ndarray,
    amounts: ndarray,
    count: ndarray,
    canvas: ndarray,
    patches: ndarray,
    patch_of: ndarray,
    corner_of: ndarray,
    runs: ndarray,
) -> None:
    """Each event adds its patch of weights to the canvas, as a few contiguous runs."""
    length = patches.shape[2]
    for p in range(count[0]):
        i = events[p]
        first, corner, amount = patch_of[i] * runs.size * length, corner_of[i], amounts[p]
        for r in range(runs.size):
            add_scaled(canvas, corner + runs[r], patches, first + r * length, length, amount)


def spread_synapses(
    t: int,
    b: int,
    events: ndarray,
    amounts: ndarray,
    count: ndarray,
    canvas: ndarray,
    starts: ndarray,
    targets: ndarray,
    weights: ndarray,
) -> None:
    for p in range(count[0]):
        i, amount = events[p], amounts[p]
        for k in range(starts[i], starts[i + uint64(1)]):
            canvas[targets[k]] += amount * weights[k]


def add_synapses(
    t: int,
    b: int,
    sums: ndarray,
    source: ndarray,
    rows: ndarray,
    events: ndarray,
    starts: ndarray,
    targets: ndarray,
    weights: ndarray,
    left: int,
) -> None:
    """For spikes whose sum is not rounded. With no canvas, a step costs only what fires in it."""
    count = list_bits(source, rows[t], b, events)
    if targets.size > 8 * starts.size:  # short lists lie side by side
        for p in range(count):
            prefetch(targets, starts[events[p]])
            prefetch(weights, starts[events[p]])
    for p in range(count):
        i = events[p]
        for k in lanes(starts[i], starts[i + 1]):
            sums[b, targets[k]] += shifted(weights[k], left, 0)


def add_singles(
    t: int,
    b: int,
    sums: ndarray,
    source: ndarray,
    rows: ndarray,
    events: ndarray,
    targets: ndarray,
    weights: ndarray,
    left: int,
) -> None:
    """The same where each source has one synapse, as in pooling."""
    count = list_bits(source, rows[t], b, events)
    for p in singly(0, count):
        i = events[p]
        sums[b, targets[i]] += shifted(weights[i], left, 0)


def spread_shared(
    t: int,
    b: int,
    events: ndarray,
    amounts: ndarray,
    count: ndarray,
    canvas: ndarray,
    starts: ndarray,
    targets: ndarray,
    slots: ndarray,
    weights: ndarray,
) -> None:
    """For synapses that name their weight, as those of a convolution that learns do."""
    for p in range(count[0]):
        i, amount = events[p], amounts[p]
        for k in range(starts[i], starts[i + uint64(1)]):
            canvas[targets[k]] += amount * weights[slots[k]]


def spread_rows(
    t: int,
    b: int,
    events: ndarray,
    amounts: ndarray,
    count: ndarray,
    canvas: ndarray,
    weights: ndarray,
) -> None:
    """For graded values through dense weights that change."""
    events[count[0]], amounts[count[0]] = 0, 0
    for column in range(0, canvas.size - COLUMNS, 2 * COLUMNS):
        add_double_rows(canvas, weights, events, amounts, count[0], column)
    if canvas.size // COLUMNS % 2:
        add_scaled_rows(canvas, weights, events, amounts, count[0], canvas.size - COLUMNS)


def collect(
    t: int,
    b: int,
    sums: ndarray,
    count: ndarray,
    canvas: ndarray,
    stretches: ndarray,
    left: int,
    right: int,
) -> None:
    """Add the canvas to the sums, and wipe it. A stretch is a target, its place and a length."""
    if count[0]:
        for s in range(len(stretches)):
            target, place = stretches[s, 0], stretches[s, 1]
            for j in lanes(0, stretches[s, 2]):
                sums[b, target + j] = sums[b, target + j] + shifted(canvas[place + j], left, right)
        for k in range(canvas.size):
            canvas[k] = 0


def take_largest(
    t: int,
    b: int,
    sums: ndarray,
    activations: ndarray,
    size: int,
    dendrites: int,
    peaks: ndarray,
) -> None:
    """`peaks` keeps the largest magnitude on any dendrite, which the neuron never sees."""
    for first in range(0, dendrites * size, size):
        for j in lanes(0, size):
            value = sums[b, first + j]
            activations[b, j] = max(activations[b, j], value) if first else value
            peaks[j] = max(peaks[j], abs(value))
            sums[b, first + j] = 0


def keep_peaks(t: int, b: int, values: ndarray, peaks: ndarray) -> None:
    """`values` is [steps, samples, size]; an axis of length 1 serves for all."""
    step, sample = min(t, values.shape[0] - 1), min(b, values.shape[1] - 1)
    for j in lanes(0, values.shape[2]):
        peaks[j] = max(peaks[j], abs(values[step, sample, j]))
