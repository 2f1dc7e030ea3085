"""The statements of a rule's kernel. They depend on its form, not its constants."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from neurocomp.backends.codegen import render
from neurocomp.backends.cpu.leaves import Leaves
from neurocomp.backends.cpu.sparsity import Update, any_nonzero
from neurocomp.draws import Scope
from neurocomp.expr import Expr, Range, const, maximum, minimum, substitute, symbol, symbols_in
from neurocomp.expr.extremes import Ends
from neurocomp.rules.plasticity import SPIKES, SUBSTEP, Epochs, Plasticity

UNKNOWN_REACH = 2**15  # past any weight

_INDEX = {"shared": "0", "pre": "i", "post": "j", "synapse": "k"}
_SIZES = {"pre": "n_sources", "post": "n_targets"}

_Targets = list[tuple[str, Expr]]
_Gates = dict[str, list[Expr]]


class RuleSource(NamedTuple):
    code: str
    constants: np.ndarray
    scratch_rows: int
    has_background: bool


@lru_cache(1024)
def rule_source(rule: Plasticity, kind: str) -> RuleSource:
    """For a kind of wiring."""
    return _Writer(rule, kind).write()


class _Writer:
    def __init__(self, rule: Plasticity, kind: str) -> None:
        self.rule, self.kind = rule, kind
        self.scopes, self.scratch_rows = dict(rule.scopes), 0
        self.is_float = rule.weight.range.real
        number = "int32(j) * int32(n_sources) + int32(i)"
        self.leaves = Leaves(self.is_float, rule.draws, _INDEX | {"synapse": number})
        self.numbers = {v.symbol: k for k, v in enumerate(rule.variables)}
        self.names = {
            v.symbol: f"variable{k}[{_INDEX[v.side]}]" for k, v in enumerate(rule.variables)
        }
        self.names |= {
            r.symbol: f"signal{k}[{_INDEX[r.scope]}]" for k, r in enumerate(rule.readings)
        }
        self.names[rule.weight] = "weights[slots[k]]" if kind == "convolution" else "weights[k]"
        self.stores = [
            self.names[s] for s in (rule.weight, *(v.symbol for v in rule.on("synapse")))
        ]
        if isinstance(rule, Epochs):
            for recall in rule.recalls:
                # The time may come from a checkpoint, and so must be kept within the history.
                when = f"max(min({self.names[recall.when]}, epoch), 0)"
                self.names[recall.symbol] = self._history(recall.variable, when)

    def write(self) -> RuleSource:
        rule, update = self.rule, Update.of(self.rule, is_rounded=self.kind != "convolution")
        gates, quiet = update.gates(rule.scopes, rule.spikes), update.without(rule.spikes)
        if has_background := self._is_background(quiet, gates):
            gates = {side: [s for s in rule.spikes if rule.scopes[s] == side] for side in SPIKES}
        is_graded = {side: not set(gates[side]) <= set(rule.spikes) for side in SPIKES}
        parts = dict.fromkeys(("listed", "row", "both", "column", "whole"))
        if has_background or self.kind != "dense":
            parts["listed"] = self._listed(update, gates, quiet if has_background else None)
        elif is_graded["pre"] and not gates["post"]:
            parts["whole"] = self._row(update, is_swept=True)
        else:
            parts |= self._rows_and_columns(update, gates)
        # With many columns to visit, it is quicker to take every row.
        if self.kind == "dense" and gates["post"] and (has_background or is_graded["post"]):
            parts["whole"] = self._row(update, is_swept=True)
        due = rule.due if isinstance(rule, Epochs) else const(1)
        code = render(
            Path(__file__).with_name("rule.py.jinja"),
            kind=self.kind,
            fast=[k for k, variable in enumerate(rule.variables) if not variable.slow],
            live=self._code([("is_live = {}", due * update.liveness(rule.scopes, "shared"))]),
            due=isinstance(rule, Epochs) and self._code([("is_due = {}", due)]),
            sides=[self._side(side, gates[side]) for side in SPIKES],
            background=has_background and self._background(quiet),
            restore="\n".join(f"{store} = kept[{n}, q]" for n, store in enumerate(self.stores)),
            settle=self.kind == "convolution" and self._settled(),
            clip=self.is_float and self._each_weight(const(0)),
            has_long_epochs=isinstance(rule, Epochs) and rule.steps > 1,
            unknown_reach=UNKNOWN_REACH,
            **parts,
        )
        return RuleSource(code, self.leaves.constants, self.scratch_rows, has_background)

    def _code(self, targets: _Targets, others: dict[Expr, str] | None = None) -> str:
        return self.leaves.code(targets, self.names | (others or {}))

    def _history(self, variable: Expr, when: str) -> str:
        return f"history{self.numbers[variable]}[{when}, {_INDEX[self.scopes[variable]]}]"

    def _replay(self, side: str) -> str:
        """One substep of one neuron."""
        if not isinstance(self.rule, Epochs):
            return ""
        own = {old: new for old, new in self.rule.replays if self.scopes[old] == side}
        targets = [(self.names[old] + " = {}", new) for old, new in own.items()]
        recalled = [old for old in own if old in self.rule.recalled]
        targets += [(self._history(old, "substep") + " = {}", own[old]) for old in recalled]
        return self._code(targets, {SUBSTEP: "substep"})

    def _side(self, side: str, gates: list[Expr]) -> dict[str, Any]:
        variables, spike = self.rule.on(side), SPIKES[side]
        overflow = sum((v.overflow for v in variables), const(0))
        is_on_spikes = spike in self.scopes and all(
            substitute(v.updated, {spike: const(0)}) is v.symbol for v in variables
        )
        known = {spike: const(1)} if is_on_spikes else {}
        targets = [("overflowed += {}", overflow)]
        targets += [(self.names[v.symbol] + " = {}", v.updated) for v in variables]
        decays = [
            (self.names[v.symbol] + " = {}", v.decayed)
            for v in variables
            if v.decayed is not v.symbol
        ]
        return {
            "name": side,
            "index": _INDEX[side],
            "size": _SIZES[side],
            "decay": decays and self._code(decays),
            "replay": self._replay(side),
            "gate": gates
            and gates != [spike]
            and self._code([(f"{side}_marks[0, 0, {_INDEX[side]}] = {{}}", any_nonzero(gates))]),
            "is_gated_by_spikes": gates == [spike],
            "renewal": variables and self._code([(t, substitute(e, known)) for t, e in targets]),
            "is_updated_on_spikes": is_on_spikes,
        }

    def _targets(self, update: Update, kept_at: str = "") -> _Targets:
        """For one synapse: its weight, its tags and their overflow."""
        kept = [f"kept[{n}, {kept_at}]" for n in range(len(self.stores))]
        new = [self.rule.moved(update.change), *(value for _, value in update.tags)]
        pairs = zip(kept if kept_at else self.stores, new, strict=True)
        targets = [(f"{store} = {{}}", value) for store, value in pairs]
        if self.kind == "convolution":  # shared weights must hold still meanwhile
            targets[0] = "pending[slots[k]] += {}", update.change
        return [*targets, ("overflowed += {}", update.overflow)]

    def _stored(self, update: Update, kept_at: str = "") -> str:
        return self._code(self._targets(update, kept_at))

    def _is_background(self, quiet: Update, gates: _Gates) -> bool:
        """Whether to change all synapses as if nothing fired, and those of the spikes apart."""
        if self.kind == "dense":
            return bool(quiet.tags) and gates["pre"] == [const(1)]
        own = {self.rule.weight, *(tag for tag, _ in quiet.tags)}
        is_flat = all(s in own or self.scopes[s] == "shared" for s in symbols_in(*quiet.roots))
        return self.kind == "sparse" and is_flat and not quiet.is_idle

    def _background(self, quiet: Update) -> dict[str, Any]:
        """Between rewards, say, only the tags move."""
        weight = replace(quiet, tags=(), overflow=const(0))
        moves = weight.liveness(self.scopes, "shared") * weight.liveness(self.scopes, "post")
        passes = [self._stored(quiet)]
        if quiet.tags and not moves.is_const(1):
            passes.append(self._code(self._targets(quiet)[1:]))
        return {"live": self._code([("is_live += {}", moves)]) or "is_live += 0", "passes": passes}

    def _listed(
        self, update: Update, gates: _Gates, background: Update | None
    ) -> list[tuple[str, str]]:
        """By side, for every synapse of a visited neuron. Rows take those that both sides have."""
        in_row = update.given(_opened(gates["pre"]))
        in_column = update.without(gates["pre"]).given(_opened(gates["post"]))
        if background:  # it passes over these synapses too, and counts
            in_row, in_column = (
                replace(own, overflow=own.overflow - background.overflow)
                for own in (in_row, in_column)
            )
        updates = {"pre": in_row, "post": in_column.unless(any_nonzero(gates["pre"]))}
        sides = [side for side in SPIKES if gates[side]]
        if not background:
            return [(side, self._stored(updates[side])) for side in sides]
        counts = {"pre": "j", "post": "i"}
        if self.kind != "dense":
            counts = {"pre": "k + (0 - starts[i])", "post": "m + (0 - column_starts[j])"}
        noted = {side: f"q = waiting + ({counts[side]})\nplaces[q] = k\n" for side in sides}
        return [(side, noted[side] + self._stored(updates[side], "q")) for side in sides[::-1]]

    def _rows_and_columns(self, update: Update, gates: _Gates) -> dict[str, Any]:
        pre, post = _opened(gates["pre"]), _opened(gates["post"])
        in_row = update.without(gates["post"]).given(pre)
        in_column = update.without(gates["pre"]).given(post)
        return {
            "both": all(gates.values()) and self._stored(update.given(pre | post), "q"),
            "row": not in_row.is_idle and self._row(in_row),
            "column": not in_column.is_idle and self._column(in_column, any_nonzero(gates["pre"])),
        }

    def _prepared(self, update: Update, along: Scope) -> tuple[Update, dict[Expr, Expr], Expr]:
        """What is the same in all rows or columns is computed once, for each neuron. Returns the
        update with stand-ins for that, what they stand for, and whether a neuron's synapses move.
        """
        parts = {}
        for node in update.parts(self.scopes, along):
            if node.args and node.range.real <= self.is_float:
                stand_in = self._named(f"scratch[{self.scratch_rows}, {_INDEX[along]}]", node.range)
                parts[stand_in], self.scopes[stand_in] = node, along
                self.scratch_rows += 1
        update = update.given({node: stand_in for stand_in, node in parts.items()})
        return update, parts, substitute(update.liveness(self.scopes, along), parts)

    def _column(self, update: Update, is_in_row: Expr) -> dict[str, Any]:
        update, parts, live = self._prepared(update, "pre")
        targets = [(self.names[stand_in] + " = {}", node) for stand_in, node in parts.items()]
        prepare = self._code([*targets, ("pre_marks[0, 0, i] = {}", live * ~is_in_row)])
        # Gathering costs more than it saves where the change is a float that is known already.
        is_short = self.is_float and not update.change.args
        return {"prepare": prepare, "step": self._stored(update), "is_short": is_short}

    def _row(self, update: Update, is_swept: bool = False) -> dict[str, Any]:
        update, parts, live = self._prepared(update, "post")
        targets = [(self.names[stand_in] + " = {}", node) for stand_in, node in parts.items()]
        step, ends, moves = self._targets(update), dict[Expr, Ends](), const(1)
        start, weight = ["is_live = 0"], self.rule.weight
        if is_swept and not (self.is_float or update.tags):
            # Small changes mostly round to nothing, which the extremes of a row's terms can show.
            read = symbols_in(update.change)
            for leaf in (s for s in self.scopes if s in read and self.scopes[s] == "post"):
                least, most, value = f"least{len(ends)}", f"most{len(ends)}", parts.get(leaf, leaf)
                ends[leaf] = self._named(least, leaf.range), self._named(most, leaf.range)
                start.append(f"{least}, {most} = int32({2**31 - 1}), int32({-(2**31)})")
                targets.append((f"{least} = min({least}, {{}})", value))
                targets.append((f"{most} = max({most}, {{}})", value))
            if weight in read:
                reach = self._named("reaches[i]", Range(0, UNKNOWN_REACH, real=False))
                ends[weight] = maximum(-reach, weight.range.low), minimum(reach, weight.range.high)
                step.append(("reach = max(reach, {})", abs(self.rule.moved(update.change))))
            moves = update.may_move(self.scopes, ends)
        elif is_swept:
            moves = any_nonzero(update.silencers(update.parts(self.scopes, "pre")) or [const(1)])
        return {
            "start": "\n".join(start),
            "prepare": self._code([*targets, ("is_live += {}", live)]),
            "moves": self._code([("pre_marks[0, 0, i] = {}", moves)]),
            "step": self._code(step),
            "has_reach": weight in ends,
        }

    def _named(self, place: str, bounds: Range) -> Expr:
        self.names[leaf := symbol(f" {place}", bounds)] = place
        return leaf

    def _settled(self) -> str:
        draws = enumerate(self.rule.draws)
        names = {
            d.symbol: f"hashed(int64(draws[b, t, {n}]), k)"
            for n, d in draws
            if d.scope == "synapse"
        }
        total = self.rule.summed_change
        return self._each_weight(self.rule.rounded(total), names | {total: "pending[k]"})

    def _each_weight(self, step: Expr, names: dict[Expr, str] | None = None) -> str:
        own = {self.rule.weight: "weights[k]"} | (names or {})
        return self._code([("weights[k] = {}", self.rule.moved(step))], own)


def _opened(gates: list[Expr]) -> dict[Expr, Expr]:
    """A side's only gate is known to be 1 wherever that side is visited."""
    return {gates[0]: const(1)} if len(gates) == 1 and gates[0].range.is_binary else {}
