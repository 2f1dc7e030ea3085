"""Lava's fixed-point learning engine, for one-step epochs and terms with one trace each."""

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

_ACCUMULATOR = Range(-32769, 32767, real=False)
_TRACE = Range(0, MAX_TRACE, real=False)
_GAIN = Range(-(2**18), 2**18, real=False)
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
    """`mantissa * 2**exponent * trace`, added on a presynaptic (x0) or postsynaptic (y0) spike."""

    mantissa: int
    exponent: int
    gate: Literal["x0", "y0"]
    trace: TraceName

    @property
    def gain(self) -> int:
        return self.mantissa << (self.exponent + FRACTION_BITS)


@dataclass(frozen=True)
class EngineRule:
    traces: tuple[EngineTrace, ...]
    terms: tuple[Term, ...]
    sign_mode: Literal["excitatory", "inhibitory"]
    seed: int

    def __post_init__(self) -> None:
        names = [trace.name for trace in self.traces]
        require(
            len(set(names)) == len(names)
            and all(0 <= t.impulse <= MAX_TRACE and 0 <= t.tau <= MAX_TAU for t in self.traces)
            and self.terms
            and all(
                -MAX_MANTISSA - 1 <= t.mantissa <= MAX_MANTISSA
                and t.exponent in EXPONENTS
                and t.trace in names
                for t in self.terms
            )
            and self.seed >= 0,
            "a learning rule has constants that the engine cannot hold",
        )

    @property
    def bounds(self) -> tuple[int, int]:
        return (0, fixed.MAX_WEIGHT) if self.sign_mode == "excitatory" else (-fixed.MAX_WEIGHT, 0)

    def text(self) -> str:
        """The rule in Lava's syntax, in the one form that its parser reads reliably."""
        return " ".join(
            f"{'-' if t.mantissa < 0 else '+'} {abs(t.mantissa)}*2^{t.exponent}*{t.gate}*{t.trace}"
            for t in self.terms
        ).removeprefix("+ ")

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
        gains = {symbol(f"gain{index}", _GAIN): term for index, term in enumerate(self.terms)}
        parameters.update({gain: term.gain for gain, term in gains.items()})

        def change(*spiked: Side) -> Expr:
            products = []
            for gain, term in gains.items():
                side, quiet, bumped = reads[term.trace]
                product = gain * (bumped if side in spiked else quiet)
                if ("pre" if term.gate == "x0" else "post") in spiked and not product.is_const(0):
                    products.append((product, term.mantissa > 0))
            return _weight_change(products)

        changes = change("pre"), change("post"), change("pre", "post")
        randoms = tuple(_RANDOM.values())
        return Plasticity(_WEIGHT, tuple(steps), *changes, parameters, self.bounds, randoms)


def _weight_change(products: list[tuple[Expr, bool]]) -> Expr:
    """Sum and round the terms, each given with whether it is positive."""
    total = const(0)
    if len({positive for _, positive in products}) <= 1:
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
