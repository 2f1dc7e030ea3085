"""A network compiled for a hardware profile."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from neurocomp.network import Connection, Network
from neurocomp.profile import Profile
from neurocomp.program.file import read_document, write_document
from neurocomp.program.parts import Approximation, InputFormat, Layer, Placement, Synapses
from neurocomp.program.verify import verify
from neurocomp.storage import PathLike, frozen
from neurocomp.wiring import DENSE, Wiring


@dataclass(frozen=True, eq=False, repr=False)
class Program:
    network: Network
    profile: Profile
    formats: dict[str, InputFormat]  # by input name
    layers: tuple[Layer, ...]  # one for each of the network's populations
    synapses: tuple[Synapses, ...]
    approximations: tuple[Approximation, ...] = ()
    period: int = 1  # the chip's steps for each of the model's
    placement: Placement | None = None  # None for a profile without cores

    def __post_init__(self) -> None:
        verify(self)

    @property
    def latency(self) -> int:
        """The chip's steps by which the deepest layer runs behind the input."""
        return max(layer.lag for layer in self.layers)

    @property
    def stock(self) -> bool:
        """Whether stock Lava processes suffice. Otherwise a chip needs microcode for it."""
        return all(layer.stock for layer in self.layers)

    def layer(self, name: str) -> Layer:
        return self._layers[name]

    @cached_property
    def _layers(self) -> dict[str, Layer]:
        return {layer.name: layer for layer in self.layers}

    @cached_property
    def connections(self) -> dict[str | None, Connection]:
        return {connection.name: connection for connection in self.network.connections}

    def wiring(self, synapses: Synapses) -> Wiring:
        if synapses.connection is not None:
            return self.connections[synapses.connection].wiring
        if synapses.source is None:
            return DENSE
        numbers = np.arange(self.layer(synapses.target).size + 1)
        return Wiring(starts=numbers, sources=numbers[:-1].astype(np.int32))

    def sources(self, synapses: Synapses) -> int:
        return 1 if synapses.source is None else self.network.sizes[synapses.source]

    def model_delay(self, synapses: Synapses) -> int:
        """In the model's steps. A reset acts in the step after its spike."""
        connection = self.connections.get(synapses.connection)
        return connection.delay if connection else int(synapses.source is not None)

    def reads_membrane(self, synapses: Synapses) -> bool:
        connection = self.connections.get(synapses.connection)
        return connection is not None and connection.signal == "membrane"

    def source_format(self, synapses: Synapses) -> InputFormat:
        """What travels into `synapses`."""
        if self.reads_membrane(synapses):
            return self.layer(str(synapses.source)).payload or InputFormat()
        form = self.formats.get(synapses.source or "", InputFormat())
        return form if synapses.plane is None else InputFormat(step=form.step)

    def voltage_unit(self, layer: str) -> np.ndarray:
        return self.layer(layer).unit / 2**self.profile.neuron.input_shift

    def weight_unit(self, synapses: Synapses) -> np.ndarray:
        """For each port, the model's weight that a mantissa of 1 stands for at exponent 0."""
        target = self.layer(synapses.target)
        return np.tile(target.unit, target.dendrites) / self.source_format(synapses).step

    def weights(self, connection: str) -> np.ndarray:
        """What a connection's integers stand for, in the model's units and layout."""
        parts = [s for s in self.synapses if s.connection == connection and not s.plane]
        total = sum(np.ldexp(s.mantissas, s.exponent, dtype=np.float64) for s in parts)
        unit = self.weight_unit(parts[0])
        scaled = total * self.wiring(parts[0]).per_weight(parts[0].mantissas, unit)
        return scaled.astype(np.float32)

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

    def with_placement(self, placement: Placement) -> Program:
        """Without verifying the integers again, which takes long in a large program."""
        placed = copy(self)
        object.__setattr__(placed, "placement", placement)
        return placed

    def save(self, path: PathLike) -> None:
        write_document(self, path)

    def __repr__(self) -> str:
        return f"Program({self.network!r} on {self.profile.name})"


def network_of(model: Network | Program) -> Network:
    return model.network if isinstance(model, Program) else model


def load(path: PathLike) -> Program:
    """Open a .ncp file. The program is verified, so a damaged file cannot run."""
    return read_document(Program, path)
