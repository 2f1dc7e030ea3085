"""How large a network's values get on typical input."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module

import numpy as np

from neurocomp.backends.job import Job
from neurocomp.data.arrays import sample_batches
from neurocomp.data.streams import Values
from neurocomp.errors import require
from neurocomp.network import Network

HEADROOM = 2.0  # over what calibration saw


@dataclass
class Peaks:
    """The largest magnitudes seen. Empty without calibration data."""

    inputs: dict[str, np.ndarray] = field(default_factory=dict)  # per neuron, by population
    membranes: dict[str, np.ndarray] = field(default_factory=dict)
    states: dict[str, np.ndarray] = field(default_factory=dict)
    traces: dict[tuple[str, str], float] = field(default_factory=dict)  # by connection and trace
    weights: dict[str, float] = field(default_factory=dict)  # of plastic connections


def measure_peaks(network: Network, samples: Mapping[str, Values]) -> Peaks:
    peaks = Peaks()
    _observe(network, samples, peaks, learn=False)
    if any(c.rule for c in network.connections):
        # Learning changes the rates, and the program must hold both.
        _observe(network, samples, peaks, learn=True)
    return peaks


def _observe(network: Network, samples: Mapping[str, Values], peaks: Peaks, learn: bool) -> None:
    cpu = import_module("neurocomp.backends.cpu")  # Numba loads only if there is data to run
    plastic = [c for c in network.connections if c.rule]
    ends = {end for c in plastic for end in (c.source, c.target)}
    signals = tuple((end, "spikes") for end in ends if end not in samples)
    for batch in sample_batches(samples, 1 + sum(network.sizes[end] for end in ends)):
        inputs = {name: values[:, batch] for name, values in samples.items()}
        recording = cpu.execute(network, Job(inputs, signals, learn, peaks=True))
        for name, rows in recording.peaks.items():
            require(np.isfinite(rows).all(), f"{name}: grows without limit on the calibration data")
            for found, row in zip((peaks.inputs, peaks.membranes, peaks.states), rows, strict=True):
                found[name] = np.maximum(found.get(name, 0.0), row)
        if learn:
            network = network.with_weights(recording.learned)
        for name, weights in recording.learned.items():
            peaks.weights[name] = max(peaks.weights.get(name, 0.0), float(np.abs(weights).max()))
        for c in plastic:
            for trace in c.rule.traces if c.rule else ():
                end = c.source if trace.side == "pre" else c.target
                spikes = inputs[end] if end in inputs else recording.signals[end, "spikes"]
                key, peak = (c.name, trace.name), _peak(np.asarray(spikes), trace.decay)
                peaks.traces[key] = max(peaks.traces.get(key, 0.0), peak)


def _peak(spikes: np.ndarray, decay: float) -> float:
    trace, peak = np.zeros((2, *spikes.shape[1:]), np.float32)
    for step in spikes:
        trace *= decay
        trace += step
        np.maximum(peak, trace, out=peak)
    return float(peak.max())
