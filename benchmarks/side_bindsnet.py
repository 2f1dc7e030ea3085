"""BindsNET's pair STDP."""

import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec

import circuits
import numpy as np
import torch
from timing import report, timed

STEPS = 1000


def run(weights: np.ndarray, x: np.ndarray) -> float:
    from bindsnet.learning import PostPre
    from bindsnet.network import Network, monitors, nodes, topology

    network, traces = Network(), {"traces": True, "traces_additive": True, "tc_trace": circuits.TAU}
    leak = {"rest": 0.0, "reset": 0.0, "refrac": 0, "tc_decay": -1 / np.log(circuits.BETA)}
    inputs = nodes.Input(weights.shape[1], **traces)
    cells = nodes.LIFNodes(len(weights), thresh=circuits.THRESHOLD, **leak, **traces)
    rule = {"update_rule": PostPre, "nu": (circuits.A_MINUS, circuits.A_PLUS)}
    limits = {"w": torch.tensor(weights.T.copy()), "wmin": 0.0, "wmax": circuits.W_MAX}
    network.add_layer(inputs, "x")
    network.add_layer(cells, "y")
    network.add_connection(topology.Connection(inputs, cells, **rule, **limits), "x", "y")
    network.add_monitor(spikes := monitors.Monitor(cells, ["s"], time=STEPS), "spikes")
    network.run({"x": torch.tensor(x[:STEPS]).bool()}, STEPS)
    return float(spikes.get("s").sum())


if __name__ == "__main__":
    # Its top level imports environments and image libraries, which a network does not need.
    sys.modules["bindsnet"] = module_from_spec(find_spec("bindsnet"))
    import_module("bindsnet.network")  # before its learning, with which it forms a circle
    workload = circuits.stdp()
    for threads in (1, 2):
        torch.set_num_threads(threads)
        with torch.no_grad():
            report(f"{threads} threads", timed(lambda: run(*workload), 3), STEPS, 1)
