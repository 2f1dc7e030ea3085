"""`nc.from_snntorch`."""

import math
from typing import Any

import numpy as np
import torch
from torch import nn

from neurocomp.data.arrays import to_numpy
from neurocomp.errors import NeurocompError, UnsupportedError, require
from neurocomp.frontends.snntorch.builder import build_network
from neurocomp.frontends.snntorch.driver import Layout, LayoutError, drive, possible_layouts
from neurocomp.frontends.snntorch.probe import compare, probe_input, recorded
from neurocomp.frontends.snntorch.sandbox import sandbox
from neurocomp.network import Network, Output, unused_name


def from_snntorch(model: nn.Module, example: Any) -> Network:
    """Import a feed-forward model of `nn.Linear` and `snn.Leaky`, with its attached rules.

    `example` is what `model.forward` takes; only its shape matters. The network is checked
    against the real model on a probe input, and the model is left exactly as it was.
    """
    require(
        isinstance(model, nn.Module), f"the model must be an nn.Module, not {type(model).__name__}"
    )
    model = getattr(model, "_orig_mod", model)  # what torch.compile wrapped
    if isinstance(example, tuple | dict):
        raise UnsupportedError("a forward with several arguments is not supported; pass one tensor")
    shape = to_numpy(example, "example").shape
    require(shape and all(shape), f"example: has shape {list(shape)}, which holds no sample")
    for name, parameter in model.named_parameters():
        require(
            not nn.parameter.is_lazy(parameter), f"{name}: has no values yet; run the model once"
        )
    like = next(model.parameters(), torch.zeros(()))
    if like.element_size() < 4:
        raise UnsupportedError(f"the model computes in {like.dtype}; convert it with model.float()")

    with sandbox(model):
        tracer, returned = drive(model, [like.new_zeros(shape)])
        layouts = list(possible_layouts(tracer, shape))
        outputs: list[Output] = []
        for output in returned:
            population, is_spikes = output.origin.modules[0], output.origin.kind == "spikes"
            name = output.key or (population if is_spikes else f"{population}.membrane")
            name = unused_name(name, {other.name for other in outputs})
            outputs.append(Output(name, population, "spikes" if is_spikes else "membrane"))

    problems = []
    for layout in layouts:
        try:
            with sandbox(model):
                return _import(model, layout, tuple(outputs), like)
        except NeurocompError as error:
            problems.append(error)
    if problems:
        # That the model does not run at all in some layout says least about what is wrong.
        raise min(problems, key=lambda problem: isinstance(problem, LayoutError))
    raise UnsupportedError(
        f"the first layer does not read the whole example of shape {list(shape)}, as one step, a "
        "static input or a sequence. Slicing and concatenating inputs are not supported."
    )


def _import(
    model: nn.Module, layout: Layout, outputs: tuple[Output, ...], like: torch.Tensor
) -> Network:
    """Probe until every layer has both fired and kept still, so that all of it was seen at work.

    A layer that does not gets another threshold, in the sandbox only, for the next probe.
    """
    x = probe_input(layout, math.prod(layout.shape))
    calls = layout.calls(torch.from_numpy(x).to(like))
    original: Network | None = None
    adjusted = set()
    while True:
        tracer, returned = drive(model, calls)
        network = build_network(tracer, layout.shape, outputs)
        compare(network, x, layout, tracer, returned)
        original = original or network
        for name in tracer.steps:
            spikes, membranes = recorded(tracer, name, layout)
            if name not in adjusted and spikes.min() == spikes.max():
                neuron: Any = tracer.modules[name]
                neuron.threshold.fill_(float(np.quantile(membranes, 0.75)))
                adjusted.add(name)
                break
        else:
            return original
