"""The input of one validation, and the runs that are made on it."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from neurocomp.backends.job import Job, Progress, Signal
from neurocomp.cost import Cost, estimate
from neurocomp.data.arrays import as_labels, extent, network_inputs
from neurocomp.data.streams import Values, picked
from neurocomp.errors import NeurocompWarning
from neurocomp.network import Network, Population
from neurocomp.program import Program, period_of
from neurocomp.results import Selection, with_learned
from neurocomp.runtime import execute
from neurocomp.validation.measures import Recorded

_SUMS_PER_BATCH = 1 << 19
_STAGES = 16  # of learning, at which weights are compared
_SUBSET = 256  # samples, for the noise floor
_LEARNING_SHARE = 5  # learning amplifies differences as it goes, so its floor needs a longer run
# The close-up, which is recorded step by step.
_CLOSE_VALUES, _CLOSE_SAMPLES, _CLOSE_STEPS = 1 << 22, 64, (100, 4000)

Model = Network | Program


@dataclass
class Batch:
    """What a batch of samples gave."""

    samples: slice
    sums: dict[Signal, np.ndarray]  # over time, [samples, size]
    weights: dict[int, dict[str, np.ndarray]]  # of plastic connections, by the steps shown so far
    overflows: dict[str, int]
    model: Any  # with what it has learned


def main_signal(population: Population) -> Signal:
    return population.name, "spikes" if population.neuron.is_spiking else "membrane"


def close_signals(population: Population) -> list[Signal]:
    return [main_signal(population), *[(population.name, "voltage")] * population.neuron.is_spiking]


def plastic_weights(model: Model) -> dict[str, np.ndarray]:
    if isinstance(model, Network):
        return {c.name: c.weights for c in model.connections if c.rule}
    return {name: model.weights(name) for name in plastic_weights(model.network)}


@dataclass(frozen=True, eq=False)
class Bench:
    network: Network
    inputs: dict[str, Values]
    labels: np.ndarray | None
    learn: bool
    seed: int | None
    numbers: np.ndarray | None = None  # of its samples, if it is a part

    @classmethod
    def of(cls, network: Network, x: Any, labels: Any, learn: bool, seed: int | None) -> Bench:
        network.require_float("validation")
        learn = bool(learn) and network.learns
        inputs, classes = network_inputs(x, network, learn), network.outputs[0].population
        if labels is not None:
            labels = as_labels(labels, *extent(inputs), network.sizes[classes])
        return cls(network, inputs, labels, learn, seed)

    @property
    def steps(self) -> int:
        return extent(self.inputs)[0]

    @property
    def samples(self) -> int:
        return extent(self.inputs)[1]

    @cached_property
    def output(self) -> Signal:
        return self.network.outputs[0].population, self.network.outputs[0].signal

    @cached_property
    def signals(self) -> tuple[Signal, ...]:
        outputs = ((output.population, output.signal) for output in self.network.outputs)
        return tuple(dict.fromkeys([*map(main_signal, self.network.populations), *outputs]))

    def reseeded(self, offset: int) -> Bench:
        return replace(self, seed=(self.seed or 0) + offset)

    def _part(self, count: int) -> Bench:
        """Spread evenly, since samples may be sorted by class; but learning begins at the first."""
        count = min(count, self.samples)
        chosen = np.arange(count) * (count if self.learn else self.samples) // count
        inputs = {
            name: values[:, :count] if chosen[-1] < count else picked(values, chosen)
            for name, values in self.inputs.items()
        }
        labels = None if self.labels is None else self.labels[chosen]
        return replace(self, inputs=inputs, labels=labels, numbers=chosen)

    @cached_property
    def subset(self) -> Bench:
        return self._part(max(_SUBSET, self.samples // _LEARNING_SHARE * self.learn))

    @cached_property
    def close_up(self) -> Bench:
        rows = _CLOSE_VALUES // sum(self.network.sizes.values())
        steps = int(np.clip(rows, *_CLOSE_STEPS))
        part = self._part(int(np.clip(rows // min(steps, self.steps), 1, _CLOSE_SAMPLES)))
        return replace(part, inputs={k: np.asarray(v[:steps]) for k, v in part.inputs.items()})

    def record(self, model: Model, signals: Iterable[Signal] = ()) -> Recorded:
        """Step by step, and so only for a close-up. By default all that is compared."""
        own = [s for population in self.network.populations for s in close_signals(population)]
        job = Job(self.inputs, tuple(dict.fromkeys(signals or [*own, *self.signals])))
        recording = execute("cpu", model, replace(job, learn=self.learn, seed=self.seed))
        return _in_model_units(model, recording.signals)

    def cost(self, program: Program) -> Cost | None:
        """Estimated from the close-up."""
        if not (program.placement and program.profile.cost):
            return None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NeurocompWarning)  # a report lists the overflows
            return estimate(program, self.close_up.inputs, self.learn)

    def batches(self, model: Model, progress: Progress = Job.progress) -> Iterator[Batch]:
        """The same run as that of `nc.run`, in batches that bound the memory."""
        values = sum(self.network.sizes[name] for name, _ in self.signals)
        size = max(1, _SUMS_PER_BATCH // values)
        plastic = tuple(plastic_weights(self.network)) if self.learn else ()
        size = min(size, -(-self.samples // _STAGES)) if plastic else size
        every = max(1, self.steps * self.samples // _STAGES)
        watched = plastic if every < self.steps else ()
        latency = model.latency // period_of(model) if isinstance(model, Program) else 0
        for start in range(0, self.samples, size):
            batch = slice(start, start + size)
            job = Job(
                {name: values[:, batch] for name, values in self.inputs.items()},
                self.signals,
                self.learn,
                self.seed,
                progress=progress,
                first_sample=start,
                engine_steps=start * (self.steps + latency) * self.learn,
                summed=True,
                watched=watched,
                every=every,
            )
            recording = execute("cpu", model, job)
            model, weights = with_learned(model, recording.learned), dict[int, Any]()
            for name, arrays in recording.snapshots.items():
                for number, (own,) in enumerate(arrays["w"], 1):
                    own = model.weights(name, own) if isinstance(model, Program) else own
                    weights.setdefault(start * self.steps + number * every, {})[name] = own
            if plastic:
                weights[(start + job.samples) * self.steps] = plastic_weights(model)
            sums = {s: v[0] for s, v in _in_model_units(model, recording.signals).items()}
            yield Batch(batch, sums, weights, recording.overflows, model)


def _in_model_units(model: Model, signals: Mapping[Signal, np.ndarray]) -> Recorded:
    selection = Selection(model, (), None, False)
    return {signal: selection.in_model_units(signal, values) for signal, values in signals.items()}
