"""The weighted sums that a model returns, and which of their axes are steps and samples.

Shapes cannot say that, since two axes may be equally long. A watched run can.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.utils import _pytree as pytree

from neurocomp.errors import UnsupportedError
from neurocomp.frontends.snntorch.calls import group_calls
from neurocomp.frontends.snntorch.driver import Returned, drive
from neurocomp.frontends.snntorch.importer import Import
from neurocomp.frontends.snntorch.probe import probe_input
from neurocomp.frontends.snntorch.resolver import Clock
from neurocomp.frontends.snntorch.sandbox import sandbox
from neurocomp.network import Output
from neurocomp.wiring import Shape


@dataclass(frozen=True)
class Readout:
    output: Output
    position: int  # among the tensors that the model returns
    axes: tuple[int, ...]  # those of steps, then of samples, then the others
    shape: Shape  # of the others

    def arranged(self, values: np.ndarray, like: torch.Tensor) -> np.ndarray:
        """`values`, [T, B, size], in the order of the tensor that the model has returned."""
        if like.numel() == values.size:
            if like.ndim == len(self.axes):
                shape = tuple(like.shape[axis] for axis in self.axes)
                if shape[len(shape) - len(self.shape) :] == self.shape:
                    return values.reshape(shape).transpose(np.argsort(self.axes))
            elif list(self.axes) == sorted(self.axes):  # it has squeezed an axis out
                return values
        raise _refusal(self.output)


def find_readouts(model: nn.Module, known: Import) -> list[Readout]:
    outputs, layout = known.network.outputs, known.layout
    sums = [o for o in outputs if o.population not in known.neurons and o.signal == "membrane"]
    if not sums:
        return []
    with sandbox(model, share_weights=False):
        tracer, returned = drive(model, known.example, layout, probe_input(layout), False)
    series = group_calls(tracer.history.calls, layout.steps, set(tracer.modules))
    clock, is_one_step = Clock(tracer.history, layout, series), layout.style == "step"
    leaves = pytree.tree_leaves(
        returned[-1] if is_one_step else returned, lambda value: isinstance(value, Returned)
    )
    if len(leaves) != len(outputs):
        raise _refusal(sums[0])
    every = np.arange(layout.steps * layout.samples)[-layout.samples * is_one_step :]
    readouts = []
    for output in sums:
        tensor = leaves[position := outputs.index(output)]
        moments = clock.moments(tensor.numbers.all()).reshape(tensor.values.shape)
        strides = [np.diff(moments, axis=axis).max(initial=0) for axis in range(moments.ndim)]
        axes = tuple(sorted(range(moments.ndim), key=lambda axis: -strides[axis]))
        in_order = every.repeat(known.network.sizes[output.population])
        if not np.array_equal(moments.transpose(axes).ravel(), in_order):
            raise _refusal(output)
        shape = tuple(moments.shape[axis] for axis in axes if not strides[axis])
        readouts.append(Readout(output, position, axes, shape))
    return readouts


def _refusal(output: Output) -> UnsupportedError:
    return UnsupportedError(
        f"adapt: the model must return {output.name} as one tensor with every step and sample in "
        "order, and with the axes that it has for the example"
    )
