"""Rules attached to a torch model's layers."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from snntorch.functional import probe
from snntorch.functional.stdp_learner import STDPLearner
from torch import nn

from neurocomp.errors import UnsupportedError, require, unknown
from neurocomp.frontends.snntorch.neurons import is_neuron
from neurocomp.frontends.snntorch.stdp_learner import rule_of_learner
from neurocomp.network import Network, Source
from neurocomp.rules import Rule

_ATTRIBUTE = "_neurocomp_attachment"
_LAYERS = nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d
_LEARNER_ON_CONVOLUTION = (
    "an STDPLearner on a convolution is not supported; use a rule from nc.rules"
)


class Attachment(NamedTuple):
    rule: Rule
    post: nn.Module | None
    post_hooks: frozenset[int] = frozenset()  # a learner knows its neuron only by these
    factors: tuple[tuple[str, nn.Module | str], ...] = ()

    def sources(self, modules: Mapping[str, nn.Module]) -> tuple[tuple[str, Source], ...]:
        names: dict[Any, str] = {module: name for name, module in modules.items()}
        for key, sender in self.factors:
            require(
                isinstance(sender, str) or sender in names,
                f"the factor {key} comes from a neuron outside the model",
            )
        return tuple((key, Source(names.get(sender, str(sender)))) for key, sender in self.factors)


def attach(
    layer: nn.Module,
    rule: Rule | STDPLearner,
    post: nn.Module | None = None,
    *,
    learning_rate: float | None = None,
    bounds: tuple[float, float] | None = None,
    factors: Mapping[str, nn.Module | str] | None = None,
) -> None:
    """Give `layer` a learning rule, in place of any that it had.

    `rule` is one from `nc.rules`, or snntorch's `STDPLearner` with the `learning_rate` of its
    updates and any `bounds` that you clamp the weights to. `post` is the neuron module that the
    layer feeds; the importer checks it, or finds it if it is left out. `factors` has, for any of
    the rule's third factors, the neuron module whose spikes it is, or the name of an input. The
    model's own behaviour and its state dict do not change.
    """
    for what, value, is_right, name in (
        ("layer", layer, isinstance(layer, _LAYERS), "an nn.Linear or a convolution"),
        ("rule", rule, isinstance(rule, Rule | STDPLearner), "one from nc.rules or an STDPLearner"),
        ("post neuron", post, post is None or is_neuron(post), "one of snntorch's"),
    ):
        if not is_right:
            raise UnsupportedError(f"attach: the {what} must be {name}, not {type(value).__name__}")
    if isinstance(rule, Rule):
        require(
            learning_rate is None and bounds is None,
            "attach: learning_rate and bounds are for an STDPLearner; this rule has its own",
        )
        for key, sender in (factors or {}).items():
            if key not in (names := [factor.name for factor in rule.factors]):
                raise unknown("factor", key, names)
            require(
                isinstance(sender, str) or is_neuron(sender),
                f"attach: {key} must be a neuron module or an input's name",
            )
        attachment = Attachment(rule, post, factors=tuple((factors or {}).items()))
    else:
        require(not factors, "attach: an STDPLearner has no factors")
        require(isinstance(layer, nn.Linear), f"attach: {_LEARNER_ON_CONVOLUTION}")
        require(rule.synapse is layer, "attach: the STDPLearner watches another layer")
        hooks = frozenset(handle.id for handle in rule.out_spike_monitor.hooks)
        attachment = Attachment(rule_of_learner(rule, learning_rate, bounds), post, hooks)
    # In a tuple, so that torch does not adopt `post` as a child of `layer`.
    setattr(layer, _ATTRIBUTE, attachment)


def attachment_of(layer: nn.Module) -> Attachment | None:
    attachment: Attachment | None = getattr(layer, _ATTRIBUTE, None)
    return attachment


def forward_hooks(model: nn.Module) -> dict[nn.Module, dict[int, Any]]:
    """Taken before the sandbox, which removes those of snntorch's monitors."""
    return {module: dict(module._forward_hooks) for module in model.modules()}


def adopt_learners(model: nn.Module, hooks: dict[nn.Module, dict[int, Any]]) -> Iterator[str]:
    """Attach the learners that are part of the model. Yields what the user should know."""
    way_out = "nc.attach(layer, learner, learning_rate=...)"
    for name, module in model.named_modules():
        if isinstance(module, STDPLearner) and not attachment_of(module.synapse):
            if not isinstance(module.synapse, nn.Linear):
                raise UnsupportedError(
                    f"{name}: {_LEARNER_ON_CONVOLUTION}, and remove the learner."
                )
            attach(module.synapse, module, learning_rate=1.0)
            yield f"{name}: its rule comes with a learning rate of 1. Set yours with {way_out}."
    for name, module in model.named_modules():
        is_watched = any(
            getattr(h, "__module__", "") == probe.__name__ for h in hooks[module].values()
        )
        if is_watched and isinstance(module, nn.Linear) and not attachment_of(module):
            yield f"{name}: has no rule. If the monitor on it is an STDPLearner's, use {way_out}."


def check_attachments(
    model: nn.Module,
    network: Network,
    neurons: dict[str, nn.Module],
    hooks: dict[nn.Module, dict[int, Any]],
) -> None:
    """`neurons` has the module of each population."""
    plastic = {c.name: c for c in network.connections if c.rule}
    for name, module in model.named_modules():
        if not (attachment := attachment_of(module)):
            continue
        require(
            name in plastic, f"{name}: has a rule attached, but feeds no neuron when the model runs"
        )
        require(
            "weight" in module._parameters,
            f"{name}: has a rule, but its weights are pruned or parametrised, which learning would "
            "undo. Make them plain weights first.",
        )
        target = plastic[name].target
        require(
            target in neurons
            and attachment.post in (None, neurons[target])
            and attachment.post_hooks <= hooks[neurons[target]].keys(),
            f"{name}: feeds {target}, but its rule was attached with another neuron as post=",
        )
