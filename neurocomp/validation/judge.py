"""The float network's own noise floor, and programs judged against it."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import get_args

import numpy as np

from neurocomp.backends.job import Job, Progress
from neurocomp.network import Network
from neurocomp.program import Program
from neurocomp.storage import sealed
from neurocomp.validation.bench import Batch, Bench, main_signal
from neurocomp.validation.measures import (
    Distance,
    Key,
    OfNoise,
    Recorded,
    drop_interval,
    in_time,
    norm_distance,
    share_interval,
)
from neurocomp.validation.tolerances import Tolerances
from neurocomp.validation.totals import Totals
from neurocomp.validation.variability import Variability, noisy_layers
from neurocomp.validation.verdict import Check, Comparison, LayerComparison, Parting, TaskComparison
from neurocomp.validation.windows import Window, measure_window

_KEPT_SUMS = 1 << 24  # of the float run, where many programs are judged
_WIDEST_NOISE_LIMIT = 0.3  # past this, noise that is 20% too strong would pass
_GRADED_PARTING = 0.05  # of a graded signal's peak
_CORNER = np.s_[:300, 0, :100]  # of the close-up, which is kept for the plots


def _with_weight_noise(network: Network, size: float, seed: int) -> Network:
    rng, connections = np.random.default_rng(seed), []

    def shaken(values: np.ndarray) -> np.ndarray:
        return np.asarray(values * (1 + size * rng.standard_normal(values.shape, np.float32)))

    for c in network.connections:
        weights = np.clip(shaken(c.weights), *c.rule.bounds) if c.rule else shaken(c.weights)
        bias = None if c.bias is None else sealed(shaken(c.bias), np.float32)
        connections.append(replace(c, weights=sealed(weights, np.float32), bias=bias))
    return replace(network, connections=tuple(connections))


class Judge:
    def __init__(self, bench: Bench, tolerances: Tolerances) -> None:
        self.bench, self.tolerances = bench, tolerances
        self._float_runs = 0

    @cached_property
    def recorded(self) -> Recorded:
        return self.bench.close_up.record(self.bench.network)

    @cached_property
    def _variability(self) -> Variability:
        return Variability(self.bench.close_up, self.bench.network)

    @cached_property
    def floors(self) -> dict[Hashable, float]:
        """The furthest that any seed of noise moves the float network from itself."""
        network, subset, close = self.bench.network, self.bench.subset, self.bench.close_up
        floors = defaultdict[Hashable, float](float)
        for seed in range(self.tolerances.noise_seeds):
            other = _with_weight_noise(network, self.tolerances.noise, seed)
            # Noise of its own is drawn anew too, so that only its distribution counts.
            offset = 2 * (seed + 1) * bool(noisy_layers(network))
            pairs = zip(
                subset.batches(network), subset.reseeded(offset).batches(other), strict=True
            )
            totals = Totals(subset, (network, other), pairs)
            again = close.reseeded(offset)
            distances = totals.distances | in_time(network, self.recorded, again.record(other))
            distances |= self._variability.distances(Variability(again, other))
            found: dict[Hashable, float] = {key: d.value for key, d in distances.items()}
            for name, trajectory in totals.learning.items():
                found |= {(name, key): value for key, value in trajectory.distances.items()}
            # Of few samples, only what is surely there counts.
            found["predictions"] = share_interval(subset.samples - totals.agreed, subset.samples)[0]
            lost, gained = totals.right[True, False], totals.right[False, True]
            found["accuracy"] = drop_interval(lost, gained, subset.samples)[0]
            floors.update({key: max(floors[key], value) for key, value in found.items()})
        return floors

    def limit(self, key: Key, distance: Distance) -> float:
        limits = self.tolerances
        least = limits.learning_activity if self.bench.learn else limits.activity
        least = {"spike timing": limits.timing, "voltages": limits.voltage}.get(key.measure, least)
        least = limits.variability if key.measure in get_args(OfNoise) else least
        return limits.limit(least, self.floors[key], distance.events)

    @cached_property
    def _kept(self) -> list[Batch]:
        return list(self.bench.batches(self.bench.network))

    def _exact(self) -> Iterable[Batch]:
        """The float run. It is kept once a second program needs it, if it is small."""
        bench = self.bench
        self._float_runs += 1
        sums = bench.samples * sum(bench.network.sizes[name] for name, _ in bench.signals)
        is_kept = self._float_runs > 1 and sums <= _KEPT_SUMS
        return self._kept if is_kept else bench.batches(bench.network)

    def compare(self, program: Program, progress: Progress = Job.progress) -> Comparison:
        bench, network = self.bench, self.bench.network
        pairs = zip(self._exact(), bench.batches(program, progress), strict=True)
        totals, fixed = Totals(bench, (network, program), pairs), bench.close_up.record(program)
        distances = totals.distances | in_time(network, self.recorded, fixed)
        task = None if bench.labels is None else TaskComparison.of(totals.right, totals.agreed)
        windows = {name: w for name in totals.learning if (w := measure_window(program, name))}
        found = [
            *(self._task_checks(task) if task else ()),
            *self._layer_checks(distances),
            *self._noise_checks(program),
            *self._learning_checks(totals, windows),
        ]
        return Comparison(
            program,
            bench.steps,
            bench.samples,
            tuple(check for check in found if isinstance(check, Check)),
            tuple(gap for gap in found if isinstance(gap, str)),
            tuple(self._layers(totals, fixed)),
            tuple(totals.learning.values()),
            windows,
            task,
            dict(totals.overflows),
            next(d.value for key, d in distances.items() if key[:2] == bench.output),
            totals.learned,
            self._parting(fixed),
        )

    def _parting(self, fixed: Recorded) -> Parting | None:
        close, earliest = self.bench.close_up, list[Parting]()
        assert close.numbers is not None
        for name, signal in map(main_signal, close.network.populations):
            exact, own = self.recorded[name, signal], fixed[name, signal]
            differs = np.abs(exact - own) > _GRADED_PARTING * np.abs(exact).max()
            if differs.any():
                step, sample, neuron = place = np.unravel_index(differs.argmax(), differs.shape)
                where = name, int(neuron), int(step), int(close.numbers[sample])
                earliest.append(Parting(*where, signal, float(exact[place]), float(own[place])))
        # Samples that learn come one after another.
        return min(earliest, key=lambda p: (p.sample * close.learn, p.step), default=None)

    def _task_checks(self, task: TaskComparison) -> Iterator[Check | str]:
        limits, samples, name = self.tolerances, self.bench.samples, self.bench.output[0]
        if samples < limits.fewest_samples:
            yield f"too few samples to judge accuracy: {samples}, of {limits.fewest_samples} needed"
        floor = self.floors["accuracy"]
        check = Check(name, "accuracy", task.drop, limits.limit(limits.accuracy_drop, floor), floor)
        if check.passed or task.drop_interval[0] > 0:
            yield check
        else:
            yield f"accuracy drops by {task.drop:.1%}, which in {samples:,} samples may be chance"
        if limits.layers:
            floor = self.floors["predictions"]
            limit = limits.limit(limits.disagreement, floor, samples)
            yield Check(name, "predictions", 1 - task.agreement, limit, floor)

    def _layer_checks(self, distances: dict[Key, Distance]) -> Iterator[Check | str]:
        bench, limits = self.bench, self.tolerances
        order = [population.name for population in bench.network.populations]
        for key, distance in sorted(distances.items(), key=lambda item: order.index(item[0].layer)):
            is_sum = key.measure in ("spike counts", "means")
            is_result = is_sum and key[:2] == bench.output
            if is_result and distance.events < max(limits.fewest_spikes, 1):
                few = f"too little to compare, with {distance.events:.0f} spikes or values"
                yield f"{key.layer}: {few if distance.events else 'silent in both arithmetics'}"
            # Weights that are rounded at random soon move every spike in time.
            is_judged = limits.layers and (is_sum or key.measure == "rates" or not bench.learn)
            if distance.magnitude and (is_judged or (is_result and bench.labels is None)):
                yield self._check(key, distance, key.signal in ("spikes", "voltage"))

    def _noise_checks(self, program: Program) -> Iterator[Check | str]:
        distances = self._variability.distances(Variability(self.bench.close_up, program))
        judged = [k for k in distances if self.tolerances.layers or k[:2] == self.bench.output]
        checks = [self._check(key, distances[key], key.signal == "spikes") for key in judged]
        yield from checks
        widest = max(_WIDEST_NOISE_LIMIT, 2 * self.tolerances.variability)
        if checks and min(check.limit for check in checks) > widest:
            yield "too few steps or samples to compare its noise by distribution"

    def _check(self, key: Key, distance: Distance, is_usual: bool) -> Check:
        subject = key.layer if is_usual else f"{key.layer}.{key.signal}"
        return Check(
            subject, key.measure, distance.value, self.limit(key, distance), self.floors[key]
        )

    def _learning_checks(self, totals: Totals, windows: dict[str, Window]) -> Iterator[Check | str]:
        limits = self.tolerances
        for name, trajectory in totals.learning.items():
            if not trajectory.has_moved:
                yield f"{name}: no weight moved in either arithmetic"
                continue
            for measure, value in trajectory.distances.items():
                floor = self.floors[name, measure]
                yield Check(name, measure, value, limits.limit(limits.weight_change, floor), floor)
            if window := windows.get(name):
                distance = norm_distance(window.float_changes, window.fixed_changes)
                yield Check(name, "STDP windows", distance, limits.window)

    def _layers(self, totals: Totals, fixed: Recorded) -> Iterator[LayerComparison]:
        for population in self.bench.network.populations:
            name, is_spiking = population.name, population.neuron.is_spiking
            main, voltage = ("spikes", "voltage") if is_spiking else ("membrane", "membrane")
            rasters, voltages = (
                np.stack([run[name, signal][_CORNER] for run in (self.recorded, fixed)])
                for signal in (main, voltage)
            )
            rates = totals.means[name, main]
            yield LayerComparison(name, rates, rasters != 0 if is_spiking else None, voltages)
