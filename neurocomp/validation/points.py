"""One choice of profile, rules and seed, compiled and measured. Searches and sweeps make many."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache

from neurocomp.compiler.passes import Compiler
from neurocomp.data.streams import Values
from neurocomp.errors import NeurocompError, require_integer
from neurocomp.placement.model import learning_bits
from neurocomp.profile import Profile
from neurocomp.program import Program
from neurocomp.rules import Rule
from neurocomp.validation.bench import Bench
from neurocomp.validation.judge import Judge
from neurocomp.validation.tolerances import Tolerances

ERROR = "error"  # the verdict of a point that could not be measured


@dataclass(frozen=True)
class Choice:
    profile: Profile
    seed: int | None
    rules: dict[str, Rule] = field(default_factory=dict)  # in place of those connections' own


@dataclass(frozen=True)
class Point:
    verdict: str
    reason: str = ""
    float_accuracy: float | None = None
    accuracy: float | None = None
    error: float | None = None  # the distance of the output, or of what was learned if larger
    bytes: int | None = None  # of weights, states and traces
    cores: int | None = None
    energy: float | None = None  # estimated, in joules a sample, static power included
    stock: bool | None = None

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"


# Gives each choice's number and its point, as they finish.
Measure = Callable[[Sequence[Choice]], Iterator[tuple[int, Point]]]


class Evaluator:
    def __init__(
        self, bench: Bench, tolerances: Tolerances, calibration: dict[str, Values] | None = None
    ) -> None:
        self.bench, self.tolerances, self.calibration = bench, tolerances, calibration
        self._compiler = lru_cache(2)(self._new_compiler)
        self._judge = lru_cache(2)(self._new_judge)

    def _new_compiler(self, rules: tuple[tuple[str, Rule], ...]) -> Compiler:
        network = self.bench.network.with_rules(dict(rules))
        return Compiler(network, self.calibration or self.bench.inputs)

    def _new_judge(self, rules: tuple[tuple[str, Rule], ...], seed: int | None) -> Judge:
        network = self.bench.network.with_rules(dict(rules))
        return Judge(replace(self.bench, network=network, seed=seed), self.tolerances)

    def compile(self, choice: Choice) -> Program:
        program: Program = self._compiler(tuple(choice.rules.items())).compile(choice.profile)
        return program

    def measure(self, choice: Choice) -> Point:
        try:
            program = self.compile(choice)
            judge = self._judge(tuple(choice.rules.items()), choice.seed)
            found, bench, cost = judge.compare(program), judge.bench, judge.bench.cost(program)
        except NeurocompError as error:
            return Point(ERROR, " ".join(str(error).split()))
        return Point(
            found.verdict,
            str(next(iter([*found.failures, *found.gaps]), "")),
            found.task.float_accuracy if found.task else None,
            found.task.fixed_accuracy if found.task else None,
            max([found.output_error, *(t.distances["weight changes"] for t in found.learning)]),
            math.ceil(sum(bits_by_layer(program).values()) / 8),
            len(program.placement.sites) if program.placement else None,
            (cost.dynamic_energy + cost.static_energy) * bench.steps / bench.close_up.steps
            if cost
            else None,
            program.stock,
        )


def bits_by_layer(program: Program) -> dict[str, int]:
    bits, sizes = {}, program.network.sizes
    for layer in program.layers:
        words = layer.size * len(program.network.population(layer.name).neuron.states)
        bits[layer.name] = words * program.profile.of(layer.name).neuron.state_bits
    for s in program.synapses:
        each = program.profile.of(s.target).synapse.weight_bits + learning_bits(s, "synapse")
        bits[s.target] += s.mantissas.size * each + sizes[s.target] * learning_bits(s, "post")
        bits[s.target] += program.sources(s) * learning_bits(s, "pre")
    return bits


@contextmanager
def measuring(evaluator: Evaluator, scheduler: str | None, workers: int) -> Iterator[Measure]:
    """One worker and no scheduler is this process."""
    require_integer("workers", workers, 1)
    if scheduler or workers > 1:
        from neurocomp.validation.cluster import on_cluster

        with on_cluster(evaluator, scheduler, workers) as measure:
            yield measure
    else:
        yield lambda choices: enumerate(map(evaluator.measure, choices))
