"""Which weight joins which source to which target: dense, convolutional or sparse."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurocomp.errors import UnsupportedError, require
from neurocomp.storage import Array, frozen

MAX_VALUES = 2**31 - 1  # in one layer, so that every index fits 32 bits
_VALUES_PER_PIECE = 1 << 20
MAX_EXPANDED = 200_000_000  # synapses that shared weights may be written out as

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Windows:
    """A window that slides over some axes, as in torch's convolution and pooling."""

    input: Shape
    output: Shape
    kernel: Shape
    stride: Shape
    padding: Shape  # before each axis; what comes after follows from `output`
    dilation: Shape

    def __post_init__(self) -> None:
        sizes = self.input, self.output, self.kernel, self.stride, self.dilation
        require(
            len({len(axes) for axes in (*sizes, self.padding)}) == 1
            and all(min(axes, default=0) > 0 for axes in sizes)
            and min(self.padding) >= 0,
            f"a kernel of {list(self.kernel)} with stride {list(self.stride)}, padding "
            f"{list(self.padding)} and dilation {list(self.dilation)} does not fit an input of "
            f"{list(self.input)}",
        )
        spans = map(sum, zip(self.input, self.output, self.stride, self.padding, strict=True))
        require(
            math.prod(map(sum, zip(spans, self.reach, strict=True))) <= MAX_VALUES,
            f"windows of {list(self.kernel)} over {list(self.input)} are too large",
        )

    @classmethod
    def over(
        cls,
        shape: Sequence[int],
        kernel: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        output: Any = None,
    ) -> Windows:
        """From torch's arguments: each is one number or one for each axis."""

        def per_axis(value: Any) -> np.ndarray:
            return np.broadcast_to(np.asarray(value, np.int64), len(shape))

        kernel, stride, dilation = map(per_axis, (kernel, stride, dilation))
        overhang = dilation * (kernel - 1)
        if isinstance(padding, str):
            require(padding in ("same", "valid"), f"unknown padding {padding!r}")
            total = overhang * (padding == "same")
        else:
            total = 2 * per_axis(padding)
        if output is None:
            output = (np.array(shape) + total - overhang - 1) // np.maximum(stride, 1) + 1
        axes = shape, output, kernel, stride, total // 2, dilation
        return cls(*(tuple(map(int, values)) for values in axes))

    @property
    def reach(self) -> Shape:
        """The length of the dilated kernel along each axis."""
        return tuple(d * (k - 1) + 1 for d, k in zip(self.dilation, self.kernel, strict=True))

    def taps(self) -> Iterator[np.ndarray]:
        """For each place in the kernel, the input that each output reads there; -1 is padding."""
        size, stride, padding, dilation = (
            np.array(axes)[:, None]
            for axes in (self.input, self.stride, self.padding, self.dilation)
        )
        corners = np.indices(self.output).reshape(len(size), -1) * stride - padding
        for place in np.ndindex(self.kernel):
            at = corners + np.array(place)[:, None] * dilation
            flat = np.ravel_multi_index(tuple(at), self.input, mode="clip")
            yield np.where(((at >= 0) & (at < size)).all(axis=0), flat, -1)

    def members(self, channels: int) -> np.ndarray:
        """[kernel, outputs]: the same for several channels, each pooled by itself."""
        taps = np.stack(list(self.taps()))[:, None]
        starts = np.arange(channels)[:, None] * math.prod(self.input)
        return np.where(taps < 0, -1, taps + starts).reshape(len(taps), -1)


