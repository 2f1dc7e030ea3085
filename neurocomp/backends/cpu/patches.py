"""A convolution turned inside out: what each input adds, and where.

The outputs lie on a canvas with the channels last, so that one input reaches them in a few long
runs. The canvas has a margin, so that inputs at the edge need no special case.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from neurocomp.backends.cpu.memory import aligned_zeros, padded
from neurocomp.backends.cpu.simd import RUN_BYTES
from neurocomp.wiring import Wiring, along_last_axes


class Spread(NamedTuple):
    """How a connection's events reach a canvas, and where on it each target is."""

    tables: dict[str, np.ndarray]  # the kernel's arguments
    canvas_size: int
    stretches: np.ndarray  # targets that lie side by side: the first, its place, and how many


def stretches_of(places: np.ndarray) -> np.ndarray:
    """From each target's place on the canvas; -1 is none."""
    firsts = np.flatnonzero((np.diff(places, prepend=-3) != 1) | (np.roll(places, 1) < 0))
    table = np.stack([firsts, places[firsts], np.diff(firsts, append=len(places))], axis=1)
    return table[places[firsts] >= 0].astype(np.uint64)


def channels_last(weights: np.ndarray, wiring: Wiring) -> np.ndarray:
    """For each target of a convolution, a number that sorts it as the canvas does."""
    outputs = wiring.core_shape(weights)[0]
    depth = len(weights) // wiring.groups
    ranks = np.arange(outputs).reshape(wiring.groups, -1, depth).swapaxes(1, 2).ravel()
    return ranks if wiring.rows is None else ranks[wiring.rows]


def convolution_patches(weights: np.ndarray, wiring: Wiring, dtype: Any) -> Spread:
    windows, groups = wiring.windows, wiring.groups
    assert windows
    axes, fan_in, depth = len(windows.input), weights.shape[1], len(weights) // groups
    stride, padding = np.array(windows.stride), np.array(windows.padding)
    spans = -(-np.array(windows.reach) // stride)  # outputs that one input reaches, by axis

    # An input meets every stride-th tap, starting from its phase, and in reverse order.
    dilated = np.zeros((groups, depth, fan_in, *(spans * stride)), dtype)
    dilated[along_last_axes(0, windows.reach, windows.dilation)] = weights.reshape(
        groups, depth, *weights.shape[1:]
    )
    split = dilated.reshape(groups, depth, fan_in, *np.stack([spans, stride], axis=1).ravel())
    span_axes, phase_axes = range(3, 3 + 2 * axes, 2), range(4, 4 + 2 * axes, 2)
    ordered = np.flip(split, tuple(span_axes)).transpose(0, 2, *phase_axes, *span_axes, 1)
    patches = ordered.reshape(-1, math.prod(spans[:-1]), spans[-1] * depth)

    last_corner = (np.array(windows.input) - 1 + padding) // stride
    canvas = groups, *(np.maximum(last_corner + 1, windows.output) + spans - 1), depth
    runs = np.ravel_multi_index((0, *np.indices((*spans[:-1], 1)), 0), canvas).ravel()
    is_used = patches.any(axis=(0, 2))  # dilation leaves runs of zeros

    channel, *position = np.indices((groups * fan_in, *windows.input)).reshape(1 + axes, -1)
    corner, phase = np.divmod(position + padding[:, None], stride[:, None])
    patch_of = np.ravel_multi_index((channel, *phase), (groups * fan_in, *stride))
    corner_of = np.ravel_multi_index((channel // fan_in, *corner, 0), canvas)
    channel, *position = np.indices((len(weights), *windows.output)).reshape(1 + axes, -1)
    inside = position + spans[:, None] - 1
    places = np.ravel_multi_index((channel // depth, *inside, channel % depth), canvas)

    # A patch of zeros serves the sources that are not connected.
    if wiring.lines is not None:
        patch_of = np.append(patch_of, len(patches))[wiring.lines]
        corner_of = corner_of[wiring.lines]
    if wiring.rows is not None:
        places = np.append(places, -1)[wiring.rows]
    return _spread(patches[:, is_used], patch_of, corner_of, runs[is_used], places, canvas)


def dense_patches(weights: np.ndarray, dtype: Any) -> Spread:
    """Dense weights in the same form: each source has a patch that covers the canvas."""
    targets, sources = map(np.arange, weights.shape)
    patches = weights.T[:, None].astype(dtype)
    return _spread(patches, sources, 0 * sources, np.zeros(1), targets, (len(targets),))


def _spread(
    patches: np.ndarray,
    patch_of: np.ndarray,
    corner_of: np.ndarray,
    runs: np.ndarray,
    places: np.ndarray,
    canvas: tuple[int, ...],
) -> Spread:
    count, height, length = patches.shape
    whole = padded(length, RUN_BYTES // patches.itemsize)
    table = aligned_zeros((count + 1, height, whole), patches.dtype)
    table[:count, :, :length] = patches
    indices = {"patch_of": patch_of, "corner_of": corner_of, "runs": runs}
    tables = {"patches": table} | {key: v.astype(np.int64) for key, v in indices.items()}
    return Spread(tables, math.prod(canvas) + whole, stretches_of(places))
