"""Running a user's model without leaving a trace on it."""

import copy
import random
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import snntorch
import torch
from snntorch.functional import probe
from snntorch.functional.stdp_learner import STDPLearner
from torch import nn
from torch.overrides import TorchFunctionMode

from neurocomp.frontends.snntorch.operations import name_of, only_reads, tensors_in

_LARGEST_COPIED = 1 << 14  # values in a parameter


class MayChangeWeights(BaseException):
    """Raised in place of the operation. It is no `Exception`, so that no model swallows it."""


class _Guard(TorchFunctionMode):
    def __init__(self, shared: list[nn.Parameter]) -> None:
        super().__init__()
        self._addresses = {parameter.untyped_storage().data_ptr() for parameter in shared}

    def __torch_function__(self, func: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self._addresses and (not only_reads(name_of(func)) or "out" in kwargs):
            for tensor in tensors_in((args, kwargs)):
                if not tensor.is_sparse and tensor.untyped_storage().data_ptr() in self._addresses:
                    raise MayChangeWeights
        return func(*args, **kwargs)


@contextmanager
def sandbox(model: nn.Module, share_weights: bool = True) -> Iterator[None]:
    """Inside, the model is in eval mode and works on copies of its state.

    A deep copy would not do: `snntorch.utils.reset` in a `forward` clears every neuron ever
    made, and misses copies. So all known neurons get the same protection as the model.

    With `share_weights`, large parameters are not copied, and `guarded` must surround each call.
    """
    own = set(model.modules())
    originals = {m: vars(m) for m in own | set(snntorch.SpikingNeuron.instances)}
    instances = list(snntorch.SpikingNeuron.instances)
    python_state, numpy_state = random.getstate(), np.random.get_state()
    devices = {p.device.index for p in model.parameters() if p.is_cuda}
    try:
        for module, attributes in originals.items():
            module.__dict__ = _duplicate(attributes, module in own, share_weights)
        for module in own:
            module.training = False
            if isinstance(module, STDPLearner):  # a `forward` that learns must not do so here
                module.step = partial(_no_change, module)
            # snntorch's monitors would record the probe as if it were the user's data.
            for key, hook in list(module._forward_hooks.items()):
                if getattr(hook, "__module__", None) == probe.__name__:
                    del module._forward_hooks[key]
        with torch.no_grad(), torch.random.fork_rng(devices), _plain_float32():
            yield
    finally:
        for module, attributes in originals.items():
            module.__dict__ = attributes
        snntorch.SpikingNeuron.instances[:] = instances
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextmanager
def _plain_float32() -> Iterator[None]:
    """cuDNN convolves in TF32, which the probe would take for a difference, and oneDNN holds on
    to copies of the weights."""
    with ExitStack() as restore:
        libraries: tuple[Any, ...] = torch.backends.cudnn, torch.backends.mkldnn
        for library in libraries:
            restore.callback(setattr, library, "enabled", library.enabled)
            library.enabled = False
        with suppress(RuntimeError):  # raised if it was set through torch's newer interface
            if (precision := torch.get_float32_matmul_precision()) != "highest":
                restore.callback(torch.set_float32_matmul_precision, precision)
                torch.set_float32_matmul_precision("highest")
        yield


def guarded(model: nn.Module) -> TorchFunctionMode:
    """Stops any operation on the user's own weights that is not known only to read them."""
    return _Guard([p for p in model.parameters() if not hasattr(p, "is_sandbox_copy")])


def _no_change(learner: Any, *_args: Any, **_kwargs: Any) -> torch.Tensor:
    return torch.zeros_like(learner.synapse.weight)


def _duplicate(value: Any, is_own: bool, share_weights: bool) -> Any:
    """Containers are copied, since torch keeps buffers and hooks in them; modules are not."""
    if isinstance(value, nn.Parameter):
        if not is_own:
            return value
        if share_weights and value.numel() > _LARGEST_COPIED:
            duplicate = nn.Parameter(value.detach(), requires_grad=False)
            vars(duplicate).update(vars(value))
        else:
            duplicate = nn.Parameter(value.detach().clone(), requires_grad=False)
            vars(duplicate)["is_sandbox_copy"] = True
        return duplicate
    if isinstance(value, torch.Tensor):
        return value.detach().clone() if is_own else value.detach()
    if isinstance(value, dict):
        copied = copy.copy(value)
        copied.update({key: _duplicate(item, is_own, share_weights) for key, item in value.items()})
        return copied
    return copy.copy(value) if isinstance(value, list | set | deque) else value
