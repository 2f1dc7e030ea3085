"""Rules as terms of Lava's learning engine.

On a chip the postsynaptic spike comes one step after the presynaptic spike that caused it.
Seen from the engine, then, every interval is one step longer than in the model:

- On a post spike, the pre trace has decayed once too often, and it may already hold a spike of
  the model's next step. The gain undoes the decay. A second pre trace with no memory, `x2`,
  holds exactly that early spike, and a term on it takes the spike out again.
- On a pre spike, the post trace lacks one decay, which the gain supplies.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from neurocomp.compiler.calibration import Peaks
from neurocomp.compiler.grids import PlasticGrid
from neurocomp.errors import UnsupportedError
from neurocomp.expr.polynomial import expand
from neurocomp.network import Connection
from neurocomp.profile import Profile
from neurocomp.program import Approximation
from neurocomp.rules import engine
from neurocomp.rules.definition import Rule, Trace
from neurocomp.rules.engine import EngineRule, EngineTrace, Term, TraceName

_TRACE_HEADROOM = 1.2  # over what calibration saw
# Spikes per step that traces hold without calibration. Room for a spike in every step would
# leave an impulse of 6 at tau = 20, whose rounding noise drowns what there is to learn.
ASSUMED_RATE = 0.1
_WORST_WINDOW_ERROR = 0.25
# A small impulse matches the amplitude more closely, but makes the trace's rounding noisier.
# This many divided by the impulse is the amplitude error that the noise is judged to be worth.
_NOISE_WEIGHT = 0.2


@dataclass(frozen=True)
class _Half:
    """One half of the window: its integers, and how close they come."""

    impulse: int
    tau: int
    digits: tuple[tuple[int, int], ...]  # the gain as a sum of (mantissa, exponent)
    error: float

    def terms(self, gate: Literal["x0", "y0"], trace: TraceName, sign: int = 1) -> list[Term]:
        return [Term(sign * mantissa, exponent, gate, trace) for mantissa, exponent in self.digits]


def lower_rule(
    connection: Connection, chip: Profile, peaks: Peaks, seed: int
) -> tuple[EngineRule, list[Approximation]]:
    assert connection.rule
    name, rule = connection.name, connection.rule
    grid = PlasticGrid.between(*rule.bounds)
    amplitudes = _amplitudes(name, rule)
    terms_per_digit = sum(2 if trace.side == "pre" else 1 for trace in amplitudes)
    digits = min(2, chip.learning.max_terms // terms_per_digit)
    if not digits:
        raise UnsupportedError(
            f"{name}: its rule needs {terms_per_digit} terms; the profile allows "
            f"{chip.learning.max_terms} (learning.max_terms). Remove the rule, or allow more."
        )

    traces, terms, notes = [], [], []
    for trace, amplitude in amplitudes.items():
        half = _fit(trace, amplitude / grid.step, peaks.traces.get((name, trace.name)), digits)
        window = "pre-before-post" if trace.side == "pre" else "post-before-pre"
        if half.error > _WORST_WINDOW_ERROR:
            raise UnsupportedError(
                f"{name}: the chip would miss the {window} half of its window by {half.error:.0%}. "
                f"Its time constant ({trace.tau:g}) must be near a whole number of steps, and its "
                f"amplitude ({abs(amplitude):g}) between "
                f"{2 * grid.step / 2**engine.FRACTION_BITS:.2g} and the width of the bounds."
            )
        rate = engine.MAX_TRACE / half.impulse * -math.expm1(-1 / half.tau)
        if rate < 1:
            limit = f"its {trace.side} trace saturates at a steady {rate:.2g} spikes a step"
            notes.append(Approximation(name, limit))
        notes.append(Approximation(name, f"{window} window rounded", half.error))
        if trace.side == "pre":
            traces += [
                EngineTrace("x1", half.impulse, half.tau),
                EngineTrace("x2", half.impulse, 0),
            ]
            terms += half.terms("y0", "x1") + half.terms("y0", "x2", sign=-1)
        else:
            traces += [EngineTrace("y1", half.impulse, half.tau)]
            terms += half.terms("x0", "y1")
    # The engine's sum saturates at the bound far from zero, so terms that lead away go first.
    terms.sort(key=lambda term: (term.mantissa > 0) == (grid.sign_mode == "excitatory"))

    shrinkage = 1 - np.ptp(grid.bounds) / np.ptp(rule.bounds)
    notes += [
        Approximation(name, "bounds narrowed", shrinkage),
        Approximation(name, "changes round at random, and those on a post spike act a step late"),
    ]
    return EngineRule(tuple(traces), tuple(terms), grid.sign_mode, seed), notes


def _amplitudes(name: str, rule: Rule) -> dict[Trace, float]:
    """What each trace adds to the weight on a spike of the other side."""
    products = expand(rule.dw, rule.parameters)
    same_step = products.pop(("post", "pre"), 0.0)
    amplitudes: dict[Trace, float] = {}
    for trace in rule.traces:
        factors = tuple(sorted((trace.name, "post" if trace.side == "pre" else "pre")))
        if factors in products and all(other.side != trace.side for other in amplitudes):
            amplitudes[trace] = products.pop(factors)
    if same_step != sum(value for trace, value in amplitudes.items() if trace.side == "pre"):
        products["post", "pre"] = same_step
    if products or not amplitudes:
        term = " * ".join(next(iter(products), ("0",)))
        raise UnsupportedError(
            f"{name}: only pair STDP compiles, and its rule has the term {term}."
        )
    return amplitudes


def _fit(trace: Trace, amplitude: float, peak: float | None, digits: int) -> _Half:
    """The integers nearest to `amplitude * trace`, with `amplitude` in weight steps."""
    tau = min(max(round(trace.tau), 1), engine.MAX_TAU)
    decay = math.exp(-1 / tau)
    if peak:
        highest = _TRACE_HEADROOM * peak
    else:
        spread = math.sqrt(ASSUMED_RATE * (1 - ASSUMED_RATE) / (1 - decay**2))
        highest = 1 + ASSUMED_RATE / (1 - decay) + 3 * spread
    largest_impulse = max(1, int(engine.MAX_TRACE / min(highest, 1 / (1 - decay))))

    # Intervals as the model counts them, and how often the engine's trace has then decayed.
    intervals = np.arange(math.ceil(5 * tau)) + (trace.side == "post")
    decays = intervals + (1 if trace.side == "pre" else -1)
    wanted, shape = trace.decay**intervals, decay**decays
    # Where tau was rounded, keep the window's area, which decides the drift of the weights.
    target = abs(amplitude) * wanted.sum() / shape.sum()

    def candidate(impulse: int) -> _Half:
        parts = _digits(target / impulse, digits)
        height = impulse * sum(mantissa * 2.0**exponent for mantissa, exponent in parts)
        error = np.abs(height / abs(amplitude) * shape - wanted).max() / max(wanted[0], 1e-300)
        sign = 1 if amplitude > 0 else -1
        return _Half(impulse, tau, tuple((sign * m, e) for m, e in parts), float(error))

    halves = map(candidate, range(1, largest_impulse + 1))
    return min(halves, key=lambda half: half.error + _NOISE_WEIGHT / half.impulse)


def _digits(value: float, count: int) -> list[tuple[int, int]]:
    """`value` as a sum of at most `count` terms `mantissa * 2**exponent`, all positive."""
    parts = []
    for remaining in reversed(range(count)):
        fitting = (e for e in engine.EXPONENTS if value < (engine.MAX_MANTISSA + 0.5) * 2.0**e)
        exponent = next(fitting, engine.EXPONENTS[-1])
        is_last = not remaining or exponent == engine.EXPONENTS[0]
        mantissa = min((round if is_last else int)(value / 2.0**exponent), engine.MAX_MANTISSA)
        if mantissa > 0:
            parts.append((mantissa, exponent))
        value -= mantissa * 2.0**exponent
    return parts
