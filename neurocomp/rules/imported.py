"""All of Lava's fixed-point learning engine, for rules that were written in Lava.

`engine.py` has the part of it that the compiler targets, in a form that is quicker to run.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from neurocomp import fixed
from neurocomp.errors import require
from neurocomp.rules import engine
from neurocomp.rules.engine import FRACTION_BITS, Term, TraceName
from neurocomp.rules.epochs import MAX_EPOCH, TAGS, as_plasticity
from neurocomp.rules.plasticity import Epochs, Side

Target = Literal["w", "t", "d"]
Port = Literal["bap", "y1", "y2", "y3"]
Grading = Literal[
    "USE_REGULAR_IMPULSE", "OVERWRITE", "ADD_WITH_SATURATION", "ADD_WITHOUT_SATURATION"
]

MAX_TERMS, MAX_FACTORS = 64, 16
WEIGHT_BOUNDS = {"excitatory": (0, 255), "inhibitory": (-255, 0), "mixed": (-256, 255)}


@dataclass(frozen=True)
class ImportedTrace:
    name: TraceName
    impulse: float
    tau: float
    slow: bool = False  # it was given a start, so it is kept as a tag is

    @property
    def side(self) -> Side:
        return "pre" if self.name.startswith("x") else "post"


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
        return [name for name in TAGS if name in {*read, *self.changes}]

    @property
    def steps(self) -> dict[str, float]:
        """The variables that a run can record, which are Lava's own integers."""
        return {t.name: 1.0 for t in self.traces} | {TAGS[tag].name: 1.0 for tag in self.tags}

    def equations(self) -> list[str]:
        changes = [f"d{name} = {engine.sum_text(terms)}" for name, terms in self.changes.items()]
        traces = [
            f"{t.name}: from its port"
            if self.is_sent(t)
            else f"{t.name}: impulse {t.impulse:g}, tau {t.tau:g}"
            for t in self.traces
        ]
        return [*changes, *traces, f"t_epoch = {self.epoch}"]

    def is_sent(self, trace: ImportedTrace) -> bool:
        return self.is_three_factor and trace.side == "post"

    @cached_property
    def plasticity(self) -> Epochs:
        return as_plasticity(self)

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
