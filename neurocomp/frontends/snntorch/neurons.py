"""snntorch's neuron classes: where each keeps its state, and which of our neurons it is."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import snntorch as snn
import torch
from torch import nn

from neurocomp import neurons
from neurocomp.errors import UnsupportedError
from neurocomp.expr import const, substitute
from neurocomp.frontends.builder import per_neuron, population_of
from neurocomp.network import Population
from neurocomp.wiring import Shape

# Each class's state, in the order that `forward` takes it. None: it takes a whole sequence.
STATES: dict[type, tuple[str, ...] | None] = {
    snn.Leaky: ("mem",),
    snn.Synaptic: ("syn", "mem"),
    snn.RLeaky: ("spk", "mem"),
    snn.RSynaptic: ("spk", "syn", "mem"),
    snn.Lapicque: ("mem",),
    snn.Alpha: ("syn_exc", "syn_inh", "mem"),
    snn.DeltaLeaky: ("mem",),
    snn.LeakyParallel: None,
    snn.StateLeaky: None,
    snn.LinearLeaky: None,
}
# What we call the signal in each of these attributes.
SIGNALS = {
    "spk": "spikes",
    "mem": "membrane",
    "syn": "u",
    "syn_exc": "syn_exc",
    "syn_inh": "syn_inh",
}

_NEVER = 1e30  # for an infinite threshold, since every parameter must be finite

# The update function that a neuron chose in its constructor, with its `reset_mechanism_val`.
_RESETS = {"_base_sub": ("subtract", 0), "_base_zero": ("zero", 1), "_base_int": ("none", 2)}


def kind_of(module: nn.Module) -> type | None:
    """A subclass that computes something else is not its base class."""
    kinds: Any = STATES
    return next((kind for kind in kinds if type(module).forward is kind.forward), None)


def is_neuron(module: nn.Module) -> bool:
    return isinstance(module, snn.SpikingNeuron | snn.LeakyParallel)


def as_array(value: Any) -> np.ndarray:
    return torch.as_tensor(value).detach().float().cpu().numpy()


@dataclass(frozen=True)
class Translation:
    population: Population
    spike_size: np.ndarray  # for each neuron
    feedback: np.ndarray | None = None  # weights from its own membranes, a step before


def translate(name: str, module: Any, shape: Shape, has_memory: bool) -> Translation:
    kind = kind_of(module)
    assert kind
    inhibition = bool(getattr(module, "inhibition", False)) and kind is not snn.DeltaLeaky
    for problem, is_met in (
        ("state_quant is not supported; the compiler quantises", getattr(module, "state_quant", 0)),
        ("inhibition works on flat layers only; flatten its input", inhibition and len(shape) > 1),
        ("kernel_truncation_steps is not supported", getattr(module, "kernel_truncation_steps", 0)),
    ):
        if is_met:
            raise UnsupportedError(f"{name} ({kind.__name__}): {problem}")

    values: dict[str, Any] = {"threshold": as_array(module.threshold.float().clamp(max=_NEVER))}
    feedback = None
    if kind is snn.LeakyParallel:
        neuron, feedback = neurons.rectified(), as_array(module.rnn.weight_hh_l0)
        values["beta"] = np.diag(feedback)
        feedback = feedback - np.diag(values["beta"])
    elif kind is snn.DeltaLeaky:
        neuron = neurons.delta()
        values = {"beta": as_array(module.beta), "threshold": as_array(module.delta_threshold)}
    elif kind in (snn.StateLeaky, snn.LinearLeaky):
        values["beta"] = as_array(torch.exp(-1 / module.tau))
        neuron = neurons.lif("none", True, any_beta=bool(values["beta"].max() > 1))
    else:
        neuron = _stepping_neuron(name, module, kind, inhibition, values)
    if not has_memory:
        neuron, values = _without_memory(neuron), values | {"alpha": 0.0, "beta": 0.0}

    return Translation(
        population_of(name, shape, neuron, values),
        per_neuron(f"{name}: graded_spikes_factor", as_array(spike_size(module)), shape),
        feedback if feedback is not None and feedback.any() else None,
    )


def spike_size(module: Any) -> torch.Tensor:
    factor: torch.Tensor = module.graded_spikes_factor
    if getattr(module, "inhibition", False) or isinstance(module, snn.DeltaLeaky):
        return torch.ones_like(factor)  # they ignore it
    return factor**2 if isinstance(module, snn.StateLeaky) else factor  # it applies it twice


def input_gain(module: Any) -> torch.Tensor:
    """What `Lapicque` multiplies its input by."""
    gain: torch.Tensor = module.R * (1 / (module.R * module.C)) * module.time_step
    return gain


def _stepping_neuron(
    name: str, module: Any, kind: type, inhibition: bool, values: dict[str, Any]
) -> neurons.Neuron:
    """Also puts its parameters in `values`."""
    # RSynaptic computes its immediate reset, and then drops the result.
    delay = bool(getattr(module, "reset_delay", True)) or kind is snn.RSynaptic
    # Under a delayed reset only the update function counts, whatever was assigned or loaded.
    reset, number = _RESETS.get(module.state_function.__name__, (None, None))
    if reset is None or not (delay or number == module.reset_mechanism_val):
        raise UnsupportedError(
            f"{name} ({kind.__name__}): a reset_mechanism that was changed after construction is "
            "not supported. Build the neuron with the one that you want."
        )
    beta = module.beta.clamp(0, 1)
    if kind is snn.Lapicque:
        beta = 1 - module.time_step / (module.R * module.C)
    values["beta"] = as_array(beta)
    if kind in (snn.Synaptic, snn.RSynaptic, snn.Alpha):
        alpha = module.alpha.clamp(0, 1)
        values["alpha"] = as_array(alpha)
    if kind is snn.Alpha:
        values["gain"] = as_array(alpha.log() / (beta.log() - alpha.log()) + 1)
        return neurons.alpha(reset, inhibition)
    return neurons.lif(
        reset,
        delay or reset == "none",
        synaptic="alpha" in values,
        holds=reset == "zero" and kind is not snn.Leaky,
        any_beta=bool(beta.min() < 0 or beta.max() > 1),
        inhibition=inhibition,
    )


def _without_memory(neuron: neurons.Neuron) -> neurons.Neuron:
    zeros = {state.symbol: const(0.0) for state in neuron.states}
    results = {key: getattr(neuron, key) for key in ("spike", "voltage", "membrane", "contest")}
    changed: dict[str, Any] = {k: substitute(v, zeros) for k, v in results.items() if v is not None}
    return replace(
        neuron,
        options=(("forgets", True),),
        states=tuple(replace(s, update=substitute(s.update, zeros)) for s in neuron.states),
        **changed,
    )
