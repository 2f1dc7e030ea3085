"""A rule in the form that kernels and Lava models are generated from, float or integer."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from neurocomp.draws import MAX_DRAWS, Draw, Scope
from neurocomp.errors import require
from neurocomp.expr import Expr, Range, clip, const, symbol, symbols_in, walk

Side = Literal["pre", "post", "synapse"]

PRE = symbol("pre", Range(0, 1, real=False))
POST = symbol("post", Range(0, 1, real=False))
SPIKES: dict[str, Expr] = {"pre": PRE, "post": POST}
SUBSTEP = symbol("substep", Range(1, 2**16, real=False))


def scopes_of(roots: Iterable[Expr], leaves: Mapping[Expr, Scope]) -> dict[Expr, Scope]:
    """For each node, what it has a value for."""
    scopes: dict[Expr, Scope] = {}
    for node in walk(roots):
        found: set[Scope] = {scopes[a] for a in node.args} or {leaves.get(node, "shared")}
        found -= {"shared"}
        scopes[node] = "synapse" if len(found) > 1 else next(iter(found), "shared")
    return scopes


@dataclass(frozen=True)
class Reading:
    """A signal that reaches the rule. The network says from where."""

    symbol: Expr
    scope: Literal["shared", "pre", "post"]


@dataclass(frozen=True)
class Variable:
    symbol: Expr
    side: Side
    decayed: Expr
    updated: Expr
    overflow: Expr = field(default_factory=lambda: const(0))  # whether the update saturates
    slow: bool = False


@dataclass(frozen=True)
class Plasticity:
    """Each step: decay every variable; then, from those values, change weights and variables."""

    weight: Expr
    bounds: tuple[float, float]
    readings: tuple[Reading, ...]
    variables: tuple[Variable, ...]
    change: Expr  # in integers, it has `fraction_bits` below the weights' `spacing`
    draws: tuple[Draw, ...] = ()
    fraction_bits: int = 0
    dither: Expr = field(default_factory=lambda: const(0))  # fills those bits at random
    spacing: int = 1

    def __post_init__(self) -> None:
        require(
            len({s.name for s in self.scopes if s.op == "symbol"}) == len(self._declared())
            and len(self.draws) <= MAX_DRAWS
            and symbols_in(*self.results) <= self.scopes.keys()
            and all(self.scopes.get(spike, side) == side for side, spike in SPIKES.items()),
            "a rule must declare each of its symbols once",
        )
        scopes = scopes_of(self.results, self.scopes)
        for v in self.variables:
            found = {scopes[e] for e in (v.decayed, v.updated, v.overflow)}
            require(
                v.side == "synapse" or found <= {v.side, "shared"},
                f"{v.symbol.name} is kept for each {v.side}synaptic neuron, so it can read only "
                'that neuron. Declare it with the side "synapse".',
            )

    def _declared(self) -> list[tuple[Expr, Scope]]:
        return [
            (self.weight, "synapse"),
            *((v.symbol, v.side) for v in self.variables),
            *((reading.symbol, reading.scope) for reading in self.readings),
            *((draw.symbol, draw.scope) for draw in self.draws),
        ]

    @cached_property
    def scopes(self) -> dict[Expr, Scope]:
        return dict(self._declared())

    @property
    def spikes(self) -> list[Expr]:
        """Those of its symbols that say whether a neuron has fired; the postsynaptic one first."""
        return [spike for spike in (POST, PRE) if spike in self.scopes]

    @property
    def results(self) -> list[Expr]:
        parts = (e for v in self.variables for e in (v.decayed, v.updated, v.overflow))
        return [self.change, self.dither, *parts]

    def on(self, side: str) -> list[Variable]:
        return [variable for variable in self.variables if variable.side == side]

    @property
    def summed_change(self) -> Expr:
        """Stands for the sum of `change` over the synapses that share a weight."""
        return symbol(" sum", Range() if self.weight.range.real else Range(-(2**52), 2**52, False))

    def rounded(self, change: Expr) -> Expr:
        if self.weight.range.real:
            return change
        return ((change + self.dither) >> self.fraction_bits) * self.spacing

    def moved(self, step: Expr) -> Expr:
        """The weight after a rounded change."""
        return clip(self.weight + step, *map(float if self.weight.range.real else int, self.bounds))


@dataclass(frozen=True)
class Recall:
    """The value that a variable had after the substep `when` of a replay."""

    symbol: Expr
    scope: Side
    variable: Expr
    when: Expr  # a variable too


@dataclass(frozen=True, kw_only=True)
class Epochs(Plasticity):
    """A rule that changes its synapses only in the steps that are `due`.

    In those, after the decay, each variable of `replays` takes its new value once for each of the
    epoch's `steps`, which `SUBSTEP` counts.
    """

    steps: int
    due: Expr
    gates: tuple[Expr, Expr]  # variables that stand for `spikes` over a whole epoch
    replays: tuple[tuple[Expr, Expr], ...]
    recalls: tuple[Recall, ...]

    def _declared(self) -> list[tuple[Expr, Scope]]:
        return [*super()._declared(), *((recall.symbol, recall.scope) for recall in self.recalls)]

    @property
    def spikes(self) -> list[Expr]:
        return list(self.gates)

    @property
    def recalled(self) -> list[Expr]:
        return list(dict.fromkeys(recall.variable for recall in self.recalls))
