"""A term of a signal as weights and their wiring, in the most compact form that is exact."""

from dataclasses import replace

import numpy as np

from neurocomp.frontends.signals import Matrix, Term
from neurocomp.storage import frozen, sealed
from neurocomp.wiring import Wiring


def fold(term: Term) -> tuple[np.ndarray, Wiring]:
    layer = term.weights
    if layer is None:
        return Wiring.of_matrix(term.outer)
    values, wiring = layer.values, layer.wiring
    outputs = _as_map(term.outer, len(values))
    inputs = _as_map(term.inner.T.tocsr(), values.shape[1] * wiring.groups)
    if wiring.windows and not (outputs and inputs):
        layer.without_rule("its input or output is scaled, pooled or rearranged")
        return Wiring.of_matrix(term.matrix())

    ones = [1] * (values.ndim - 2)
    if inputs:
        lines, factors = inputs
        if (factors != 1).any():
            by_group = factors.reshape(wiring.groups, -1, *ones)
            values = values * np.repeat(by_group, len(values) // wiring.groups, axis=0)
    else:
        lines, values = None, values @ term.inner
    if outputs:
        rows, factors = outputs
        if (factors != 1).any():
            values = values * factors.reshape(-1, 1, *ones)
    else:
        rows, values = None, term.outer @ values
    if values is not layer.values or lines is not None or rows is not None:
        layer.without_rule("its input or output is scaled, pooled or rearranged")
    own = frozen if values is layer.values else sealed  # the layer's may be the user's own memory
    return own(values, np.float32), replace(wiring, lines=lines, rows=rows)


def _as_map(matrix: Matrix, channels: int) -> tuple[np.ndarray | None, np.ndarray] | None:
    """The column that each row picks, and one factor for each channel of the columns.

    The first is None for the identity. Returns None if the matrix does more than that.
    """
    counts = np.diff(matrix.indptr)
    if counts.max() > 1:
        return None
    channel = matrix.indices // (matrix.shape[1] // channels)
    values = matrix.data.astype(np.float32)
    factors = np.zeros(channels, np.float32)
    factors[channel] = values
    if not np.array_equal(factors[channel], values):
        return None
    chosen = np.full(len(counts), -1)
    chosen[counts > 0] = matrix.indices
    is_identity = np.array_equal(chosen, np.arange(matrix.shape[1]))
    return None if is_identity else frozen(chosen, np.int32), factors
