"""The files through which the back end and its worker talk."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel


class Request(BaseModel):
    steps: int  # of one sample, the program's latency included
    samples: int
    learn: bool
    first_sample: int
    seed: int | None
    engine_seeds: dict[str, int]  # by connection
    spiking: list[str]  # layers whose spikes to record
    probed: list[str]  # layers whose state to record


@dataclass(frozen=True)
class Folder:
    """Files are numbered by position in the program, since names come from users."""

    path: Path

    @property
    def program(self) -> Path:
        return self.path / "program.ncp"

    @property
    def request(self) -> Path:
        return self.path / "request.json"

    @property
    def clock(self) -> Path:
        """One integer that the worker counts up in every step."""
        return self.path / "clock.npy"

    def input(self, index: int, plane: int | None = None) -> Path:
        return self.path / f"input{index}_{plane}.npy"

    def spikes(self, layer: int, group: int) -> Path:
        return self.path / f"spikes{layer}_{group}.npy"

    def state(self, layer: int, state: int, group: int) -> Path:
        return self.path / f"state{layer}_{state}_{group}.npy"

    def learned(self, owner: int, number: int) -> Path:
        """Layers are counted first, and then synapses. Of those, number 0 has the weights."""
        return self.path / f"learned{owner}_{number}.npy"
