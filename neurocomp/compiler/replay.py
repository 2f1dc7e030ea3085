"""A rule played on given activity, in float or in a chip's integers.

Weights hold still, and changes are not rounded, so the result is the expected update.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from neurocomp.draws import Draw
from neurocomp.expr import Expr, clip
from neurocomp.expr.evaluate import evaluator
from neurocomp.program import GeneratedRule, InputFormat
from neurocomp.rules import Rule
from neurocomp.rules.engine import EngineRule
from neurocomp.rules.plasticity import Plasticity

Signals = dict[str, np.ndarray]  # by name, [steps, synapses]


@dataclass(frozen=True)
class Outcome:
    changes: np.ndarray  # [steps, synapses]
    peaks: dict[str, np.ndarray]  # of the variables, for each synapse

    @property
    def typical(self) -> float:
        """The mean size of the changes that are not zero."""
        return float(np.abs(self.changes).sum() / max(np.count_nonzero(self.changes), 1))


class Replay:
    def __init__(
        self,
        rule: Rule,
        formats: Mapping[str, InputFormat],
        shape: tuple[int, int],
        longest_epoch: int = 2**31,
    ) -> None:
        self.rule, self.shape = rule, shape
        self.signals: Signals = {}  # as integers, in the steps of their formats
        self.starts = {trace.name: trace.start for trace in rule.traces}
        self._formats, self._longest_epoch = formats, longest_epoch
        self._rng, self._draws = np.random.default_rng(0), dict[Expr, np.ndarray]()

    def in_float(self, weights: np.ndarray, limits: Mapping[str, float]) -> Outcome:
        """Variables saturate at `limits`, so that only the arithmetic is left to differ."""
        rule = self.rule.plasticity
        variables = (
            replace(v, updated=clip(v.updated, -end, end))
            if (end := limits.get(v.symbol.name))
            else v
            for v in rule.variables
        )
        signals = {name: values * self._formats[name].step for name, values in self.signals.items()}
        return self._play(replace(rule, variables=tuple(variables)), signals, weights, self.starts)

    def in_integers(self, rule: EngineRule | GeneratedRule, mantissas: np.ndarray) -> np.ndarray:
        """The changes, in mantissas. For Lava's engine, the last step must have no spikes."""
        own = rule.plasticity
        if isinstance(rule, GeneratedRule):
            integers = {
                name: round(start / rule.steps[name]) for name, start in self.starts.items()
            }
            found = self._play(own, self.signals, mantissas, integers).changes
        else:
            spikes = {name.removesuffix("_activity"): v for name, v in self.signals.items()}
            pre, post = (spikes.get(side, np.zeros(self.shape, int)) for side in ("pre", "post"))
            signals = {"pre": pre, "post": np.roll(post, 1, axis=0)}
            found = np.zeros(self.shape)
            for is_due, share in ((1, 1 / rule.period), (0, 1 - 1 / rule.period))[: rule.period]:
                signals["due"] = np.full(self.shape, is_due)
                found += share * self._play(own, signals, mantissas, {}).changes
        return np.asarray(found * (own.spacing / 2**own.fraction_bits))

    def _play(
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
        state = [np.asarray(starts.get(s.name, 0)) for s in symbols]
        peaks = np.zeros((len(symbols), self.shape[1]))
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
                np.arange(1, self.shape[0] + 1)[:, None] % min(draw.every, self._longest_epoch) == 0
            ) * 1
        if draw.symbol not in self._draws:
            bounds, values = draw.symbol.range, self._rng.random(self.shape)
            self._draws[draw.symbol] = (
                values if bounds.real else (values * (bounds.high + 1)).astype(int)
            )
        return self._draws[draw.symbol]
