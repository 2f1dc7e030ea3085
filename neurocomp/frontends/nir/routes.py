"""A connection as a chain of NIR's nodes, in forms that nir and snntorch both accept."""

import math
from dataclasses import replace
from itertools import product
from typing import Any

import nir
import numpy as np

from neurocomp.errors import UnsupportedError
from neurocomp.network import Connection
from neurocomp.wiring import Shape, Windows, Wiring

MAX_WRITTEN_OUT = 1 << 26  # weights in one matrix


class TooLarge(UnsupportedError):
    """NIR has no node for a connection, and a dense matrix in its place would be huge."""


def route(
    c: Connection, source: Shape, target: Shape, factors: np.ndarray, any_kernel: bool
) -> list[Any] | None:
    """The nodes from `source` to `target`, or None if only a flat target can be reached.

    `factors` scales each of the target's ports. Several dendrites are averaged.
    """
    bias = c.bias if c.bias is None or (factors == 1).all() else c.bias * factors
    if len(target) == 1:
        return _dense(c, source, target[0], factors, bias)
    if c.wiring.kind == "dense":
        return None
    weights, wiring = c.weights, c.wiring
    if wiring.starts is not None:  # one to one, or pooling, is a 1x1 convolution after the pool
        counts = np.diff(wiring.starts)
        if np.ptp(counts) or np.ptp(weights) or len(target) > 3 or len(counts) != math.prod(target):
            return None
        members = np.sort(np.asarray(wiring.sources).reshape(len(counts), -1)).T
        weights = weights[0] * np.eye(target[0], dtype=np.float32)
        weights = weights.reshape(*weights.shape, *[1] * len(target[1:]))
        wiring = Wiring(Windows.over(target[1:], 1))
    else:
        members = _members(wiring.lines, math.prod(source))
    if (pooled := _pool(members, source)) is None:
        return None
    nodes, source = pooled
    weights = weights if len(members) == 1 else weights * len(members)

    assert wiring.windows
    rows = np.arange(wiring.core_shape(weights)[0]) if wiring.rows is None else wiring.rows
    after = _pool(rows.reshape(-1, math.prod(target)), (len(weights), *wiring.windows.output))
    fits = source == (weights.shape[1] * wiring.groups, *wiring.windows.input)
    if not fits or after is None or after[1] != target:
        return None
    by_filter = [
        _per_filter(wiring, weights, v) for v in (factors, 0 * factors if bias is None else bias)
    ]
    if by_filter[0] is None or by_filter[1] is None:
        return None
    node = _convolution(_scaled(weights, by_filter[0]), wiring, by_filter[1], any_kernel)
    return None if node is None else [*nodes, node, *after[0]]


def _scaled(weights: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """The very same array where nothing changes, so that the file holds it once."""
    return weights if (factors == 1).all() else (weights.T * factors).T.astype(np.float32)


def _per_filter(wiring: Wiring, weights: np.ndarray, by_port: np.ndarray) -> np.ndarray | None:
    values = wiring.per_weight(weights, by_port).ravel()
    return values if np.array_equal(values[wiring.filters(weights)], by_port) else None


def _dense(c: Connection, source: Shape, size: int, factors: np.ndarray, bias: Any) -> list[Any]:
    weights, wiring, nodes, sources = c.weights, c.wiring, list[Any](), math.prod(source)
    if wiring.kind == "dense" and wiring.lines is not None:
        members = _members(wiring.lines, sources)
        if (pooled := _pool(members, source)) and members.shape[1] == weights.shape[1]:
            (nodes, source), wiring = pooled, replace(wiring, lines=None)
            weights = weights * len(members)
    if not wiring.is_plain and len(factors) * math.prod(source) > MAX_WRITTEN_OUT:
        raise TooLarge(
            f"{c.name}: NIR has no node for it but a dense matrix of {len(factors):,} by "
            f"{math.prod(source):,}; the limit is {MAX_WRITTEN_OUT:,} weights. Compile the "
            "network, and save the program instead."
        )
    weights = _scaled(wiring.dense(weights, sources), factors)
    if len(factors) > size:
        weights = weights.reshape(-1, size, weights.shape[1]).mean(axis=0)
        bias = None if bias is None else bias.reshape(-1, size).mean(axis=0)
    if len(source) > 1:  # counted from the end, which holds with or without a batch axis
        nodes.append(nir.Flatten({"input": np.array(source)}, start_dim=-len(source)))
    return [*nodes, nir.Linear(weights) if bias is None else nir.Affine(weights, bias)]


def _members(lines: np.ndarray | None, sources: int) -> np.ndarray:
    """[count, lines]: the sources of each line, if all have equally many."""
    if lines is None:
        return np.arange(sources)[None]
    counts, order = np.bincount(lines[lines >= 0], minlength=1), np.argsort(lines, kind="stable")
    if np.ptp(counts) or not counts[0]:
        return np.full((1, 1), -1)
    return order[len(lines) - counts.sum() :].reshape(len(counts), -1).T


def _pool(members: np.ndarray, shape: Shape) -> tuple[list[Any], Shape] | None:
    """The pooling node, if any, whose windows are `members`, and the shape after it."""
    if np.array_equal(members, np.arange(math.prod(shape))[None]):
        return [], shape
    if len(shape) != 3 or members.min() < 0 or members[:, 0].max() >= math.prod(shape[1:]):
        return None
    kernel = np.max(np.unravel_index(members[:, 0], shape[1:]), axis=1) + 1
    for stride in product(*(range(length, 0, -1) for length in kernel)):
        windows = Windows.over(shape[1:], kernel, stride)
        pooled = shape[0], *windows.output
        if math.prod(pooled) == members.shape[1] and np.array_equal(
            windows.members(shape[0]), members
        ):
            return [nir.AvgPool2d(kernel, np.array(stride), np.zeros(2, int))], pooled
    return None


def _convolution(weights: np.ndarray, wiring: Wiring, bias: np.ndarray, any_kernel: bool) -> Any:
    w, groups = wiring.windows, wiring.groups
    assert w
    if len(w.input) > 2:
        return None
    if groups > 1:  # nir's shape inference ignores groups
        blocks = weights.reshape(groups, -1, 1, *weights.shape[1:])
        mask = np.eye(groups, dtype=np.float32).reshape(groups, 1, groups, *[1] * weights[0].ndim)
        weights = (blocks * mask).reshape(len(weights), -1, *w.kernel)
    # It also takes the kernel's height for its width, so the kernel is made square with zeros.
    margins, odd = np.divmod(max(w.kernel) - np.array(w.kernel), 2)
    padding: Any = w.padding
    if Windows.over(w.input, w.kernel, w.stride, padding, w.dilation) != w or odd.any():
        if max(w.stride) == 1 and Windows.over(w.input, w.kernel, 1, "same", w.dilation) == w:
            padding = "same"
        elif not any_kernel or Windows.over(w.input, w.kernel, w.stride, padding, w.dilation) != w:
            return None
    elif margins.any():
        weights = np.pad(weights, [(0, 0), (0, 0), *zip(margins, margins, strict=True)])
        padding = tuple((w.padding + margins * w.dilation).tolist())
    options = [w.input, weights, w.stride, padding, w.dilation, 1, bias.astype(np.float32)]
    if len(w.input) == 2:
        return nir.Conv2d(*options)
    return nir.Conv1d(*(value[0] if isinstance(value, tuple) else value for value in options))
