"""A network compiled for a hardware profile."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from neurocomp.errors import UnsupportedError, unknown
from neurocomp.network import Connection, Learned, Network, Sent, Source
from neurocomp.profile import Profile
from neurocomp.program.file import PROGRAM
from neurocomp.program.parts import (
    Approximation,
    GeneratedRule,
    InputFormat,
    Layer,
    Placement,
    Synapses,
    as_in_lava,
)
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
        has_generated_rule = any(isinstance(s.rule, GeneratedRule) for s in self.synapses)
        return all(layer.stock for layer in self.layers) and not has_generated_rule

    @property
    def is_imported(self) -> bool:
        """From Lava. Its steps are Lava's, so no layer lags, and its values are Lava's integers."""
        return self.network.is_outline

    def require_compiled(self, purpose: str) -> None:
        if self.is_imported:
            raise UnsupportedError(
                f"{purpose} does not take a program from nc.from_lava, which runs on the cpu back "
                "end only. In Lava, run the network that it came from."
            )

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

    def receptor(self, synapses: Synapses) -> int:
        connection = self.connections.get(synapses.connection)
        return connection.receptor if connection else 0

    def reads_membrane(self, synapses: Synapses) -> bool:
        connection = self.connections.get(synapses.connection)
        return connection is not None and connection.signal == "membrane"

    def source_format(self, synapses: Synapses) -> InputFormat:
        """What travels into `synapses`."""
        signal: Sent = "membrane" if self.reads_membrane(synapses) else "spikes"
        form = self.sent_format(Source(synapses.source or "", signal))
        return form if synapses.plane is None else InputFormat(step=form.step)

    def sent_format(self, source: Source) -> InputFormat:
        if source.signal == "membrane":
            return self.layer(source.name).payload or InputFormat()
        return self.formats.get(source.name, InputFormat())

    @cached_property
    def lags(self) -> dict[str, int]:
        return dict.fromkeys(self.formats, 0) | {layer.name: layer.lag for layer in self.layers}

    def readings(self, synapses: Synapses) -> dict[str, Source]:
        """The source of each signal that a rule reads, with its delay in the chip's steps."""
        rule, connection = synapses.rule, self.connections[synapses.connection]
        if self.is_imported:
            return {k: replace(s, delay=0) for k, s in self.network.readings(connection).items()}
        if not isinstance(rule, GeneratedRule):
            return {"pre": Source(connection.source), "post": Source(connection.target)}
        return {
            name: replace(source, delay=rule.lag - self.lags[source.name] + source.delay)
            for name, source in self.network.readings(connection).items()
        }

    def voltage_unit(self, layer: str) -> np.ndarray:
        return self.layer(layer).unit / 2 ** self.profile.of(layer).neuron.input_shift

    def signal_unit(self, layer: str, signal: str) -> np.ndarray:
        """What 1 is worth in one of a neuron's probes."""
        return np.asarray(self.layer(layer).steps.get(signal, self.voltage_unit(layer)), np.float32)

    def weight_unit(self, synapses: Synapses) -> np.ndarray:
        """For each port, the model's weight that a mantissa of 1 stands for at exponent 0."""
        target, receptor = self.layer(synapses.target), self.receptor(synapses)
        unit = target.unit
        if receptor:
            unit = np.full_like(unit, target.steps[target.neuron.inputs[receptor].name])
        return np.tile(unit, target.dendrites) / self.source_format(synapses).step

    def weights(self, connection: str, learned: np.ndarray | None = None) -> np.ndarray:
        """What a connection's integers stand for, in the model's units and layout.

        `learned` takes the place of its plastic ones, and may have further leading axes.
        """
        if connection not in self.connections:
            raise unknown("connection", connection, (c.name for c in self.network.connections))
        parts = [s for s in self.synapses if s.connection == connection and not s.plane]
        integers = (learned if s.rule and learned is not None else s.mantissas for s in parts)
        if self.is_imported:
            return as_in_lava(next(integers), self.wiring(parts[0])).astype(np.float32)
        total = sum(
            np.ldexp(m, s.exponent, dtype=np.float64) for m, s in zip(integers, parts, strict=True)
        )
        unit = self.weight_unit(parts[0])
        scaled = total * self.wiring(parts[0]).per_weight(parts[0].mantissas, unit)
        return scaled.astype(np.float32)

    def with_learned(self, learned: Learned) -> Program:
        """This program with new integers, and its network with what they stand for."""
        states = {
            owner: {name: frozen(array, np.int32) for name, array in arrays.items()}
            for owner, arrays in learned.states.items()
        }
        steps, synapses = {layer.name: layer.steps for layer in self.layers}, list(self.synapses)
        for index, s in enumerate(self.synapses):
            if s.rule and (name := str(s.connection)) in learned.weights:
                mantissas = frozen(learned.weights[name], np.int16)
                synapses[index] = replace(s, mantissas=mantissas, state=states.get(name, s.state))
                steps[name] = s.rule.steps if isinstance(s.rule, GeneratedRule) else {}
        layers = (replace(x, parameters=x.parameters | states.get(x.name, {})) for x in self.layers)
        program = replace(self, layers=tuple(layers), synapses=tuple(synapses))
        in_float = Learned(
            {name: program.weights(name) for name in learned.weights},
            {o: {k: v * steps[o][k] for k, v in arrays.items()} for o, arrays in states.items()}
            if not self.is_imported
            else {},
        )
        # The float values decide nothing that was just verified.
        object.__setattr__(program, "network", self.network.with_learned(in_float))
        vars(program).pop("connections", None)
        return program

    def with_placement(self, placement: Placement) -> Program:
        """Without verifying the integers again, which takes long in a large program."""
        placed = copy(self)
        object.__setattr__(placed, "placement", placement)
        return placed

    def to_lava(self, learn: bool = False, seed: int | None = None) -> Any:
        """New Lava processes, with `inputs` and `outputs` by name to wire into your own graph."""
        from neurocomp.backends.lava.export import to_lava

        return to_lava(self, learn, seed)

    def save(self, path: PathLike) -> None:
        PROGRAM.write(self, path)

    def __repr__(self) -> str:
        return f"Program({self.network!r} on {self.profile.name})"


def network_of(model: Network | Program) -> Network:
    return model.network if isinstance(model, Program) else model


def period_of(model: Network | Program) -> int:
    return model.period if isinstance(model, Program) else 1


def load(path: PathLike) -> Program:
    """Open a .ncp file. The program is verified, so a damaged file cannot run."""
    return PROGRAM.read(Program, path)
