"""Lava's fixed-point learning engine, for two-factor rules and epochs of one step."""

import math
from collections.abc import Container, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from neurocomp import fixed
from neurocomp.draws import Draw
from neurocomp.errors import require
from neurocomp.expr import Expr, Range, clip, const, floor, minimum, select, substitute, symbol
from neurocomp.rules.plasticity import POST, PRE, SPIKES, Plasticity, Reading, Side, Variable

TraceName = Literal["x1", "x2", "y1", "y2", "y3"]

MAX_TRACE = 127
MAX_TAU = 2**16 - 1
MAX_MANTISSA = 7
FRACTION_BITS = 7  # a weight change is summed with this many bits below the weight's lowest
EXPONENTS = range(-FRACTION_BITS, 9)
TAGS = sorted({m << e for m in range(1, MAX_MANTISSA + 1) for e in range(5)})
MAX_OFFSET = 256  # so that the engine never clips `w + offset`

MAX_FACTORS = 3  # so that no product leaves 32 bits
MAX_SPARSENESS = 9
GATES = "x0", "y0", *(f"u{k}" for k in range(MAX_SPARSENESS + 1))

ACCUMULATOR = Range(-32769, 32767, real=False)
_TRACE = Range(0, MAX_TRACE, real=False)
_WEIGHT = symbol("w", Range(-fixed.MAX_WEIGHT, fixed.MAX_WEIGHT, real=False))
_RANDOM = {use: symbol(f"random_{use}", Range(0.0, 1.0)) for use in ("pre", "post", "weight")}
_DUE = symbol("due", Range(0, 1, real=False))
_WIDTHS = {"w": 9, "t": 9, "d": 9, "x0": 1, "y0": 1}  # a trace has 7


@dataclass(frozen=True)
class EngineTrace:
    name: TraceName
    # Integers: Lava truncates them whenever the host sets a variable.
    impulse: int
    tau: int  # 0 forgets everything within a step
    # For recordings: the trace of the float rule, and what 1 is worth in that.
    stands_for: str = ""
    step: float = 1.0

    @property
    def side(self) -> Side:
        return "pre" if self.name.startswith("x") else "post"


@dataclass(frozen=True)
class Term:
    """`mantissa * 2**exponent`, times each factor's variable plus its offset, where the gate is 1.

    The gate x0 is a presynaptic spike, y0 a postsynaptic one, and uk each 2**k-th step. The tag `t`
    holds the rule's `tag` for the one step after a presynaptic spike.
    """

    mantissa: int
    exponent: int
    gate: str
    factors: tuple[tuple[str, int], ...] = ()

    def is_valid(self, readable: Container[str], most_factors: int, largest_offset: int) -> bool:
        return (
            -MAX_MANTISSA - 1 <= self.mantissa <= MAX_MANTISSA
            and self.exponent in EXPONENTS
            and self.gate in GATES
            and len(self.factors) <= most_factors
            and all(name in readable and abs(c) <= largest_offset for name, c in self.factors)
        )

    def text(self) -> str:
        factors = (
            f"{'sgn' * ('sgn' in name)}({variable_of(name)}{offset:+d})" if offset else name
            for name, offset in self.factors
        )
        product = "*".join([f"{abs(self.mantissa)}*2^{self.exponent}", self.gate, *factors])
        return f"{'-' if self.mantissa < 0 else '+'} {product}"


def sum_text(terms: Iterable[Term]) -> str:
    return " ".join(term.text() for term in terms).removeprefix("+ ")


def variable_of(factor: str) -> str:
    """A factor is a variable, or `sgn(variable)`."""
    return factor.removeprefix("sgn(").removesuffix(")")


def clipped_factor(name: str, value: Expr) -> Expr:
    end = 2 ** _WIDTHS.get(name, 7)
    return value if value.range.fits(end.bit_length()) else clip(value, -end, end - 1)


def trace_decay(tau: float) -> float:
    """numpy's exp on an array, as in Lava: others differ in the last bit."""
    return float(np.exp(-1 / np.array([tau]))[0])


def _uniform(seed: int, first: int, count: int) -> np.ndarray:
    """Lava draws one number before its run."""
    return np.random.Generator(np.random.PCG64(seed).advance(1 + first)).random(count)


def trace_draws(seed: int, first: int, steps: int) -> np.ndarray:
    """The streams that decay traces advance twice a step."""
    return _uniform(seed, 2 * first, 2 * steps)[1::2]


def rounding_draws(first: int, epochs: int) -> np.ndarray:
    """Lava's seed for rounding weights is always 2."""
    return _uniform(2, first, epochs)


def hidden_shift(names: Iterable[str]) -> int:
    """The engine shifts a product of these variables right by this, and never says so."""
    return max(0, 4 + sum(_WIDTHS.get(variable_of(name), 7) for name in names) - 15)


