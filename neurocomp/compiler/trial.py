"""A rule tried on made-up activity, to size its variables and to measure what the chip makes of it.

Weights hold still, and changes are summed before they are rounded, so the result is the expected
update. Synapses come in classes that differ in weight, graded signals and spike timing.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from neurocomp.compiler.replay import Replay, Signals
from neurocomp.program import InputFormat
from neurocomp.rules import Rule

# By class: the steps by which half of the post spikes follow a pre spike, if they do.
_LAGS = None, None, None, 0, 1, -1, 5, -5
_SYNAPSES = 48  # of each class
_FEWEST_STEPS, _MOST_STEPS = 300, 1000
_HELD_STEPS = 10  # of a graded signal
_LOWEST_RATE, _HIGHEST_RATE = 0.005, 0.5


class Trial(Replay):
    def __init__(
        self, rule: Rule, formats: Mapping[str, InputFormat], rates: Mapping[str, float]
    ) -> None:
        """`rates` are those of the spikes, by the scope of the signal."""
        longest = max([t.tau or 0 for t in rule.traces] + [d.every for d in rule.draws], default=0)
        steps = int(np.clip(3 * longest, _FEWEST_STEPS, _MOST_STEPS))
        super().__init__(rule, formats, (steps, len(_LAGS) * _SYNAPSES), steps // 2)
        spikes = self._spikes(rates)
        for reading in rule.plasticity.readings:
            form = formats[name := reading.symbol.name]
            own = name.removesuffix("_activity")
            self.signals[name] = (
                self._graded(form) if form.graded else spikes.get(own, spikes["other"])
            )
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

    @property
    def pre_follows_post(self) -> np.ndarray:
        """The synapses at which a pre spike tends to come in the step after a post spike."""
        return np.repeat([lag == -1 for lag in _LAGS], _SYNAPSES)

    def error_of(self, wanted: np.ndarray, found: np.ndarray, is_counted: Any = True) -> float:
        """In the worst class, as a share of the largest class's changes. Where potentiation and
        depression cancel, that may hide the loss of most of the rule, which then counts."""

        def by_class(totals: np.ndarray) -> np.ndarray:
            return np.abs(totals.reshape(len(_LAGS), -1).sum(axis=1))

        exact, own, gross = (v.sum(axis=0) * is_counted for v in (wanted, found, np.abs(wanted)))
        worst = by_class(own - exact).max() / (by_class(gross).max() or 1)
        lost = abs((own - exact) @ exact) / (exact @ exact or 1)
        return float(max(worst, lost * (lost > 0.5)))
