"""A connection as the kernels run it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from neurocomp.backends.cpu import kernels, products
from neurocomp.backends.cpu.memory import aligned, aligned_zeros, by_source, padded
from neurocomp.backends.cpu.patches import Spread, convolution_patches, dense_patches, stretches_of
from neurocomp.backends.cpu.rows import in_bytes
from neurocomp.backends.cpu.spikes import LIST_SLACK, transpose
from neurocomp.backends.cpu.tape import Tape
from neurocomp.backends.cpu.tracks import Track
from neurocomp.network import Source
from neurocomp.program import InputFormat
from neurocomp.program.parts import MAX_PAYLOAD
from neurocomp.rules.engine import EngineRule
from neurocomp.rules.imported import ImportedRule
from neurocomp.rules.plasticity import Plasticity
from neurocomp.wiring import DENSE, Wiring

# An input or population, or None for the line that is always on; and which of its signals:
# "spikes", "membrane", or the number of one bit of an input.
Sender = tuple[str | None, str]

_NO_LINES = np.empty(0, np.int32)
_MOST_DENSE_DELAYS = 16  # with more, each one's weights are quicker to add as a list


def index_list(size: int) -> np.ndarray:
    # Unsigned, so that Numba leaves out its test for a negative index.
    return np.zeros(size + LIST_SLACK, np.uint32)


def _starts(owners: np.ndarray, size: int) -> np.ndarray:
    return np.append(0, np.cumsum(np.bincount(owners, minlength=size))).astype(np.uint64)


@dataclass(frozen=True, eq=False)
class LinkRule:
    plasticity: Plasticity
    sources: dict[str, Source]  # of its readings, with delays in the steps that are run
    state: dict[str, np.ndarray]
    lag: int = 0
    engine: EngineRule | ImportedRule | None = None  # Lava's own, which learns after it has summed
    counts_inputs: bool = True  # of a layer's slices, one counts the overflows on that side


class Route(NamedTuple):
    """A kernel that spreads events over a canvas, with its tables."""

    kernel: Callable[..., None]
    spread: Spread
    dtype: Any


@dataclass(eq=False)
class Link:
    name: str | None
    sender: Sender
    sources: int
    targets: int
    weights: np.ndarray
    wiring: Wiring = DENSE
    delay: int = 0
    rule: LinkRule | None = None
    exponent: int = 0
    format: InputFormat | None = None  # of the source, in a program
    is_immediate: bool = False  # it delivers in its source's own step, even on a chip
    receptor: int = 0

    @property
    def dtype(self) -> Any:
        return np.float32 if self.format is None else np.int32

    @property
    def shifts(self) -> dict[str, int]:
        """The exponent, as a left and a right shift of the sum."""
        return {"left": max(self.exponent, 0), "right": max(-self.exponent, 0)}

    @property
    def _is_narrow(self) -> bool:
        """Whether its values fit 16 bits. Only those of a program from Lava may not."""
        return self.format is not None and max(self.format.high, -self.format.low) <= MAX_PAYLOAD

    @cached_property
    def _panels(self) -> np.ndarray:
        return products.in_panels(self.wiring.dense(self.weights, self.sources))

    @cached_property
    def _largest_sum(self) -> float:
        assert self.format
        low, high = self.format.low, self.format.high
        return float(self.wiring.extreme_sums(self.weights, self.sources, low, high).max())

    @cached_property
    def static(self) -> dict[str, Any]:
        """The arguments of `add_dense`. Weights in bytes halve the memory traffic."""
        weights = replace(self.wiring, lines=None).dense(self.weights, self.sources)
        if self.format:
            is_even = int(not (weights & 1).any())
            lowest = min(int(weights.min()), 0) >> is_even
            if (max(int(weights.max()), 0) >> is_even) - lowest < 256:
                rows, left = in_bytes(weights >> is_even, lowest), self.shifts["left"] + is_even
                return self.shifts | {"weights": rows, "lowest": lowest, "left": left}
        return self.shifts | {"weights": by_source(weights, weights.dtype), "lowest": 0}

    @cached_property
    def _matrix(self) -> np.ndarray:
        if self.format is None and self.wiring.is_plain:
            matrix: np.ndarray = self.static["weights"]
            return matrix
        dtype = np.float64 if self.format else np.float32  # which adds integers exactly
        return by_source(self.wiring.dense(self.weights, self.sources), dtype)

    @cached_property
    def _route(self) -> Route:
        # Narrow sums may wrap on the way, or in the margin; each target's total is still right.
        dtype = np.int16 if self.format and self._largest_sum < 2**15 else self.dtype
        if self.wiring.kind == "convolution":
            spread = convolution_patches(self.weights, self.wiring, dtype)
        elif self.wiring.kind == "dense":
            spread = dense_patches(self.wiring.dense(self.weights, self.sources), dtype)
        else:
            starts, size = np.zeros(self.sources + 2, np.int64), self.weights.size
            targets, weights = (
                aligned_zeros((size,), np.uint32),
                aligned_zeros((size,), self.weights.dtype),
            )
            transpose(
                self.wiring.starts, self.wiring.sources, self.weights, starts, targets, weights
            )
            tables: dict[str, Any] = {
                "starts": starts.view(np.uint64),
                "targets": targets,
                "weights": weights,
            }
            return Route(kernels.spread_synapses, self.straight(tables), dtype)
        return Route(kernels.spread_patches, spread, dtype)

    @cached_property
    def _singles(self) -> dict[str, np.ndarray]:
        """Each source's only sparse synapse, unless one has several. A weight of 0 is none."""
        starts, *lists = self._route.spread.tables.values()
        counts = np.diff(starts[: self.sources + 1])
        if counts.max() > 1:
            return {}
        tables = {
            "targets": np.zeros(self.sources, np.uint32),
            "weights": np.zeros(self.sources, self.weights.dtype),
        }
        for table, values in zip(tables.values(), lists, strict=True):
            table[counts > 0] = values
        return tables

    @cached_property
    def listed(self) -> tuple[np.ndarray, dict[str, np.ndarray], dict[str, np.ndarray]]:
        """For a rule: each synapse's place in the weights, and tables by source and target."""
        targets, sources, slots = self.wiring.synapses(self.weights, self.sources)
        order = np.argsort(sources, kind="stable")
        rows = {
            "starts": _starts(sources, self.sources),
            "targets": aligned(targets[order], np.uint32),
        }
        columns = {
            "column_starts": _starts(targets, self.targets),
            "column_sources": aligned(sources, np.uint32),
            "column_synapses": aligned(np.argsort(order), np.uint32),
        }
        return aligned(slots[order], np.uint32), rows, columns

    def straight(self, tables: dict[str, np.ndarray]) -> Spread:
        """Onto a canvas that has the targets in order."""
        return Spread(tables, padded(self.targets, products.COLUMNS), self._in_order)

    @cached_property
    def _in_order(self) -> np.ndarray:
        return stretches_of(np.arange(self.targets))

    def by_delay(self, delays: np.ndarray | None) -> list["Link"]:
        """One link for each delay that its weights have. Lava shifts each one's sum by itself."""
        links, used = [], np.unique([] if delays is None else delays[self.weights != 0])
        for delay in used:
            weights, wiring = self.weights * (delays == delay), self.wiring
            if wiring.kind == "sparse" or len(used) > _MOST_DENSE_DELAYS:
                matrix = wiring.matrix(weights, self.sources)
                matrix.eliminate_zeros()
                weights, wiring = Wiring.of_matrix(matrix)
            weights = weights.astype(self.weights.dtype)
            links.append(replace(self, weights=weights, wiring=wiring, delay=int(delay)))
        return links or [self]

    def reordered(self, sources: np.ndarray | None, targets: np.ndarray | None) -> "Link":
        """For neurons that are stored in these orders."""
        weights, wiring = self.weights, self.wiring
        if sources is None and targets is None:
            return self
        if wiring.kind == "sparse":
            matrix = wiring.matrix(weights, self.sources)
            matrix = matrix if sources is None else matrix[:, sources]
            weights, wiring = Wiring.of_matrix(matrix if targets is None else matrix[targets])
            return replace(self, weights=weights.astype(self.weights.dtype), wiring=wiring)

        def composed(chosen: np.ndarray | None, order: np.ndarray | None) -> np.ndarray | None:
            if order is None:
                return chosen
            return (order if chosen is None else chosen[order]).astype(np.int32)

        maps = composed(wiring.lines, sources), composed(wiring.rows, targets)
        return replace(self, wiring=replace(wiring, lines=maps[0], rows=maps[1]))

    def deliver(
        self,
        tape: Tape,
        track: Track,
        sums: np.ndarray,
        is_complete: bool,
        plastic: Route | None = None,
    ) -> None:
        """Have `tape` add this link's input to `sums`, through `plastic` if its weights change.

        `is_complete` says that the track is filled in already, as it is outside a loop.
        """
        rows, is_dense = track.rows_at(self.delay), self.wiring.kind == "dense"
        is_ready = is_complete and not plastic and not track.is_spikes
        if is_ready and (is_dense or len(track.values) == 1):
            currents = self._project(track.values) if is_dense else self._once(track.values)
            return tape.add(kernels.add_currents, sums=sums, currents=currents, rows=rows)
        events = index_list(self.sources)
        source = {"source": track.values, "rows": rows, "events": events}
        if track.is_spikes and is_dense:
            lines = _NO_LINES if self.wiring.lines is None else self.wiring.lines
            weights = self.shifts | plastic.spread[0] | {"lowest": 0} if plastic else self.static
            canvas = aligned_zeros((sums.shape[1] * (self.exponent < 0),), sums.dtype)
            ends = {"sums": sums, "lines": lines, "canvas": canvas}
            return tape.add(kernels.add_dense, **ends, **source, **weights)

        spread, (tables, canvas_size, stretches), dtype = plastic or self._route
        if track.is_spikes and self.wiring.kind == "sparse" and self.exponent >= 0:
            if not plastic and (singles := self._singles):
                return tape.add(
                    kernels.add_singles, sums=sums, **source, **singles, left=self.exponent
                )
            return tape.add(kernels.add_synapses, sums=sums, **source, **tables, left=self.exponent)
        in_pairs = self._is_narrow and spread is kernels.spread_rows
        amounts = np.ones(events.size, np.int16 if in_pairs else dtype)
        canvas, count = aligned_zeros((canvas_size,), dtype), np.zeros(1, np.int64)
        if track.is_spikes:
            tape.add(kernels.list_spikes, **source, count=count)
        else:
            tape.add(kernels.list_values, **source, count=count, size=self.sources, amounts=amounts)
        tape.add(spread, events=events, count=count, amounts=amounts, canvas=canvas, **tables)
        collected = {"count": count, "canvas": canvas, "stretches": stretches}
        tape.add(kernels.collect, sums=sums, **collected, **self.shifts)

    def _project(self, values: np.ndarray) -> np.ndarray:
        """Dense values through dense weights are one product of matrices, not event work."""
        flat = values.reshape(-1, values.shape[2])
        if self._is_narrow:
            sums = products.multiply(flat, self._panels, **self.shifts)
        else:
            sums = flat[:, : self.sources].astype(self._matrix.dtype, copy=False) @ self._matrix
            if self.format:
                sums = sums.astype(np.int32) << self.shifts["left"] >> self.shifts["right"]
        return sums.reshape(*values.shape[:2], sums.shape[1])

    def _once(self, values: np.ndarray) -> np.ndarray:
        """What values that never change deliver in every step."""
        tape, samples = Tape(), values.shape[1]
        currents = aligned_zeros((1, samples, padded(self.targets)), self.dtype)
        track = Track(values, np.zeros(1 + self.delay, np.int64), self.delay)
        self.deliver(tape, track, currents[0], is_complete=False)
        tape.play(1, samples)
        return currents
