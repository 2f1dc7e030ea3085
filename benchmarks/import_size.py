"""Time and memory of importing ten million parameters: `import_size.py dense|convolutional`."""

import json
import sys
import time
from pathlib import Path

import snntorch as snn
import torch
from torch import nn

import neurocomp as nc


def leaky() -> snn.Leaky:
    return snn.Leaky(0.9, init_hidden=True)


def dense() -> tuple[nn.Module, torch.Tensor]:
    layers = nn.Linear(784, 2800), leaky(), nn.Linear(2800, 2800), leaky(), nn.Linear(2800, 10)
    return nn.Sequential(*layers, leaky()), torch.zeros(8, 784)


def convolutional() -> tuple[nn.Module, torch.Tensor]:
    """VGG-11 on CIFAR-sized images."""
    model, before = nn.Sequential(), 3
    for index, channels in enumerate([64, 128, 256, 256, 512, 512, 512, 512]):
        model.extend([nn.Conv2d(before, channels, 3, padding=1), nn.BatchNorm2d(channels), leaky()])
        model.extend([nn.MaxPool2d(2)] if index in (0, 1, 3, 5) else [])
        before = channels
    model.extend([nn.Flatten(), nn.Linear(2048, 384), leaky(), nn.Linear(384, 10), leaky()])
    return model.eval(), torch.zeros(8, 3, 32, 32)


def peak_bytes() -> int:
    """Linux only. `getrusage` would count the process that started this one too."""
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.split("VmHWM:")[1].split()[0])


if __name__ == "__main__":
    # Libraries load, and torch sets itself up, before anything is measured.
    nc.from_snntorch(nn.Sequential(nn.Conv2d(1, 1, 1), leaky()), torch.zeros(1, 1, 2, 2))
    model, example = {"dense": dense, "convolutional": convolutional}[sys.argv[1]]()
    before, start = peak_bytes(), time.perf_counter()
    network = nc.from_snntorch(model, example)
    figures = {"seconds": time.perf_counter() - start, "extra_bytes": peak_bytes() - before}
    print(json.dumps(figures | {"parameters": sum(p.numel() for p in model.parameters())}))
