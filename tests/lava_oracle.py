"""What real Lava makes of the networks in `lava_networks`. It can hang, so a child runs it."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

import neurocomp as nc

_LEARNED = "x1", "x2", "y1", "y2", "y3", "tag_1", "tag_2"


def record(names, folder, timeout=240):
    """For each network, what Lava recorded, and the program that was imported before it ran."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    command = [sys.executable, __file__, str(folder), *names]
    with subprocess.Popen(command, env=environment, start_new_session=True) as child:
        try:
            assert child.wait(timeout) == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGTERM)
    return {n: (dict(np.load(folder / f"{n}.npz")), nc.load(folder / f"{n}.ncp")) for n in names}


def assert_same(name, lava, program):
    """Every spike, the last voltages, and all that has been learned. Returns our result."""
    x = {key[2:]: values[:, None] for key, values in lava.items() if key.startswith("x/")}
    owners = {key.split("/")[1] for key in lava if key.startswith(("spikes/", "x1/"))}
    plastic = [s.connection for s in program.synapses if s.rule]
    every = len(lava["output/output"]) if plastic else None
    ours = nc.run(program, x, learn=True, record=owners, every=every)
    for key, theirs in lava.items():
        kind, owner = key.split("/")
        if kind in ("output", "spikes"):
            mine = (ours.outputs if kind == "output" else ours.spikes)[owner][:, 0]
        elif kind == "v":
            mine = ours.voltages[owner][-1, 0]
        elif kind == "weights":
            mine = ours.weights[owner]
        elif kind in ours.traces.get(owner, ()):
            mine = ours.traces[owner][kind][-1, 0]
        else:  # an input, or a variable that the rule never uses
            continue
        np.testing.assert_array_equal(mine, theirs, f"{name}: {key}")
    if not plastic:  # each sample of a batch starts as the network was built
        batch = nc.run(program, {key: values.repeat(3, axis=1) for key, values in x.items()})
        np.testing.assert_array_equal(batch.output, ours.output.repeat(3, axis=1), name)
    return ours


def is_lively(lava, program):
    """Whether every layer fired, and all that can learn has."""
    plastic = (s.connection for s in program.synapses if s.rule)
    moved = [(lava[f"weights/{name}"] != program.weights(name)).any() for name in plastic]
    return all(moved) and all(
        lava[key].any() for key in lava if key.startswith(("output", "spikes"))
    )


def start(case):
    """Connect sinks, and return the function that runs Lava for some steps."""
    from lava.magma.core.run_conditions import RunSteps
    from lava.magma.core.run_configs import Loihi2SimCfg

    import lava_networks

    models = {
        p: lava_networks.MODELS[type(p)]
        for p in case.processes()
        if type(p) in lava_networks.MODELS
    }
    config = Loihi2SimCfg(select_tag="fixed_pt", exception_proc_model_map=models)
    return lambda steps: case.root.run(RunSteps(steps), config)


def _run(case):
    sinks = {f"output/{name}": case.sink(port) for name, port in case.outputs.items()}
    neurons = [p for p in case.processes() if hasattr(p, "v")]
    sinks |= {f"spikes/{p.name}": case.sink(p.s_out) for p in neurons}
    found = {f"x/{name}": values for name, values in case.x.items()}
    try:
        start(case)(case.steps)
        found |= {key: np.moveaxis(sink.data.get(), -1, 0) for key, sink in sinks.items()}
        for p in case.processes():
            found |= {f"{k}/{p.name}": getattr(p, k).get() for k in _LEARNED if hasattr(p, "tag_1")}
            if p in neurons:
                found[f"v/{p.name}"] = p.v.get()
            elif type(p).__name__.endswith(("Dense", "Conv")):
                found[f"weights/{p.name}"] = (p.weight if hasattr(p, "weight") else p.weights).get()
    finally:
        case.root.stop()
    return found


if __name__ == "__main__":
    nc.import_lava()
    import lava_networks

    for name in sys.argv[2:]:
        case = lava_networks.build(name)
        case.program().save(Path(sys.argv[1], f"{name}.ncp"))
        np.savez(Path(sys.argv[1], f"{name}.npz"), **_run(case))
