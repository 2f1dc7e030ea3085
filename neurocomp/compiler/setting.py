"""All that decides a rule's integers, and what comes of it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from neurocomp.compiler.grids import PlasticGrid
from neurocomp.compiler.trial import Trial
from neurocomp.errors import UnsupportedError
from neurocomp.expr import Expr, substitute
from neurocomp.expr.polynomial import expand
from neurocomp.profile import Profile
from neurocomp.program import GeneratedRule, InputFormat
from neurocomp.rules import Rule
from neurocomp.rules.definition import POST_ACTIVITY, PRE_ACTIVITY, Trace
from neurocomp.rules.engine import EngineRule
from neurocomp.rules.plasticity import POST, PRE

# Spikes per step that traces hold without calibration. Room for a spike in every step would
# leave an impulse of 6 at tau = 20, whose rounding noise drowns what there is to learn.
ASSUMED_RATE = 0.1
TRACE_HEADROOM = 1.2  # over what calibration saw


@dataclass(frozen=True)
class Setting:
    rule: Rule
    chip: Profile
    kind: str  # of its wiring
    signals: tuple[tuple[str, InputFormat], ...]
    rates: tuple[float, float]  # of the pre and post spikes
    peaks: tuple[float, ...]  # of each trace; 0 where calibration did not show it
    waits: bool  # whether the connection has a delay on the chip
    lag: int
    seed: int
    sibling_step: float | None  # of other plastic weights into the same neurons

    @cached_property
    def formats(self) -> dict[str, InputFormat]:
        return dict(self.signals)

    @cached_property
    def trial(self) -> Trial:
        return Trial(self.rule, self.formats, dict(zip(("pre", "post"), self.rates, strict=True)))

    def in_spikes(self, value: Expr) -> Expr:
        """With the activities that are spikes here written as such."""
        pairs = (PRE_ACTIVITY, PRE), (POST_ACTIVITY, POST)
        known = {a: spike for a, spike in pairs if self.formats.get(a.name) == InputFormat()}
        return substitute(value, known)

    def spike_gain(self, trace: Trace) -> float | None:
        """What each spike of its side adds, if the trace does nothing else but decay."""
        try:
            terms = expand(self.in_spikes(replace(trace, limits=None).after))
        except UnsupportedError:
            return None
        gain = terms.pop((trace.side,), 0)
        return gain if gain > 0 and terms == {(trace.name,): 1} else None

    def seen(self, trace: Trace) -> float:
        return self.peaks[self.rule.traces.index(trace)]

    def highest_count(self, trace: Trace, gain: float = 1.0) -> float:
        """What a trace that adds `gain` for each spike must hold, in spikes."""
        if self.seen(trace):
            highest = TRACE_HEADROOM * self.seen(trace) / gain
        else:
            spread = math.sqrt(ASSUMED_RATE * (1 - ASSUMED_RATE) / (1 - trace.decay**2))
            highest = 1 + ASSUMED_RATE / (1 - trace.decay) + 3 * spread
        return min(highest, 1 / (1 - trace.decay))


@dataclass(frozen=True, eq=False)
class Lowered:
    rule: EngineRule | GeneratedRule
    grid: PlasticGrid
    error: float  # in the expected update
    typical: float  # update, in the model's units
    notes: list[tuple[str, float | None]]
    is_noisy: bool = False  # more than the chip's words make necessary
    causes: tuple[str, ...] = ()  # of the error, where they were measured


def saturation_note(trace: Trace, highest_count: float) -> list[tuple[str, float | None]]:
    rate = highest_count * (1 - trace.decay)
    text = f"its {trace.side} trace saturates at a steady {rate:.2g} spikes a step"
    return [(text, None)] if 0 < rate < 0.999 and not trace.limits else []
