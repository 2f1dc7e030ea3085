"""What Lava's learning engine does with an imported rule in each step and epoch, as expressions."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from neurocomp import fixed
from neurocomp.draws import Draw
from neurocomp.expr import Expr, Range, clip, const, minimum, select, symbol
from neurocomp.expr.nodes import integer
from neurocomp.rules import engine
from neurocomp.rules.engine import ACCUMULATOR, FRACTION_BITS, MAX_TRACE, Term
from neurocomp.rules.plasticity import SUBSTEP, Epochs, Reading, Recall, Side, Variable, scopes_of

if TYPE_CHECKING:
    from neurocomp.rules.imported import Grading, ImportedRule, ImportedTrace

MAX_EPOCH = 2**16 - 1


TAGS = {"t": integer("tag_1", -257, 255), "d": integer("tag_2", 0, 255)}
_GATES = {"pre": integer("x0", 0, 1), "post": integer("y0", 0, 1)}
_PAYLOAD = symbol("pre_activity", fixed.ACTIVATION)

_DECAY = {side: symbol(f"decay_{side}", Range(0.0, 1.0)) for side in _GATES}
_IMPULSE = {use: integer(f"impulse_{use}", 0, MAX_TRACE) for use in (*_GATES, "repeated")}
_DITHER, _TIMED = integer("dither", 0, 2**FRACTION_BITS - 1), integer("u", 0, 1)
_PHASE = integer("phase", 1, MAX_EPOCH)  # of this step in its epoch
_DRAWN = *_DECAY.values(), *_IMPULSE.values(), _DITHER, _TIMED, _PHASE


def as_plasticity(rule: ImportedRule) -> Epochs:
    return _Writer(rule).write()


class _Writer:
    def __init__(self, rule: ImportedRule) -> None:
        self.rule, self.is_long = rule, rule.epoch > 1
        self.phase = _PHASE if self.is_long else const(1)
        self.due = self.phase >= rule.epoch
        self.ports = {name: symbol(f"{name}_in", fixed.ACTIVATION) for name in rule.ports}
        self.times = {s: integer(f"t{gate.name[0]}", 0, rule.epoch) for s, gate in _GATES.items()}
        self.values = TAGS | {"w": integer("w", *rule.bounds)}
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
            tag, step = TAGS[name], (self._change(name) + _DITHER) >> FRACTION_BITS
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
            bounds = fixed.ACTIVATION if rule.is_sent(trace) else own
            self.values[trace.name] = symbol(trace.name, bounds)
            self.sides[self.values[trace.name]] = side
        fresh = {}
        if side == "pre" and rule.grading != "USE_REGULAR_IMPULSE" and "x1" in self.values:
            fresh["x1"], spiked = _graded(rule.grading, self.values["x1"], spiked)
        repeats = spiked & (time > 0) if self.is_long else const(0)
        for trace in traces:
            value = self.values[trace.name]
            again = _bumped(trace, value, const(0) if side == "pre" else _IMPULSE["repeated"])
            before, after = fresh.get(trace.name, select(repeats, again, value)), value
            if rule.is_sent(trace):
                before = after = self.ports.get(trace.name, const(0))  # type: ignore[arg-type]
            self.variables.append(Variable(value, side, before, after, slow=trace.slow))
            decayed = _decayed(trace, value)
            is_then = abs(time - SUBSTEP) < 1 if self.is_long else gate
            self.replays[value] = select(is_then, _bumped(trace, decayed, _IMPULSE[side]), decayed)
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
        seen = integer(f"{name}_seen", 0, 1)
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


def _bumped(trace: ImportedTrace, value: Expr, random: Expr) -> Expr:
    # Lava scales the fraction to 256 and draws from 128, so it counts double.
    whole = math.floor(trace.impulse)
    fraction = round((trace.impulse - whole) * 256)
    return clip(value + min(whole, MAX_TRACE) + (random < fraction), 0, MAX_TRACE)


def _decayed(trace: ImportedTrace, value: Expr) -> Expr:
    if not trace.tau:
        return const(0)
    return fixed.round_randomly(engine.trace_decay(trace.tau) * value, _DECAY[trace.side])
