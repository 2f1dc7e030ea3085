"""The workloads that are snntorch models, each with its input."""

from collections.abc import Callable
from functools import partial

import numpy as np
import snntorch as snn
import torch
from torch import nn

RATE = 0.05  # each layer's threshold is set to give about this many spikes a neuron and step
OPTIONS = {"init_hidden": True, "surrogate_disable": True}

Case = tuple[nn.Sequential, np.ndarray]


def random(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).random(shape, np.float32)


def dense(
    size: int = 512, active: float = 0.064, samples: int = 1000, steps: int = 100, inputs: int = 784
) -> Case:
    """With a zero reset, which Lava has built in."""
    first, last = (snn.Leaky(0.9, reset_mechanism="zero", **OPTIONS) for _ in range(2))
    layers = nn.Linear(inputs, size, bias=False), first, nn.Linear(size, 10, bias=False), last
    return nn.Sequential(*layers), np.float32(random(steps, samples, inputs) < active)


def real(changes: bool) -> Case:
    values = random(100 if changes else 1, 500, 784)
    return dense(samples=1)[0], np.broadcast_to(values, (100, 500, 784))


def events() -> Case:
    """The network of snntorch's N-MNIST tutorial, on counts as sparse as that data."""
    layers = [nn.Conv2d(2, 12, 5), snn.Leaky(0.5, **OPTIONS), nn.MaxPool2d(2)]
    layers += [nn.Conv2d(12, 32, 5), snn.Leaky(0.5, **OPTIONS), nn.MaxPool2d(2), nn.Flatten()]
    model = nn.Sequential(*layers, nn.Linear(800, 10), snn.Leaky(0.5, **OPTIONS))
    return model, np.float32(np.random.default_rng(0).poisson(0.006, (100, 64, 2, 34, 34)))


def images() -> Case:
    """The network of its MNIST tutorial, which pools before the neurons, on static pixels."""
    layers = [nn.Conv2d(1, 12, 5), nn.MaxPool2d(2), snn.Leaky(0.5, **OPTIONS)]
    layers += [nn.Conv2d(12, 64, 5), nn.MaxPool2d(2), snn.Leaky(0.5, **OPTIONS), nn.Flatten()]
    model = nn.Sequential(*layers, nn.Linear(1024, 10), snn.Leaky(0.5, **OPTIONS))
    pixels = np.maximum(5 * random(128, 1, 28, 28) - 4, 0)
    return model, np.broadcast_to(pixels, (50, *pixels.shape))


def recurrent(inputs: int, size: int, samples: int) -> Case:
    hidden = snn.RSynaptic(0.6, 0.8, linear_features=size, **OPTIONS)
    layers = nn.Linear(inputs, size), hidden, nn.Linear(size, 7), snn.Synaptic(0.5, 0.7, **OPTIONS)
    return nn.Sequential(*layers), np.float32(random(256, samples, inputs) < 0.1)


MODELS: dict[str, Callable[[], Case]] = {
    "dense": dense,
    "dense, 0.1% active": partial(dense, active=0.001),
    "dense, 10% active": partial(dense, active=0.1),
    "dense, 50% active": partial(dense, active=0.5),
    "dense, 100 neurons": partial(dense, 100),
    "dense, 100,000 neurons": partial(dense, 100_000, samples=32, steps=50, inputs=200),
    "dense, batch 32, 1,000 steps": partial(dense, samples=32, steps=1000),
    "one sample": partial(dense, samples=1, steps=1000),
    "Runner.step": partial(dense, samples=1, steps=1000),
    "real, constant": partial(real, False),
    "real, changing": partial(real, True),
    "convolution on events": events,
    "convolution on images": images,
    "recurrent, 40": partial(recurrent, 12, 40, 1000),
    "recurrent, 1,000": partial(recurrent, 100, 1000, 128),
}


def build(name: str) -> Case:
    torch.manual_seed(0)
    model, x = MODELS[name]()
    for layer in model[-2:-1]:  # so that every output neuron can fire
        layer.weight.data += layer.weight.data.abs().mean() / 2
    return model, x


def in_snntorch(model: nn.Sequential, step: Callable, x: torch.Tensor) -> torch.Tensor:
    for layer in model:
        if isinstance(layer, snn.SpikingNeuron):
            layer.reset_mem()
    return torch.stack([step(each) for each in x])


@torch.no_grad()
def set_thresholds(model: nn.Sequential, x: np.ndarray) -> None:
    sample = torch.tensor(x[:40, :4])
    for index, layer in enumerate(model):
        if isinstance(layer, snn.SpikingNeuron):
            low, high = 1e-3, 1e3
            for _ in range(12):
                layer.threshold.fill_(middle := (low * high) ** 0.5)
                is_busy = in_snntorch(model, model[: index + 1], sample).mean() > RATE
                low, high = (middle, high) if is_busy else (low, middle)
