"""scikit-learn's 8x8 digits as spike rates, and a 64-64-10 snntorch network trained on them."""

import numpy as np
import snntorch as snn
import torch
from sklearn.datasets import load_digits
from snntorch import utils
from torch import nn

import neurocomp as nc

STEPS, TRAINING = 40, 1400

digits = load_digits()
order = np.random.default_rng(0).permutation(len(digits.target))
RATES, LABELS = digits.data[order].astype(np.float32) / 32, digits.target[order]


def build() -> tuple[nn.Module, torch.Tensor]:
    torch.manual_seed(0)
    model = nn.Sequential()
    for number, (inputs, neurons) in enumerate([(64, 64), (64, 10)], 1):
        model.add_module(f"fc{number}", nn.Linear(inputs, neurons))
        model.add_module(f"lif{number}", snn.Leaky(0.9, reset_mechanism="zero", init_hidden=True))
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-2)
    rates, labels = torch.tensor(RATES), torch.tensor(LABELS)
    for _ in range(8):
        for batch in torch.randperm(TRAINING).split(100):
            utils.reset(model)
            counts = sum(model(torch.bernoulli(rates[batch])) for _ in range(STEPS))
            optimiser.zero_grad()
            nn.functional.cross_entropy(counts / 3, labels[batch]).backward()
            optimiser.step()
    return model, torch.zeros(2, 64)


def calibration() -> nc.data.Stream:
    return nc.data.rate(RATES[:100], STEPS, seed=1)


def test_input() -> nc.data.Stream:
    return nc.data.rate(RATES[TRAINING:], STEPS, seed=2)


def test_labels() -> np.ndarray:
    return LABELS[TRAINING:]


def check(result: nc.Result) -> dict[str, float]:
    accuracy = np.mean(result.output.sum(axis=0).argmax(axis=1) == test_labels())
    return {"accuracy": accuracy, "passed": accuracy > 0.9}
