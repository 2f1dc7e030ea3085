"""How large a network's values get on typical input."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module

import numpy as np

from neurocomp.backends.job import Job
from neurocomp.data.arrays import sample_batches
from neurocomp.network import Network


@dataclass
class Peaks:
    """The largest magnitudes seen. Empty without calibration data."""

    inputs: dict[str, np.ndarray] = field(default_factory=dict)  # per neuron, by population
    membranes: dict[str, np.ndarray] = field(default_factory=dict)
    traces: dict[tuple[str, str], float] = field(default_factory=dict)  # by connection and trace


def measure_peaks(network: Network, samples: Mapping[str, np.ndarray]) -> Peaks:
    peaks = Peaks()
    _observe(network, samples, peaks, learn=False)
    if any(c.rule for c in network.connections):
        # Learning changes the rates, and the program must hold both.
        _observe(network, samples, peaks, learn=True)
    return peaks


def _observe(
    network: Network, samples: Mapping[str, np.ndarray], peaks: Peaks, learn: bool
) -> None:
    cpu = import_module("neurocomp.backends.cpu")  # Numba loads only if there is data to run
    names = [population.name for population in network.populations]
    plastic = [c for c in network.connections if c.rule]
    signals = [(name, probe) for name in names for probe in ("input", "membrane")]
    signals += {(end, "spikes") for c in plastic for end in (c.source, c.target) if end in names}
    for batch in sample_batches(samples, sum(network.sizes[name] for name, _ in signals)):
        inputs = {name: values[:, batch] for name, values in samples.items()}
        recording = cpu.execute(network, Job(inputs, tuple(signals), learn))
        if learn:
            network = network.with_weights(recording.learned)
        for name in names:
            for found, probe in ((peaks.inputs, "input"), (peaks.membranes, "membrane")):
                values = recording.signals[name, probe]
                largest = np.abs(values, out=values).max(axis=(0, 1))
                found[name] = np.maximum(found.get(name, 0.0), largest)
        for c in plastic:
            for trace in c.rule.traces if c.rule else ():
                end = c.source if trace.side == "pre" else c.target
                spikes = inputs[end] if end in inputs else recording.signals[end, "spikes"]
                key = c.name, trace.name
                peaks.traces[key] = max(peaks.traces.get(key, 0.0), _peak(spikes, trace.decay))


def _peak(spikes: np.ndarray, decay: float) -> float:
    trace, peak = np.zeros((2, *spikes.shape[1:]), np.float32)
    for step in spikes:
        trace *= decay
        trace += step
        np.maximum(peak, trace, out=peak)
    return float(peak.max())
