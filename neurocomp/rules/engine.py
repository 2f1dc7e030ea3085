"""Lava's fixed-point learning engine, for one-step epochs and terms with one trace each.

A term may also depend on the weight, and read the tag in place of a trace.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from neurocomp import fixed
from neurocomp.errors import require
from neurocomp.expr import Expr, Range, const, floor, minimum, symbol
from neurocomp.rules.plasticity import Plasticity, Side, TraceStep

TraceName = Literal["x1", "x2", "y1", "y2", "y3"]

MAX_TRACE = 127
MAX_TAU = 2**16 - 1
MAX_MANTISSA = 7
FRACTION_BITS = 7  # a weight change is summed with this many bits below the weight's lowest
EXPONENTS = range(-FRACTION_BITS, 9)
TAGS = sorted({m << e for m in range(1, MAX_MANTISSA + 1) for e in range(5)})
MAX_OFFSET = 256  # so that the engine never clips `w + offset`

# The engine shifts a product with the weight right by this, and never says so.
_HIDDEN_SHIFT, _HIDDEN_SHIFT_OF_TAG = 5, 7

_ACCUMULATOR = Range(-32769, 32767, real=False)
_TRACE = Range(0, MAX_TRACE, real=False)
_GAIN = Range(-(2**18), 2**18, real=False)
_MANTISSA = Range(-MAX_MANTISSA - 1, MAX_MANTISSA, real=False)
_OFFSET = Range(-MAX_OFFSET, MAX_OFFSET, real=False)
_UNIT = Range(0.0, 1.0)
_WEIGHT = symbol("w", Range(-fixed.MAX_WEIGHT, fixed.MAX_WEIGHT, real=False))
_RANDOM = {use: symbol(f"random_{use}", _UNIT) for use in ("pre", "post", "weight")}


@dataclass(frozen=True)
class EngineTrace:
    name: TraceName
    # Integers: Lava truncates them whenever the host sets a variable.
    impulse: int
    tau: int  # 0 forgets everything within a step

    @property
    def side(self) -> Side:
        return "pre" if self.name.startswith("x") else "post"


@dataclass(frozen=True)
class Term:
    """`mantissa * 2**exponent * trace`, added on a presynaptic (x0) or postsynaptic (y0) spike.

    The tag `t` holds the rule's `tag` for the one step after a presynaptic spike. A term with
    an `offset` has the further factor `(w + offset) / 2**hidden_shift`.
    """

    mantissa: int
    exponent: int
    gate: Literal["x0", "y0"]
    trace: TraceName | Literal["t"]
    offset: int | None = None

    def text(self) -> str:
        factors = f"{abs(self.mantissa)}*2^{self.exponent}*{self.gate}*{self.trace}"
        if self.offset is not None:
            factors += f"*(w{self.offset:+d})" if self.offset else "*w"
        return f"{'-' if self.mantissa < 0 else '+'} {factors}"


def hidden_shift(trace: str, offset: int | None) -> int:
    if offset is None:
        return 0
    return _HIDDEN_SHIFT_OF_TAG if trace == "t" else _HIDDEN_SHIFT


@dataclass(frozen=True)
class EngineRule:
    traces: tuple[EngineTrace, ...]
    terms: tuple[Term, ...]
    sign_mode: Literal["excitatory", "inhibitory"]
    seed: int
    tag: int = 0

    def __post_init__(self) -> None:
        names = [trace.name for trace in self.traces]
        require(
            len(set(names)) == len(names)
            and all(0 <= t.impulse <= MAX_TRACE and 0 <= t.tau <= MAX_TAU for t in self.traces)
            and self.tag in (0, *TAGS)
            and self.terms
            and all(
                -MAX_MANTISSA - 1 <= t.mantissa <= MAX_MANTISSA
                and t.exponent in EXPONENTS
                and t.trace in names + ["t"] * bool(self.tag)
                and abs(t.offset or 0) <= MAX_OFFSET
                for t in self.terms
            )
            and self.seed >= 0,
            "a learning rule has constants that the engine cannot hold",
        )

    @property
    def bounds(self) -> tuple[int, int]:
        return (0, fixed.MAX_WEIGHT) if self.sign_mode == "excitatory" else (-fixed.MAX_WEIGHT, 0)

    def texts(self) -> dict[str, str]:
        """The rule in Lava's syntax, in the one form that its parser reads reliably."""
        dw = " ".join(term.text() for term in self.terms).removeprefix("+ ")
        return {"dw": dw} | ({"dt": f"{self.tag}*x0 - 1*u0*t"} if self.tag else {})

    def constants(self) -> dict[str, int]:
        """The traces, as the keyword arguments of Lava's learning rules."""
        impulses = {f"{trace.name}_impulse": trace.impulse for trace in self.traces}
        return impulses | {f"{trace.name}_tau": trace.tau for trace in self.traces}

    def plasticity(self) -> Plasticity:
        parameters: dict[Expr, float] = {}
        steps = []
        # What a term reads of each trace, without and with a spike on the trace's side.
        reads: dict[str, tuple[Side, Expr, Expr]] = {}
        for trace in self.traces:
            impulse = symbol(f"{trace.name}_impulse", _TRACE)
            parameters[impulse] = trace.impulse
            value = symbol(trace.name, _TRACE) if trace.tau else const(0)
            bumped = minimum(value + impulse, MAX_TRACE)
            reads[trace.name] = trace.side, value, bumped
            if trace.tau:
                factor = symbol(f"{trace.name}_decay", _UNIT)
                # numpy's exp on an array, as in Lava: others differ in the last bit.
                parameters[factor] = np.exp(-1 / np.array([trace.tau]))[0]
                decayed = fixed.round_randomly(factor * value, _RANDOM[trace.side])
                overflow = value + impulse > MAX_TRACE
                steps.append(TraceStep(value, trace.side, decayed, bumped, overflow))
        if self.tag:
            # The same at all synapses of an input, so it is kept as one of the input's traces.
            # A new value waits in the high bits until the step that reads it.
            tag = symbol("t", Range(0, MAX_TRACE << 7, real=False))
            parameters[height := symbol("tag", _TRACE)] = self.tag
            steps.append(TraceStep(tag, "pre", tag >> 7, height << 7))
            reads["t"] = "pre", tag & MAX_TRACE, tag & MAX_TRACE

        def product(index: int, term: Term, value: Expr) -> Expr:
            gain, power = symbol(f"gain{index}", _GAIN), 2 ** (term.exponent + FRACTION_BITS)
            if term.offset is None:
                parameters[gain] = term.mantissa * power
                return gain * value
            mantissa, offset = symbol(f"m{index}", _MANTISSA), symbol(f"c{index}", _OFFSET)
            parameters.update({gain: power, mantissa: term.mantissa, offset: term.offset})
            return (mantissa * value * (_WEIGHT + offset) >> hidden_shift(term.trace, 0)) * gain

        def change(*spiked: Side) -> Expr:
            products = []
            for index, term in enumerate(self.terms):
                side, quiet, bumped = reads[term.trace]
                value = product(index, term, bumped if side in spiked else quiet)
                if ("pre" if term.gate == "x0" else "post") in spiked and not value.is_const(0):
                    products.append((value, term.mantissa > 0 if term.offset is None else None))
            return _weight_change(products)

        changes = change("pre"), change("post"), change("pre", "post")
        randoms = tuple(_RANDOM.values())
        return Plasticity(_WEIGHT, tuple(steps), *changes, parameters, self.bounds, randoms)


