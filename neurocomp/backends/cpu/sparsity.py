"""Which synapses a rule leaves alone in a step, found by trying zeros in its expressions."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import reduce

from neurocomp.draws import Scope
from neurocomp.expr import Expr, const, largest_parts, maximum, select, substitute, symbols_in
from neurocomp.expr.extremes import Ends, extremes, whole_range
from neurocomp.rules.plasticity import SPIKES, Plasticity, scopes_of


@dataclass(frozen=True)
class Update:
    """What happens at one synapse."""

    change: Expr
    tags: tuple[tuple[Expr, Expr], ...]  # each symbol with its new value
    overflow: Expr

    @classmethod
    def of(cls, rule: Plasticity, is_rounded: bool) -> "Update":
        tags = rule.on("synapse")
        update = cls(
            rule.rounded(rule.change) if is_rounded else rule.change,
            tuple((tag.symbol, tag.updated) for tag in tags),
            sum((tag.overflow for tag in tags), const(0)),
        )
        return update.given({tag.symbol: tag.decayed for tag in tags})

    @property
    def roots(self) -> list[Expr]:
        return [self.change, *(new for _, new in self.tags), self.overflow]

    @property
    def is_idle(self) -> bool:
        return self.change.is_const(0) and all(old is new for old, new in self.tags)

    def given(self, values: Mapping[Expr, Expr]) -> "Update":
        return replace(
            self,
            change=substitute(self.change, values),
            tags=tuple((old, substitute(new, values)) for old, new in self.tags),
            overflow=substitute(self.overflow, values),
        )

    def without(self, nodes: Iterable[Expr]) -> "Update":
        return self.given(dict.fromkeys(nodes, const(0)))

    def unless(self, condition: Expr) -> "Update":
        tags = tuple((old, select(condition, old, new)) for old, new in self.tags)
        return Update(select(condition, 0, self.change), tags, self.overflow * ~condition)

    def may_move(self, leaves: Mapping[Expr, Scope], ends: Mapping[Expr, Ends]) -> Expr:
        """0 if no weight can change while those symbols stay within their `ends`."""
        free = {s: whole_range(s) for s, scope in leaves.items() if scope == "synapse"}
        return any_nonzero(extremes(self.change, free | dict(ends)))

    def silencers(self, candidates: list[Expr]) -> list[Expr] | None:
        """As few as make it idle when all are zero. The first candidates are dropped first."""
        if not self.without(candidates).is_idle:
            return None
        for candidate in list(candidates):
            fewer = [other for other in candidates if other is not candidate]
            candidates = fewer if self.without(fewer).is_idle else candidates
        return candidates

    def parts(self, leaves: Mapping[Expr, Scope], *wanted: str) -> list[Expr]:
        """The largest nodes that have a value for each of `wanted`, and that 32 bits hold."""
        scopes = scopes_of(self.roots, leaves)
        return largest_parts(
            self.roots,
            lambda node: (
                scopes[node] in wanted
                and node.op != "const"
                and (node.range.real or node.range.fits(32))
            ),
        )

    def gates(self, leaves: Mapping[Expr, Scope], spikes: list[Expr]) -> dict[str, list[Expr]]:
        """By side. A synapse is idle unless a gate of one of its two neurons is not zero."""
        # Rows are contiguous in memory and columns are not, and spikes are rarer than the rest.
        scopes, parts = scopes_of(self.roots, leaves) | dict(leaves), self.parts(leaves, *SPIKES)
        parts.sort(key=lambda node: scopes[node] == "pre")
        chosen = self.silencers(spikes) or self.silencers(list(dict.fromkeys(parts + spikes)))
        if not chosen:
            return {"pre": [const(1)], "post": []}
        return {side: [gate for gate in chosen if scopes[gate] == side] for side in SPIKES}

    def liveness(self, leaves: Mapping[Expr, Scope], scope: str) -> Expr:
        """0 where its symbols of this scope alone show that it is idle."""
        used = symbols_in(*self.roots)
        candidates, conditions = [s for s in leaves if s in used and leaves[s] == scope], []
        while found := self.silencers(candidates):
            conditions.append(any_nonzero(found))
            candidates = [candidate for candidate in candidates if candidate not in found]
        return math.prod(conditions, start=const(1))


def any_nonzero(values: Iterable[Expr]) -> Expr:
    return reduce(maximum, (v if v.range.is_binary else abs(v) > 0 for v in values), const(0))
