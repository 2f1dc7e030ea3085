"""Lava processes that stream between the network and files.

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


class Source(AbstractProcess):
    """Shows each sample of a [T, B, size] file, then silence until `steps` have passed."""

    def __init__(self, path: Path, steps: int, clock: Path) -> None:
        super().__init__(path=path, steps=steps, clock=clock)
        self.s_out = OutPort(shape=np.load(path, mmap_mode="r").shape[2:])
        self.tick_out = OutPort(shape=(1,))


@implements(proc=Source, protocol=LoihiProtocol)
@requires(CPU)
class SourceModel(PyLoihiProcessModel):
    s_out: PyOutPort = LavaPyType(PyOutPort.VEC_DENSE, np.int32)
    tick_out: PyOutPort = LavaPyType(PyOutPort.VEC_DENSE, np.int32)

    def __init__(self, proc_params: Any) -> None:
        super().__init__(proc_params)
        self.values = np.load(proc_params["path"], mmap_mode="r")
        self.clock = np.load(proc_params["clock"], mmap_mode="r+")

    def run_spk(self) -> None:
        sample, step = divmod(self.time_step - 1, self.proc_params["steps"])
        sent = np.zeros(self.values.shape[2], np.int32)
        if step < len(self.values):
            sent[:] = self.values[step, sample]
        self.s_out.send(sent)
        self.tick_out.send(np.zeros(1, np.int32))
        self.clock[0] = self.time_step


class Join(AbstractProcess):
    """Listens to every source, and so makes one graph of parts that share no neuron."""

    def __init__(self) -> None:
        super().__init__()
        self.a_in = InPort(shape=(1,))


@implements(proc=Join, protocol=LoihiProtocol)
@requires(CPU)
class JoinModel(PyLoihiProcessModel):
    a_in: PyInPort = LavaPyType(PyInPort.VEC_DENSE, np.int32)

    def run_spk(self) -> None:
        self.a_in.recv()


class _Recorder(AbstractProcess):
    def __init__(self, path: Path, steps: int, size: int, dtype: type) -> None:
        super().__init__(path=path)
        np.lib.format.open_memmap(path, "w+", dtype, (steps, size))


class _RecorderModel(PyLoihiProcessModel):
    def __init__(self, proc_params: Any) -> None:
        super().__init__(proc_params)
        self.values = np.load(proc_params["path"], mmap_mode="r+")


class SpikeRecorder(_Recorder):
    def __init__(self, path: Path, steps: int, size: int) -> None:
        super().__init__(path, steps, size, np.uint8)
        self.a_in = InPort(shape=(size,))


@implements(proc=SpikeRecorder, protocol=LoihiProtocol)
@requires(CPU)
class SpikeRecorderModel(_RecorderModel):
    a_in: PyInPort = LavaPyType(PyInPort.VEC_DENSE, np.int32)

    def run_spk(self) -> None:
        self.values[self.time_step - 1] = self.a_in.recv()


class StateRecorder(_Recorder):
    """Reads another process's variable at the end of each step."""

    def __init__(self, path: Path, steps: int, size: int) -> None:
        super().__init__(path, steps, size, np.int32)
        self.state = RefPort(shape=(size,))


@implements(proc=StateRecorder, protocol=LoihiProtocol)
@requires(CPU)
class StateRecorderModel(_RecorderModel):
    state: PyRefPort = LavaPyType(PyRefPort.VEC_DENSE, np.int32)

    def post_guard(self) -> bool:
        return True

    def run_post_mgmt(self) -> None:
        self.values[self.time_step - 1] = self.state.read()


MODELS = {
    Source: SourceModel,
    Join: JoinModel,
    SpikeRecorder: SpikeRecorderModel,
    StateRecorder: StateRecorderModel,
}
