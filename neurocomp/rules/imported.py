"""All of Lava's fixed-point learning engine, for rules that were written in Lava.

`engine.py` has the part of it that the compiler targets, in a form that is quicker to run.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from neurocomp import fixed
from neurocomp.draws import Draw
from neurocomp.errors import require
from neurocomp.expr import Expr, Range, clip, const, minimum, select, symbol
from neurocomp.rules import engine
from neurocomp.rules.engine import ACCUMULATOR, FRACTION_BITS, MAX_TRACE, Term, TraceName
from neurocomp.rules.plasticity import SUBSTEP, Epochs, Reading, Recall, Side, Variable, scopes_of

Target = Literal["w", "t", "d"]
Port = Literal["bap", "y1", "y2", "y3"]
Grading = Literal[
    "USE_REGULAR_IMPULSE", "OVERWRITE", "ADD_WITH_SATURATION", "ADD_WITHOUT_SATURATION"
]

MAX_EPOCH, MAX_TERMS, MAX_FACTORS = 2**16 - 1, 64, 16
WEIGHT_BOUNDS = {"excitatory": (0, 255), "inhibitory": (-255, 0), "mixed": (-256, 255)}


def _whole(name: str, low: int, high: int) -> Expr:
    return symbol(name, Range(low, high, real=False))


_TAGS = {"t": _whole("tag_1", -257, 255), "d": _whole("tag_2", 0, 255)}
_GATES = {"pre": _whole("x0", 0, 1), "post": _whole("y0", 0, 1)}
_PAYLOAD = symbol("pre_activity", fixed.ACTIVATION)

_DECAY = {side: symbol(f"decay_{side}", Range(0.0, 1.0)) for side in _GATES}
_IMPULSE = {use: _whole(f"impulse_{use}", 0, MAX_TRACE) for use in (*_GATES, "repeated")}
_DITHER, _TIMED = _whole("dither", 0, 2**FRACTION_BITS - 1), _whole("u", 0, 1)
_PHASE = _whole("phase", 1, MAX_EPOCH)  # of this step in its epoch
_DRAWN = *_DECAY.values(), *_IMPULSE.values(), _DITHER, _TIMED, _PHASE


@dataclass(frozen=True)
class ImportedTrace:
    name: TraceName
    impulse: float
    tau: float
    slow: bool = False  # it was given a start, so it is kept as a tag is

    @property
    def side(self) -> Side:
        return "pre" if self.name.startswith("x") else "post"

    def bumped(self, value: Expr, random: Expr) -> Expr:
        # Lava scales the fraction to 256 and draws from 128, so it counts double.
        whole = math.floor(self.impulse)
        fraction = round((self.impulse - whole) * 256)
        return clip(value + min(whole, MAX_TRACE) + (random < fraction), 0, MAX_TRACE)

    def decayed(self, value: Expr) -> Expr:
        if not self.tau:
            return const(0)
        return fixed.round_randomly(engine.trace_decay(self.tau) * value, _DECAY[self.side])


@dataclass(frozen=True)
class ImportedRule:
    changes: dict[Target, tuple[Term, ...]]
    traces: tuple[ImportedTrace, ...]
    epoch: int
    sign_mode: fixed.SignMode
    seed: int
    ports: tuple[Port, ...]  # those that are connected
    is_three_factor: bool = False  # then the y traces are what arrives at their ports
    grading: Grading = "USE_REGULAR_IMPULSE"

    def __post_init__(self) -> None:
        names = [trace.name for trace in self.traces]
        readable = {*names, "x0", "y0", *"wtd", *(f"sgn({name})" for name in "wtd")}
        require(
            len(set(names)) == len(names)
            and all(0 <= x < math.inf for t in self.traces for x in (t.impulse, t.tau))
            and all(term.is_valid(readable, MAX_FACTORS, 2**24) for term in self.terms)
            and 0 < len(self.terms) <= MAX_TERMS
            and len(self._timed_gates) <= 1
            and 1 <= self.epoch <= MAX_EPOCH
            and self.seed >= 0,
            f"its rule must have finite constants, a seed of 0 or more, at most {MAX_TERMS} terms "
            f"of {MAX_FACTORS} factors, and a t_epoch of at most {MAX_EPOCH:,}",
        )

    @property
    def terms(self) -> list[Term]:
        return [term for terms in self.changes.values() for term in terms]

    @property
    def _timed_gates(self) -> set[str]:
        return {term.gate for term in self.terms} - {"x0", "y0"}

    @property
    def bounds(self) -> tuple[int, int]:
        return WEIGHT_BOUNDS[self.sign_mode]

    @property
    def tags(self) -> list[str]:
        read = {engine.variable_of(name) for term in self.terms for name, _ in term.factors}
        return [name for name in _TAGS if name in {*read, *self.changes}]

    @property
    def steps(self) -> dict[str, float]:
        """The variables that a run can record, which are Lava's own integers."""
        return {t.name: 1.0 for t in self.traces} | {_TAGS[tag].name: 1.0 for tag in self.tags}

    def equations(self) -> list[str]:
        changes = [f"d{name} = {engine.sum_text(terms)}" for name, terms in self.changes.items()]
        traces = [
            f"{t.name}: from its port"
            if self._is_sent(t)
            else f"{t.name}: impulse {t.impulse:g}, tau {t.tau:g}"
            for t in self.traces
        ]
        return [*changes, *traces, f"t_epoch = {self.epoch}"]

    def _is_sent(self, trace: ImportedTrace) -> bool:
        return self.is_three_factor and trace.side == "post"

    @cached_property
    def plasticity(self) -> Epochs:
        return _Writer(self).write()

    def draw(self, seed: int, first: int, steps: int) -> np.ndarray:
        """[steps, draws]: what Lava has for `plasticity.draws`, from that step of its run on."""
        epochs, phase = np.divmod(np.arange(first, first + steps), self.epoch)
        decays = [engine.trace_draws(seed + k, first, steps) for k in (0, 2)]
        # An integer takes the top of one half of a 64-bit word, the lower half first.
        x, y = (np.random.PCG64(seed + k).advance(first).random_raw(steps + 1) for k in (1, 3))
        impulses = [(half & 2**32 - 1) >> 25 for half in (x[1:], y[1:], y[:-1] >> 32)]
        start, one = first // self.epoch, 2**FRACTION_BITS
        rounding = engine.rounding_draws(start, steps // self.epoch + 2)[epochs - start]
        period = math.prod(2 ** int(gate[1:]) for gate in self._timed_gates)
        timed = (epochs + 1) % period == 0
        return np.stack([*decays, *impulses, one - 1 - rounding * one // 1, timed, phase + 1], 1)


class _Writer:
    def __init__(self, rule: ImportedRule) -> None:
        self.rule, self.is_long = rule, rule.epoch > 1
        self.phase = _PHASE if self.is_long else const(1)
        self.due = self.phase >= rule.epoch
        self.ports = {name: symbol(f"{name}_in", fixed.ACTIVATION) for name in rule.ports}
        self.times = {s: _whole(f"t{gate.name[0]}", 0, rule.epoch) for s, gate in _GATES.items()}
        self.values = _TAGS | {"w": _whole("w", *rule.bounds)}
        self.values |= {gate.name: gate for gate in _GATES.values()}
        self.sides: dict[Expr, Side] = {self.values[name]: "synapse" for name in "wtd"}
        self.variables: list[Variable] = []
        self.replays: dict[Expr, Expr] = {}
        self.recalls: dict[Expr, Recall] = {}

    def write(self) -> Epochs:
        self._side("pre", abs(_PAYLOAD) > 0)
        self._side("post", abs(self.ports.get("bap", const(0))) > 0)
        change = self._change("w")
        for name in self.rule.tags:
            tag, step = _TAGS[name], (self._change(name) + _DITHER) >> FRACTION_BITS
            new = clip(tag + step, *tag.range.bounds)
            new = select(abs(step) > 0, new, tag) if _may_idle(tag) else new
            self.variables.append(Variable(tag, "synapse", tag, new, slow=True))
        return Epochs(
            self.values["w"],
            self.rule.bounds,
            (Reading(_PAYLOAD, "pre"), *(Reading(port, "post") for port in self.ports.values())),
            tuple(self.variables),
            change,
            tuple(Draw(drawn, "shared") for drawn in _DRAWN),
            FRACTION_BITS,
            _DITHER,
            steps=self.rule.epoch,
            due=self.due,
            gates=(_GATES["post"], _GATES["pre"]),
            replays=tuple(self.replays.items()),
            recalls=tuple(self.recalls.values()),
        )

    def _side(self, side: Side, spiked: Expr) -> None:
        """An epoch keeps the time of the last spike. Earlier ones count as if at its start."""
        rule, gate, time = self.rule, _GATES[side], self.times[side]
        traces = [trace for trace in rule.traces if trace.side == side]
        for trace in traces:
            is_graded = trace.name == "x1" and rule.grading != "USE_REGULAR_IMPULSE"
            own = Range(0, 255 if is_graded else MAX_TRACE, real=False)
            bounds = fixed.ACTIVATION if rule._is_sent(trace) else own
            self.values[trace.name] = symbol(trace.name, bounds)
            self.sides[self.values[trace.name]] = side
        fresh = {}
        if side == "pre" and rule.grading != "USE_REGULAR_IMPULSE" and "x1" in self.values:
            fresh["x1"], spiked = _graded(rule.grading, self.values["x1"], spiked)
        repeats = spiked & (time > 0) if self.is_long else const(0)
        for trace in traces:
            value = self.values[trace.name]
            again = trace.bumped(value, const(0) if side == "pre" else _IMPULSE["repeated"])
            before, after = fresh.get(trace.name, select(repeats, again, value)), value
            if rule._is_sent(trace):
                before = after = self.ports.get(trace.name, const(0))  # type: ignore[arg-type]
            self.variables.append(Variable(value, side, before, after, slow=trace.slow))
            decayed = trace.decayed(value)
            is_then = abs(time - SUBSTEP) < 1 if self.is_long else gate
            self.replays[value] = select(is_then, trace.bumped(decayed, _IMPULSE[side]), decayed)
        last = select(spiked, minimum(self.phase, rule.epoch), time if self.is_long else 0)
        self.variables.append(Variable(gate, side, last > 0, gate))
        self.variables += [Variable(time, side, last, select(self.due, 0, time))] * self.is_long
        self.sides[gate] = side

    def _read(self, name: str, gate: str) -> Expr:
        """A term reads its traces as they were at the spike that gates it."""
        value, when = self.values[engine.variable_of(name)], {"x0": "pre", "y0": "post"}.get(gate)
        if not (self.is_long and when and name in self.rule.steps):
            return value
        recalled = symbol(f"{name}_at_{gate}", value.range)
        self.sides[recalled] = scope = self.sides[value] if self.sides[value] == when else "synapse"
        self.recalls[recalled] = Recall(recalled, scope, value, self.times[when])
        if (self.sides[value], when) != ("pre", "post") or self.rule.tags:
            return recalled
        # So that a column's update can skip the inputs whose trace was zero all through the epoch.
        seen = _whole(f"{name}_seen", 0, 1)
        if seen not in self.replays:
            self.variables.append(Variable(seen, "pre", const(0), seen))
            self.replays[seen], self.sides[seen] = seen | (self.replays[value] > 0), "pre"
        return select(seen, recalled, 0)

    def _product(self, term: Term) -> Expr:
        factors = [self.values.get(term.gate, const(1) if term.gate == "u0" else _TIMED)]
        for name, offset in term.factors:
            value = self._read(name, term.gate) + offset
            is_sign = name != engine.variable_of(name)
            factors.append(clip(value, -1, 1) if is_sign else engine.clipped_factor(name, value))
        shift = engine.hidden_shift(name for name, _ in term.factors)
        power = 2 ** (term.exponent + FRACTION_BITS)
        # The order makes no difference in 32 bits, so each neuron's share is taken only once.
        scopes = scopes_of(factors, self.sides)
        shares = {scopes[factors[0]]: const(term.mantissa * (1 if shift else power))}
        for factor in factors:
            shares[scopes[factor]] = fixed.int32(shares.get(scopes[factor], const(1)) * factor)
        total = const(1)
        for scope in sorted(shares, key=lambda scope: (scope == "synapse", scope != "shared")):
            total = fixed.int32(total * shares[scope])
        return _saturated((total >> min(shift, 31)) * power if shift else total)

    def _change(self, name: str) -> Expr:
        """Written so that it is plainly zero where the terms are, and kernels can skip those."""
        start, change = self.values[name] << FRACTION_BITS, const(0)
        total = start
        for product in map(self._product, self.rule.changes.get(name, ())):  # type: ignore[call-overload]
            exact = total + product
            total = _saturated(exact)
            if total is exact:
                change += product
            elif _may_idle(self.values[name]):
                change = select(abs(product) > 0, total - start, change)
            else:
                change = total - start
        return change


def _may_idle(variable: Expr) -> bool:
    """The lowest `tag_1` saturates, and so moves, even when nothing is added to it."""
    return ACCUMULATOR.holds(*(variable << FRACTION_BITS).range.bounds)


def _saturated(value: Expr) -> Expr:
    return value if ACCUMULATOR.holds(*value.range.bounds) else fixed.saturate(value, ACCUMULATOR)


def _graded(mode: Grading, x1: Expr, spiked: Expr) -> tuple[Expr, Expr]:
    """The new x1, and what counts as a spike."""
    half = (_PAYLOAD + (_PAYLOAD >> 1 & 1)) >> 1 & 255  # ties go to the even number
    if mode == "OVERWRITE":
        return select(spiked, half, x1), spiked
    total = (x1 + half) & 255
    if mode == "ADD_WITH_SATURATION":
        return minimum(total, MAX_TRACE), spiked
    is_over = total > MAX_TRACE
    return total - is_over * MAX_TRACE, spiked & is_over
