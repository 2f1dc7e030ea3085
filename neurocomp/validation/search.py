"""`nc.search_bits`: the fewest bits, layer by layer, with which a program still passes."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from neurocomp.errors import require
from neurocomp.profile import LAYER_KEYS, Profile
from neurocomp.program import Program
from neurocomp.progress import reporting
from neurocomp.storage import PathLike
from neurocomp.validation.interface import judge_of
from neurocomp.validation.points import ERROR, Choice, Evaluator, Point, bits_by_layer, measuring
from neurocomp.validation.tolerances import Tolerances

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Widths = dict[str, dict[str, int]]  # by layer and key

_FEWEST = {"weight_bits": 2, "state_bits": 12, "trace_bits": 2, "tag_bits": 2}
_WHOLE_BITS = 14  # of a state, which keep the voltage's range while its fraction is given up


@dataclass(frozen=True, kw_only=True)
class Tried(Point):
    widths: Widths

    @property
    def costs(self) -> tuple[Any, ...]:
        return self.error if self.accuracy is None else -self.accuracy, self.bytes, self.energy or 0


@dataclass(frozen=True, eq=False, repr=False)
class BitSearch:
    points: tuple[Tried, ...]  # all that were tried; the first has the profile's own widths
    chosen: Tried | None  # None if not even that passes
    program: Program | None

    @property
    def front(self) -> list[Tried]:
        """Those that no other beats in result, memory and energy at once, smallest first."""

        def beats(a: Tried, b: Tried) -> bool:
            return a.costs != b.costs and all(x <= y for x, y in zip(a.costs, b.costs, strict=True))

        kept = (p for p in self.points if not any(beats(other, p) for other in self.points))
        return sorted(kept, key=lambda point: point.bytes or 0)

    def write_profile(self, path: PathLike) -> None:
        require(self.program, "no widths pass, so there is no profile; nc.validate says why")
        assert self.program
        self.program.profile.write(path)

    def to_dict(self) -> dict[str, Any]:
        chosen = self.chosen and asdict(self.chosen)
        start, front = asdict(self.points[0]), list(map(asdict, self.front))
        return {"passed": bool(chosen), "chosen": chosen, "start": start, "front": front}

    def figure(self) -> Figure:
        from neurocomp.report.search_plots import plot_front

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
    scheduler: str | None = None,
    workers: int = 1,
) -> BitSearch:
    """Narrow the widths of `program`'s profile for as long as `nc.validate` would still pass.

    The arguments are those of `nc.validate`, but a program that can learn does so by default.
    Each choice is compiled with `x` as calibration. For a cluster, see `nc.sweep`.
    """
    judge = judge_of("search_bits", program, x, labels, learn is None or learn, seed, tolerances)
    evaluator = Evaluator(judge.bench, judge.tolerances)
    widths, tried = dict(_own_widths(program, judge.bench.learn)), dict[str, Tried]()
    knobs = [(name, key) for key in _FEWEST for name in widths if key in widths[name]]

    def choice(own: Widths) -> Choice:
        return Choice(_narrowed(program.profile, own), seed)

    def try_all(choices: list[Widths]) -> None:
        new = [own for own in choices if repr(own) not in tried]
        for number, point in sorted(measure(list(map(choice, new))), key=lambda found: found[0]):
            tried[repr(new[number])] = Tried(**vars(point), widths=new[number])

    def passes(own: Widths) -> bool:
        try_all([own])
        return tried[repr(own)].passed

    with (
        measuring(evaluator, scheduler, workers) as measure,
        reporting(progress, "Searching", len(knobs) + 1) as report,
    ):
        if not passes(widths):
            require(tried[repr(widths)].verdict != ERROR, tried[repr(widths)].reason)
            return BitSearch(tuple(tried.values()), None, None)
        uniform = range(_FEWEST["weight_bits"], program.profile.synapse.weight_bits)
        try_all([{k: own | {"weight_bits": bits} for k, own in widths.items()} for bits in uniform])
        report(1)
        for name, key in knobs:
            fewer = range(_FEWEST[key], widths[name][key])
            choices = [widths | {name: widths[name] | {key: bits}} for bits in fewer]
            try_all(choices if scheduler or workers > 1 else [])  # a cluster takes them at once
            widths = [*choices, widths][bisect_left(choices, True, key=passes)]
            report(1)
    points = tuple(point for point in tried.values() if point.verdict != ERROR)
    return BitSearch(points, tried[repr(widths)], evaluator.compile(choice(widths)))


def _own_widths(program: Program, learn: bool) -> Iterator[tuple[str, dict[str, int]]]:
    """The largest layer first, since what is narrowed first gets the most room for error."""
    for name in sorted(memory := bits_by_layer(program), key=lambda name: -memory[name]):
        chip, rules = program.profile.of(name), [c.rule for c in program.network.into(name)]
        sides = {trace.side for rule in rules if rule and learn for trace in rule.traces}
        keys = ["weight_bits", *["state_bits"] * chip.neuron.programmable]
        keys += ["trace_bits"] * bool(sides - {"synapse"}) + ["tag_bits"] * ("synapse" in sides)
        yield name, {key: getattr(getattr(chip, LAYER_KEYS[key]), key) for key in keys}


def _narrowed(profile: Profile, widths: Widths) -> Profile:
    layers = {name: profile.layers.get(name, {}) | own for name, own in widths.items()}
    for name, own in layers.items():
        neuron = profile.of(name).neuron
        if (bits := own.get("state_bits", neuron.state_bits)) < neuron.state_bits:
            own["input_shift"] = min(max(bits - _WHOLE_BITS, 0), neuron.input_shift)
    return profile.changed({"layers": layers})
