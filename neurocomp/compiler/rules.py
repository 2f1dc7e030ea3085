"""Rules as terms of Lava's learning engine.

On a chip the postsynaptic spike comes one step after the presynaptic spike that caused it.
Seen from the engine, then, every interval is one step longer than in the model:

- On a post spike, the pre trace has decayed once too often, and it may already hold a spike of
  the model's next step. The gain undoes the decay. A second pre trace with no memory, `x2`,
  holds exactly that early spike, and a term on it takes the spike out again.
- On a pre spike, the post trace lacks one decay, which the gain supplies.
- A pair in the model's same step counts as pre before post. Where the rule wants something else,
  a tag marks the pre spike for one step, and a term on the tag adds the difference.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from neurocomp import fixed
from neurocomp.compiler.calibration import HEADROOM, Peaks
from neurocomp.compiler.grids import PlasticGrid
from neurocomp.errors import UnsupportedError
from neurocomp.expr import Expr, Range, rewrite, symbol
from neurocomp.expr.polynomial import expand
from neurocomp.network import Connection, Network
from neurocomp.profile import Profile
from neurocomp.program import Approximation
from neurocomp.rules import engine
from neurocomp.rules.definition import UNBOUNDED, WEIGHT, Rule, Trace
from neurocomp.rules.engine import EngineRule, EngineTrace, Term, TraceName

_TRACE_HEADROOM = 1.2  # over what calibration saw
# Spikes per step that traces hold without calibration. Room for a spike in every step would
# leave an impulse of 6 at tau = 20, whose rounding noise drowns what there is to learn.
ASSUMED_RATE = 0.1
_WORST_WINDOW_ERROR = 0.25
# A small impulse matches the amplitude more closely, but makes the trace's rounding noisier.
# This many divided by the impulse is the amplitude error that the noise is judged to be worth.
_NOISE_WEIGHT = 0.2


class _Amplitude(NamedTuple):
    """In weight steps: `gain`, or with an offset `gain * (mantissa + offset)`."""

    gain: float
    offset: int | None


@dataclass(frozen=True)
class _Half:
    """One half of the window: its integers, and how close they come."""

    impulse: int
    tau: int
    digits: list[tuple[int, int]]  # the gain as a sum of (mantissa, exponent)
    at_zero: float  # the gain that this gives to a pair in the model's same step
    error: float


def bound_rules(network: Network, peaks: Peaks) -> tuple[Network, list[Approximation]]:
    """A chip's weights have ends. A rule without any gets room to double its largest weight."""
    connections, notes = [], []
    for c in network.connections:
        if c.rule and c.rule.bounds == UNBOUNDED:
            end = HEADROOM * max(float(np.abs(c.weights).max()), peaks.weights.get(c.name, 0))
            if not end:
                raise UnsupportedError(f"{c.name}: its weights are all zero; give its rule bounds=")
            # A change in proportion to the weight never takes it through zero.
            keeps_sign = all("w" in factors for factors in _products(c.name, c.rule, 0))
            low = 0.0 if keeps_sign and c.weights.min() >= 0 else -end
            c = replace(c, rule=replace(c.rule, bounds=(low, end)))
            limits = f"its rule has no bounds; the chip clips weights to {low:.3g} and {end:.3g}"
            notes.append(Approximation(c.name, limits))
        connections.append(c)
    return replace(network, connections=tuple(connections)) if notes else network, notes


