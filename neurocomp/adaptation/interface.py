"""`nc.from_snntorch` and `nc.adapt`."""

import copy
import inspect
from typing import Any

import snntorch
import torch
from torch import nn

from neurocomp.adaptation.trainer import ATTRIBUTE, Trainer
from neurocomp.errors import require
from neurocomp.frontends.snntorch.importer import import_model, unwrapped
from neurocomp.network import Network
from neurocomp.profile import Profile, as_profile
from neurocomp.storage import PathLike


def from_snntorch(model: nn.Module, example: Any) -> Network:
    """Import a model built of snntorch's neurons, with its attached rules.

    `example` is what `model.forward` takes: a tensor, or a tuple or dict of arguments. Only
    shapes matter. The network is checked against the real model on a probe input, and the model
    is left exactly as it was. One from `nc.adapt` keeps its rounded weights and its scales.
    """
    trainer: Trainer | None = getattr(unwrapped(model), ATTRIBUTE, None)
    if trainer is None:
        return import_model(model, example).network
    with trainer.paused():
        return trainer.rounded(import_model(model, example).network)


def adapt(
    model: nn.Module,
    profile: PathLike | Profile,
    example: Any,
    input_range: tuple[float, float] | None = None,
) -> nn.Module:
    """A copy of `model` whose results are those of its compiled program, and which still trains.

    The input's format comes from `input_range`, else from the values in `example`.
    """
    require(
        not any(inspect.isfunction(vars(m).get("forward")) for m in unwrapped(model).modules()),
        "adapt copies the model, and a forward that was assigned to it would still call the "
        "original. Define forward in the model's class.",
    )
    adapted = _copied(unwrapped(model))
    if earlier := vars(adapted).pop(ATTRIBUTE, None):
        earlier.remove_hooks()
    chip = as_profile(profile)
    vars(adapted)[ATTRIBUTE] = Trainer(adapted, chip, import_model(adapted, example), input_range)
    return adapted


def _copied(model: nn.Module) -> nn.Module:
    # A state that has a history cannot be copied, so its values stand in for it.
    values = (v for m in model.modules() for v in (*vars(m).values(), *m._buffers.values()))
    memo: dict[int, Any] = {
        id(v): v.detach().clone() for v in values if torch.is_tensor(v) and not v.is_leaf
    }
    duplicate = copy.deepcopy(model, memo)
    # `snntorch.utils.reset` finds neurons in this list, which a copy would not be in.
    snntorch.SpikingNeuron.instances += [
        module for module in duplicate.modules() if isinstance(module, snntorch.SpikingNeuron)
    ]
    return duplicate
