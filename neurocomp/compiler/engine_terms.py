"""A rule as real-valued terms of Lava's learning engine, exact but for whole time constants.

On a chip the postsynaptic spike comes one step after the presynaptic spike that caused it. So in
the step in which the engine sees the model's post spikes, it sees the pre spikes of the next:

- Terms on a post spike find pre traces that have decayed once too often, and that may hold an
  early spike. A gain undoes the decay, and a further term takes that spike out again. If the second
  pre trace is free, it has no memory and holds just that spike; otherwise `x0` stands for it.
- Other terms find post traces that lack one decay, which a gain supplies.
- A pair in the model's same step counts as pre before post. Where the rule wants something else, a
  tag marks the pre spike for one step, and a term on the tag adds the difference.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurocomp.compiler.grids import PlasticGrid
from neurocomp.compiler.setting import Setting
from neurocomp.errors import UnsupportedError
from neurocomp.expr import Expr, Range, const, rewrite, substitute, symbol
from neurocomp.expr.polynomial import Polynomial, expand
from neurocomp.expr.shortcuts import without_idle_clamp
from neurocomp.rules import engine
from neurocomp.rules.definition import WEIGHT, Rule, Trace
from neurocomp.rules.plasticity import POST, PRE

_X0, _Y0, _EARLY, _TAG = (symbol(name, PRE.range) for name in ("x0", "y0", "x2", "t"))
_NAMES = {"pre": ["x1", "x2"], "post": ["y1", "y2", "y3"]}
_SMALLEST_OFFSET = 0.5  # in spikes; a smaller one would be rounded too much inside a factor

# Variables with their offsets. Traces count spikes, and the weight is its mantissa.
Factors = tuple[tuple[str, float], ...]


@dataclass(frozen=True)
class Counter:
    """One of the engine's traces, standing for one of the rule's."""

    name: Any
    trace: Trace
    gain: float  # what a spike adds to the rule's
    tau: int

    @property
    def decay(self) -> float:
        return math.exp(-1 / self.tau)

    def correction(self, first: int) -> float:
        """Where tau was rounded, keeps the area of the window from that interval on."""
        true, own = self.trace.decay, self.decay
        return 1.0 if self.trace.is_nearest else true**first / (1 - true) / (own**first / (1 - own))

    def shape_error(self, first: int) -> float:
        intervals = np.arange(first, 5 * self.tau)
        own = self.correction(first) * self.decay**intervals
        return float(np.abs(own - self.trace.decay**intervals).max())


@dataclass(frozen=True)
class RealTerm:
    coefficient: float  # in steps of the weights
    gate: str  # x0, y0 or u0
    factors: Factors


def products(rule: Rule, change: Expr) -> Polynomial:
    """Multiplied out, without the clamps that weights within the bounds never meet."""

    def drop_idle_clamp(node: Expr, args: tuple[Expr, ...]) -> Expr | None:
        if node is WEIGHT:
            return symbol(WEIGHT.name, Range(*rule.bounds))
        return without_idle_clamp(node, args)

    return expand(rewrite(change, drop_idle_clamp))


def counters_of(setting: Setting) -> list[Counter]:
    counters, free = [], {side: list(names) for side, names in _NAMES.items()}
    for trace in setting.rule.traces:
        gain = 1.0 if trace.is_nearest else setting.spike_gain(trace)
        if not (gain and trace.tau) or trace.slow or trace.limits:
            raise UnsupportedError(
                f"its variable {trace.name} is no plain, decaying trace of spikes"
            )
        if not free[trace.side]:
            raise UnsupportedError(f"it has over {len(_NAMES[trace.side])} {trace.side} traces")
        tau = min(max(round(trace.tau), 1), engine.MAX_TAU)
        counters.append(Counter(free[trace.side].pop(0), trace, gain, tau))
    return counters


def real_terms(
    setting: Setting, counters: list[Counter], grid: PlasticGrid
) -> tuple[list[RealTerm], float]:
    """With the error that rounded time constants leave in the window."""
    nearest = {
        c.trace.after: symbol(f"{c.trace.name}'")
        for c in counters
        if c.trace.is_nearest and c.trace.side == "pre"
    }
    model = products(
        setting.rule, substitute(setting.in_spikes(setting.rule.plasticity.change), nearest)
    )
    early = _EARLY if sum(c.trace.side == "pre" for c in counters) == 1 and not nearest else _X0

    def in_engine(first: int, is_exact: bool = False) -> Polynomial:
        """`first` is the interval from which pre traces on a post spike keep their area."""
        weight = grid.step * (symbol("w") + grid.start)
        now: dict[str, Expr] = {"w": weight, POST.name: _Y0, PRE.name: _TAG}
        ahead: dict[str, Expr] = {"w": weight, PRE.name: _X0}
        for c in counters:
            own, name = symbol(c.name), c.trace.name
            gain = c.gain * (1 if is_exact else c.correction(1))
            if c.trace.side == "post":
                ahead[name] = gain * c.decay * own
                now |= {} if c.trace.is_nearest else {name: gain * (own - 1)}
            elif c.trace.is_nearest:
                ahead[f"{name}'"], now[f"{name}'"] = own, (own - _X0 * own) / c.decay
            else:
                ahead[name], after = gain * (own - _X0), (own - early) / c.decay
                now[name] = (
                    gain * (after - _TAG) if first else c.gain * (c.correction(0) * after - _TAG)
                )
        total = const(0)
        for names, coefficient in model.items():
            known = now if POST.name in names else ahead
            if any(name not in known for name in names):
                raise UnsupportedError(f"it cannot read all of its term {' * '.join(names)}")
            total += math.prod(
                (known[name] for name in names), start=const(coefficient / grid.step)
            )
        return expand(total)

    first = int(any(_TAG.name in names for names in in_engine(1, is_exact=True)))
    errors = [c.shape_error(first if c.trace.side == "pre" else 1) for c in counters]
    terms: dict[tuple[str, Factors], float] = {}
    for names, coefficient in in_engine(first).items():
        gate = next((name for name in ("y0", "x0") if name in names), "u0")
        terms[gate, tuple((name, 0.0) for name in names if name != gate)] = coefficient
    _merge(terms, "w", -engine.MAX_OFFSET, engine.MAX_OFFSET)
    for c in counters:
        highest = 1.0 if c.trace.is_nearest else setting.highest_count(c.trace, c.gain)
        _merge(terms, c.name, -highest, -_SMALLEST_OFFSET)
    for gate, factors in terms:
        if len(factors) > engine.MAX_FACTORS:
            raise UnsupportedError(
                f"its term {' * '.join([gate, *dict(factors)])} has too many factors"
            )
    return [RealTerm(value, *key) for key, value in terms.items()], max(errors, default=0.0)


def _merge(terms: dict[tuple[str, Factors], float], name: str, low: float, high: float) -> None:
    """`a * f * name + b * f` becomes `a * f * (name + b / a)`, where that offset is in range."""
    for gate, factors in sorted(terms, key=lambda key: -len(key[1])):
        if (gate, factors) not in terms or (name, 0.0) not in factors:
            continue
        at = factors.index((name, 0.0))
        rest = factors[:at] + factors[at + 1 :]
        offset = round(terms.get((gate, rest), 0) / terms[gate, factors], 6)
        if offset and low <= offset <= high:
            del terms[gate, rest]
            terms[gate, (*factors[:at], (name, offset), *factors[at + 1 :])] = terms.pop(
                (gate, factors)
            )
