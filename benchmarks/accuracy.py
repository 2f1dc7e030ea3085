"""MNIST accuracy in float and on the chips, beside naive max-abs rounding of the weights.

Trained weights are kept in --cache, so a second run repeats only the compiler's part.
"""

import argparse
import copy
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import snntorch as snn
import torch
from rich.console import Console
from rich.table import Table
from snntorch import utils
from torch import nn

import neurocomp as nc

FOUR_BITS = Path(__file__).parents[1] / "examples" / "four_bits.toml"
BATCH, STEPS, CALIBRATION_SAMPLES = 128, 16, 256
Data = tuple[torch.Tensor, torch.Tensor]


class Classifier(nn.Module):
    """Returns the last layer's spikes. Every neuron has snntorch's default reset."""

    def __init__(self, first: nn.Module, *rest: nn.Module, by_rows: bool = False) -> None:
        super().__init__()
        self.first, self.rest, self.by_rows = first, nn.Sequential(*rest), by_rows

    def sequence(self, images: torch.Tensor) -> torch.Tensor:
        return images[:, 0].transpose(0, 1) if self.by_rows else images.expand(STEPS, *images.shape)

    def argument(self, images: torch.Tensor) -> torch.Tensor:
        return self.sequence(images) if self.by_rows else images

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        utils.reset(self.rest)
        currents = map(self.first, x) if self.by_rows else [self.first(x)] * STEPS
        return torch.stack([self.rest(current) for current in currents])


def leaky() -> nn.Module:
    return snn.Leaky(0.9, init_hidden=True)


def mlp() -> Classifier:
    first = nn.Sequential(nn.Flatten(), nn.Linear(784, 256))
    return Classifier(first, leaky(), nn.Linear(256, 10), leaky())


def convolutional() -> Classifier:
    layers = leaky(), nn.Conv2d(8, 16, 5, 2), leaky(), nn.Flatten(), nn.Linear(256, 10), leaky()
    return Classifier(nn.Conv2d(1, 8, 5, 2), *layers)


def recurrent() -> Classifier:
    """It sees one row of the image in each step."""
    hidden = snn.RLeaky(0.9, linear_features=128, init_hidden=True)
    return Classifier(nn.Linear(28, 128), hidden, nn.Linear(128, 10), leaky(), by_rows=True)


MODELS = {"mlp": (mlp, 4), "convolutional": (convolutional, 2), "recurrent": (recurrent, 4)}


def mnist(folder: Path, part: str) -> Data:
    images = nc.data.read_array(folder / f"{part}-images-idx3-ubyte.gz")
    labels = nc.data.read_labels(folder / f"{part}-labels-idx1-ubyte.gz")
    return torch.tensor(images).reshape(-1, 1, 28, 28) / 255, torch.tensor(labels).long()


def train(model: Classifier, data: Data, epochs: int, rate: float) -> None:
    batches = [b for _ in range(epochs) for b in torch.randperm(len(data[0])).split(BATCH)]
    optimiser = torch.optim.Adam(model.parameters(), rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, len(batches))
    for batch in batches:
        counts = model(model.argument(data[0][batch])).sum(0)
        optimiser.zero_grad()
        nn.functional.cross_entropy(counts / 2, data[1][batch]).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()


def accuracy(spikes: Callable[[torch.Tensor], object], data: Data) -> float:
    with torch.no_grad():
        counts = np.concatenate([np.sum(np.asarray(spikes(x)), 0) for x in data[0].split(1000)])
    return float(100 * np.mean(counts.argmax(1) == data[1].numpy()))


def in_torch(model: Classifier, data: Data) -> float:
    return accuracy(lambda x: model(model.argument(x)), data)


def naive(build: Callable[[], Classifier], model: Classifier, bits: int, zero: bool) -> Classifier:
    """One scale for each weight matrix. Neurons stay in float, which flatters it.

    `zero` gives them the only reset that Lava's LIF has.
    """
    rounded = build()
    rounded.load_state_dict(copy.deepcopy(model.state_dict()))
    for module in rounded.modules():
        if isinstance(module, nn.Linear | nn.Conv2d):
            step = module.weight.abs().max() / (2 ** (bits - 1) - 1)
            module.weight.data = ((module.weight / step).round() * step).detach()
        if zero and isinstance(module, snn.Leaky):
            module.reset_mechanism = "zero"
            module.state_function, module.reset_delay = module._base_zero, True
    return rounded


def trained(name: str, seed: int, data: Data, cache: Path) -> Classifier:
    torch.manual_seed(seed)
    (build, epochs), path = MODELS[name], cache / f"{name}-{seed}.pt"
    model = build()
    if not path.exists():
        train(model, data, epochs, 3e-3)
        torch.save(model.state_dict(), path)
    model.load_state_dict(torch.load(path, weights_only=True))
    return model


def scores(name: str, model: Classifier, data: Data, test: Data) -> Iterator[tuple[str, float]]:
    (build, epochs), typical = MODELS[name], data[0][:CALIBRATION_SAMPLES]
    example = model.argument(typical[:2])

    def on_chip(source: Classifier, profile: str | Path, stock: bool = False) -> float:
        program = nc.compile(nc.from_snntorch(source, example), profile, model.sequence(typical))
        assert program.stock or not stock
        return accuracy(lambda x: nc.run(program, model.sequence(x)).output, test)

    yield "float", in_torch(model, test)
    yield "8 bits, naive", in_torch(naive(build, model, 8, False), test)
    yield "loihi2", on_chip(model, "loihi2")
    if name == "mlp":
        yield "stock, naive", in_torch(naive(build, model, 8, True), test)
        yield "loihi2-stock", on_chip(model, "loihi2-stock", stock=True)
        yield "loihi1", on_chip(model, "loihi1", stock=True)
    yield "4 bits, naive", in_torch(naive(build, model, 4, False), test)
    yield "4 bits", on_chip(model, FOUR_BITS)
    adapted = nc.adapt(model, FOUR_BITS, example, input_range=(0, 1))
    train(adapted, data, epochs // 2, 1e-3)
    score = on_chip(adapted, FOUR_BITS)
    assert score == in_torch(adapted, test)
    yield "4 bits, adapted", score
    train(model, data, epochs // 2, 1e-3)
    yield "float, trained as long", in_torch(model, test)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path, help="the folder with MNIST's four .gz files")
    parser.add_argument("--cache", type=Path, default=Path("build/accuracy"))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    data, test = mnist(options.mnist, "train"), mnist(options.mnist, "t10k")
    table = Table("model", "arithmetic", "accuracy", "points lost, mean", "by seed", box=None)
    for name in options.models:
        results = defaultdict(list)
        for seed in options.seeds:
            model = trained(name, seed, data, options.cache)
            torch.manual_seed(seed)
            for label, score in scores(name, model, data, test):
                results[label].append(score)
                print(f"{name}, seed {seed}, {label}: {score:.2f}", flush=True)
        for label, values in results.items():
            lost = np.subtract(results["float"], values)
            means = (f"{statistics.mean(figures):.2f}" for figures in (values, lost))
            table.add_row(name, label, *means, " ".join(f"{loss:.2f}" for loss in lost))
    Console().print(table)


if __name__ == "__main__":
    main()
