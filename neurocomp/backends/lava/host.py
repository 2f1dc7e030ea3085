"""Lava processes that pass values between the network and the worker, through mapped files.

Lava's own buffers hand their data over one number at a time, which takes longer than the run.
"""

from pathlib import Path
from typing import Any

import numpy as np
from lava.magma.core.decorator import implements, requires
from lava.magma.core.model.py.model import PyLoihiProcessModel
from lava.magma.core.model.py.ports import PyInPort, PyOutPort, PyRefPort
from lava.magma.core.model.py.type import LavaPyType
from lava.magma.core.process.ports.ports import InPort, OutPort, RefPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.resources import CPU
from lava.magma.core.sync.protocols.loihi_protocol import LoihiProtocol


class Ring(AbstractProcess):
    """Has one row of `values` for each step, and starts again after the last."""

    def __init__(self, path: Path, rows: int, size: int, number: type) -> None:
        super().__init__(path=path)
        self.values = np.lib.format.open_memmap(path, "w+", number, (rows, size))
        self.tick_out = OutPort(shape=(1,))


class Source(Ring):
    def __init__(self, path: Path, rows: int, size: int, number: type) -> None:
        super().__init__(path, rows, size, number)
        self.s_out = OutPort(shape=(size,))


class SpikeRecorder(Ring):
    def __init__(self, path: Path, rows: int, size: int, number: type) -> None:
        super().__init__(path, rows, size, number)
        self.a_in = InPort(shape=(size,))


class StateRecorder(Ring):
    """Reads another process's variable at the end of each step."""

    def __init__(self, path: Path, rows: int, size: int, number: type) -> None:
        super().__init__(path, rows, size, number)
        self.state = RefPort(shape=(size,))


class Join(AbstractProcess):
    """Listens to rings, and so makes one graph of parts that share no neuron."""

    def __init__(self) -> None:
        super().__init__()
        self.a_in = InPort(shape=(1,))


def models(number: type, clock: Path) -> dict[type, type]:
    """For values of that type. They write the steps that are done to `clock`."""

    class RingModel(PyLoihiProcessModel):
        tick_out: PyOutPort = LavaPyType(PyOutPort.VEC_DENSE, np.int32)

        def __init__(self, proc_params: Any) -> None:
            super().__init__(proc_params)
            self.values = np.load(proc_params["path"], mmap_mode="r+")
            self.clock = np.load(clock, mmap_mode="r+")

        @property
        def row(self) -> np.ndarray:
            row: np.ndarray = self.values[(self.time_step - 1) % len(self.values)]
            return row

        def run_spk(self) -> None:
            self.tick_out.send(np.zeros(1, np.int32))
            self.clock[0] = self.time_step

    @implements(proc=Source, protocol=LoihiProtocol)
    @requires(CPU)
    class SourceModel(RingModel):
        s_out: PyOutPort = LavaPyType(PyOutPort.VEC_DENSE, number)

        def run_spk(self) -> None:
            self.s_out.send(self.row)
            super().run_spk()

    @implements(proc=SpikeRecorder, protocol=LoihiProtocol)
    @requires(CPU)
    class SpikeRecorderModel(RingModel):
        a_in: PyInPort = LavaPyType(PyInPort.VEC_DENSE, number)

        def run_spk(self) -> None:
            self.row[:] = self.a_in.recv()
            super().run_spk()

    @implements(proc=StateRecorder, protocol=LoihiProtocol)
    @requires(CPU)
    class StateRecorderModel(RingModel):
        state: PyRefPort = LavaPyType(PyRefPort.VEC_DENSE, number)

        def post_guard(self) -> bool:
            return True

        def run_post_mgmt(self) -> None:
            self.row[:] = self.state.read()

    @implements(proc=Join, protocol=LoihiProtocol)
    @requires(CPU)
    class JoinModel(PyLoihiProcessModel):
        a_in: PyInPort = LavaPyType(PyInPort.VEC_DENSE, np.int32)

        def run_spk(self) -> None:
            self.a_in.recv()

    made = SourceModel, SpikeRecorderModel, StateRecorderModel, JoinModel
    return {model.implements_process: model for model in made}
