"""`nc.search_bits`: the fewest bits, layer by layer, with which a program still passes."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from neurocomp.errors import NeurocompError, require
from neurocomp.placement.model import learning_bits
from neurocomp.profile import LAYER_KEYS, Profile
from neurocomp.program import Program
from neurocomp.progress import reporting
from neurocomp.storage import PathLike
from neurocomp.validation.changes import Calibrated
from neurocomp.validation.interface import judge_of
from neurocomp.validation.judge import Judge
from neurocomp.validation.tolerances import Tolerances

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Widths = dict[str, dict[str, int]]  # by layer and key

_FEWEST = {"weight_bits": 2, "state_bits": 12, "trace_bits": 2, "tag_bits": 2}
_WHOLE_BITS = 14  # of a state, which keep the voltage's range while its fraction is given up


@dataclass(frozen=True)
class Point:
    widths: Widths
    passed: bool
    stock: bool
    accuracy: float | None  # with labels
    error: float  # the distance of the output, or of what was learned if that is larger
    bytes: int  # of weights, states and traces
    energy: float | None  # estimated, in joules a sample, static power included

    @property
    def costs(self) -> tuple[float, ...]:
        return self.error if self.accuracy is None else -self.accuracy, self.bytes, self.energy or 0


@dataclass(frozen=True, eq=False, repr=False)
class BitSearch:
    points: tuple[Point, ...]  # all that were tried; the first has the profile's own widths
    chosen: Point | None  # None if not even that passes
    program: Program | None

    @property
    def front(self) -> list[Point]:
        """Those that no other beats in result, memory and energy at once, smallest first."""

        def beats(a: Point, b: Point) -> bool:
            return a.costs != b.costs and all(x <= y for x, y in zip(a.costs, b.costs, strict=True))

        kept = (p for p in self.points if not any(beats(other, p) for other in self.points))
        return sorted(kept, key=lambda point: point.bytes)

    def write_profile(self, path: PathLike) -> None:
        require(self.program, "no widths pass, so there is no profile; nc.validate says why")
        assert self.program
        self.program.profile.write(path)

    def to_dict(self) -> dict[str, Any]:
        chosen = self.chosen and asdict(self.chosen)
        start, front = asdict(self.points[0]), list(map(asdict, self.front))
        return {"passed": bool(chosen), "chosen": chosen, "start": start, "front": front}

    def figure(self) -> Figure:
        from neurocomp.report.plots import plot_front

        return plot_front(self)

    def _repr_png_(self) -> bytes:
        from neurocomp.report.plots import as_png

        return as_png(self.figure())

    def __repr__(self) -> str:
        if not self.chosen:
            return "Validation does not pass even with the profile's own widths."
        lines = [f"The fewest bits that pass, of {len(self.points)} choices tried:"]
        for name, widths in self.chosen.widths.items():
            lines.append(f"{name}: {', '.join(f'{k} = {v}' for k, v in widths.items())}")
        for label, point in (("before", self.points[0]), ("after", self.chosen)):
            figures = [f"{point.bytes:,} bytes", "stock" if point.stock else "needs microcode"]
            if point.energy is not None:
                figures.append(f"an estimated {1e6 * point.energy:.3g} µJ a sample")
            if point.accuracy is not None:
                figures.append(f"accuracy {point.accuracy:.2%}")
            lines.append(f"{label}: {', '.join(figures)}")
        return "\n  ".join(lines)


def search_bits(
    program: Program,
    x: Any,
    labels: Any = None,
    learn: bool | None = None,
    seed: int | None = None,
    tolerances: Tolerances | None = None,
    progress: bool = False,
) -> BitSearch:
    """Narrow the widths of `program`'s profile for as long as `nc.validate` would still pass.

    The arguments are those of `nc.validate`, but a program that can learn does so by default.
    Each choice is compiled with `x` as calibration.
    """
    judge = judge_of("search_bits", program, x, labels, learn is None or learn, seed, tolerances)
    trials, widths = _Trials(judge, program.profile), dict(_own_widths(program, judge.bench.learn))
    knobs = [(name, key) for key in _FEWEST for name in widths if key in widths[name]]

    def narrowed(name: str, key: str, bits: int) -> Widths:
        return widths | {name: widths[name] | {key: bits}}

    with reporting(progress, "Searching", len(knobs) + 1) as report:
        if not trials.passes(widths, may_refuse=False):
            return BitSearch(tuple(trials.points.values()), None, None)
        for bits in range(_FEWEST["weight_bits"], program.profile.synapse.weight_bits):
            trials.passes(
                {k: own | {"weight_bits": bits} for k, own in widths.items()}
            )  # the front
        report(1)
        for name, key in knobs:
            choices = range(_FEWEST[key], widths[name][key])
            fewest = bisect_left(choices, True, key=lambda b: trials.passes(narrowed(name, key, b)))
            widths = narrowed(name, key, _FEWEST[key] + fewest)
            report(1)
    return BitSearch(
        tuple(trials.points.values()), trials.points[repr(widths)], trials.compile(widths)
    )


def _own_widths(program: Program, learn: bool) -> Iterator[tuple[str, dict[str, int]]]:
    """The largest layer first, since what is narrowed first gets the most room for error."""
    for name in sorted(memory := _bits(program), key=lambda name: -memory[name]):
        chip, rules = program.profile.of(name), [c.rule for c in program.network.into(name)]
        sides = {trace.side for rule in rules if rule and learn for trace in rule.traces}
        keys = ["weight_bits", *["state_bits"] * chip.neuron.programmable]
        keys += ["trace_bits"] * bool(sides - {"synapse"}) + ["tag_bits"] * ("synapse" in sides)
        yield name, {key: getattr(getattr(chip, LAYER_KEYS[key]), key) for key in keys}


def _bits(program: Program) -> dict[str, int]:
    bits, sizes = {}, program.network.sizes
    for layer in program.layers:
        words = layer.size * len(program.network.population(layer.name).neuron.states)
        bits[layer.name] = words * program.profile.of(layer.name).neuron.state_bits
    for s in program.synapses:
        each = program.profile.of(s.target).synapse.weight_bits + learning_bits(s, "synapse")
        bits[s.target] += s.mantissas.size * each + sizes[s.target] * learning_bits(s, "post")
        bits[s.target] += program.sources(s) * learning_bits(s, "pre")
    return bits


class _Trials:
    def __init__(self, judge: Judge, profile: Profile) -> None:
        self._judge, self._profile, self._compiler = judge, profile, Calibrated(judge.bench)
        self.points: dict[str, Point] = {}

    def compile(self, widths: Widths) -> Program:
        layers = {name: self._profile.layers.get(name, {}) | own for name, own in widths.items()}
        for name, own in layers.items():
            neuron = self._profile.of(name).neuron
            if (bits := own.get("state_bits", neuron.state_bits)) < neuron.state_bits:
                own["input_shift"] = min(max(bits - _WHOLE_BITS, 0), neuron.input_shift)
        return self._compiler.compile(self._profile.changed({"layers": layers}))

    def passes(self, widths: Widths, may_refuse: bool = True) -> bool:
        if (key := repr(widths)) not in self.points:
            try:
                program = self.compile(widths)
            except NeurocompError:
                if may_refuse:
                    return False
                raise
            self.points[key] = self._point(widths, program)
        return self.points[key].passed

    def _point(self, widths: Widths, program: Program) -> Point:
        found, bench, energy = self._judge.compare(program), self._judge.bench, None
        if cost := bench.cost(program):
            energy = (cost.dynamic_energy + cost.static_energy) * bench.steps / bench.close_up.steps
        errors = [found.output_error, *(t.distances["weight changes"] for t in found.learning)]
        accuracy = found.task.fixed_accuracy if found.task else None
        size = math.ceil(sum(_bits(program).values()) / 8)
        return Point(widths, found.passed, program.stock, accuracy, max(errors), size, energy)
