"""What flows between neurons, kept as a formula until it becomes connections.

Both importers fold everything between two layers of neurons into a `Signal`: weights, pooling,
scaling, normalisation, slicing, sums and delays.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from neurocomp.errors import UnsupportedError
from neurocomp.network import Source
from neurocomp.rules import Rule
from neurocomp.wiring import DENSE, Shape, Windows, Wiring, along_last_axes, selection

Matrix = Any  # a scipy sparse array


@dataclass(frozen=True, eq=False)
class Weights:
    """A dense or convolutional layer of the user's."""

    name: str
    values: np.ndarray
    wiring: Wiring = DENSE
    rule: Rule | None = None
    factors: tuple[tuple[str, Source], ...] = ()  # those of the rule that are no input of that name

    def without_rule(self, reason: str) -> None:
        if self.rule:
            raise UnsupportedError(
                f"{self.name}: has a rule, but {reason}. A rule needs a layer that leads "
                "straight from neurons or an input to neurons."
            )


@dataclass(frozen=True, eq=False)
class Term:
    """`outer @ weights @ inner @ sent`, or without weights `outer @ sent`."""

    source: str
    signal: str
    outer: Matrix
    weights: Weights | None = None
    inner: Matrix = None
    delay: int = 0

    def matrix(self) -> Matrix:
        if not self.weights:
            return self.outer
        values, wiring = self.weights.values, self.weights.wiring
        return self.outer @ wiring.matrix(values, self.inner.shape[0]) @ self.inner

    def through(self, layer: Weights) -> Term:
        outer = sparse.eye_array(layer.wiring.core_shape(layer.values)[0], format="csr")
        if not (first := self.weights):
            return replace(self, outer=outer, weights=layer, inner=self.outer)
        first.without_rule(f"feeds {layer.name} with no neuron between")
        layer.without_rule(f"reads {first.name} with no neuron between")
        merged = replace(layer, name=f"{first.name}+{layer.name}")
        if first.wiring.is_plain and layer.wiring.is_plain:
            values = (layer.values @ (self.outer @ first.values)).astype(np.float32)
            return replace(self, outer=outer, weights=replace(merged, values=values))
        return replace(self, outer=outer, weights=merged, inner=self.matrix())

    def pooled(self, pool: Windows, factor: float) -> Term | None:
        """The sum over each window as one wider convolution, if this is a convolution."""
        layer = self.weights
        if not layer or not (old := layer.wiring.windows) or old.output != pool.input:
            return None
        scales = self.outer.diagonal()
        by_channel = scales[:: math.prod(old.output)]
        expected = np.repeat(by_channel, math.prod(old.output))
        if (
            self.outer.shape != (len(expected),) * 2
            or (self.outer != sparse.diags_array(expected)).nnz
        ):
            return None
        stride = np.array(old.stride)
        kernel = (np.array(pool.reach) - 1) * stride + old.reach
        values = np.zeros((*layer.values.shape[:2], *kernel), np.float32)
        for place in np.ndindex(pool.kernel):
            starts = stride * pool.dilation * place
            values[along_last_axes(starts, starts + old.reach, old.dilation)] += layer.values
        windows = replace(
            old,
            output=pool.output,
            kernel=tuple(kernel.tolist()),
            stride=tuple((stride * pool.stride).tolist()),
            dilation=(1,) * len(kernel),
        )
        wider = replace(layer, values=values, wiring=replace(layer.wiring, windows=windows))
        outer = diagonal(np.repeat(by_channel * factor, math.prod(pool.output)))
        return replace(self, outer=outer, weights=wider)


@dataclass(frozen=True, eq=False)
class Signal:
    """One step of one sample: the sum of some terms and a bias.

    With several branches the sum is [branches, size], and the signal is its maximum over them.
    """

    terms: tuple[Term, ...]
    bias: np.ndarray
    shape: Shape
    branches: int = 1

    @classmethod
    def of(cls, source: str, signal: str, shape: Shape, delay: int = 0) -> Signal:
        size = math.prod(shape)
        term = Term(source, signal, sparse.eye_array(size, format="csr"), delay=delay)
        return cls((term,), np.zeros(size), shape)

    @classmethod
    def constant(cls, values: np.ndarray) -> Signal:
        return cls((), values.astype(np.float64).ravel(), values.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_used(self) -> np.ndarray:
        """For each value, whether it is anything but zero."""
        entries = sum((np.diff(term.outer.indptr) for term in self.terms), self.bias != 0)
        return np.asarray(np.reshape(entries, (self.branches, -1)).any(axis=0))

    def reshaped(self, shape: Shape) -> Signal:
        assert math.prod(shape) == self.size
        return replace(self, shape=shape)

    def shifted(self, offsets: Any) -> Signal:
        return replace(self, bias=self.bias + np.resize(offsets, self.bias.size))

    def delayed(self, steps: int) -> Signal:
        """The terms come late, but not the bias."""
        return replace(self, terms=tuple(replace(t, delay=t.delay + steps) for t in self.terms))

    def mapped(self, matrix: Matrix, shape: Shape | None = None, branches: int = 1) -> Signal:
        """`matrix` times the sum, with every branch in it."""
        terms = (replace(term, outer=matrix @ term.outer) for term in self.terms)
        kept = tuple(term for term in terms if term.outer.nnz)
        return Signal(kept, matrix @ self.bias, shape or (matrix.shape[0] // branches,), branches)

    def picked(self, chosen: np.ndarray, shape: Shape | None = None) -> Signal:
        """The values at the given places; -1 gives zero."""
        starts = np.arange(self.branches)[:, None] * self.size
        places = np.where(chosen < 0, -1, chosen + starts).ravel()
        if np.array_equal(places, np.arange(self.bias.size)):
            return self.reshaped(shape or (len(chosen),))
        return self.mapped(selection(places, self.bias.size), shape, self.branches)

    def plus(self, other: Signal) -> Signal:
        """Branch by branch."""
        terms = list(self.terms)
        for new in other.terms:
            for index, old in enumerate(terms):
                is_alike = (old.source, old.signal, old.delay) == (
                    new.source,
                    new.signal,
                    new.delay,
                )
                if is_alike and not old.weights and not new.weights:
                    terms[index] = replace(old, outer=old.outer + new.outer)
                    break
            else:
                terms.append(new)
        return replace(self, terms=tuple(terms), bias=self.bias + other.bias)


def diagonal(factors: np.ndarray) -> Matrix:
    return sparse.diags_array(factors.astype(np.float64), format="csr")


def summing(members: np.ndarray, factors: Any, size: int) -> Matrix:
    """The matrix that sums `factors * values[members]` over the first axis. -1 is no member."""
    rows, factors = np.indices(members.shape)[1], np.broadcast_to(factors, members.shape)
    kept = (members >= 0) & (factors != 0)
    entries = factors[kept].astype(np.float64), (rows[kept], members[kept])
    return sparse.csr_array(entries, (members.shape[1], size))
