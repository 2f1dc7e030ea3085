"""The loihi2 back end, as far as it goes without a chip: its refusals, and its wiring."""

import numpy as np
import pytest

import neurocomp as nc
from lava_support import varied_stock_program
from neurocomp.backends.lava.backend import require_fit_for_chip
from support import changed, needs_lava, one_layer

# Stands in for Intel's adapters. They pass values on, in the same step.
ADAPTERS = """
import numpy as np
from lava.magma.core import run_configs
from lava.magma.core.decorator import implements, requires
from lava.magma.core.model.py.model import PyLoihiProcessModel
from lava.magma.core.model.py.ports import PyInPort, PyOutPort
from lava.magma.core.model.py.type import LavaPyType
from lava.magma.core.process.ports.ports import InPort, OutPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.resources import CPU
from lava.magma.core.sync.protocols.loihi_protocol import LoihiProtocol

run_configs.CLoihiProcessModel = type("CLoihiProcessModel", (), {})

class Adapter(AbstractProcess):
    def __init__(self, shape, num_message_bits=0):
        super().__init__(bits=num_message_bits)
        self.inp, self.out = InPort(shape=shape), OutPort(shape=shape)

@implements(proc=Adapter, protocol=LoihiProtocol)
@requires(CPU)
class Model(PyLoihiProcessModel):
    inp: PyInPort = LavaPyType(PyInPort.VEC_DENSE, np.int32)
    out: PyOutPort = LavaPyType(PyOutPort.VEC_DENSE, np.int32)

    def run_spk(self):
        values = self.inp.recv()
        self.out.send(values if self.proc_params["bits"] else values != 0)

PyToNxAdapter = NxToPyAdapter = Adapter
"""
# Makes Lava's fixed-point CPU models pass for a chip's.
PRETENCE = """
from lavahost import targets
select = run_configs.Loihi2HwCfg.select
run_configs.Loihi2HwCfg.select = lambda self, process, models: select(
    self, process, [m for m in models if "floating_pt" not in m.tags]
)
targets.Chip.check_compiled = lambda self: None
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lava is a namespace package, which the extension adds to."""

    def install(source):
        files = {"proc/embedded_io/spike.py": source, "utils/loihi2_profiler.py": ""}
        for name, text in (files | {"proc/embedded_io/__init__.py": ""}).items():
            (path := tmp_path / "lava" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        monkeypatch.syspath_prepend(tmp_path)

    return install


@needs_lava
def test_without_the_extension_it_says_what_is_missing(program, spikes):
    for start in (lambda: nc.run(program, spikes, "loihi2"), lambda: nc.Runner(program, "loihi2")):
        with pytest.raises(nc.NeurocompError, match="Intel's Loihi extension.*embedded_io"):
            start()


@needs_lava
def test_it_never_falls_back_to_cpu_models(install, program, spikes):
    install(ADAPTERS)
    with pytest.raises(nc.NeurocompError, match=r"no model on the chip for lif1 \(LIF\)"):
        nc.run(program, spikes, "loihi2")


@needs_lava
def test_values_pass_through_the_adapters(install):
    install(ADAPTERS + PRETENCE)
    program, x = varied_stock_program()
    program = nc.compile(program.network, "loihi2-stock", x)
    assert program.formats["level"].graded
    wanted, found = (nc.run(program, x, each, record="second") for each in ("cpu", "loihi2"))
    np.testing.assert_equal((found.outputs, found.voltages), (wanted.outputs, wanted.voltages))


@needs_lava
def test_only_stock_programs_start(install, network, spikes):
    install("raise SystemExit('it got as far as the chip')")
    generated = nc.compile(one_layer(np.ones((2, 20)), reset="subtract").network())
    for model, message in ((network, "nc.compile first"), (generated, "need microcode: lif1")):
        with pytest.raises(nc.NeurocompError, match=message):
            nc.run(model, spikes, "loihi2")


def test_a_program_for_a_larger_chip_does_not_fit():
    network = one_layer(np.full((1, 20_000), 1e-2)).network()
    wide = nc.compile(network, changed("loihi2-stock", core={"input_axons": 10**5}))
    with pytest.raises(nc.NeurocompError, match="(?s)does not fit a Loihi 2.*input_axons"):
        require_fit_for_chip(wide)
