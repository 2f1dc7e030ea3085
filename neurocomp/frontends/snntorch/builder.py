"""A network from the layers that the tracer saw."""

from typing import Any

import numpy as np
import snntorch
import torch
from snntorch.functional.stdp_learner import STDPLearner
from torch import nn

from neurocomp.errors import UnsupportedError, require
from neurocomp.frontends.snntorch.attachment import attachment_of
from neurocomp.frontends.snntorch.tracer import Tracer
from neurocomp.network import Connection, Input, Network, Output, Population, unused_name
from neurocomp.neurons import lif
from neurocomp.storage import frozen

# The update function that `Leaky` chose in its constructor, with its `reset_mechanism_val`.
_RESETS = {("_base_sub", 0): "subtract", ("_base_zero", 1): "zero"}


def build_network(tracer: Tracer, shape: tuple[int, ...], outputs: tuple[Output, ...]) -> Network:
    modules, source = tracer.modules, Input(unused_name("input", set(tracer.modules)), shape)
    populations, connections = [], {}
    for name, steps in tracer.steps.items():
        populations.append(_population(name, modules[name], steps[0][0].shape[-1]))
        for layer in tracer.sources[name].modules:
            if layer in connections:
                raise UnsupportedError(f"{layer}: its output is used twice, which is not supported")
            sender = next(iter(tracer.sources[layer].modules), source.name)
            connections[layer] = _connection(layer, modules[layer], sender, name, modules[name])
    for name, module in modules.items():
        if isinstance(module, STDPLearner):
            raise UnsupportedError(
                f"{name}: snntorch's STDPLearner is not supported, and its rule would be lost. "
                "Remove it and use nc.attach(layer, nc.rules.stdp(...))."
            )
        require(
            name in connections or not attachment_of(module),
            f"{name}: has a rule attached, but feeds no neuron when the model runs",
        )
    return Network((source,), tuple(populations), tuple(connections.values()), outputs)


def _array(tensor: torch.Tensor) -> np.ndarray:
    return frozen(tensor.detach().float().cpu().numpy())


def _connection(name: str, layer: Any, source: str, target: str, neuron: nn.Module) -> Connection:
    rule, post = attachment_of(layer) or (None, None)
    require(
        post is None or post is neuron,
        f"{name}: feeds {target}, but its rule was attached with another neuron as post=",
    )
    bias = None if layer.bias is None else _array(layer.bias)
    return Connection(name, source, target, _array(layer.weight), bias, rule)


def _population(name: str, leaky: snntorch.Leaky, size: int) -> Population:
    update = leaky.state_function.__name__
    # Under a delayed reset only the update function counts, whatever was assigned or loaded.
    resets = [
        reset
        for (function, value), reset in _RESETS.items()
        if function == update and (leaky.reset_delay or value == leaky.reset_mechanism_val)
    ]
    for option, is_used in (
        ("inhibition", leaky.inhibition),
        ("state_quant", leaky.state_quant),
        ("graded_spikes_factor", (leaky.graded_spikes_factor != 1).any()),
        ('reset_mechanism="none"', update == "_base_int"),
        ("a reset_mechanism that was changed after construction", not resets),
    ):
        if is_used:
            raise UnsupportedError(f"{name} (Leaky): {option} is not supported")
    parameters = {}
    for key, tensor in (("beta", leaky.beta.clamp(0, 1)), ("threshold", leaky.threshold)):
        if tensor.numel() != 1 and (tensor.numel(), tensor.shape[-1]) != (size, size):
            raise UnsupportedError(
                f"{name}: {key} has shape {list(tensor.shape)}; it must be one value, or one for "
                f"each of the {size} neurons"
            )
        parameters[key] = _array(tensor.flatten().expand(size))
    return Population(name, size, lif(resets[0], bool(leaky.reset_delay)), parameters)
