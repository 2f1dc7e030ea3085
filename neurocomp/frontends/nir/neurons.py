"""NIR's neurons in discrete time, by forward Euler."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from neurocomp import neurons
from neurocomp.errors import NeurocompWarning, UnsupportedError, require
from neurocomp.frontends.nir.graph import Node

SPIKING = ("IF", "LIF", "CubaLIF")
DYNAMIC = (*SPIKING, "I", "LI", "CubaLI")
NEURONS = (*DYNAMIC, "Threshold")
USUAL_STEPS = (
    "snntorch always uses 1e-4 and Sinabs 1. Norse and Rockpool use the model's own, by default "
    "1e-3, but Norse 1.1 multiplies tau by it, and so needs its square."
)


@dataclass(frozen=True)
class Reset:
    reset: str
    reset_delay: bool


class Discrete(NamedTuple):
    neuron: neurons.Neuron
    parameters: dict[str, Any]
    gain: Any = 1.0  # of the input
    offset: Any = 0.0


def _values(node: Node, key: str, default: float | None = None) -> np.ndarray:
    return np.asarray(node[key] if default is None else node.get(key, default), np.float64)


def _tau(node: Node) -> np.ndarray:
    return _values(node, "tau_mem" if "tau_mem" in node else "tau")


def looks_like_snntorch(node: Node, dt: float) -> bool:
    """snntorch chooses `r` so that an input arrives unscaled."""
    is_leaky = node["type"] in ("LIF", "CubaLIF")
    return is_leaky and np.allclose(_values(node, "r") * dt, _tau(node), 1e-5, 0)


def _leak_and_gain(
    name: str, tau: np.ndarray, factor: np.ndarray, dt: float, clamps: bool
) -> tuple[np.ndarray, np.ndarray]:
    # snntorch writes a decay of 1 as an infinite tau, and one past 1 as a negative tau.
    valid = (tau >= dt * (1 - 1e-6)) | (clamps & (tau < 0))
    require(
        valid.all(),
        f"{name}: tau ({tau.min():g}) must be at least dt ({dt:g}). Is dt right? {USUAL_STEPS}",
    )
    with np.errstate(invalid="ignore"):
        gain = np.where(np.isinf(tau) & np.isinf(factor), 1, factor * (dt / tau))
    return np.clip(dt / tau, 0, 1), gain


def discretise(name: str, node: Node, dt: float, mode: Reset, is_rleaky: bool) -> Discrete:
    kind = node["type"]
    if kind == "Threshold":
        return Discrete(neurons.lif("zero", True), {"beta": 0, "threshold": node["threshold"]})
    synaptic, is_snntorch = kind.startswith("Cuba"), looks_like_snntorch(node, dt)
    leak, gain = np.zeros(()), _values(node, "r") * dt
    if kind not in ("I", "IF"):
        leak, gain = _leak_and_gain(name, _tau(node), _values(node, "r"), dt, is_snntorch)
    rest = _values(node, "v_leak", 0) * leak
    values = {"beta": 1 - leak, "rest": rest, "v_reset": _values(node, "v_reset", 0)}
    if synaptic:
        factor, tau = _values(node, "w_in", 1), _values(node, "tau_syn")
        leak, input_gain = _leak_and_gain(name, tau, factor, dt, is_snntorch)
        values["alpha"], gain = 1 - leak, gain * input_gain
    # Without a synaptic current, the resting voltage acts just like a bias.
    rests, offset = bool(synaptic and rest.any()), 0.0 if synaptic else rest
    if kind not in SPIKING:
        return Discrete(neurons.euler(None, synaptic=synaptic, rests=rests), values, gain, offset)

    values["threshold"], subtracts = _values(node, "v_threshold"), mode.reset == "subtract"
    if (values["v_reset"].any() and subtracts) or (
        mode.reset_delay and (rests or values["v_reset"].any())
    ):
        raise UnsupportedError(
            f"{name}: has a v_reset or v_leak, which cannot go with reset={mode.reset!r} and "
            f'reset_delay={mode.reset_delay}. NIR\'s own meaning is reset="zero", with no delay.'
        )
    if ((_values(node, "v_leak", 0) < values["threshold"]) & (values["threshold"] < 0)).any():
        message = f"{name}: starts at 0 and not at v_leak, so it may fire once at the start"
        warnings.warn(message, NeurocompWarning, stacklevel=2)
    # snntorch's immediate resets are NIR's only where a reset leaves the voltage below threshold.
    can_stay_above = subtracts or values["threshold"].min() < 0
    if (
        rests
        or values["v_reset"].any()
        or (can_stay_above and not (is_snntorch or mode.reset_delay))
    ):
        neuron = neurons.euler("subtract" if subtracts else "value", synaptic=synaptic, rests=rests)
    else:
        holds = not subtracts and mode.reset_delay and (synaptic or is_rleaky)
        neuron = neurons.lif(mode.reset, mode.reset_delay, synaptic=synaptic, holds=holds)
    return Discrete(neuron, values, gain, offset)
