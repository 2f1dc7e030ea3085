"""Rules attached to a torch model's layers."""

from typing import NamedTuple

import snntorch
from torch import nn

from neurocomp.errors import UnsupportedError
from neurocomp.rules import Rule

_ATTRIBUTE = "_neurocomp_attachment"


class Attachment(NamedTuple):
    rule: Rule
    post: nn.Module | None


def attach(layer: nn.Module, rule: Rule, post: nn.Module | None = None) -> None:
    """Give `layer` a learning rule, in place of any that it had.

    `post` is the neuron module that the layer feeds; the importer checks it, or finds it if it
    is left out. The model's own behaviour and its state dict do not change.
    """
    for what, value, kind, name in (
        ("layer", layer, nn.Linear, "an nn.Linear"),
        ("rule", rule, Rule, "one from nc.rules"),
        ("post neuron", post, snntorch.Leaky | None, "an snn.Leaky"),
    ):
        if not isinstance(value, kind):
            raise UnsupportedError(f"attach: the {what} must be {name}, not {type(value).__name__}")
    # In a tuple, so that torch does not adopt `post` as a child of `layer`.
    setattr(layer, _ATTRIBUTE, Attachment(rule, post))


def attachment_of(layer: nn.Module) -> Attachment | None:
    attachment: Attachment | None = getattr(layer, _ATTRIBUTE, None)
    return attachment
