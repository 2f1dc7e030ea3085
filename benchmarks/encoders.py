"""The encoders, against snntorch's."""

import statistics
from functools import partial

import numpy as np
import snntorch as snn
import torch
from models import OPTIONS
from rich.console import Console
from rich.table import Table
from snntorch import spikegen
from timing import timed
from torch import nn

import neurocomp as nc

rng = np.random.default_rng(0)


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
        table.add_row(
            name, *(f"{1000 * statistics.median(timed(work, 5).seconds):.0f}" for work in works)
        )
    return table


if __name__ == "__main__":
    Console().print(encoders())
