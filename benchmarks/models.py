"""Convolutional and recurrent models, and the encoders, against snntorch in the same process."""

import statistics
import sys
from collections.abc import Callable
from functools import partial

import numpy as np
import snntorch as snn
import torch
from rich.console import Console
from rich.table import Table
from snntorch import spikegen
from torch import nn
from workloads import timed

import neurocomp as nc

RATE = 0.05  # each layer's threshold is set to give about this many spikes a neuron and step
SPIKE_TOLERANCE = 0.05
OPTIONS = {"init_hidden": True, "surrogate_disable": True}
rng = np.random.default_rng(0)


def events() -> tuple[nn.Sequential, np.ndarray]:
    """The network of snntorch's N-MNIST tutorial, on counts as sparse as that data."""
    layers = [nn.Conv2d(2, 12, 5), snn.Leaky(0.5, **OPTIONS), nn.MaxPool2d(2)]
    layers += [nn.Conv2d(12, 32, 5), snn.Leaky(0.5, **OPTIONS), nn.MaxPool2d(2), nn.Flatten()]
    model = nn.Sequential(*layers, nn.Linear(800, 10), snn.Leaky(0.5, **OPTIONS))
    return model, rng.poisson(0.006, (100, 64, 2, 34, 34)).astype(np.float32)


def images() -> tuple[nn.Sequential, np.ndarray]:
    """The network of its MNIST tutorial, which pools before the neurons, on static pixels."""
    layers = [nn.Conv2d(1, 12, 5), nn.MaxPool2d(2), snn.Leaky(0.5, **OPTIONS)]
    layers += [nn.Conv2d(12, 64, 5), nn.MaxPool2d(2), snn.Leaky(0.5, **OPTIONS), nn.Flatten()]
    model = nn.Sequential(*layers, nn.Linear(1024, 10), snn.Leaky(0.5, **OPTIONS))
    pixels = rng.random((128, 1, 28, 28), np.float32) * (rng.random((128, 1, 28, 28)) < 0.2)
    return model, np.broadcast_to(pixels, (50, *pixels.shape))


def recurrent(inputs: int, size: int, samples: int) -> tuple[nn.Sequential, np.ndarray]:
    hidden = snn.RSynaptic(0.6, 0.8, linear_features=size, **OPTIONS)
    layers = nn.Linear(inputs, size), hidden, nn.Linear(size, 7), snn.Synaptic(0.5, 0.7, **OPTIONS)
    return nn.Sequential(*layers), np.float32(rng.random((256, samples, inputs)) < 0.1)


MODELS = {
    "convolution on events": events,
    "convolution on images": images,
    "recurrent, 40": partial(recurrent, 12, 40, 1000),
    "recurrent, 1,000": partial(recurrent, 100, 1000, 128),
}


def in_snntorch(model: nn.Sequential, step: Callable, x: torch.Tensor) -> torch.Tensor:
    for layer in model:
        if isinstance(layer, snn.SpikingNeuron):
            layer.reset_mem()
    return torch.stack([step(each) for each in x])


def set_thresholds(model: nn.Sequential, x: torch.Tensor) -> None:
    for index, layer in enumerate(model):
        if isinstance(layer, snn.SpikingNeuron):
            low, high = 1e-3, 1e2
            for _ in range(12):
                layer.threshold.fill_(middle := (low * high) ** 0.5)
                is_busy = in_snntorch(model, model[: index + 1], x[:40, :4]).mean() > RATE
                low, high = (middle, high) if is_busy else (low, middle)


def seconds(work: Callable, repeats: int) -> tuple[float, np.ndarray]:
    times, result = timed(work, repeats)
    return statistics.median(times), result


def compare(name: str, table: Table) -> bool:
    print(name, file=sys.stderr)
    torch.manual_seed(0)
    model, x = MODELS[name]()
    tensor = torch.tensor(x)
    set_thresholds(model, tensor)
    network = nc.from_snntorch(model, x[0])
    program = nc.compile(network, calibration=x[:, :16])
    peers = []
    torch.compiler.reset()  # or it would soon give up, and run eagerly
    for mode, step in (("eager", model), ("torch.compile", torch.compile(model, dynamic=False))):
        for size in (x.shape[1] // 4, x.shape[1]):
            parts = [part.contiguous() for part in tensor.split(size, dim=1)]
            work = partial(
                lambda s, ps: sum(in_snntorch(model, s, p).sum() for p in ps), step, parts
            )
            peers.append((*seconds(work, 3), f"{mode}, batch {size}"))
    best, spikes, setting = min(peers, key=lambda peer: peer[0])
    (fixed, result), (real, _) = (seconds(partial(nc.run, m, x), 9) for m in (program, network))
    rates = (f"{x.shape[0] * x.shape[1] / time:,.0f}" for time in (fixed, real, best))
    table.add_row(name, *rates, setting, f"{best / fixed:.1f}x", f"{best / real:.1f}x")
    return bool(abs(result.output.sum() / spikes - 1) <= SPIKE_TOLERANCE)


def encoders() -> Table:
    """Each with the 784-512-10 network's run on it, to show which is the slow part."""
    layers = nn.Linear(784, 512), snn.Leaky(0.9, **OPTIONS), nn.Linear(512, 10)
    network = nc.from_snntorch(
        nn.Sequential(*layers, snn.Leaky(0.9, **OPTIONS)), torch.zeros(1, 784)
    )
    program, pixels = nc.compile(network), 0.13 * rng.random((1000, 784), np.float32)
    movie = 0.15 * rng.random((100, 1000, 784), np.float32)
    table = Table("encoder", "spikegen", "run, ready spikes", "run, encoding", title="ms", box=None)
    for name, data, options in (
        ("rate", pixels, {"num_steps": 100}),
        ("latency", pixels, {"num_steps": 100, "normalize": True, "linear": True}),
        ("delta", movie, {}),
    ):
        ours = partial(getattr(nc.data, name), data, **options)
        works = [partial(getattr(spikegen, name), torch.tensor(data), **options)]
        works += [partial(nc.run, program, np.float32(ours())), lambda o=ours: nc.run(program, o())]
        table.add_row(name, *(f"{1000 * seconds(work, 5)[0]:.0f}" for work in works))
    return table


if __name__ == "__main__":
    columns = "model", "fixed point", "float", "snntorch", "its setting", "fixed lead", "float lead"
    results = Table(*columns, title="sample-steps a second", box=None)
    with torch.no_grad():
        fair = [compare(name, results) for name in MODELS]
    Console(width=120).print(results, encoders())
    if not all(fair):
        sys.exit("The sides did not do the same work: their spike counts differ.")
