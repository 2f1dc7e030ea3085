"""What a back end is asked to do, and what it hands back."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from neurocomp.data.arrays import extent
from neurocomp.data.streams import Values
from neurocomp.program import Program
from neurocomp.rules.engine import connection_seed

# A population's name, and "spikes" or one of its neuron's probes.
Signal = tuple[str, str]
Progress = Callable[[int], None]


@dataclass(frozen=True)
class Job:
    inputs: dict[str, Values]  # [T, B, size], in the model's units
    signals: tuple[Signal, ...]
    learn: bool = False
    seed: int | None = None
    threads: int | None = None
    progress: Progress = lambda _done: None  # told of each further count of sample-steps
    peaks: bool = False

    @property
    def steps(self) -> int:
        return extent(self.inputs)[0]

    @property
    def samples(self) -> int:
        return extent(self.inputs)[1]

    def seeds(self, program: Program) -> dict[str | None, int]:
        """The seed of each plastic connection."""
        stored = {s.connection: s.rule.seed for s in program.synapses if s.rule}
        if self.seed is None:
            return stored
        return {name: connection_seed(self.seed, i, len(stored)) for i, name in enumerate(stored)}


@dataclass
class Recording:
    """In the model's own numbers: integers for a program, floats for a network."""

    signals: dict[Signal, np.ndarray]  # [T, B, size], lined up with the input; spikes as float32
    learned: dict[str, np.ndarray] = field(default_factory=dict)  # [target, source]
    overflows: dict[str, int] = field(default_factory=dict)  # by layer or plastic connection
    # If asked for, each neuron's largest input, membrane and state, as magnitudes: [3, size].
    peaks: dict[str, np.ndarray] = field(default_factory=dict)
