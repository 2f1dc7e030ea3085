"""Brian2's C++ standalone mode with per-neuron traces. Only the simulation loop is timed."""

import os
import sys
import time
from tempfile import TemporaryDirectory

import brian2 as b2
import circuits
import numpy as np
from circuits import A_MINUS, A_PLUS, BETA, TAU, THRESHOLD, W_MAX, Recurrent
from timing import Timing, report

Built = tuple[b2.Network, b2.SpikeMonitor, int, dict]

# By rule: each neuron's traces with their time constants, and the synapses' code.
_RULES = {
    "triplet": (
        {"r1": 16.8, "r2": 101, "o1": 33.7, "o2": 125},
        {
            "on_pre": "w = clip(w - o1_post * (a2_minus + a3_minus * (r2_pre - 1)), low, high)",
            "on_post": "w = clip(w + r1_pre * (a2_plus + a3_plus * o2_post), low, high)",
        },
    ),
    "reward_modulated": (
        {"x": 20},
        {"on_pre": "c -= a_minus * x_post", "on_post": "c += x_pre"},
    ),
    "inhibitory": (
        {"x": 20},
        {
            "on_pre": "w = clip(w - rate * (x_post - 2 * target * 20), low, high)",
            "on_post": "w = clip(w - rate * x_pre, low, high)",
        },
    ),
}


def recurrent(spec: Recurrent) -> Built:
    b2.defaultclock.dt = b2.ms
    traces, code = _RULES.get(spec.rule, ({}, {}))
    cells = b2.NeuronGroup(
        spec.size,
        "\n".join(f"{name} : 1" for name in ("g", "v", *traces)),
        threshold="v > firing",
        reset="; ".join(["v = 0", *(f"{name} += 1" for name in traces)]),
        refractory=(spec.pause + 1) * b2.ms,
    )
    step = ["v = int(not_refractory) * (beta * v + (1 - beta) * (g + drive))", "g *= alpha"]
    step += [f"{name} *= {np.exp(-1 / tau)}" for name, tau in traces.items()]
    cells.run_regularly("; ".join(step), when="before_thresholds")
    cells.g = spec.kicks()
    network = b2.Network(cells, monitor := b2.SpikeMonitor(cells, record=False))
    for sign, (targets, sources, weight) in spec.synapses().items():
        if sign == spec.plastic:
            has_tag, own = (
                spec.rule == "reward_modulated",
                code | {"on_pre": f"g_post += w; {code['on_pre']}"},
            )
            synapses = b2.Synapses(cells, cells, "w : 1" + "\nc : 1" * has_tag, **own)
            synapses.pre.when = "start"  # a spike arrives in the next step
        else:
            synapses = b2.Synapses(cells, cells, on_pre=f"g_post += {weight}")
        synapses.connect(i=sources, j=targets)
        if sign == spec.plastic:
            synapses.w = weight
            if has_tag:
                synapses.run_regularly("c *= fading; w = clip(w + rate * reward(t) * c, low, high)")
        network.add(synapses)
    constants = dict(zip(("alpha", "beta", "low", "high"), spec.decays + spec.bounds, strict=True))
    constants |= circuits.RULES.get(spec.rule, {}) | {
        "firing": circuits.FIRING,
        "drive": circuits.DRIVE,
    }
    constants["fading"] = np.exp(-1 / constants.get("tau_eligibility", 1))
    return (
        network,
        monitor,
        spec.steps,
        constants | {"reward": b2.TimedArray(spec.rewards(), b2.ms)},
    )


def stdp() -> Built:
    weights, spikes = circuits.stdp()
    b2.defaultclock.dt = b2.ms
    steps, _, indices = np.nonzero(spikes)
    inputs = b2.SpikeGeneratorGroup(weights.shape[1], indices, steps * b2.ms, when="start")
    inputs.variables.add_array("x", size=len(inputs), dtype=b2.prefs.core.default_float_dtype)
    inputs.run_regularly("x *= decay", when="start")
    bump = b2.Synapses(inputs, inputs, on_pre="x_post += 1")
    bump.connect(j="i")

    neurons = b2.NeuronGroup(
        len(weights), "v : 1\ny : 1", threshold="v > theta", reset="v = 0; y += 1"
    )
    neurons.run_regularly("v *= beta; y *= decay", when="start")
    synapses = b2.Synapses(
        inputs,
        neurons,
        "w : 1",
        on_pre="v_post += w; w = clip(w - a_minus * y_post, 0, w_max)",
        on_post="w = clip(w + a_plus * x_pre, 0, w_max)",
    )
    synapses.connect()
    synapses.w = weights.T.ravel()
    bump.pre.when = synapses.pre.when = "before_thresholds"
    monitor = b2.SpikeMonitor(neurons, record=False)
    constants = {"decay": np.exp(-1 / TAU), "beta": BETA, "theta": THRESHOLD}
    constants |= {"a_plus": A_PLUS, "a_minus": A_MINUS, "w_max": W_MAX}
    return b2.Network(inputs, bump, neurons, synapses, monitor), monitor, len(spikes), constants


def measure(name: str, dtype: type, threads: int) -> None:
    with TemporaryDirectory() as folder:
        start = time.perf_counter()
        b2.set_device("cpp_standalone", build_on_run=False)
        b2.prefs.core.default_float_dtype = dtype
        b2.prefs.devices.cpp_standalone.openmp_threads = threads
        spec = circuits.RECURRENT.get(name)
        network, monitor, steps, constants = recurrent(spec) if spec else stdp()
        network.run(steps * b2.ms, namespace=constants)
        b2.device.build(folder, with_output=False)
        cold, seconds = time.perf_counter() - start, []
        for _ in range(5):
            b2.device.run(with_output=False)
            seconds.append(b2.device._last_run_time)
        setting = f"C++, {dtype.__name__}, {max(threads, 1)} threads"
        report(setting, Timing(seconds, cold, monitor.num_spikes), steps, 1)
        b2.device.reinit()


if __name__ == "__main__":
    for dtype, threads in ((np.float32, 0), (np.float64, 0), (np.float32, os.cpu_count())):
        measure(sys.argv[1], dtype, threads)
