"""scikit-learn's digits through the whole pipeline. Usage: python examples/digits.py [FOLDER]"""

import sys
from pathlib import Path

import numpy as np
import snntorch as snn
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

import neurocomp as nc

STEPS = 60
BOUND = 0.5  # on the first layer's weights
LAVA_SAMPLES = 12  # Lava is slow


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fc1, self.lif1 = nn.Linear(64, 96), snn.Leaky(beta=0.9, reset_mechanism="zero")
        self.fc2, self.lif2 = nn.Linear(96, 10), snn.Leaky(beta=0.9)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        mem1, mem2 = self.lif1.reset_mem(), self.lif2.reset_mem()
        output = []
        for step in x:
            hidden, mem1 = self.lif1(self.fc1(step), mem1)
            spikes, mem2 = self.lif2(self.fc2(hidden), mem2)
            output.append(spikes)
        return torch.stack(output)


def encode(images: np.ndarray) -> torch.Tensor:
    """[STEPS, samples, 64] spikes; the darkest pixel fires in every fourth step."""
    return torch.bernoulli(torch.tensor(images / 64, dtype=torch.float32).expand(STEPS, -1, -1))


def train(images: np.ndarray, labels: np.ndarray) -> Net:
    model = Net()
    optimiser = torch.optim.Adam(model.parameters(), lr=4e-3)
    for _ in range(15):
        for batch in torch.randperm(len(images)).split(64):
            counts = model(encode(images[batch])).sum(0)
            optimiser.zero_grad()
            nn.functional.cross_entropy(counts / 2, torch.tensor(labels[batch])).backward()
            optimiser.step()
            model.fc1.weight.data.clamp_(-BOUND, BOUND)
    return model


def main(folder: Path) -> bool:
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    train_images, test_images, train_labels, test_labels = train_test_split(
        *load_digits(return_X_y=True), test_size=0.3, random_state=0
    )
    print("Training in snntorch", flush=True)
    model = train(train_images, train_labels)
    calibration, x = encode(train_images[:100]), encode(test_images)

    print("Attaching STDP, going through NIR and compiling for loihi2", flush=True)
    # Depression outweighs potentiation, so the rates do not run away.
    rule = nc.rules.stdp(
        a_plus=0.005, a_minus=0.005, tau_plus=5, tau_minus=10, bounds=(-BOUND, BOUND)
    )
    nc.attach(model.fc1, rule, post=model.lif1)
    nc.from_snntorch(model, calibration).write_nir(folder / "net.nir")
    program = nc.compile(nc.read_nir(folder / "net.nir"), "loihi2", calibration)
    program.save(folder / "net.ncp")
    np.save(folder / "input.npy", x.numpy())
    np.save(folder / "labels.npy", test_labels)

    identical = True
    few = x[:, :LAVA_SAMPLES]
    for learn in (False, True):
        print(f"{'Learning' if learn else 'Running'} on both back ends: ", end="", flush=True)
        cpu, lava = (
            nc.run(program, few, b, learn, record=["lif1", "lif2"]) for b in ("cpu", "lava")
        )
        same = all(
            np.array_equal(values, getattr(lava, kind)[name])
            for kind in ("spikes", "voltages", "weights")
            for name, values in getattr(cpu, kind).items()
        )
        print("bit-identical to Lava" if same else "THEY DIFFER")
        identical &= same

    inference = nc.validate(program, x, labels=test_labels)
    learning = nc.validate(program, few, learn=True)
    inference.write_html(folder / "report.html")
    learning.write_html(folder / "learning.html")
    print(f"\n{inference}\n\nWith learning:\n{learning}\n")
    print(f"Report: {(folder / 'report.html').resolve()}")
    print(f"Report on learning: {(folder / 'learning.html').resolve()}")
    return identical and inference.passed and learning.passed


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1] if len(sys.argv) > 1 else "build/demo")))
