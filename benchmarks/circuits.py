"""The workloads that Brian2 runs too, as plain numbers. Times are in steps."""

from dataclasses import dataclass

import numpy as np

# Pair STDP from 784 inputs to 400 neurons, with about 7 pre and 3 post spikes a step.
BETA, THRESHOLD, W_MAX, TAU = 0.9, 1.71, 0.04, 20
A_PLUS, A_MINUS = 0.01 * W_MAX, 0.0105 * W_MAX


def stdp() -> tuple[np.ndarray, np.ndarray]:
    """The weights, and the input."""
    rng = np.random.default_rng(0)
    weights = rng.uniform(0, W_MAX, (400, 784)).astype(np.float32)
    return weights, np.float32(rng.random((20_000, 1, 784), np.float32) < 0.009)


# Brette et al. 2007's CUBA network, in millivolts above the reset, with 80 inputs to each neuron.
# Both signs share one synaptic time constant here, and inhibition is doubled to keep its charge.
DRIVE, FIRING, W_E, W_I, FAN_IN = 11.0, 10.0, 1.62, -18.0, 80
RULES = {
    "triplet": {"a2_plus": 0.0, "a3_plus": 0.01, "a2_minus": 0.007, "a3_minus": 0.0002},
    "reward_modulated": {"rate": 0.01, "a_minus": 1.2, "tau_eligibility": 200.0},
    "inhibitory": {"rate": 0.2, "target": 0.005},
}


@dataclass(frozen=True)
class Recurrent:
    size: int
    steps: int
    dt: float  # in ms; the rules' constants are for 1
    rule: str | None = None

    @property
    def decays(self) -> tuple[float, float]:
        """Of the current and the voltage."""
        return float(np.exp(-self.dt / 5)), float(np.exp(-self.dt / 20))

    @property
    def pause(self) -> int:
        return round(5 / self.dt)

    @property
    def plastic(self) -> str | None:
        return self.rule and ("i" if self.rule == "inhibitory" else "e")

    @property
    def bounds(self) -> tuple[float, float]:
        return (2 * W_I, 0.0) if self.plastic == "i" else (0.0, 2 * W_E)

    def synapses(self) -> dict[str, tuple[np.ndarray, np.ndarray, float]]:
        """By sign: the targets, the sources, and their weight."""
        rng = np.random.default_rng(0)
        pairs = np.unique(rng.integers(self.size**2, size=self.size * FAN_IN))
        sources, targets = np.divmod(pairs, self.size)
        is_e = sources < 0.8 * self.size
        return {
            "e": (targets[is_e], sources[is_e], W_E),
            "i": (targets[~is_e], sources[~is_e], W_I),
        }

    def kicks(self) -> np.ndarray:
        """The current of the first step, which spreads the neurons' phases."""
        return np.random.default_rng(1).uniform(-60, 20, self.size)

    def rewards(self) -> np.ndarray:
        return np.float32(np.arange(self.steps) % 500 >= 450)


RECURRENT = {
    "CUBA, 4,000": Recurrent(4000, 20_000, 0.1),
    "CUBA, 40,000": Recurrent(40_000, 5000, 0.1),
    "sparse triplet": Recurrent(4000, 5000, 1, "triplet"),
    "sparse reward-modulated": Recurrent(4000, 1000, 1, "reward_modulated"),
    "sparse inhibitory": Recurrent(4000, 5000, 1, "inhibitory"),
    "first result": Recurrent(200, 1000, 0.1),
}
