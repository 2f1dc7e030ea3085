"""The proof that an imported network computes what the model does.

Each step of each layer is computed from the real model's own spikes and previous membrane.
So a float32 tie at the threshold cannot spread, and everything else has to agree.
"""

import numpy as np
import torch

from neurocomp.errors import UnsupportedError
from neurocomp.expr.evaluate import evaluate
from neurocomp.frontends.snntorch.driver import Layout, LayoutError, Returned
from neurocomp.frontends.snntorch.tracer import Tracer
from neurocomp.network import Network

# Of the sum of the magnitudes that went into a membrane: float32 rounding, with room to spare.
_TOLERANCE = 1e-5


def probe_input(layout: Layout, size: int) -> np.ndarray:
    """[T, B, size]: all values differ, so that no shuffle goes unseen, and have both signs."""
    steps = 1 if layout.style == "static" else layout.steps
    values = np.random.default_rng(0).uniform(-1, 2, (steps, layout.samples, size))
    return np.broadcast_to(values.astype(np.float32), (layout.steps, layout.samples, size)).copy()


def _flat(tensor: torch.Tensor) -> np.ndarray:
    return tensor.float().cpu().numpy().ravel()


def recorded(tracer: Tracer, name: str, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """A layer's real spikes and membranes, each [T, B, size]."""
    steps = tracer.steps[name]
    if (len(steps), steps[0][0].shape[:-1].numel()) != (layout.steps, layout.samples):
        raise LayoutError(f"{name}: does not run once for each step and sample of the input")
    spikes, membranes = (
        np.concatenate([_flat(tensor) for tensor in signal]).reshape(
            layout.steps, layout.samples, -1
        )
        for signal in zip(*steps, strict=True)
    )
    return spikes, membranes


def compare(
    network: Network, x: np.ndarray, layout: Layout, tracer: Tracer, returned: list[Returned]
) -> None:
    real = {p.name: recorded(tracer, p.name, layout) for p in network.populations}
    sources = {network.inputs[0].name: x} | {name: spikes for name, (spikes, _) in real.items()}
    for population in network.populations:
        name, neuron = population.name, population.neuron
        spikes, membranes = real[name]
        before = np.concatenate([np.zeros_like(membranes[:1]), membranes[:-1]])
        current = network.bias(name)
        magnitude = np.abs(current) + np.abs(before) + np.abs(population.parameters["threshold"])
        for c in network.into(name):
            current = current + sources[c.source] @ c.weights.T
            magnitude = magnitude + np.abs(sources[c.source]) @ np.abs(c.weights.T)

        values = {neuron.input: current, neuron.states[0].symbol: before}
        values |= {p: population.parameters[p.name] for p in neuron.parameter_symbols}
        charged, threshold = (evaluate(side, values) for side in neuron.spike.args)
        tolerance = _TOLERANCE * magnitude
        tie = np.abs(charged - threshold) <= tolerance
        # At a tie, the model's decision stands, and the membrane must follow from it.
        fired = np.where(tie, spikes > 0, charged > threshold)
        expected = evaluate(neuron.membrane, values | {neuron.spike: fired})
        wrong = (fired != spikes) | ~(np.abs(expected - membranes) <= tolerance)
        if wrong.any():
            step, _, index = at = tuple(np.argwhere(wrong)[0])
            raise UnsupportedError(
                f"{name}: the imported network differs from the model on a probe input. At step "
                f"{step}, neuron {index} has membrane {membranes[at]:.6g} and spike {spikes[at]:g} "
                f"in the model, but {expected[at]:.6g} and {fired[at]:d} as imported. Look for "
                "reordered values, a shift in time, a hook, or state that is reset every step "
                "or does not start at zero."
            )
    for output in returned:
        signal = real[output.origin.modules[0]][output.origin.kind == "membrane"]
        given = np.concatenate([_flat(piece) for piece in output.pieces])
        orders = signal, signal.transpose(1, 0, 2), signal.transpose(1, 2, 0)
        if not any(np.array_equal(given, order.ravel()) for order in orders):
            raise UnsupportedError(
                f"the model returns only part of {output.origin}, or reorders it. Return it for "
                "every step, and select from result.output instead."
            )
