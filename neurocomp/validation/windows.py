"""A rule's STDP window, measured in both arithmetics."""

from dataclasses import dataclass

import numpy as np

from neurocomp.compiler.replay import Replay
from neurocomp.program import InputFormat, Program
from neurocomp.validation.chip_rule import ChipRule

_INTERVALS, _PAIRS, _LONGEST_INTERVAL = 12, 128, 100  # intervals on each side


@dataclass(frozen=True, eq=False)
class Window:
    """The mean change of a typical weight, for one pair of spikes."""

    intervals: np.ndarray  # from the pre spike to the post spike, in steps
    float_changes: np.ndarray
    fixed_changes: np.ndarray


def measure_window(program: Program, name: str) -> Window | None:
    """None for a rule that reads more than the spikes of its two sides."""
    rule = ChipRule(program, name)
    taus = [trace.tau for trace in rule.exact.traces if trace.tau]
    is_on_spikes = {key.removesuffix("_activity") for key in rule.formats} == {"pre", "post"}
    is_plain = all(form == InputFormat() for form in rule.formats.values())
    if not (taus and is_on_spikes and is_plain) or any(t.slow for t in rule.exact.traces):
        return None
    longest = max(2, min(round(2 * max(taus)), _LONGEST_INTERVAL))
    side = np.unique(np.rint(np.geomspace(1, longest, _INTERVALS)).astype(int))
    intervals = np.concatenate([-side[::-1], [0], side])
    lags, steps = np.repeat(intervals, _PAIRS), np.arange(longest + 2)[:, None]
    replay = Replay(rule.exact, rule.formats, (len(steps), len(lags)))
    for key in rule.formats:
        replay.signals[key] = 1 * (steps == np.maximum(lags * (1 if "post" in key else -1), 0))
    mantissas, weights = rule.held(np.full(len(lags), rule.connection.weights.mean()))
    exact, fixed = (
        changes.sum(axis=0).reshape(-1, _PAIRS).mean(axis=1)
        for changes in (
            replay.in_float(weights, {}).changes,
            replay.in_integers(rule.integers, mantissas) * rule.slope,
        )
    )
    return Window(intervals, exact, fixed) if np.ptp(exact) else None