@dataclass(frozen=True)
class EngineRule:
    traces: tuple[EngineTrace, ...]
    terms: tuple[Term, ...]
    sign_mode: Literal["excitatory", "inhibitory"]
    seed: int
    tag: int = 0

    def __post_init__(self) -> None:
        names = [trace.name for trace in self.traces]
        readable = {*names, "w", "x0", *["t"] * bool(self.tag)}
        require(
            len(set(names)) == len(names)
            and all(0 <= t.impulse <= MAX_TRACE and 0 <= t.tau <= MAX_TAU for t in self.traces)
            and self.tag in (0, *TAGS)
            and self.terms
            and all(term.is_valid(readable, MAX_FACTORS, MAX_OFFSET) for term in self.terms)
            # From our text, Lava's parser would halve a -8, which rounds products differently.
            and all(term.mantissa >= -MAX_MANTISSA for term in self.terms)
            and len(self._timed_gates) <= 1
            and self.seed >= 0,
            "a learning rule has constants that the engine cannot hold",
        )

    @property
    def _timed_gates(self) -> set[str]:
        gates = {term.gate for term in self.terms} | ({"u0"} if self.tag else set())
        return gates - {"x0", "y0"}

    @property
    def period(self) -> int:
        """The steps between two in which the terms without a spike act."""
        return math.prod(2 ** int(gate[1:]) for gate in self._timed_gates)

    @property
    def bounds(self) -> tuple[int, int]:
        return (0, fixed.MAX_WEIGHT) if self.sign_mode == "excitatory" else (-fixed.MAX_WEIGHT, 0)

    def texts(self) -> dict[str, str]:
        """The rule in Lava's syntax, in the one form that its parser reads reliably."""
        tag = {"dt": f"{self.tag}*x0 - 1*u0*t"} if self.tag else {}
        return {"dw": sum_text(self.terms)} | tag

    def constants(self) -> dict[str, int]:
        """The traces, as the keyword arguments of Lava's learning rules."""
        impulses = {f"{trace.name}_impulse": trace.impulse for trace in self.traces}
        return impulses | {f"{trace.name}_tau": trace.tau for trace in self.traces}

    def equations(self) -> list[str]:
        traces = [f"{t.name}: impulse {t.impulse}, tau {t.tau}" for t in self.traces]
        return [*map(" = ".join, self.texts().items()), *traces]

    @cached_property
    def plasticity(self) -> Plasticity:
        variables, values = [], {"w": _WEIGHT, "x0": PRE}
        for trace in self.traces:
            value, spike = symbol(trace.name, _TRACE) if trace.tau else const(0), SPIKES[trace.side]
            values[trace.name] = select(spike, minimum(value + trace.impulse, MAX_TRACE), value)
            if trace.tau:
                decayed = fixed.round_randomly(trace_decay(trace.tau) * value, _RANDOM[trace.side])
                # The largest impulse is how the engine keeps the nearest spike.
                overflow = (
                    spike * (value + trace.impulse > MAX_TRACE) * int(trace.impulse < MAX_TRACE)
                )
                variables.append(Variable(value, trace.side, decayed, values[trace.name], overflow))
        if self.tag:
            # The same at all synapses of an input, so it is kept as one of the input's traces.
            # A new value waits in the high bits until the step that reads it.
            tag = symbol("t", Range(0, MAX_TRACE << 7, real=False))
            variables.append(Variable(tag, "pre", tag >> 7, select(PRE, self.tag << 7, tag)))
            values["t"] = tag & MAX_TRACE

        def product(term: Term, spikes: dict[Expr, Expr]) -> Expr:
            power = 2 ** (term.exponent + FRACTION_BITS)
            shift = hidden_shift(name for name, _ in term.factors)
            total = const(term.mantissa * (1 if shift else power))
            total *= _DUE if term.gate[0] == "u" and term.gate != "u0" else 1
            for name, offset in term.factors:
                total *= clipped_factor(name, substitute(values[name], spikes) + offset)
            return (total >> shift) * power if shift else total

        def change(pre: int, post: int) -> Expr:
            gates, spikes = {"x0": pre, "y0": post}, {PRE: const(pre), POST: const(post)}
            return _sum([product(term, spikes) for term in self.terms if gates.get(term.gate, 1)])

        cases = (select(POST, change(pre, 1), change(pre, 0)) for pre in (1, 0))
        one = 2**FRACTION_BITS
        return Plasticity(
            _WEIGHT,
            self.bounds,
            (Reading(PRE, "pre"), Reading(POST, "post")),
            tuple(variables),
            select(PRE, *cases),
            tuple(Draw(drawn, "shared") for drawn in (*_RANDOM.values(), _DUE)),
            FRACTION_BITS,
            one - 1 - minimum(floor(_RANDOM["weight"] * one), one - 1),
        )

    def draw(self, seed: int, first: int, steps: int) -> np.ndarray:
        """[steps, draws]: what Lava has for `plasticity.draws`, from that step of its run on."""
        # The impulse streams, seed + 1 and seed + 3, have no effect on integer impulses.
        columns = [trace_draws(own, first, steps) for own in (seed, seed + 2)]
        columns.append(rounding_draws(first, steps))
        is_due = np.arange(first + 1, first + 1 + steps) & self.period - 1 == 0
        return np.stack([*columns, is_due], 1)


def _sum(products: list[Expr]) -> Expr:
    # Terms of one sign saturate only where the weight is clipped anyway. Without the saturation
    # the change does not depend on the weight, so kernels can skip zeros.
    if all(p.range.low >= 0 for p in products) or all(p.range.high <= 0 for p in products):
        return sum(products, const(0))
    start = total = _WEIGHT << FRACTION_BITS
    for product in products:
        total = fixed.saturate(total + fixed.saturate(product, ACCUMULATOR), ACCUMULATOR)
    return total - start


def connection_seed(seed: int, index: int, connections: int) -> int:
    """Seeds that share no stream: each connection uses four in a row, and all use 2."""
    return 4 * (1 + int(seed) * connections + index)
