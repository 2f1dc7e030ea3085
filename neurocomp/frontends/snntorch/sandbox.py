"""Running a user's model without leaving a trace on it."""

import copy
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import snntorch
import torch
from snntorch.functional import probe
from torch import nn


@contextmanager
def sandbox(model: nn.Module) -> Iterator[None]:
    """Inside, the model is in eval mode and works on copies of its state.

    A deep copy would not do: `snntorch.utils.reset` in a `forward` clears every neuron ever
    made, and misses copies. So all known neurons get the same protection as the model.
    """
    own = set(model.modules())
    originals = {m: vars(m) for m in own | set(snntorch.SpikingNeuron.instances)}
    instances = list(snntorch.SpikingNeuron.instances)
    python_state, numpy_state = random.getstate(), np.random.get_state()
    devices = {p.device.index for p in model.parameters() if p.is_cuda}
    try:
        for module, attributes in originals.items():
            module.__dict__ = {key: _duplicate(v, module in own) for key, v in attributes.items()}
        for module in own:
            module.training = False
            # snntorch's monitors would record the probe as if it were the user's data.
            for key, hook in list(module._forward_hooks.items()):
                if getattr(hook, "__module__", None) == probe.__name__:
                    del module._forward_hooks[key]
        with torch.no_grad(), torch.random.fork_rng(devices):
            yield
    finally:
        for module, attributes in originals.items():
            module.__dict__ = attributes
        snntorch.SpikingNeuron.instances[:] = instances
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _duplicate(value: Any, clone: bool) -> Any:
    """Containers are copied, since torch keeps buffers and hooks in them; modules are not."""
    if isinstance(value, nn.Parameter):
        return nn.Parameter(value.detach().clone(), requires_grad=False) if clone else value
    if isinstance(value, torch.Tensor):
        return value.detach().clone() if clone else value.detach()
    if isinstance(value, dict):
        duplicate = copy.copy(value)
        duplicate.update({key: _duplicate(item, clone) for key, item in value.items()})
        return duplicate
    return copy.copy(value) if isinstance(value, list | set) else value
