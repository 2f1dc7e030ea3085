"""The impulses, mantissas, exponents and epoch that bring Lava's engine nearest to a rule."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from neurocomp import fixed
from neurocomp.compiler.engine_terms import Counter, RealTerm, counters_of, real_terms
from neurocomp.compiler.grids import PlasticGrid
from neurocomp.compiler.setting import Lowered, Setting, saturation_note
from neurocomp.errors import UnsupportedError
from neurocomp.rules import engine
from neurocomp.rules.engine import EngineRule, EngineTrace, Term

# A small impulse matches the amplitude more closely, but makes the trace's rounding noisier.
# This many divided by the impulse is the amplitude error that the noise is judged to be worth.
_NOISE_WEIGHT = 0.2
_DRIFT_WEIGHT = 3.0  # a drift adds up for as long as the rule runs
_ROUNDS, _STARTS, _CLOSE_FIT = 3, 4, 0.1
_COARSE = 8  # times smaller than there is room for, an impulse is noisy
_NOTABLE = 1 / 3  # of the error, for a cause to be named
_LARGEST_SHIFT = 8  # of the weight's offset, to undo the engine's rounding down


def lower_stock(setting: Setting) -> Lowered:
    """Raises with the reason, if the engine cannot run it."""
    rule, trial = setting.rule, setting.trial
    grid = PlasticGrid.between(*rule.bounds)
    for obstacle in _obstacles(setting, grid):
        raise UnsupportedError(obstacle)
    counters = counters_of(setting)
    terms, shape_error = real_terms(setting, counters, grid)
    if len(terms) > setting.chip.learning.max_terms:
        raise UnsupportedError(
            f"it needs {len(terms)} terms, and the profile allows "
            f"{setting.chip.learning.max_terms} (learning.max_terms)"
        )
    search = _Search(setting, counters, terms, grid)
    fit = search.best()
    if not fit.terms:
        raise UnsupportedError("its updates are too small for the engine, and would all vanish")
    traces = [
        EngineTrace(
            c.name, fit.impulses[c.name], c.tau, c.trace.name, c.gain / fit.impulses[c.name]
        )
        for c in counters
    ]
    read = {name for term in fit.terms for name, _ in term.factors}
    if "x2" in read - fit.impulses.keys():
        traces.append(EngineTrace("x2", fit.impulses["x1"], 0))
    # The engine's sum saturates at the bound far from zero, so terms that lead away go first.
    ordered = sorted(fit.terms, key=lambda term: _rises(term, grid) == (grid.ends[1] > 0))
    sign_mode = "excitatory" if grid.ends[1] else "inhibitory"
    tag = fit.impulses["t"] if "t" in read else 0
    integers = EngineRule(tuple(traces), tuple(ordered), sign_mode, setting.seed, tag)  # type: ignore[arg-type]

    mantissas = trial.mantissas(*grid.ends, 1)
    wanted = trial.in_float((mantissas + grid.start) * grid.step, {})
    # The trial's spikes may come closer together than any that the traces were sized for.
    held = [wanted.peaks[t.stands_for] < (engine.MAX_TRACE + 1) * t.step for t in traces if t.tau]
    found = trial.in_integers(integers, mantissas) * grid.step
    is_counted = np.all(held, axis=0)
    tried = trial.error_of(wanted.changes, found, is_counted)
    error = max(tried, shape_error, fit.worst)
    causes = {
        "Its time constants must be near whole steps.": shape_error,
        "Its terms are too small for the engine's constants, or too unlike in size.": fit.worst,
    }

    notes: list[tuple[str, float | None]] = [("changes on a post spike act a step late", None)]
    read_late = {name for term in fit.terms if term.gate == "y0" for name, _ in term.factors}
    for trace in (c.trace for c in counters if c.name in read_late):
        if trace.is_nearest and trace.side == "pre":
            loss = (
                f"a pre spike in the step after a post spike resets {trace.name} before it is read"
            )
            notes.append((loss, None))
            others = trial.error_of(wanted.changes, found, is_counted & ~trial.pre_follows_post)
            causes[f"The engine loses pairs with nearest=True: {loss}."] = tried - others
    for c in (c for c in counters if not c.trace.is_nearest):
        notes += saturation_note(c.trace, engine.MAX_TRACE / fit.impulses[c.name])
    if fit.period > 1:
        notes.append((f"terms without a spike act once in {fit.period} steps", None))
    coarse = [c for c in counters if fit.impulses[c.name] * _COARSE < search.choices[c.name][-1]]
    for c in coarse:
        notes.append(
            (f"its trace {c.trace.name} is noisy, with an impulse of {fit.impulses[c.name]}", None)
        )
    largest = tuple(cause for cause, size in causes.items() if size > _NOTABLE * error)
    return Lowered(integers, grid, error, wanted.typical, notes, bool(coarse), largest)


def _obstacles(setting: Setting, grid: PlasticGrid) -> Iterator[str]:
    bits, sibling = setting.chip.synapse.weight_bits, setting.sibling_step
    if setting.kind != "dense":
        yield f"its weights are {'a convolution' if setting.kind == 'convolution' else 'sparse'}"
    if setting.chip.learning.random != "shared":
        yield "the profile asks for independent random numbers (learning.random)"
    if setting.waits:
        yield "it skips a layer or has a delay"
    if bits < fixed.WEIGHT_BITS:
        yield f"it writes {fixed.WEIGHT_BITS}-bit weights, not {bits} (synapse.weight_bits)"
    if (bits := setting.chip.learning.trace_bits) < (own := engine.MAX_TRACE.bit_length()):
        yield f"its traces have {own} bits, not {bits} (learning.trace_bits)"
    for name, form in setting.formats.items():
        if form.graded or any(factor.name == name for factor in setting.rule.factors):
            yield f"it reads {name}, where the engine has spikes of its own two sides only"
    for draw in setting.rule.draws:
        yield f"it reads {draw.symbol.name}"
    if (
        sibling
        and abs(math.log2(grid.step / sibling) - round(math.log2(grid.step / sibling))) > 1e-7
    ):
        yield "its bounds share no scale with those of another plastic connection to its neurons"


def _rises(term: Term, grid: PlasticGrid) -> bool:
    middle = sum(grid.ends) / 2
    return term.mantissa * math.prod(middle + c for name, c in term.factors if name == "w") > 0


@dataclass(frozen=True)
class _Fit:
    impulses: dict[str, int]
    terms: list[Term]
    period: int
    worst: float  # error of a term, as a share of the largest
    cost: float


class _Search:
    def __init__(
        self, setting: Setting, counters: list[Counter], terms: list[RealTerm], grid: PlasticGrid
    ) -> None:
        self.terms, self.counters, self.grid = terms, {c.name: c for c in counters}, grid
        self.rates = dict(zip("xy", setting.rates, strict=True))
        self.digits = min(2, setting.chip.learning.max_terms // len(terms))
        self.choices: dict[str, list[int]] = {}
        for c in counters:
            most = (
                engine.MAX_TRACE
                if c.trace.is_nearest
                else int(engine.MAX_TRACE / setting.highest_count(c.trace, c.gain))
            )
            if not most:
                raise UnsupportedError(
                    f"its trace {c.trace.name} would saturate at these rates, even with an "
                    "impulse of 1"
                )
            self.choices[c.name] = [most] if c.trace.is_nearest else list(range(1, most + 1))
        if has_tag := any(name == "t" for term in terms for name, _ in term.factors):
            self.choices["t"] = engine.TAGS
        # Traces must be read often enough to follow them, and the tag in every step.
        longest = 1 if has_tag else min([c.tau / 2 for c in counters] + [2**engine.MAX_SPARSENESS])
        self.periods = [2**k for k in range(engine.MAX_SPARSENESS + 1) if 2**k <= max(longest, 1)]
        if all(term.gate != "u0" for term in terms):
            self.periods = [1]

    def best(self) -> _Fit:
        """From the largest impulses. A small term may vanish there, so that no single change
        gains; then from smaller ones."""
        fits = [self._descent(1)]
        while fits[-1].worst > _CLOSE_FIT and len(fits) < _STARTS:
            fits.append(self._descent(2 ** len(fits)))
        return min(fits, key=lambda fit: fit.cost)

    def _descent(self, divisor: int) -> _Fit:
        """One choice at a time, until none gains."""
        start = {name: own[(len(own) - 1) // divisor] for name, own in self.choices.items()}
        best = self._fit(start, 1)
        for _ in range(_ROUNDS):
            before = best
            best = min((self._fit(best.impulses, p) for p in self.periods), key=lambda f: f.cost)
            for name, options in self.choices.items():
                fits = (self._fit(best.impulses | {name: each}, best.period) for each in options)
                best = min(fits, key=lambda fit: fit.cost)
            if best.cost >= before.cost:
                break
        return best

    def _mean(self, name: str, gate: str) -> float:
        """Of a variable where the gate is open, with independent spikes."""
        if name == "w":
            return sum(self.grid.ends) / 2
        rate = self.rates.get(name[0], self.rates["x"])
        if (c := self.counters.get(name)) is None:
            return rate
        earlier = rate * c.decay / (1 - c.decay * (1 - rate * c.trace.is_nearest))
        own = 1.0 if gate[0] == name[0] else rate
        return own + earlier * (1 - own * c.trace.is_nearest)

    def _fit(self, impulses: dict[str, int], period: int) -> _Fit:
        units = {"x2": impulses.get("x1", 1)} | impulses
        terms, errors, sizes, drift, gross = [], [], [], 0.0, 1e-300
        for wanted in self.terms:
            names = [name for name, _ in wanted.factors]
            every = period if wanted.gate == "u0" else 1
            gate = f"u{every.bit_length() - 1}" if wanted.gate == "u0" else wanted.gate
            shift, chance = 2 ** engine.hidden_shift(names), self.rates.get(gate[0], 1.0)
            unit = math.prod(units.get(name, 1) for name in names) / shift / every
            offsets = [round(c * units.get(name, 1)) for name, c in wanted.factors]
            means = [self._mean(name, gate) for name in names]
            typical = [fixed.MAX_WEIGHT / 2 if name == "w" else 1.0 for name in names]
            height = abs(wanted.coefficient) * math.prod(typical)
            # A term without a spike adds up over the steps between two.
            size = height / (min(self.rates.values()) if gate[0] == "u" else 1)
            mean = (
                chance
                * wanted.coefficient
                * math.prod(m + c for m, (_, c) in zip(means, wanted.factors, strict=True))
            )
            # An offset may cancel a trace's mean, as in a covariance rule, but not its size.
            gross += abs(chance * wanted.coefficient) * math.prod(
                abs(m + c) if name == "w" else m + abs(c)
                for m, (name, c) in zip(means, wanted.factors, strict=True)
            )
            total, floored, drift = 0.0, 0.0, drift - mean
            for mantissa, exponent in _digits(wanted.coefficient / unit, self.digits):
                values = [
                    m * units.get(n, 1) + c for n, m, c in zip(names, means, offsets, strict=True)
                ]
                # Each product that is not zero loses half a step, less what has no fraction.
                lost = (
                    (1 - 1 / shift)
                    / 2
                    * math.prod(self._share_above_zero(n, gate, units) for n in names)
                )
                own = list(offsets)
                if "w" in names:  # a shift of the weight's offset gives that back
                    at = names.index("w")
                    slope = mantissa * math.prod(values[:at] + values[at + 1 :]) / shift
                    moved = int(
                        np.clip(
                            round(lost / slope) if slope else 0, -_LARGEST_SHIFT, _LARGEST_SHIFT
                        )
                    )
                    own[at] = int(np.clip(own[at] + moved, -engine.MAX_OFFSET, engine.MAX_OFFSET))
                    values[at] += own[at] - offsets[at]
                terms.append(Term(mantissa, exponent, gate, tuple(zip(names, own, strict=True))))
                total, floored = (
                    total + mantissa * 2.0**exponent,
                    floored + 2.0**exponent * (shift > 1) / 4,
                )
                drift += (
                    chance / every * 2.0**exponent * (mantissa * math.prod(values) / shift - lost)
                )
            rounded = (
                abs(o / units.get(n, 1) - c) / t
                for (n, c), o, t in zip(wanted.factors, offsets, typical, strict=True)
            )
            errors.append(
                size * (abs(total * unit / wanted.coefficient - 1) + sum(rounded))
                + floored * size / height
            )
            sizes.append(size)
        noise = sum(_NOISE_WEIGHT / impulses[name] for name in self.counters)
        cost = (
            sum(errors) / max(sizes)
            + _DRIFT_WEIGHT * abs(drift) / gross
            + noise
            + 1e-3 * math.log2(period)
        )
        return _Fit(impulses, terms, period, max(errors) / max(sizes), cost)

    def _share_above_zero(self, name: str, gate: str, units: dict[str, int]) -> float:
        rate = self.rates.get(name[0], self.rates["x"])
        if name == "w" or (name in self.counters and gate[0] == name[0]):
            return 1.0
        if (c := self.counters.get(name)) is None:
            return rate
        # A trace that is rounded at random lasts about this many steps after a spike.
        return float(1 - (1 - rate) ** (c.tau * (math.log(units[name]) + np.euler_gamma)))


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
