"""Brian2's C++ standalone mode with per-neuron traces. Only the simulation loop is timed."""

import os
from tempfile import TemporaryDirectory

import brian2 as b2
import numpy as np
import workloads
from workloads import A_MINUS, A_PLUS, BETA, TAU, W_MAX, Workload, report


def build(workload: Workload) -> tuple[b2.Network, b2.SpikeMonitor]:
    (weights,) = workload.weights
    b2.defaultclock.dt = b2.ms
    steps, _, indices = np.nonzero(workload.spikes)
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
    return b2.Network(inputs, bump, neurons, synapses, monitor), monitor


def learning(workload: Workload) -> None:
    constants = {"decay": np.exp(-1 / TAU), "beta": BETA, "theta": workload.threshold}
    constants |= {"a_plus": A_PLUS, "a_minus": A_MINUS, "w_max": W_MAX}
    steps = len(workload.spikes)
    for dtype, threads in ((np.float32, 0), (np.float64, 0), (np.float32, os.cpu_count())):
        with TemporaryDirectory() as folder:
            b2.set_device("cpp_standalone", build_on_run=False)
            b2.prefs.core.default_float_dtype = dtype
            b2.prefs.devices.cpp_standalone.openmp_threads = threads
            network, monitor = build(workload)
            network.run(steps * b2.ms, namespace=constants)
            b2.device.build(folder, run=False)
            seconds = []
            for _ in range(workloads.REPEATS):
                b2.device.run(with_output=False)
                seconds.append(b2.device._last_run_time)
            setting = f"C++, {dtype.__name__}, threads={max(threads, 1)}"
            report(setting, seconds, steps, 1, monitor.num_spikes)
            b2.device.reinit()


if __name__ == "__main__":
    workloads.main(learning=learning)
