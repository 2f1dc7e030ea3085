"""Orders of a layer's neurons in which neighbours need the same axons."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from neurocomp.placement.model import Bundle
from neurocomp.program import Layer
from neurocomp.wiring import Shape

_MOST_REORDERED = 20_000_000  # synapses; past that the search costs more than it is likely to save


def candidate_orders(layer: Layer, shape: Shape, bundles: list[Bundle]) -> Iterator[np.ndarray]:
    main = max(
        bundles, key=lambda bundle: (bundle.first.connection is not None, bundle.fields[1].nnz)
    )
    field, lines = main.fields
    if len(shape) > 1 and lines.shape[0] > 1:
        yield from _tiled(shape)
        return
    yield np.arange(layer.size)
    if lines.shape[0] > 1 and lines.nnz <= _MOST_REORDERED:
        graph = sparse.block_array([[None, lines], [lines.T, None]], format="csr")
        rank = np.argsort(reverse_cuthill_mckee(graph, symmetric_mode=True))
        yield np.argsort(rank[field[: layer.size]], kind="stable")


def _tiled(shape: Shape) -> Iterator[np.ndarray]:
    """Channels at one place share their axons, and places in one channel their weights. So the
    channels go in blocks, from one to many, each along a curve that keeps to compact patches."""
    channels, places = shape[0], math.prod(shape[1:])
    coordinates, code = (
        np.indices(shape[1:]).reshape(len(shape) - 1, -1),
        np.zeros(places, np.int64),
    )
    for bit in range(min(max(shape[1:]).bit_length(), 62 // len(coordinates))):
        for axis, values in enumerate(coordinates[::-1]):
            code |= (values >> bit & 1) << (bit * len(coordinates) + axis)
    numbers = np.arange(channels * places).reshape(channels, places)[:, np.argsort(code)]
    for blocks in dict.fromkeys(min(round(1.5**k), channels) for k in range(24)):
        yield np.concatenate([block.T.ravel() for block in np.array_split(numbers, blocks)])
