"""neurocomp through its public calls, with every conversion inside the timing."""

import sys
from collections import deque
from pathlib import Path

import circuits
import numpy as np
from scipy import sparse
from timing import report, timed

import neurocomp as nc
from neurocomp.profile import load_profile


@nc.neurons.define
def cuba(n, alpha, beta, steps):
    g, v, pause = n.state("g"), n.state("v"), n.state("pause", limits=(0, steps))
    charged = beta * v + (1 - beta) * (n.update(g, alpha * g + n.input) + circuits.DRIVE)
    rests = pause > 0.5
    spike = (charged > circuits.FIRING) & ~rests
    n.update(v, nc.expr.select(spike | rests, 0, charged))
    n.update(pause, nc.expr.select(spike, steps, pause - 1))
    return spike


def recurrent(spec: circuits.Recurrent) -> tuple[nc.Network, dict[str, np.ndarray]]:
    circuit = nc.Circuit()
    cells = circuit.population("cells", spec.size, cuba(*spec.decays, spec.pause))
    circuit.connect(circuit.input("kick", 1), cells, spec.kicks()[:, None])
    for sign, (targets, sources, weight) in spec.synapses().items():
        matrix = sparse.coo_array(
            (np.full(len(targets), weight), (targets, sources)), [spec.size] * 2
        )
        rule = None
        if sign == spec.plastic:
            rule = getattr(nc.rules, spec.rule)(bounds=spec.bounds, **circuits.RULES[spec.rule])
        circuit.connect(cells, cells, matrix, name=sign, delay=1, rule=rule)
    network, x = circuit.build(), {"kick": np.float32(np.arange(spec.steps) == 0)}
    x |= dict.fromkeys(network.teaching_inputs, spec.rewards())
    return network, {name: values[:, None, None] for name, values in x.items()}


def prepare(name: str, folder: Path) -> None:
    """Writes the program and its input, so that the timed process needs no torch."""
    profile = "loihi2"
    if name in circuits.RECURRENT:
        network, x = recurrent(circuits.RECURRENT[name])
    elif name == "pair STDP":
        (weights, spikes), circuit, profile = circuits.stdp(), nc.Circuit(), "loihi2-stock"
        cell = nc.neurons.leaky(circuits.BETA, circuits.THRESHOLD)
        constants = (
            circuits.A_PLUS,
            circuits.A_MINUS,
            circuits.TAU,
            circuits.TAU,
            (0, circuits.W_MAX),
        )
        ends = circuit.input("input", 784), circuit.population("cells", 400, cell)
        circuit.connect(*ends, weights, rule=nc.rules.stdp(*constants))
        network, x = circuit.build(), {"input": spikes}
    else:
        import models
        import torch

        model, values = models.build(name)
        models.set_thresholds(model, values)
        torch.save(
            {k: v for k, v in model.state_dict().items() if "threshold" in k}, folder / "own.pt"
        )
        network, x = nc.from_snntorch(model, values[0, :2]), {"input": values}
        # No core has room for a neuron with 100,000 inputs.
        is_huge = max(network.sizes.values()) > 50_000
        profile = load_profile(profile).changed(dict.fromkeys(("core", "system", "cost") * is_huge))
    nc.compile(network, profile, {k: v[:, :50] for k, v in x.items()}).save(folder / "net.ncp")
    steps = len(next(iter(x.values())))
    np.savez(
        folder / "x.npz", steps=steps, **{k: v if v.strides[0] else v[:1] for k, v in x.items()}
    )


def load_input(folder: Path) -> dict[str, np.ndarray]:
    x = dict(np.load(folder / "x.npz"))
    steps = int(x.pop("steps"))
    return {name: np.broadcast_to(v, (steps, *v.shape[1:])) for name, v in x.items()}


def measure(name: str, folder: Path, arithmetic: str) -> None:
    program, x = nc.load(folder / "net.ncp"), load_input(folder)
    model = program if arithmetic == "fixed point" else program.network
    steps, samples = next(iter(x.values())).shape[:2]

    def work():
        if name == "first result":  # from nothing
            network, own = recurrent(circuits.RECURRENT[name])
            ready = nc.compile(network, calibration=own) if model is program else network
            return nc.run(ready, own, summed=True).output
        if name == "Runner.step":
            return deque(map(nc.Runner(model).step, x["input"]))
        # Brian2 only counts its spikes.
        return nc.run(model, x, learn=True, summed=name in circuits.RECURRENT).output

    timing = timed(work, 21, enough=1.0)
    counts = np.sum(timing.result, axis=2)
    np.save(folder / f"{arithmetic}.npy", counts)
    report(arithmetic, timing._replace(result=counts.sum()), steps, samples)


if __name__ == "__main__":
    name, folder, action = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
    prepare(name, folder) if action == "prepare" else measure(name, folder, action)
