"""A rule tried on made-up activity, to size its variables and to measure what the chip makes of it.

Weights hold still, and changes are summed before they are rounded, so the result is the expected
update. Synapses come in classes that differ in weight, graded signals and spike timing.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neurocomp.draws import Draw
from neurocomp.expr import Expr, clip
from neurocomp.expr.evaluate import evaluator
from neurocomp.program import InputFormat
from neurocomp.rules import Rule
from neurocomp.rules.plasticity import Plasticity

# By class: the steps by which half of the post spikes follow a pre spike, if they do.
_LAGS = None, None, None, 0, 1, -1, 5, -5
_SYNAPSES = 48  # of each class
_FEWEST_STEPS, _MOST_STEPS = 300, 1000
_HELD_STEPS = 10  # of a graded signal
_LOWEST_RATE, _HIGHEST_RATE = 0.005, 0.5

Signals = dict[str, np.ndarray]  # by name, [steps, synapses]


@dataclass(frozen=True)
class Outcome:
    changes: np.ndarray  # [steps, synapses]
    peaks: dict[str, np.ndarray]  # of the variables, for each synapse

    @property
    def typical(self) -> float:
        """The mean size of the changes that are not zero."""
        return float(np.abs(self.changes).sum() / max(np.count_nonzero(self.changes), 1))

    def error_of(self, other: np.ndarray, is_counted: Any = True) -> float:
        """In the worst class, as a share of the largest class's changes."""

        def by_class(changes: np.ndarray) -> np.ndarray:
            return np.abs((changes.sum(axis=0) * is_counted).reshape(len(_LAGS), -1).sum(axis=1))

        return float(
            by_class(other - self.changes).max() / (by_class(np.abs(self.changes)).max() or 1)
        )


class Trial:
    def __init__(
        self, rule: Rule, formats: Mapping[str, InputFormat], rates: Mapping[str, float]
    ) -> None:
        """`rates` are those of the spikes, by the scope of the signal."""
        self.rule, self._rng = rule, np.random.default_rng(0)
        longest = max([t.tau or 0 for t in rule.traces] + [d.every for d in rule.draws], default=0)
        self.shape = int(np.clip(3 * longest, _FEWEST_STEPS, _MOST_STEPS)), len(_LAGS) * _SYNAPSES
        self._draws: dict[Expr, np.ndarray] = {}
        spikes = self._spikes(rates)
        self.signals: Signals = {}  # as integers, in the steps of their formats
        for reading in rule.plasticity.readings:
            form = formats[name := reading.symbol.name]
            own = name.removesuffix("_activity")
            self.signals[name] = (
                self._graded(form) if form.graded else spikes.get(own, spikes["other"])
            )
        self._steps = {name: form.step for name, form in formats.items()}
        self._places = self._by_class(())

    def _spikes(self, rates: Mapping[str, float]) -> Signals:
        def drawn(rate: float) -> np.ndarray:
            return self._rng.random(self.shape) < np.clip(rate, _LOWEST_RATE, _HIGHEST_RATE)

        pre, post = drawn(rates["pre"]), drawn(rates["post"])
        copied = drawn(0.5) & (self._rng.random(self.shape) < rates["post"] / rates["pre"])
        for number, lag in enumerate(_LAGS):
            if lag is not None:
                own = np.s_[:, number * _SYNAPSES : (number + 1) * _SYNAPSES]
                post[own] = (np.roll(pre, lag, axis=0) & copied | post & drawn(0.5))[own]
        pre[-1] = post[-1] = False  # so that a rule which runs a step late misses nothing
        return {"pre": pre.astype(int), "post": post.astype(int), "other": drawn(0.1).astype(int)}

    def _by_class(self, leading: tuple[int, ...]) -> np.ndarray:
        """From 0 to 1. Each class keeps to its own half."""
        starts = np.repeat(self._rng.permutation(np.linspace(0, 0.5, len(_LAGS))), _SYNAPSES)
        return np.asarray(starts + 0.5 * self._rng.random((*leading, self.shape[1])))

    def _graded(self, form: InputFormat) -> np.ndarray:
        shares = self._by_class((-(-self.shape[0] // _HELD_STEPS),))
        values = np.rint(form.low + shares * (form.high - form.low)).astype(int)
        return np.repeat(values, _HELD_STEPS, axis=0)[: self.shape[0]]

    def mantissas(self, low: int, high: int, spacing: int) -> np.ndarray:
        return np.rint((low + self._places * (high - low)) / spacing).astype(int) * spacing

    def in_float(self, weights: np.ndarray, limits: Mapping[str, float]) -> Outcome:
        """Variables saturate at `limits`, so that only the arithmetic is left to differ."""
        rule = self.rule.plasticity
        variables = (
            replace(v, updated=clip(v.updated, -end, end))
            if (end := limits.get(v.symbol.name))
            else v
            for v in rule.variables
        )
        signals = {name: values * self._steps[name] for name, values in self.signals.items()}
        starts = {trace.name: trace.start for trace in self.rule.traces}
        return self.play(replace(rule, variables=tuple(variables)), signals, weights, starts)

    def play(
        self, rule: Plasticity, signals: Signals, weights: np.ndarray, starts: Mapping[str, float]
    ) -> Outcome:
        """`signals` may also hold draws."""
        given = {r.symbol: signals[r.symbol.name] for r in rule.readings}
        given |= {d.symbol: signals.get(d.symbol.name, self._drawn(d)) for d in rule.draws}
        symbols = [v.symbol for v in rule.variables]
        decay = evaluator(v.decayed for v in rule.variables)
        update = evaluator(v.updated for v in rule.variables)
        kinds = [float if s.range.real else int for s in symbols]
        seen = {s: np.empty(self.shape, kind) for s, kind in zip(symbols, kinds, strict=True)}
        state, peaks = (
            [np.asarray(starts.get(s.name, 0)) for s in symbols],
            np.zeros((len(symbols), self.shape[1])),
        )
        with np.errstate(all="ignore"):
            for t in range(self.shape[0] if symbols else 0):
                now = {key: values[t] for key, values in given.items()} | {rule.weight: weights}
                decayed = dict(
                    zip(symbols, decay(now | dict(zip(symbols, state, strict=True))), strict=True)
                )
                state = update(now | decayed)
                for peak, value in zip(peaks, state, strict=True):
                    np.maximum(peak, np.abs(value), out=peak)
                for key, value in decayed.items():
                    seen[key][t] = value
            (changes,) = evaluator([rule.change])(given | seen | {rule.weight: weights})
        found = {s.name: peak for s, peak in zip(symbols, peaks, strict=True)}
        return Outcome(np.nan_to_num(np.broadcast_to(changes, self.shape)), found)

    def _drawn(self, draw: Draw) -> np.ndarray:
        """The same for both arithmetics."""
        if draw.every:
            return (
                np.arange(1, self.shape[0] + 1)[:, None] % min(draw.every, self.shape[0] // 2) == 0
            ) * 1
        if draw.symbol not in self._draws:
            bounds, values = draw.symbol.range, self._rng.random(self.shape)
            self._draws[draw.symbol] = (
                values if bounds.real else (values * (bounds.high + 1)).astype(int)
            )
        return self._draws[draw.symbol]
