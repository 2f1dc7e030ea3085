"""The parts of a network."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from neurocomp.errors import require
from neurocomp.neurons import Neuron
from neurocomp.rules.definition import Rule
from neurocomp.storage import Array
from neurocomp.wiring import DENSE, MAX_VALUES, Shape, Wiring

MAX_DELAY = 2**16 - 1

Sent = Literal["spikes", "membrane"]


@dataclass(frozen=True)
class Input:
    name: str
    shape: Shape  # without the time and batch axes

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Population:
    name: str
    size: int
    neuron: Neuron
    parameters: dict[str, Array]  # one value per neuron; slow states are among them
    # A neuron with several takes the largest of their sums, which is max pooling of currents.
    dendrites: int = 1
    places: int = 1  # in a contest, neurons are rivals if their numbers are equal modulo this

    def __post_init__(self) -> None:
        symbols = self.neuron.parameter_symbols + self.neuron.slow_symbols
        require(self.size > 0 and 0 < self.ports <= MAX_VALUES, f"{self.name}: has no neurons")
        require(
            self.places == 1
            or (self.places > 0 and self.neuron.is_written and not self.size % self.places),
            f"{self.name}: its neurons cannot compete at {self.places} places",
        )
        require(
            self.dendrites == 1 or not self.neuron.receptors,
            f"{self.name}: has both dendrites and receptors",
        )
        require(
            set(self.parameters) == {symbol.name for symbol in symbols},
            f"{self.name}: its parameters are not those of a {self.neuron.name} neuron",
        )
        for symbol in symbols:
            values, bounds = self.parameters[symbol.name], symbol.range
            dtype = np.float32 if bounds.real else np.int32
            require_array(f"{self.name}: {symbol.name}", values, (self.size,), dtype)
            low, high = np.array(bounds.bounds, dtype)
            require(
                low <= values.min() and values.max() <= high,
                f"{self.name}: {symbol.name} must lie between {bounds.low} and {bounds.high}",
            )

    @property
    def ports(self) -> int:
        """What connections end on: [dendrites, size], flattened."""
        return self.dendrites * self.size


@dataclass(frozen=True)
class Source:
    """Where a rule reads one of its signals."""

    name: str  # of an input or a population
    signal: Sent = "spikes"
    delay: int = 0


@dataclass(frozen=True, eq=False)
class Connection:
    name: str
    source: str
    target: str
    weights: Array  # as in torch; see `Wiring`
    bias: Array | None = None  # for each of the target's ports, from the first step on
    rule: Rule | None = None
    wiring: Wiring = DENSE
    delay: int = 0
    signal: Sent = "spikes"  # for an input, whatever it holds
    factors: dict[str, Source] = field(default_factory=dict)  # one for each of its rule's
    state: dict[str, Array] = field(default_factory=dict)  # slow variables that have been learned
    receptor: int = 0  # which of the `inputs` of its target's neuron it adds to

    @property
    def widest_weights(self) -> np.ndarray:
        """The weights, or if they learn, all of them at the bound further from zero."""
        if not self.rule:
            return self.weights
        return np.broadcast_to(np.float32(max(self.rule.bounds, key=abs)), self.weights.shape)


@dataclass(frozen=True)
class Learned:
    """What a run has changed, by connection or population. A program's are integers."""

    weights: dict[str, np.ndarray] = field(default_factory=dict)
    states: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)


@dataclass(frozen=True)
class Output:
    name: str
    population: str
    signal: str  # "spikes", or one of the neuron's probes
    shape: Shape | None = None  # if not the population's own


@dataclass(frozen=True, eq=False)
class Scales:
    """What `nc.adapt` trained with. The compiler keeps them for the same profile."""

    profile: str  # its fingerprint
    units: dict[str, Array]  # by population, as in a program's layers
    formats: dict[str, tuple[float, int, int]]  # of real-valued senders: step, lowest and highest


def require_array(what: str, array: np.ndarray, shape: Shape, dtype: type) -> None:
    require(array.shape == shape, f"{what} has shape {array.shape}; expected {shape}")
    require(array.dtype == dtype, f"{what} is {array.dtype}; expected {np.dtype(dtype)}")
    if not np.isfinite([array.min(), array.max()]).all():
        bad = np.argwhere(~np.isfinite(array))
        require(False, f"{what}: {len(bad)} values are NaN or infinite, first at {bad[0].tolist()}")


def unused_name(wanted: str, taken: Collection[str]) -> str:
    candidates = (wanted, *(f"{wanted}_{number}" for number in range(2, len(taken) + 2)))
    return next(name for name in candidates if name not in taken)
