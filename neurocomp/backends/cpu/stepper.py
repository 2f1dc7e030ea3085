"""A program advanced a few steps at a time, with every layer in the model's own step.

It computes the same integers as the chip does some steps later.
"""

from collections.abc import Mapping

import numpy as np

from neurocomp.backends.cpu.inputs import encode
from neurocomp.backends.cpu.lasting import Lasting
from neurocomp.backends.cpu.links import Sender
from neurocomp.backends.cpu.plan import Plan, new_plan
from neurocomp.backends.cpu.state import Block, Clock
from neurocomp.backends.cpu.threads import single_threaded_blas
from neurocomp.backends.cpu.tracks import Track
from neurocomp.backends.job import Job, Signal
from neurocomp.program import Program


def stepper_plan(program: Program) -> Plan:
    assert program.period == 1
    return new_plan(program, in_model_time=True)


class Stepper:
    def __init__(
        self, program: Program, plan: Plan, samples: int, signals: tuple[Signal, ...]
    ) -> None:
        self.program, self.plan, self.samples = program, plan, samples
        job = Job({}, signals)
        lasting = Lasting(program, plan, job, is_plastic=False)
        self._block = Block(plan, job, Clock(range(samples)), lasting)
        self._stages = {stage.name: stage for stage in plan.stages}
        self._past: dict[str, np.ndarray] = {}
        for stage in plan.stages:
            self._block.idle(stage, stage.lag)

    def carry_on_from(self, earlier: "Stepper") -> None:
        """Take over its state, also if the weights have changed, unless the scales have too."""
        ours, theirs = (
            (
                s.samples,
                s.program.network.scales,
                s.plan.history,
                [x.neuron for x in s.program.layers],
            )
            for s in (self, earlier)
        )
        if ours == theirs:
            self._past = earlier._past
            self._block.take_state(earlier._block)

    def advance(self, inputs: Mapping[str, np.ndarray]) -> dict[Signal, np.ndarray]:
        """From [T, B, size] inputs to the signals, in the model's units."""
        steps, tracks = len(next(iter(inputs.values()))), dict[Sender, Track]()
        longest = max(self.plan.history.values())
        known = {
            n: np.concatenate([self._past[n], v]) if self._past else v for n, v in inputs.items()
        }
        for (name, signal), history in self.plan.history.items():
            if name is None:
                tracks[name, signal] = Track(
                    np.ones((1, self.samples, 1), np.uint64), np.zeros(steps, int), 0
                )
            elif name in known:
                shown = known[name][max(len(known[name]) - history - steps, 0) :]
                values = encode(name, signal, shown, self.program.formats[name])
                rows = np.minimum(
                    np.arange(len(shown) - history - steps, len(shown)), len(values) - 1
                )
                tracks[name, signal] = Track(values, np.maximum(rows, -1), history)
        if longest:
            self._past = {name: values[-longest:].copy() for name, values in known.items()}
        with single_threaded_blas():  # its idle threads would spin against torch's
            recorded = self._block.advance(tracks, steps)

        signals = {}
        for name, signal in self._block.job.signals:
            stage, values = self._stages[name], recorded[name, signal]
            if signal == "spikes":
                signals[name, signal] = np.zeros(
                    (steps, self.samples, stage.population.size), np.float32
                )
                stage.write(values, signals[name, signal], 0, 0)
            else:
                unit = self.program.signal_unit(name, signal)
                signals[name, signal] = np.multiply(stage.by_neuron(values), unit, dtype=np.float32)
        return signals
