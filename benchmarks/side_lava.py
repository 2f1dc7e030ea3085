"""Lava's stock fixed-point processes on neurocomp's integers. Only its stepping is timed."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from side_neurocomp import load_input
from timing import report, timed

import neurocomp as nc
from neurocomp.backends.lava.shim import import_lava


def measure(folder: Path, learn: bool, steps: int, samples: int) -> None:
    import_lava()
    from lava.magma.core.learning.learning_rule import Loihi2FLearningRule
    from lava.magma.core.run_conditions import RunSteps
    from lava.magma.core.run_configs import Loihi2SimCfg
    from lava.proc.dense.process import Dense, LearningDense
    from lava.proc.io import sink, source
    from lava.proc.lif.process import LIF
    from lava.utils.weightutils import SignMode

    program = nc.load(folder / "net.ncp")
    # Samples follow each other with no reset between them, which spares Lava that work.
    stream = (
        load_input(folder)["input"][:steps, :samples]
        .transpose(2, 1, 0)
        .reshape(-1, steps * samples)
    )
    sender = source.RingBuffer(data=stream.astype(np.int32))
    for synapses, layer in zip(program.synapses, program.layers, strict=True):
        options = {
            "weights": synapses.mantissas.astype(np.int32),
            "weight_exp": synapses.exponent,
            "sign_mode": SignMode[synapses.sign_mode.upper()],
        }
        dv, vth = (int(layer.parameters[name][0]) for name in ("dv", "vth"))
        neurons = LIF(shape=(layer.size,), du=4095, dv=dv, vth=vth)
        if learn:
            rule = synapses.rule
            engine = Loihi2FLearningRule(rng_seed=rule.seed, **rule.texts(), **rule.constants())
            dense = LearningDense(learning_rule=engine, **options)
            neurons.s_out.connect(dense.s_in_bap)
        else:
            dense = Dense(**options)
        sender.s_out.connect(dense.s_in)
        dense.a_out.connect(neurons.a_in)
        sender = neurons
    output = sink.RingBuffer(shape=sender.s_out.shape, buffer=steps * samples)
    sender.s_out.connect(output.a_in)

    run = partial(sender.run, RunSteps(steps * samples), Loihi2SimCfg(select_tag="fixed_pt"))
    try:
        cold, spikes = timed(run, 0).cold, output.data.get().sum()
        timing = timed(run, 3)._replace(cold=cold, result=spikes)
    finally:
        sender.stop()
    report("fixed point", timing, steps, samples)


if __name__ == "__main__":
    learn = sys.argv[1] == "pair STDP"
    measure(Path(sys.argv[2]), learn, *((300, 1) if learn else (100, 20)))
