"""What a run is asked to keep, and what it gives back in the model's own units."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from neurocomp.backends.job import Recording, Signal
from neurocomp.errors import NeurocompWarning, require, require_integer, unknown
from neurocomp.memory import free_memory
from neurocomp.network import Learned, Network
from neurocomp.program import Program, network_of
from neurocomp.rules.engine import EngineRule


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Arrays are [T, B, ...]; step t lines up with the input's step t."""

    outputs: dict[str, np.ndarray]
    spikes: dict[str, np.ndarray]
    voltages: dict[str, np.ndarray]
    overflows: dict[str, int]  # by layer or plastic connection
    # By recorded connection, its weights and its rule's variables: [T // every, B, ...].
    snapshots: dict[str, np.ndarray]
    traces: dict[str, dict[str, np.ndarray]]
    _before: Network | Program
    _learned: Learned = field(default_factory=Learned)

    @property
    def output(self) -> np.ndarray:
        return next(iter(self.outputs.values()))

    @cached_property
    def model(self) -> Any:
        """The network or program that ran, with what it has learned."""
        return with_learned(self._before, self._learned)

    @cached_property
    def weights(self) -> dict[str, np.ndarray]:
        """Each connection's weights after the run, in the model's units and layout."""
        return weights_of(self.model)

    def __repr__(self) -> str:
        return f"Result({', '.join(f'{k}: {list(v.shape)}' for k, v in self.outputs.items())})"


def with_learned(model: Network | Program, learned: Learned) -> Network | Program:
    return model.with_learned(learned) if learned.weights or learned.states else model


def weights_of(model: Network | Program) -> dict[str, np.ndarray]:
    if isinstance(model, Program):
        return {
            c.name: model.weights(c.name)
            for c in model.network.connections
            if c.delay or not model.is_imported
        }
    return {c.name: c.weights.copy() for c in model.connections}


class Selection:
    """The outputs, and what `record` names."""

    def __init__(
        self, model: Network | Program, record: Iterable[str], every: int | None, learn: bool
    ) -> None:
        self.model, self.network = model, network_of(model)
        layers = [population.name for population in self.network.populations]
        plastic = [c.name for c in self.network.connections if c.rule]
        names = [record] if isinstance(record, str) else list(record or ())
        for name in names:
            if name not in layers + plastic:
                raise unknown("layer or plastic connection", name, layers + plastic)
        self.layers = [name for name in names if name in layers]
        self.watched = tuple(name for name in names if name in plastic)
        require(learn or not self.watched, "a connection can be recorded only while it learns")
        require(
            (every is None) != bool(self.watched),
            "every= says after how many steps the connections in record= are recorded; give both",
        )
        self.every = 1 if every is None else every
        require_integer("every", self.every, 1)
        signals = [(output.population, output.signal) for output in self.network.outputs]
        signals += [(n, signal) for n in self.layers for signal in (self._sent(n), "voltage")]
        self.signals: tuple[Signal, ...] = tuple(dict.fromkeys(signals))

    def require_room(self, steps: int, samples: int, summed: bool, raw_steps: int = 0) -> None:
        """Before the run, since memory is only claimed as it fills. A back end may hold
        `raw_steps` of each signal besides the result."""
        is_fixed, kept = isinstance(self.model, Program), 3 if summed else steps  # a sum is float64
        values = (kept + raw_steps) * sum(self.network.sizes[name] for name, _ in self.signals)
        for c in self.network.connections:
            if c.rule and c.name in self.watched:
                shapes = [self.network.variable_shape(c, trace.side) for trace in c.rule.traces]
                snapshot = c.weights.size + sum(map(math.prod, shapes))
                # Integers are still there while they are turned into the model's units.
                values += steps // self.every * snapshot * (1 + is_fixed)
        size = 4 * samples * values
        way_out = "Record less" if summed or raw_steps else "Use summed=True, record less"
        require(
            size <= (room := free_memory(size)),
            f"what this run keeps needs {size / 2**30:,.1f} GiB, and there are "
            f"{room / 2**30:,.1f}. {way_out}, or run less at a time.",
        )

    def _sent(self, layer: str) -> str:
        """Some of Lava's processes send spikes that have a value."""
        if not isinstance(self.model, Program) or not self.model.is_imported:
            return "spikes"
        return "spikes" if self.model.layer(layer).neuron.payload is None else "membrane"

    def in_model_units(self, signal: Signal, values: np.ndarray) -> np.ndarray:
        if isinstance(self.model, Program) and signal[1] != "spikes" and values.dtype != np.float32:
            values = np.multiply(values, self.model.signal_unit(*signal), dtype=np.float32)
        return np.ascontiguousarray(values, np.float32)

    def keep(
        self, whole: Recording, signal: Signal, part: np.ndarray, axis: int, at: int, length: int
    ) -> None:
        """Put a stretch of steps or samples in its place, so that no signal is held twice."""
        part, count = self.in_model_units(signal, part), part.shape[axis]
        if count == length:
            whole.signals[signal] = part
            return
        if not at:
            shape = *part.shape[:axis], length, *part.shape[axis + 1 :]
            whole.signals[signal] = np.zeros(shape, np.float32)
        whole.signals[signal].swapaxes(0, axis)[at : at + count] = part.swapaxes(0, axis)

    def result(self, recording: Recording, model: Network | Program) -> Result:
        network = self.network

        def read(name: str, signal: str, shape: tuple[int, ...]) -> np.ndarray:
            values = self.in_model_units((name, signal), recording.signals[name, signal])
            return values.reshape(*values.shape[:2], *shape)

        warn_of_overflows(recording.overflows, stacklevel=4)
        traces = {
            name: self._snapshots(name, values) for name, values in recording.snapshots.items()
        }
        return Result(
            {
                o.name: read(o.population, o.signal, network.output_shape(o))
                for o in network.outputs
            },
            {name: read(name, self._sent(name), network.shape(name)) for name in self.layers},
            {name: read(name, "voltage", network.shape(name)) for name in self.layers},
            recording.overflows,
            {name: values.pop("w") for name, values in traces.items()},
            traces,
            model,
            recording.learned,
        )

    def _snapshots(self, name: str, values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        if not isinstance(program := self.model, Program):
            return values
        rule = next(s.rule for s in program.synapses if s.connection == name and s.rule)
        if not isinstance(rule, EngineRule):
            sources = {key: (key, step) for key, step in rule.steps.items()}
        else:
            sources = {t.stands_for or t.name: (t.name, t.step) for t in rule.traces if t.tau}
        traces = {
            key: (values[own] * step).astype(np.float32) for key, (own, step) in sources.items()
        }
        return traces | {"w": program.weights(name, values["w"])}


def warn_of_overflows(overflows: Mapping[str, int], stacklevel: int) -> bool:
    if overflows:
        warnings.warn(describe_overflows(overflows), NeurocompWarning, stacklevel=stacklevel)
    return bool(overflows)


def describe_overflows(overflows: Mapping[str, int]) -> str:
    counts = ", ".join(f"{name} {count:,} times" for name, count in overflows.items())
    return (
        f"values left the range that the program was compiled for: {counts}. "
        "Compile with calibration data that is like this input."
    )
