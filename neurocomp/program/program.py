"""A network compiled for a hardware profile."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from neurocomp.network import Network
from neurocomp.profile import Profile
from neurocomp.program.file import read_document, write_document
from neurocomp.program.parts import Approximation, InputFormat, Layer, Synapses
from neurocomp.program.verify import verify
from neurocomp.storage import PathLike, frozen


@dataclass(frozen=True, eq=False, repr=False)
class Program:
    network: Network
    profile: Profile
    formats: dict[str, InputFormat]  # by input name
    layers: tuple[Layer, ...]  # one for each of the network's populations
    synapses: tuple[Synapses, ...]
    approximations: tuple[Approximation, ...] = ()

    def __post_init__(self) -> None:
        verify(self)

    @property
    def latency(self) -> int:
        """The steps by which the deepest layer runs behind the input."""
        return max(layer.lag for layer in self.layers)

    @property
    def stock(self) -> bool:
        """Whether stock Lava processes suffice. Otherwise a chip needs microcode for it."""
        return all(layer.stock for layer in self.layers)

    def layer(self, name: str) -> Layer:
        return next(layer for layer in self.layers if layer.name == name)

    def source_format(self, synapses: Synapses) -> InputFormat:
        """What travels into `synapses`: binary spikes, unless their source is a graded input."""
        return self.formats.get(synapses.source or "", InputFormat())

    def voltage_unit(self, layer: str) -> np.ndarray:
        return self.layer(layer).unit / 2**self.profile.neuron.input_shift

    def weights(self, connection: str) -> np.ndarray:
        """What a connection's integers stand for, in the model's units and layout."""
        parts = [s for s in self.synapses if s.connection == connection]
        total = sum(np.ldexp(s.mantissas, s.exponent, dtype=np.float64) for s in parts)
        unit = self.layer(parts[0].target).unit / self.source_format(parts[0]).step
        return (total * unit[:, None]).astype(np.float32)

    def with_learned(self, mantissas: Mapping[str, np.ndarray]) -> Program:
        """This program and its network, with new integers in the named plastic connections."""
        synapses = (
            replace(s, mantissas=frozen(mantissas[str(s.connection)], np.int16))
            if s.rule and s.connection in mantissas
            else s
            for s in self.synapses
        )
        learned = replace(self, synapses=tuple(synapses))
        weights = {name: learned.weights(name) for name in mantissas}
        return replace(learned, network=self.network.with_weights(weights))

    def save(self, path: PathLike) -> None:
        write_document(self, path)

    def __repr__(self) -> str:
        return f"Program({self.network!r} on {self.profile.name})"


def network_of(model: Network | Program) -> Network:
    return model.network if isinstance(model, Program) else model


def load(path: PathLike) -> Program:
    """Open a .ncp file. The program is verified, so a damaged file cannot run."""
    return read_document(Program, path)