@dataclass(frozen=True, eq=False)
class Wiring:
    """How to read a connection's weights. By default they are dense, [target, source].

    Between the weights and the neurons may lie two maps, as a chip's axon tables do. They carry
    pooling, slicing and concatenation without copying any weight. In both, -1 is "nothing".
    """

    windows: Windows | None = None  # weights are [out, in / groups, *kernel], as in torch
    groups: int = 1
    starts: Array | None = None  # weights are a list; target k has starts[k] to starts[k + 1]
    sources: Array | None = None  # and this is each one's source
    lines: Array | None = None  # for each source, the input of the weights that it adds to
    rows: Array | None = None  # for each target, the output of the weights that it gets

    @classmethod
    def of_matrix(cls, matrix: Any) -> tuple[np.ndarray, Wiring]:
        """A scipy sparse matrix as weights and their wiring."""
        matrix = matrix.tocsr()
        if not matrix.has_sorted_indices:
            matrix = matrix.sorted_indices()
        if not matrix.nnz:  # one idle synapse spares every reader an empty array
            matrix = type(matrix)(([0.0], ([0], [0])), matrix.shape)
        starts, sources = frozen(matrix.indptr, np.int64), frozen(matrix.indices, np.int32)
        return frozen(matrix.data, np.float32), cls(starts=starts, sources=sources)

    @property
    def kind(self) -> str:
        if self.windows:
            return "convolution"
        return "dense" if self.starts is None else "sparse"

    @property
    def is_direct(self) -> bool:
        return self.lines is None and self.rows is None

    @property
    def is_plain(self) -> bool:
        return self.kind == "dense" and self.is_direct

    def core_shape(self, weights: np.ndarray) -> tuple[int, int]:
        """The outputs and inputs of dense or convolutional weights, inside the maps."""
        if not self.windows:
            return len(weights), weights.shape[1]
        channels = weights.shape[1] * self.groups
        outputs = len(weights) * math.prod(self.windows.output)
        return outputs, channels * math.prod(self.windows.input)

    def check(self, name: str, weights: np.ndarray, targets: int, sources: int) -> None:
        """Kernels check no bounds, so every index is checked here."""

        def indexes(array: Any, length: int, low: int, limit: int) -> bool:
            is_list = array is not None and array.shape == (length,) and array.dtype.kind == "i"
            return bool(is_list and low <= array.min() and array.max() < limit)

        if not weights.size:
            valid = False
        elif self.starts is not None:
            valid = (
                weights.ndim == 1
                and all(part is None for part in (self.windows, self.lines, self.rows))
                and indexes(self.sources, weights.size, 0, sources)
                and indexes(self.starts, targets + 1, 0, weights.size + 1)
                and (self.starts[0], self.starts[-1]) == (0, weights.size)
                and bool((np.diff(self.starts) >= 0).all())
            )
        else:
            kernel = self.windows.kernel if self.windows else ()
            valid = (
                weights.ndim == 2 + len(kernel)
                and weights.shape[2:] == kernel
                and self.groups > 0
                and len(weights) % self.groups == 0
                and all(
                    inner == outer if chosen is None else indexes(chosen, outer, -1, inner)
                    for chosen, outer, inner in zip(
                        (self.rows, self.lines),
                        (targets, sources),
                        self.core_shape(weights),
                        strict=True,
                    )
                )
                and max(self.core_shape(weights)) <= MAX_VALUES
            )
        require(
            valid,
            f"{name}: weights has shape {weights.shape}, which does not join {sources} sources "
            f"to {targets} targets ({self.kind})",
        )

    def apply(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        """[n, targets] from [n, sources], in plain numpy."""
        if self.starts is not None:
            result: np.ndarray = x @ self.matrix(weights, x.shape[1]).T
            return result
        if self.lines is not None:
            x = x @ selection(self.lines, self.core_shape(weights)[1]).astype(x.dtype)
        if self.windows:
            inputs = _with_zero(x.reshape(len(x), self.groups, weights.shape[1], -1))
            by_tap = weights.reshape(self.groups, -1, weights.shape[1], weights[0, 0].size)
            taps = enumerate(self.windows.taps())
            products = (by_tap[..., k].copy() @ inputs.take(tap, axis=-1) for k, tap in taps)
            y = np.reshape(sum(products), (len(x), -1))
        else:
            y = x @ weights.T
        return y if self.rows is None else _with_zero(y)[:, self.rows]

    def matrix(self, weights: np.ndarray, sources: int) -> Any:
        """Every synapse written out, as a scipy sparse matrix [target, source]."""
        from scipy.sparse import csr_array

        if self.starts is not None:
            shape = len(self.starts) - 1, sources
            return csr_array((weights, self.sources, self.starts), shape, copy=True)
        outputs, inputs = self.core_shape(weights)
        if self.windows:
            _require_expandable(outputs * weights[0].size)
            members = self.windows.members(weights.shape[1] * self.groups)
            # [group, channel in the group, place, input channel, tap]
            columns = members.reshape(len(members), self.groups, 1, weights.shape[1], -1)
            values = weights.reshape(self.groups, -1, 1, weights.shape[1], len(members))
            columns, values = np.broadcast_arrays(columns.transpose(1, 2, 4, 3, 0), values)
            kept = (columns >= 0) & (values != 0)
            starts = np.append(0, np.cumsum(kept.reshape(outputs, -1).sum(axis=1)))
            matrix = csr_array((values[kept], columns[kept], starts), (outputs, inputs))
        else:
            matrix = csr_array(weights)
        if self.lines is not None:
            matrix = matrix @ selection(self.lines, inputs).T.astype(weights.dtype)
        if self.rows is not None:
            matrix = selection(self.rows, outputs).astype(weights.dtype) @ matrix
        return matrix

    def synapses(self, weights: np.ndarray, sources: int) -> tuple[np.ndarray, ...]:
        """Each synapse's target, source, and place in the flattened weights."""
        places = self.matrix(np.arange(1, weights.size + 1).reshape(weights.shape), sources).tocoo()
        return places.row, places.col, places.data - 1

    def dense(self, weights: np.ndarray, sources: int) -> np.ndarray:
        if self.kind != "dense":
            matrix: np.ndarray = self.matrix(weights, sources).toarray()
            return matrix
        if self.lines is not None:
            weights = _with_zero(weights)[:, self.lines]
        return weights if self.rows is None else _with_zero(weights.T)[:, self.rows].T

    def filters(self, weights: np.ndarray) -> np.ndarray:
        """For each target, the filter that feeds it, or -1. A filter is a row of a matrix or
        an output channel: the weights that can be scaled together."""
        if self.starts is not None:
            return np.arange(len(self.starts) - 1)
        outputs = self.core_shape(weights)[0]
        rows = np.arange(outputs) if self.rows is None else self.rows
        return rows // (outputs // len(weights))

    def per_weight(self, weights: np.ndarray, by_target: np.ndarray) -> np.ndarray:
        """Values that are equal among the targets of a filter, to broadcast over `weights`."""
        if self.starts is not None:
            return np.repeat(by_target, np.diff(self.starts))
        # A filter that feeds nothing takes the largest, and so does not decide any range.
        by_filter = np.full(len(weights) + 1, by_target.max())
        by_filter[self.filters(weights)] = by_target
        return by_filter[:-1].reshape(-1, *[1] * (weights.ndim - 1))

    def widest_spread(self, weights: np.ndarray) -> int:
        """The most values in a convolution's padded input, its output or its dilated kernels."""
        if not (w := self.windows):
            return 0
        outputs, inputs = self.core_shape(weights)
        padded = [size + padding for size, padding in zip(w.input, w.padding, strict=True)]
        corners = math.prod((n + r) // s for n, r, s in zip(padded, w.reach, w.stride, strict=True))
        taps = math.prod(map(sum, zip(w.reach, w.stride, strict=True)))
        filters, depth = weights.shape[:2]
        # Kernels are held as plain numbers, without tables, but padded to whole vectors.
        return max(outputs, inputs, filters * corners, (self.groups + filters // 8) * depth * taps)

    def peaks(self, weights: np.ndarray) -> np.ndarray:
        """For each target, the largest magnitude in its filter."""
        if self.starts is not None:
            return self._by_target(np.maximum, np.abs(weights))
        largest = np.abs(weights).reshape(len(weights), -1).max(axis=1)
        return _with_zero(largest)[self.filters(weights)]

    def _by_target(self, reduce: np.ufunc, values: np.ndarray, dtype: Any = None) -> np.ndarray:
        """Of sparse weights. A target without any gets zero."""
        assert self.starts is not None
        result = np.zeros(len(self.starts) - 1, dtype or values.dtype)
        fed = np.diff(self.starts) > 0
        # In pieces, since numpy would convert all the values to `dtype` at once.
        for targets in np.array_split(np.flatnonzero(fed), 1 + values.size // _VALUES_PER_PIECE):
            if targets.size:
                first, end = self.starts[targets[0]], self.starts[targets[-1] + 1]
                own = self.starts[targets] - first
                result[targets] = reduce.reduceat(values[first:end], own, dtype=dtype)
        return result

    def extreme_sums(
        self, weights: np.ndarray, sources: int, low: float, high: float
    ) -> np.ndarray:
        """The largest magnitude that each target can get, from inputs between the two limits."""

        def sums(values: np.ndarray) -> np.ndarray:
            if self.is_plain:  # without a copy of the weights in float64
                return values.sum(axis=1, dtype=np.float64)
            if self.starts is not None:
                return self._by_target(np.add, values, np.float64)
            return self.apply(values, np.ones((1, sources)))[0]

        positive = sums(np.maximum(weights, 0))
        negative = sums(weights) - positive
        return np.maximum(positive * high + negative * low, -(positive * low + negative * high))


DENSE = Wiring()


def selection(chosen: np.ndarray, size: int) -> Any:
    """The sparse matrix whose row k picks value `chosen[k]` out of `size`, or none for -1."""
    from scipy.sparse import csr_array

    kept = chosen >= 0
    starts = np.append(0, np.cumsum(kept))
    return csr_array((np.ones(starts[-1]), chosen[kept], starts), (len(chosen), size))


def along_last_axes(starts: Any, stops: Any, steps: Any = 1) -> Any:
    """An index that slices as many trailing axes as there are `stops`."""
    return (..., *map(slice, *np.broadcast_arrays(starts, stops, steps)))


def _require_expandable(synapses: int) -> None:
    if synapses > MAX_EXPANDED:
        raise UnsupportedError(
            f"its weights would have to be written out as {synapses:,} synapses; the limit is "
            f"{MAX_EXPANDED:,}"
        )


def _with_zero(values: np.ndarray) -> np.ndarray:
    """With a zero appended to the last axis, where an index of -1 finds it."""
    return np.concatenate([values, np.zeros_like(values[..., :1])], axis=-1)
