"""Orders of a layer's neurons in which neighbours need the same axons."""

import math
from collections.abc import Callable, Iterable
from functools import cache
from typing import TypeVar

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from neurocomp.neurons.imported import is_imported
from neurocomp.placement.model import Bundle
from neurocomp.program import Layer
from neurocomp.wiring import Shape

Score = Callable[[np.ndarray], float]  # higher is better, and at 1 no order can do better
Run = tuple[np.ndarray, np.ndarray]  # the neurons that go on one core, and what they take
_T = TypeVar("_T")

MOST_REORDERED = 20_000_000  # synapses; past that the search costs more than it is likely to save
_PATIENCE = 4


def main_bundle(bundles: list[Bundle]) -> Bundle:
    return max(
        bundles, key=lambda bundle: (bundle.first.connection is not None, bundle.fields[1].nnz)
    )


def best_order(layer: Layer, shape: Shape, bundles: list[Bundle], score: Score) -> np.ndarray:
    if not bundles:
        return np.arange(layer.size)
    (field, lines), plain = main_bundle(bundles).fields, np.arange(layer.size)
    if len(shape) > 1 and lines.shape[0] > 1:
        if is_imported(layer.neuron):  # Lava has its channels last
            numbers = np.moveaxis(plain.reshape(shape), -1, 0)
            places = numbers.ravel()
            return places[_best_tiling(numbers.shape, lambda order: score(places[order]))]
        return _best_tiling(shape, score)
    if lines.shape[0] == 1 or lines.nnz > MOST_REORDERED:
        return plain
    graph = sparse.block_array([[None, lines], [lines.T, None]], format="csr")
    rank = np.argsort(reverse_cuthill_mckee(graph, symmetric_mode=True))
    return _climb([plain, np.argsort(rank[field[: layer.size]], kind="stable")], score)


def _climb(candidates: Iterable[_T], score: Callable[[_T], float]) -> _T:
    """The best of them. Later ones are tried only while they may gain."""
    found, misses = list[tuple[float, _T]](), 0
    for candidate in candidates:
        value = score(candidate)
        if not found or value > found[-1][0] * 1.001:
            found, misses = [(value, candidate)], 0
        else:
            misses += value < found[-1][0]
        if value >= 1 or misses == _PATIENCE:
            break
    return found[-1][1]


def _sizes(largest: int) -> list[int]:
    return list(dict.fromkeys(min(round(1.22**k), largest) for k in range(48)))


def _best_tiling(shape: Shape, score: Score) -> np.ndarray:
    """Channels at one place share their axons, and places in one channel their weights. So the
    channels go in blocks, each along a path over the places that keeps to compact patches."""
    numbers = np.arange(math.prod(shape)).reshape(shape[0], -1)

    def order(blocks: int, band: tuple[int, int] | None) -> np.ndarray:
        along = numbers[:, _bands(shape[1:], *band) if band else _z_curve(shape[1:])]
        return np.concatenate([block.T.ravel() for block in np.array_split(along, blocks)])

    @cache
    def judged(blocks: int, band: tuple[int, int] | None) -> float:
        return score(order(blocks, band))

    blocks, band = _climb(_sizes(shape[0]), lambda count: judged(count, None)), None
    if judged(blocks, None) < 1:
        heights = [(height, edge) for height in _sizes(shape[1]) for edge in (0, 1)]
        band = max([None, *heights], key=lambda band: judged(blocks, band))
        blocks = _climb(_sizes(shape[0]), lambda count: judged(count, band))
    return order(blocks, band)


def _z_curve(shape: Shape) -> np.ndarray:
    coordinates = np.indices(shape).reshape(len(shape), -1)
    code = np.zeros(coordinates.shape[1], np.int64)
    for bit in range(min(max(shape).bit_length(), 62 // len(shape))):
        for axis, values in enumerate(coordinates[::-1]):
            code |= (values >> bit & 1) << (bit * len(shape) + axis)
    return np.argsort(code)


def _bands(shape: Shape, height: int, edge: int) -> np.ndarray:
    """To and fro along bands of rows. The outer ones are `edge` higher: padding takes no axons."""
    row, column = np.divmod(np.arange(math.prod(shape)), math.prod(shape[1:]))
    band = np.maximum(np.minimum(row, shape[0] - 1 - edge) - edge, 0) // height
    return np.lexsort((row, np.where(band % 2, -column, column), band))
