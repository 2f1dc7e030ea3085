"""The causes of a failure, each with a change that was tried, and what that did."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from neurocomp.compiler.passes import Compiler
from neurocomp.errors import NeurocompError
from neurocomp.program import Program
from neurocomp.progress import reporting
from neurocomp.validation.changes import Change, changes_for, last_resort
from neurocomp.validation.judge import Judge
from neurocomp.validation.sources import OwnError
from neurocomp.validation.verdict import Check, Comparison

_MOST_CAUSES = 4
_NOTABLE = 0.25  # of the largest source's error
_GAIN = 0.9  # a change that leaves more of the excess than this has not helped

_CAUSES = {
    "weights": "its weights are too far from the model's",
    "decay": "its decay is too far from the model's",
    "threshold": "its threshold is too far from the model's",
    "bias": "its bias is too far from the model's",
    "input": "the graded values that it gets are rounded or clipped",
    "state width": "its state is too narrow, and rounds or overflows",
    "reset": "its reset is rewritten for a stock neuron, and is not the model's",
    "timing": "it is active in steps that the model does not have",
    "traces": "its traces have too few bits, and are noisy",
    "saturated traces": "its traces saturate",
    "rule constants": "its rule's constants are too far from the model's",
    "drift": "its weights drift where the model's do not",
    "update rounding": "rounding its updates adds more noise than there is to learn",
    "updates lost to rounding": "its updates are so small that they are lost to rounding",
    "weights pinned at a bound": "its weights are pinned at a bound that the model does not have",
}
_SYMPTOMS = {"silent": "falls silent", "runaway": "runs away"}


@dataclass(frozen=True, eq=False, repr=False)
class Finding:
    cause: str
    layer: str
    connection: str | None  # where the cause lies in its rule
    share: float  # of the error that the layer or rule adds by itself
    also: tuple[str, ...]  # other layers or connections with the same cause
    symptoms: dict[str, str]  # by layer, "silent" or "runaway"
    change: str
    program: Program  # with this change, and those of the findings before it
    before: Check  # the first failure
    after: Check | None  # the same one, unless nothing is left to compare
    verdict: str  # after the change

    @property
    def statement(self) -> str:
        text = f"{self.connection or self.layer}: {_CAUSES[self.cause]} ({self.share:.0%} of its "
        text += "own error)" + f"; likewise {', '.join(self.also)}" * bool(self.also)
        effects = [f"{name} {_SYMPTOMS[kind]}" for name, kind in self.symptoms.items()]
        return text + f". In fixed point {', '.join(effects)}" * bool(effects) + "."

    @property
    def effect(self) -> str:
        after = f"{self.after.value if self.after else 0:.1%}"
        outcome = {"passed": "passes", "failed": "still fails"}.get(self.verdict, "is inconclusive")
        return f"{self.before.statement} before, and {after} after. Validation then {outcome}."

    def to_dict(self) -> dict[str, Any]:
        keys = "cause", "layer", "connection", "share", "also", "symptoms", "change", "verdict"
        texts = {"statement": self.statement, "effect": self.effect}
        return {key: getattr(self, key) for key in keys} | texts

    def __repr__(self) -> str:
        return f"{self.statement}\n  Change: {self.change}\n  Measured: {self.effect}"


def _excess(comparison: Comparison) -> float:
    excess = sum(math.log1p(min(check.strain, 1e6)) for check in comparison.failures)
    return excess + 1e3 * len(comparison.gaps)


class Doctor:
    """Tries changes on the whole input, one on top of the other, until the program passes."""

    def __init__(self, judge: Judge, comparison: Comparison, shows_progress: bool) -> None:
        self._present, self._shows_progress = comparison, shows_progress
        self._tools = {
            judge.bench.network: (judge, Compiler(judge.bench.network, judge.bench.inputs))
        }
        self._judge, self._tried = judge, dict[tuple[Any, ...], Comparison | None]()

    def findings(self, errors: Sequence[OwnError]) -> Iterator[Finding]:
        untreated = []
        for cause, places in _ranked(errors):
            now, names = self._present, {error.connection for error in places}
            learning = [t for t in now.learning if t.name in names]
            best = self._best(
                changes_for(cause, now.program.network, now.program.profile, learning)
            )
            if best and _excess(best[1]) < _GAIN * _excess(now):
                yield self._adopted(cause, places, *best)
            else:
                untreated.append((cause, places, learning))
            if not self._present.failures:
                return
        # The largest cause that is left gets whatever does most, even if that is little.
        for cause, places, learning in untreated[:1]:
            given = self._present.program.network, self._present.program.profile
            if best := self._best([*changes_for(cause, *given, learning), last_resort(*given)]):
                yield self._adopted(cause, places, *best)

    def _best(self, changes: Iterable[Change]) -> tuple[Change, Comparison] | None:
        """The first that passes, or else the one that comes nearest."""
        best = None
        for change in changes:
            found = self._measured(change)
            if found and (not best or _excess(found) < _GAIN * _excess(best[1]) or found.passed):
                best = change, found
            if found and found.passed:
                break
        return best

    def _measured(self, change: Change) -> Comparison | None:
        network, key = change.network, (change.network, change.profile)
        if network not in self._tools:
            bench = replace(self._judge.bench, network=network)
            self._tools[network] = (
                Judge(bench, self._judge.tolerances),
                Compiler(network, bench.inputs),
            )
        if key not in self._tried:
            judge, compiler = self._tools[network]
            total = judge.bench.steps * judge.bench.samples
            try:
                with reporting(self._shows_progress, "Trying a change", total) as progress:
                    self._tried[key] = judge.compare(compiler.compile(change.profile), progress)
            except NeurocompError:  # it does not compile that way
                self._tried[key] = None
        return self._tried[key]

    def _adopted(
        self, cause: str, places: list[OwnError], change: Change, result: Comparison
    ) -> Finding:
        now, (first, *others), self._present = self._present, places, result
        before = now.failures[0]
        same = (
            c for c in result.checks if (c.subject, c.measure) == (before.subject, before.measure)
        )
        is_plain = (change.network, change.profile) == (now.program.network, now.program.profile)
        return Finding(
            cause,
            first.layer,
            first.connection,
            first.shares[cause],
            tuple(error.connection or error.layer for error in others),
            {layer.name: layer.symptom for layer in now.layers if layer.symptom},
            change.text
            + ("." if is_plain else ", and compile with this input as calibration data."),
            result.program,
            before,
            next(same, None),
            result.verdict,
        )


def _ranked(errors: Sequence[OwnError]) -> list[tuple[str, list[OwnError]]]:
    """Each cause with the places where it is large, the largest first."""
    found = [(size, cause, error) for error in errors for cause, size in error.strains.items()]
    found.sort(key=lambda entry: -entry[0])
    causes: dict[str, list[OwnError]] = {}
    for size, cause, error in found:
        largest = causes[cause][0].strains[cause] if cause in causes else 0
        if size > _NOTABLE * largest and size >= min(1, _NOTABLE * found[0][0]):
            causes.setdefault(cause, []).append(error)
    return list(causes.items())[:_MOST_CAUSES]
