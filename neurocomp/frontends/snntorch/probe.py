"""The proof that an imported network computes what the model does.

Each step of each layer is computed from the real model's own spikes and previous state. So a
float32 tie at the threshold cannot spread, and everything else has to agree.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from neurocomp.errors import UnsupportedError
from neurocomp.expr import Expr
from neurocomp.expr.evaluate import evaluate
from neurocomp.frontends.snntorch.calls import Series
from neurocomp.frontends.snntorch.driver import Layout
from neurocomp.frontends.snntorch.outputs import Reading
from neurocomp.network import Network, Population
from neurocomp.neurons import WINNER

# Of the largest value that went into a layer: float32 rounding, with room to spare.
_TOLERANCE = 2e-5
_ADVICE = (
    "Look for something that differs from step to step or between samples, for random numbers, "
    "or for a hook or a subclass that changes a neuron."
)
_RECOVER: dict[str, Any] = {".sum(0)": np.sum, ".mean(0)": np.mean, ".max(0)": np.max}


def probe_input(layout: Layout) -> dict[str, np.ndarray]:
    """[T, B, size]: all values differ, so that no shuffle goes unseen, and have both signs."""
    rng, lead = np.random.default_rng(0), (layout.distinct_steps, layout.samples)
    return {
        name: 3 * rng.random((*lead, math.prod(shape)), np.float32) - 1
        for name, shape in layout.shapes.items()
    }


def recorded(series: Series, signal: str, step: int, layout: Layout) -> np.ndarray:
    """What the real neurons held in a step, [B, size]."""
    first = series.calls[0]
    values = first.values[signal][step] if first.steps else series.calls[step].values[signal]
    return values.reshape(layout.samples, -1)


class Probe:
    def __init__(
        self,
        network: Network,
        layout: Layout,
        x: Mapping[str, np.ndarray],
        series: list[Series],
        spike_sizes: Mapping[str, np.ndarray],
    ) -> None:
        self.network, self.layout, self.x, self.spike_sizes = network, layout, x, spike_sizes
        self.series = {each.name: each for each in series}
        self._relayed: dict[tuple[str, str, int], np.ndarray] = {}
        self._tolerances: dict[str, float] = {}

    def check(self, populations: Mapping[str, Population], readings: list[Reading]) -> None:
        """`populations` has the model's own, with the thresholds that it ran with."""
        for step in range(self.layout.steps):
            for population in self.network.populations:
                self._check_step(populations.get(population.name, population), step)
        for output, reading in zip(self.network.outputs, readings, strict=True):
            steps = range(self.layout.steps)
            ours = np.stack([self._sent(output.population, output.signal, t) for t in steps])
            if reading.recovered_by:
                ours = _RECOVER.get(reading.recovered_by, lambda v, axis: v[-1])(ours, axis=0)
            tolerance = self._tolerances[output.population] * self.layout.steps
            if not np.allclose(ours, reading.values, rtol=_TOLERANCE, atol=min(tolerance, 0.5)):
                raise UnsupportedError(
                    f"the output {output.name} differs on a probe input. {_ADVICE}"
                )

    def _sent(self, name: str, signal: str, step: int) -> np.ndarray:
        if step < 0:
            return np.zeros((self.layout.samples, self.network.sizes[name]), np.float32)
        if name in self.x:
            values: np.ndarray = self.x[name][step % len(self.x[name])]
            return values
        if name not in self.series:
            return self._relayed[name, signal, step]
        values = recorded(self.series[name], signal, step, self.layout)
        return (values != 0).astype(np.float32) if signal == "spikes" else values

    def _check_step(self, population: Population, step: int) -> None:
        name, neuron, network = population.name, population.neuron, self.network
        parts = [network.bias(name)] + [
            c.wiring.apply(c.weights, self._sent(c.source, c.signal, step - c.delay))
            for c in network.into(name)
        ]
        current = np.reshape(sum(parts), (self.layout.samples, -1, population.size)).max(axis=1)
        values: dict[Expr, Any] = {
            p: population.parameters[p.name] for p in neuron.parameter_symbols
        }
        values[neuron.input] = current
        signals = {s: "membrane" if s.symbol.name == "v" else s.symbol.name for s in neuron.states}
        before = step - 1 if name in self.series else -1  # a relay has no memory
        states = {s.symbol: self._sent(name, signal, before) for s, signal in signals.items()}
        values |= states
        largest = max(np.abs(part).max() for part in (*parts, *states.values()))
        largest *= max(population.parameters.get("gain", np.ones(1)).max(), 1)
        tolerance = _TOLERANCE * float(largest)
        self._tolerances[name] = max(self._tolerances.get(name, 0), tolerance)
        if name not in self.series:
            for signal, value in (("spikes", neuron.spike), ("membrane", neuron.membrane)):
                self._relayed[name, signal, step] = np.full_like(current, evaluate(value, values))
            return

        # At a tie the model's decision stands, and the state must follow from it.
        spikes = recorded(self.series[name], "spikes", step, self.layout)
        crossing = neuron.spike if neuron.contest is None else neuron.spike.args[0]
        charged, threshold = (evaluate(side, values) for side in crossing.args)
        is_tie = np.abs(charged - threshold) <= tolerance
        values[crossing] = np.where(is_tie, spikes != 0, charged > threshold)
        if neuron.contest is not None:
            contest = evaluate(neuron.contest, values) + 2 * tolerance * (spikes != 0)
            values[WINNER] = np.arange(population.size) == contest.argmax(axis=1, keepdims=True)

        expected = {signal: evaluate(state.update, values) for state, signal in signals.items()}
        expected["spikes"] = evaluate(neuron.spike, values) * self.spike_sizes[name]
        for signal, ours in expected.items():
            real = recorded(self.series[name], signal, step, self.layout)
            wrong = ~np.isclose(ours, real, _TOLERANCE, 0 if signal == "spikes" else tolerance)
            if wrong.any():
                at = tuple(np.argwhere(wrong)[0])
                raise UnsupportedError(
                    f"{name}: the imported network differs from the model on a probe input. At "
                    f"step {step}, neuron {at[1]} has {signal} {real[at]:.6g} in the model, but "
                    f"{np.broadcast_to(ours, real.shape)[at]:.6g} as imported. {_ADVICE}"
                )
