"""A plastic link's weights and variables, laid out for its kernels."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from neurocomp.backends.cpu import kernels
from neurocomp.backends.cpu.links import Link, LinkRule, Route, Sender, index_list
from neurocomp.backends.cpu.memory import Slot, aligned, aligned_zeros, by_source, padded
from neurocomp.backends.cpu.rule_source import UNKNOWN_REACH, rule_source
from neurocomp.backends.cpu.simd import WORD
from neurocomp.backends.cpu.tape import Tape
from neurocomp.backends.cpu.tracks import Track
from neurocomp.errors import require
from neurocomp.rules.plasticity import SPIKES, Epochs


class Learner:
    def __init__(self, link: Link, rule: LinkRule) -> None:
        self.link, self.rule, self.name = link, rule, str(link.name)
        self._sizes = {"shared": 1, "pre": link.sources, "post": link.targets}
        self._widths = {side: padded(size) for side, size in self._sizes.items()}
        self._tables: dict[str, Any] = {}
        self._order: Any = None  # where each synapse is, counted as its wiring does
        if link.wiring.kind == "dense":
            self._weights, spread = by_source(link.weights, link.weights.dtype), kernels.spread_rows
            self.route = Route(spread, link.straight({"weights": self._weights}), link.dtype)
        else:
            self._list_synapses()
        self.variables = [
            aligned_zeros(self._shape(v.side), link.dtype) for v in rule.plasticity.variables
        ]
        if isinstance(rule.plasticity, Epochs):
            self._keep_histories(rule.plasticity)
        for name, values in rule.state.items():
            self.slots[name].set(values.reshape(self.slots[name].get().shape))
        self.peaks = [aligned_zeros((array.size,), link.dtype) for array in self.variables]

    def _keep_histories(self, rule: Epochs) -> None:
        self._tables["epoch"] = rule.steps
        for k, variable in enumerate(rule.variables):
            if variable.symbol in rule.recalled:
                shape = 1 + rule.steps, self._widths[variable.side]
                self._tables[f"history{k}"] = aligned_zeros(shape, self.link.dtype)

    def _list_synapses(self) -> None:
        link = self.link
        slots, rows, columns = link.listed
        self._order, tables = columns["column_synapses"], dict(rows)
        spread: Callable[..., None]
        if link.wiring.kind == "sparse":
            self._weights, spread = aligned(link.weights[slots]), kernels.spread_synapses
        else:
            self._weights, spread = aligned(link.weights.ravel()), kernels.spread_shared
            tables["slots"] = slots
            self._tables["pending"] = aligned_zeros(
                (link.weights.size,), np.int64 if link.format else np.float32
            )
        self.route = Route(spread, link.straight(tables | {"weights": self._weights}), link.dtype)
        self._tables |= tables | columns

    def _shape(self, side: str) -> tuple[int, ...]:
        if side != "synapse":
            return (self._widths[side],)
        return self._weights.shape if self._order is None else self._order.shape

    @cached_property
    def slots(self) -> dict[str, Slot]:
        """Each variable, and the weights as "w"."""
        link = self.link

        def slot(array: np.ndarray, side: str) -> Slot:
            if side != "synapse":
                return Slot(array, slice(self._sizes[side]))
            if self._order is None:
                return Slot(array[:, : link.targets].T)
            return Slot(array, self._order)

        variables = zip(self.rule.plasticity.variables, self.variables, strict=True)
        slots = {v.symbol.name: slot(array, v.side) for v, array in variables}
        if link.wiring.kind == "convolution":
            return slots | {"w": Slot(self._weights.reshape(link.weights.shape))}
        return slots | {"w": slot(self._weights, "synapse")}

    def learn(self, tape: Tape, tracks: Mapping[Sender, Track], **timing: Any) -> None:
        """Have `tape` apply the rule. `timing` has the arguments that depend on the run."""
        link, rule, arguments = self.link, self.rule.plasticity, dict[str, Any]()
        for k, reading in enumerate(rule.readings):
            name, width = reading.symbol.name, self._widths[reading.scope]
            source = self.rule.sources[name]
            track = tracks[source.name, source.signal]
            signal = arguments[f"signal{k}"] = aligned_zeros((width,), link.dtype)
            read = {"source": track.values, "rows": track.rows_at(source.delay), "signal": signal}
            require(
                track.is_spikes or name not in SPIKES,
                f"{link.name}: its rule needs spikes, but {source.name} is not all 0 and 1",
            )
            if track.is_spikes:
                events, count = index_list(padded(width)), np.zeros(1, np.int64)
                tape.add(kernels.load_spikes, **read, events=events, count=count)
            else:
                tape.add(kernels.load_values, **read, size=self._sizes[reading.scope])
            if name in SPIKES:
                arguments |= {f"{name}_spikes": events, f"{name}_count": count}
        code, constants, scratch_rows, has_background = rule_source(rule, link.wiring.kind)
        waiting = 2 * self._weights.size if has_background else link.targets
        tape.add(
            code,
            constants=constants,
            weights=self._weights.ravel(),
            counts_inputs=self.rule.counts_inputs,
            n_sources=link.sources,
            n_targets=link.targets,
            post_width=self._widths["post"],
            scratch=aligned_zeros((scratch_rows, max(self._widths.values())), link.dtype),
            reaches=np.full(self._widths["pre"], UNKNOWN_REACH, np.int32),
            kept=np.empty((1 + len(rule.on("synapse")), waiting + WORD), link.dtype),
            places=np.empty(waiting + WORD, np.uint32),
            **{
                f"{side}_marks": np.zeros((1, 1, self._widths[side] // WORD), np.uint64)
                for side in SPIKES
            },
            **{f"{side}_visited": index_list(self._widths[side]) for side in SPIKES},
            **{f"variable{k}": array.ravel() for k, array in enumerate(self.variables)},
            **self._tables,
            **arguments,
            **timing,
        )