def _weight_change(products: list[tuple[Expr, bool | None]]) -> Expr:
    """Sum and round the terms, each given with whether it is positive, if that is known."""
    total = const(0)
    if {positive for _, positive in products} in (set(), {True}, {False}):
        # Terms of one sign saturate only where the weight is clipped anyway. Without the
        # saturation the change does not depend on the weight, so kernels can skip zeros.
        total = sum((product for product, _ in products), total)
    else:
        start = total = _WEIGHT << FRACTION_BITS
        for product, _ in products:
            total = fixed.saturate(total + fixed.saturate(product, _ACCUMULATOR), _ACCUMULATOR)
        total = total - start
    one = 2**FRACTION_BITS
    return (total >> FRACTION_BITS) + (floor(_RANDOM["weight"] * one) < (total & one - 1))


class RandomStreams:
    """The numbers that Lava draws for one connection, in the order of `Plasticity.randoms`."""

    def __init__(self, seed: int) -> None:
        # Lava's seed for rounding weights is always 2. Its impulse streams, seed + 1 and
        # seed + 3, have no effect on integer impulses.
        self._streams = [np.random.default_rng(s) for s in (seed, seed + 2, 2)]
        for stream in self._streams:
            stream.random()

    def draw(self, steps: int) -> np.ndarray:
        pre, post, weight = self._streams
        # The trace streams advance twice a step.
        columns = pre.random(2 * steps)[1::2], post.random(2 * steps)[1::2], weight.random(steps)
        return np.stack(columns, axis=1)


def connection_seed(seed: int, index: int, connections: int) -> int:
    """Seeds that share no stream: each connection uses four in a row, and all use 2."""
    return 4 * (1 + int(seed) * connections + index)
