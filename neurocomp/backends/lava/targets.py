"""What differs between Lava's CPU models and a Loihi 2."""

from typing import Any

from lava.magma.core.model.py.model import AbstractPyProcessModel
from lava.magma.core.run_configs import Loihi2HwCfg
from lava.proc.dense.models import PyLearningDenseModelBitApproximate
from lava.proc.dense.process import LearningDense

from .supervisor import LavaError


class CpuModels:
    can_probe = True  # a host process can read a variable in each step

    def __init__(self, net: Any, engine_steps: int) -> None:
        self.config = net.run_config()
        if engine_steps:
            self.config.exception_proc_model_map[LearningDense] = _resumed_engine(engine_steps)

    def inward(self, port: Any, bits: int) -> Any:
        return port

    def outward(self, port: Any) -> Any:
        return port

    def check_compiled(self) -> None:
        pass


class Chip:
    """Needs Intel's extension. Only that knows a chip's random streams, so none is resumed."""

    can_probe = False

    def __init__(self, net: Any, engine_steps: int) -> None:
        from lava.proc.embedded_io import spike

        self.config, self._adapters, self._processes = Loihi2HwCfg(), spike, net.processes.values()

    def inward(self, port: Any, bits: int) -> Any:
        adapter = self._adapters.PyToNxAdapter(shape=port.shape, num_message_bits=bits)
        port.connect(adapter.inp)
        return adapter.out

    def outward(self, port: Any) -> Any:
        adapter = self._adapters.NxToPyAdapter(shape=port.shape)
        port.connect(adapter.inp)
        return adapter.out

    def check_compiled(self) -> None:
        """Where the extension has no model, Lava takes a CPU model and does not say so."""
        simulated = [
            f"{process.name} ({type(process).__name__})"
            for process in self._processes
            if issubclass(process.model_class, AbstractPyProcessModel)
        ]
        if simulated:
            raise LavaError(
                f"Intel's extension has no model on the chip for {', '.join(simulated)}. "
                "Nothing is simulated in its place."
            )


def _resumed_engine(steps: int) -> type:
    """Lava's own model, with its clock and random streams where `steps` would have left them."""

    class Resumed(PyLearningDenseModelBitApproximate):
        def _init_randoms(self) -> None:
            super()._init_randoms()
            self.time_step = steps
            for stream in (self._x_random, self._y_random):  # these advance twice a step
                stream._rng_trace_decay.bit_generator.advance(2 * steps - 1)
                stream.advance()
            self._conn_var_random._rng.bit_generator.advance(steps - 1)
            self._conn_var_random.advance()

    return Resumed


TARGETS: dict[str, type[CpuModels | Chip]] = {"lava": CpuModels, "loihi2": Chip}
