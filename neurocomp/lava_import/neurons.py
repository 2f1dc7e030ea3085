"""Lava's neuron processes as integer neurons with their parameters."""

from collections.abc import Callable
from typing import Any

import numpy as np

from neurocomp import fixed
from neurocomp.lava_import.settings import Settings
from neurocomp.neurons import Neuron, imported
from neurocomp.neurons.stock import DECAY_BITS, INPUT_SHIFT
from neurocomp.rules.engine import MAX_TAU, trace_decay

KINDS = "lif.LIF", "lif.LIFReset", "lif.TernaryLIF", "lif.LearningLIF", "atrlif.ATRLIF"


def read_neuron(s: Settings, kind: str) -> tuple[Neuron, dict[str, np.ndarray]]:
    shape = s.process.a_in.shape
    mantissa = s.integers("bias_mant", shape, (-(2**15), 2**15 - 1), is_cast=True)
    exponent = s.integers("bias_exp", shape, (-14, 14), is_cast=True)
    values: dict[str, Any] = {"bias": mantissa << exponent.clip(0) >> (-exponent).clip(0)}
    if kind == "ATRLIF":
        neuron, states = _adaptive(s, values), "ivr"
    else:
        neuron, states = imported.lif(kind), "uv"
    if kind == "LIFReset":
        values["reset_interval"] = interval = s.integer("reset_interval", (1, 2**30))
        values["reset_offset"] = s.integer("reset_offset", (0, 2**30)) % interval
    neuron = imported.with_starts(neuron, [name for name in states if np.any(s.given(name))])

    parameters = {}
    for symbol in neuron.parameter_symbols:
        key = symbol.name.removesuffix("_start")
        is_cast = key in (*states, "vth_hi", "vth_lo")
        array = s.integers(key, shape, symbol.range, values.get(key), is_cast)
        parameters[symbol.name] = array.ravel()
    vth = np.asarray(s.given("vth", 0))
    if (
        vth.dtype.kind in "iu"
        and vth.itemsize < 4
        and (vth << INPUT_SHIFT >> INPUT_SHIFT != vth).any()
    ):
        s.refuse(f"vth is a numpy {vth.dtype}, which overflows in Lava; pass a Python int")
    return neuron, parameters


def _adaptive(s: Settings, values: dict[str, Any]) -> Neuron:
    def read(key: str, is_valid: Callable[[float], bool], wanted: str) -> float:
        value = s.given(key)
        if isinstance(value, int | float) and is_valid(value):
            return value
        s.refuse(f"{key} must be one Python number {wanted}, not {value!r:.40}")
        return 0

    one, largest = 2**DECAY_BITS, int(fixed.INT32.high) >> INPUT_SHIFT
    deltas = {
        name: read(f"delta_{name}", lambda delta: 0 <= delta <= 1, "from 0 to 1")
        for name in ("i", "v", "theta", "r")
    }
    values |= {f"keep_{name}": int(one - delta * one) for name, delta in deltas.items()}
    for key in ("theta_0", "theta_step"):
        level = read(key, lambda level: abs(level) <= largest, f"of at most {largest:,}")
        values[key] = int(level * 2**INPUT_SHIFT)
    return imported.adaptive_lif(deltas["i"])


def read_post_trace(s: Settings) -> Neuron:
    """Of a process that the user names among the `reward_neurons`."""
    rule = s.given("learning_rule")
    tau = getattr(rule, "post_trace_decay_tau", 0)
    impulse = getattr(rule, "post_trace_kernel_magnitude", 0)
    if not (0 < tau <= MAX_TAU and 0 <= impulse <= 255) or np.any(s.given("y1")):
        s.refuse(
            "a reward neuron needs a y1 that starts at 0, and a learning_rule with a "
            f"post_trace_decay_tau of up to {MAX_TAU:,} and a post_trace_kernel_magnitude of up "
            "to 255"
        )
        tau, impulse = 1, 1
    return imported.post_trace(trace_decay(tau), impulse)