def lower_rule(
    connection: Connection, chip: Profile, peaks: Peaks, seed: int
) -> tuple[EngineRule, list[Approximation]]:
    assert connection.rule
    name, rule = connection.name, connection.rule
    grid = PlasticGrid.between(*rule.bounds)
    amplitudes, same_step = _amplitudes(name, rule, grid)
    terms_per_digit = sum(2 if trace.side == "pre" else 1 for trace in amplitudes) + bool(same_step)
    digits = min(2, chip.learning.max_terms // terms_per_digit)
    if not digits:
        raise UnsupportedError(
            f"{name}: its rule needs {terms_per_digit} terms; the profile allows "
            f"{chip.learning.max_terms} (learning.max_terms). Remove the rule, or allow more."
        )

    traces, terms, notes, tag = [], list[Term](), [], 0

    def add(
        parts: list[tuple[int, int]],
        gate: Literal["x0", "y0"],
        trace: TraceName | Literal["t"],
        offset: int | None,
        sign: int = 1,
    ) -> None:
        terms.extend(Term(sign * m, exponent, gate, trace, offset) for m, exponent in parts)

    for trace, amplitude in amplitudes.items():
        # The tag can then make the same-step pair exact, so the trace need not.
        is_mended = bool(same_step and trace.side == "pre" and same_step.offset == amplitude.offset)
        half = _fit(trace, amplitude, peaks.traces.get((name, trace.name)), digits, is_mended)
        notes += _judge(name, trace, amplitude, half, grid)
        if trace.side == "post":
            traces += [EngineTrace("y1", half.impulse, half.tau)]
            add(half.digits, "x0", "y1", amplitude.offset)
            continue
        traces += [EngineTrace("x1", half.impulse, half.tau), EngineTrace("x2", half.impulse, 0)]
        add(half.digits, "y0", "x1", amplitude.offset)
        add(half.digits, "y0", "x2", amplitude.offset, sign=-1)
        if same_step:
            gain = same_step.gain + is_mended * (amplitude.gain - half.at_zero)
            tag, parts = _fit_tag(same_step._replace(gain=gain), digits)
            add(parts, "y0", "t", same_step.offset)
    # The engine's sum saturates at the bound far from zero, so terms that lead away go first.
    terms.sort(key=lambda term: (term.mantissa > 0) == (grid.sign_mode == "excitatory"))

    shrinkage = 1 - np.ptp(grid.bounds) / np.ptp(rule.bounds)
    notes += [
        Approximation(name, "bounds narrowed", shrinkage),
        Approximation(name, "changes round at random, and those on a post spike act a step late"),
    ]
    return EngineRule(tuple(traces), tuple(terms), grid.sign_mode, seed, tag), notes


def _judge(
    name: str, trace: Trace, amplitude: _Amplitude, half: _Half, grid: PlasticGrid
) -> list[Approximation]:
    window = "pre-before-post" if trace.side == "pre" else "post-before-pre"
    if half.error > _WORST_WINDOW_ERROR:
        smallest = 2 / 2 ** (engine.FRACTION_BITS + engine.hidden_shift("x1", amplitude.offset))
        if amplitude.offset is None:
            size, smallest, largest = (
                amplitude.gain * grid.step,
                smallest * grid.step,
                "the width of the bounds",
            )
        else:
            size, largest = amplitude.gain, "1"
        raise UnsupportedError(
            f"{name}: the chip would miss the {window} half of its window by {half.error:.0%}. "
            f"Its time constant ({trace.tau:g}) must be near a whole number of steps, and its "
            f"amplitude ({abs(size):g}) between {smallest:.2g} and {largest}."
        )
    rate = engine.MAX_TRACE / half.impulse * -math.expm1(-1 / half.tau)
    limit = f"its {trace.side} trace saturates at a steady {rate:.2g} spikes a step"
    rounding = Approximation(name, f"{window} window rounded", half.error)
    return [Approximation(name, limit), rounding] if rate < 1 else [rounding]


def _products(name: str, rule: Rule, reach: float) -> dict[tuple[str, ...], float]:
    """The rule multiplied out, without the clamps that weights up to `reach` never meet."""

    def drop_idle_clamp(node: Expr, args: tuple[Expr, ...]) -> Expr | None:
        if node is WEIGHT:
            return symbol(WEIGHT.name, Range(*np.clip(rule.bounds, -reach, reach).tolist()))
        if node.op in ("minimum", "maximum"):
            lower, upper = sorted(args, key=lambda arg: arg.range.low + arg.range.high)
            if lower.range.high <= upper.range.low:
                return lower if node.op == "minimum" else upper
            raise UnsupportedError(
                f"{name}: its rule is clamped between the weights' bounds {rule.bounds}, which the "
                "chip's sums of products cannot do. Pass bounds= that lie inside the clamp."
            )
        return None

    return expand(rewrite(rule.dw, drop_idle_clamp), rule.parameters)


def _amplitudes(
    name: str, rule: Rule, grid: PlasticGrid
) -> tuple[dict[Trace, _Amplitude], _Amplitude | None]:
    """What each trace adds on a spike of the other side, and a same-step pair beyond that."""
    products = _products(name, rule, math.inf)

    def take(*factors: str) -> np.ndarray:
        """The constant, and the multiple of the weight, that go with these factors."""
        return np.array([products.pop(tuple(sorted(factors + w)), 0.0) for w in ((), ("w",))])

    same_step, found = take("post", "pre"), dict[Trace, np.ndarray]()
    for trace in rule.traces:
        if all(other.side != trace.side for other in found):
            amplitude = take(trace.name, "post" if trace.side == "pre" else "pre")
            found |= {trace: amplitude} if amplitude.any() else {}
    causal = [amplitude for trace, amplitude in found.items() if trace.side == "pre"]
    same_step = same_step - sum(causal)
    if products or not found or (same_step.any() and not causal):
        term = " * ".join(next(iter(products), ("post", "pre")))
        raise UnsupportedError(
            f"{name}: only pair STDP compiles, and its rule has the term {term}."
        )

    def on_grid(constant: float, slope: float) -> _Amplitude:
        if not slope:
            return _Amplitude(constant / grid.step, None)
        offset = round(grid.offset * 2.0**grid.offset_exponent + constant / slope / grid.step)
        if abs(offset) > engine.MAX_OFFSET:
            raise UnsupportedError(
                f"{name}: a change in its rule is zero at the weight {-constant / slope:g}, which "
                f"is too far from its bounds {rule.bounds} for the chip. Widen the bounds."
            )
        return _Amplitude(slope, offset)

    amplitudes = {trace: on_grid(*amplitude) for trace, amplitude in found.items()}
    return amplitudes, on_grid(*same_step) if same_step.any() else None


def _fit(
    trace: Trace, amplitude: _Amplitude, peak: float | None, digits: int, skips_zero: bool
) -> _Half:
    """The integers nearest to `amplitude * trace`."""
    tau = min(max(round(trace.tau), 1), engine.MAX_TAU)
    decay = math.exp(-1 / tau)
    if peak:
        highest = _TRACE_HEADROOM * peak
    else:
        spread = math.sqrt(ASSUMED_RATE * (1 - ASSUMED_RATE) / (1 - decay**2))
        highest = 1 + ASSUMED_RATE / (1 - decay) + 3 * spread
    largest_impulse = max(1, int(engine.MAX_TRACE / min(highest, 1 / (1 - decay))))

    # Intervals as the model counts them, and how often the engine's trace has then decayed.
    intervals = np.arange(math.ceil(5 * tau)) + (trace.side == "post" or skips_zero)
    decays = intervals + (1 if trace.side == "pre" else -1)
    wanted, shape = trace.decay**intervals, decay**decays
    # Where tau was rounded, keep the window's area, which decides the drift of the weights.
    target = amplitude.gain * wanted.sum() / shape.sum()

    def candidate(impulse: int) -> _Half:
        unit = impulse / 2 ** engine.hidden_shift("x1", amplitude.offset)
        parts = _digits(target / unit, digits)
        height = unit * sum(mantissa * 2.0**exponent for mantissa, exponent in parts)
        error = np.abs(height / amplitude.gain * shape - wanted).max() / max(wanted[0], 1e-300)
        return _Half(impulse, tau, parts, height * decay, float(error))

    halves = map(candidate, range(1, largest_impulse + 1))
    return min(halves, key=lambda half: half.error + _NOISE_WEIGHT / half.impulse)


def _fit_tag(amplitude: _Amplitude, digits: int) -> tuple[int, list[tuple[int, int]]]:
    """It must be close: inputs that fire with the neuron would all drift by what it misses."""
    hidden = 2 ** engine.hidden_shift("t", amplitude.offset)

    def error(fit: tuple[int, list[tuple[int, int]]]) -> float:
        tag, parts = fit
        height = tag / hidden * sum(mantissa * 2.0**exponent for mantissa, exponent in parts)
        # A product with the weight is rounded down, which counts against a weight of middle size.
        floored = sum(2.0**exponent for _, exponent in parts) / fixed.MAX_WEIGHT * (hidden > 1)
        return abs(height - amplitude.gain) + floored

    return min(
        ((tag, _digits(amplitude.gain * hidden / tag, digits)) for tag in engine.TAGS), key=error
    )


def _digits(value: float, count: int) -> list[tuple[int, int]]:
    """`value` as a sum of at most `count` terms `mantissa * 2**exponent`, all of its sign."""
    parts, sign, value = [], 1 if value > 0 else -1, abs(value)
    for remaining in reversed(range(count)):
        fitting = (e for e in engine.EXPONENTS if value < (engine.MAX_MANTISSA + 0.5) * 2.0**e)
        exponent = next(fitting, engine.EXPONENTS[-1])
        is_last = not remaining or exponent == engine.EXPONENTS[0]
        mantissa = min((round if is_last else int)(value / 2.0**exponent), engine.MAX_MANTISSA)
        if mantissa > 0:
            parts.append((sign * mantissa, exponent))
        value -= mantissa * 2.0**exponent
    return parts
