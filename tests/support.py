"""Models and data that several test files use."""

import os
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import snntorch as snn
import torch
from torch import nn

import neurocomp as nc
from neurocomp.profile import Profile, load_profile

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

needs_data = pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="../shared/data is absent")
# Never skipped in CI, where a missing Lava must fail.
needs_lava = pytest.mark.skipif(
    not find_spec("lava") and not os.environ.get("CI"), reason="Lava is not installed"
)
# CI has 15 minutes, so the longer form of some tests is left to `make test-all`.
IS_THOROUGH = bool(os.environ.get("NEUROCOMP_THOROUGH"))
thorough = pytest.mark.skipif(not IS_THOROUGH, reason="slow; see make test-all")
BACKENDS = ["cpu", pytest.param("lava", marks=needs_lava)]


class Chain(nn.Module):
    """fc1, lif1, fc2, lif2, ... over a [T, B, size] sequence, as in snntorch's tutorials."""

    def __init__(self, sizes, neurons, bias=True, skip=False):
        super().__init__()
        self.layers = []
        for index, neuron in enumerate(neurons, 1):
            linear = nn.Linear(sizes[index - 1], sizes[index], bias=bias)
            self.add_module(f"fc{index}", linear)
            self.add_module(f"lif{index}", neuron)
            self.layers.append((linear, neuron))
        self.skip = nn.Linear(sizes[0], sizes[-1]) if skip else None

    def forward(self, x):
        return self.all_layers(x)[-1]

    def all_layers(self, x):
        """Each layer's spikes and membranes."""
        membranes = [neuron.reset_mem() for _, neuron in self.layers]
        history = [[] for _ in self.layers]
        for step in x:
            spikes = step
            for index, (linear, neuron) in enumerate(self.layers):
                current = linear(spikes)
                if self.skip and index == len(self.layers) - 1:
                    current = current + self.skip(step)
                spikes, membranes[index] = neuron(current, membranes[index])
                history[index].append((spikes, membranes[index]))
        return [tuple(map(torch.stack, zip(*layer, strict=True))) for layer in history]

    def network(self):
        return nc.from_snntorch(self, torch.zeros(12, 2, self.fc1.in_features))


def set_weights(linear, weights, bias=None):
    linear.weight.data = torch.tensor(np.asarray(weights), dtype=torch.float32)
    if bias is not None:
        linear.bias.data = torch.tensor(np.asarray(bias), dtype=torch.float32)


def one_layer(weights, bias=None, rule=None, beta=0.9, reset="zero", **options):
    weights = np.asarray(weights)
    neuron = snn.Leaky(beta, reset_mechanism=reset, **options)
    model = Chain(weights.shape[::-1], [neuron], bias=bias is not None)
    set_weights(model.fc1, weights, bias)
    if rule:
        nc.attach(model.fc1, rule, post=model.lif1)
    return model


BOUNDS = [(0.0, 0.5), (-0.4, 0.4), (-0.2, 0.6), (0.05, 0.4), (-0.3, 0.0), (-0.5, 0.3)]


def random_model(seed, plastic=False, largest=40):
    """One to three layers that fire, with every supported option drawn at random."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(3, largest, rng.integers(2, 5)).tolist()

    def parameter(low, high, size):
        per_neuron = rng.random() < 0.3
        return torch.tensor(rng.uniform(low, high, size if per_neuron else ()), dtype=torch.float32)

    neurons = [
        snn.Leaky(
            parameter(0.5, 0.98, size),
            parameter(0.5, 1.5, size),
            reset_mechanism=str(rng.choice(["zero", "subtract"])),
            reset_delay=bool(rng.integers(2)),
        )
        for size in sizes[1:]
    ]
    has_bias, skip = plastic or rng.random() < 0.7, len(sizes) > 2 and rng.random() < 0.3
    model = Chain(sizes, neurons, bias=has_bias, skip=skip)
    for linear in [m for m in model.modules() if isinstance(m, nn.Linear)]:
        shape = linear.weight.shape
        weights = rng.normal(0.5 / shape[1], 1.2 / np.sqrt(shape[1]), shape)
        bias = None if linear.bias is None else rng.normal(0.03, 0.08, shape[0])
        if plastic and linear is not model.skip and (linear is model.fc1 or rng.random() < 0.6):
            low, high = BOUNDS[(seed + shape[0] * (linear is not model.fc1)) % len(BOUNDS)]
            a_plus, a_minus = (high - low) * rng.uniform(0.004, 0.03, 2) * rng.choice([1, 1, -1])
            taus = rng.integers(3, 30, 2)
            nc.attach(linear, nc.rules.stdp(a_plus, a_minus, *taus, bounds=(low, high)))
            weights = rng.uniform(low, high, shape)
            bias = bias + 0.3 - 0.1 * min(low + high, 0) * shape[1]
        set_weights(linear, weights, bias)
    return model


def random_spikes(seed, steps, samples, size, rate=0.2):
    return (np.random.default_rng(seed).random((steps, samples, size)) < rate).astype(np.float32)


def changed(name="loihi2", **sections):
    """A built-in profile with other values for some keys."""
    values = load_profile(name).model_dump()
    return Profile(**values | {key: values[key] | sections[key] for key in sections})
