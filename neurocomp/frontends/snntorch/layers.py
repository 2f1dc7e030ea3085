"""torch's functions that work on whole samples, as functions of signals.

Each takes torch's own arguments. It returns how many trailing axes make up a row, which is what
the operation treats by itself, and the function for the rows of one sample.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from neurocomp.frontends.builder import Builder
from neurocomp.frontends.signals import Signal, Weights
from neurocomp.frontends.snntorch.neurons import as_array
from neurocomp.network import Source
from neurocomp.rules import Rule
from neurocomp.storage import frozen, sealed
from neurocomp.wiring import Windows, Wiring, along_last_axes

Function = Callable[[Builder, Signal], Signal]


class NotSupported(Exception):
    """Completes the sentence "applies <operation> ..."."""


@dataclass
class Site:
    """One use of a function."""

    name: str
    shape: tuple[int, ...]  # of its result
    rule: Rule | None
    factors: tuple[tuple[str, Source], ...]
    keep: Callable[
        [torch.Tensor], torch.Tensor
    ]  # gives weights that will not change during the run

    def weights(self, kept: torch.Tensor, wiring: Wiring | None = None) -> Weights:
        return Weights(
            self.name, sealed(as_array(kept)), wiring or Wiring(), self.rule, self.factors
        )


def _optional(tensor: torch.Tensor | None) -> np.ndarray | None:
    return None if tensor is None else frozen(as_array(tensor))


def linear(site: Site, input: Any, weight: Any, bias: Any = None) -> tuple[int, Function]:
    if weight.ndim != 2:
        raise NotSupported("with weights that are not a matrix")
    kept, offsets = site.keep(weight), _optional(bias)
    return 1, lambda builder, signal: builder.along_last_axis(signal, site.weights(kept), offsets)


def matmul(site: Site, input: Any, other: Any) -> tuple[int, Function]:
    return linear(site, input, other.T if other.ndim == 2 else other)


def convolution(
    site: Site,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> tuple[int, Function]:
    axes, kept, offsets = weight.ndim - 2, site.keep(weight), _optional(bias)
    windows = Windows.over(input.shape[-axes:], weight.shape[2:], stride, padding, dilation)
    wiring, shape = Wiring(windows, groups), (len(weight), *windows.output)
    return axes + 1, lambda builder, signal: builder.weighted(
        signal, site.weights(kept, wiring), offsets, shape
    )


def transposed_convolution(
    site: Site,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> tuple[int, Function]:
    """An ordinary convolution with the kernel reversed, over the input spread out with zeros."""
    axes, kept, offsets = weight.ndim - 2, site.keep(weight), _optional(bias)
    shape, given = tuple(site.shape[-axes - 1 :]), tuple(input.shape[-axes - 1 :])

    def function(builder: Builder, signal: Signal) -> Signal:
        steps, margin = (np.broadcast_to(value, axes) for value in (stride, padding))
        overhang = (np.array(kept.shape[2:]) - 1) * dilation
        spread = np.full((given[0], *(shape[1:] + overhang + 2 * margin)), -1)
        ends = overhang + (np.array(given[1:]) - 1) * steps + 1
        spread[along_last_axes(overhang, ends, steps)] = np.arange(signal.size).reshape(given)
        spread = spread[along_last_axes(margin, spread.shape[1:] - margin)]
        by_group = kept.flip(tuple(range(2, 2 + axes))).unflatten(0, (groups, -1))
        wiring = Wiring(Windows.over(spread.shape[1:], kept.shape[2:], 1, 0, dilation), groups)
        layer = site.weights(by_group.transpose(1, 2).flatten(0, 1), wiring)
        return builder.weighted(signal.picked(spread.ravel()), layer, offsets, shape)

    return axes + 1, function


def _windows(
    site: Site, axes: int, input: Any, kernel: Any, stride: Any, padding: Any, dilation: Any = 1
) -> Windows:
    # The result's own shape accounts for `ceil_mode`.
    shape = tuple(input.shape[-axes:])
    return Windows.over(shape, kernel, stride or kernel, padding, dilation, site.shape[-axes:])


def max_pool(
    axes: int,
    site: Site,
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> tuple[int, Function]:
    windows = _windows(site, axes, input, kernel_size, stride, padding, dilation)

    def function(builder: Builder, signal: Signal) -> Signal:
        channels = signal.size // math.prod(windows.input)
        shape = (channels, *windows.output) if axes > 1 or channels > 1 else windows.output
        return builder.maximum(f"{site.name}.max", signal, windows.members(channels), shape)

    return axes, function


def average_pool(
    axes: int,
    site: Site,
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> tuple[int, Function]:
    windows = _windows(site, axes, input, kernel_size, stride, padding)

    def function(builder: Builder, signal: Signal) -> Signal:
        # torch's own answer for an input of ones has every rule about the divisor in it.
        options = [windows.kernel, windows.stride, windows.padding, ceil_mode, count_include_pad]
        pool = getattr(torch.nn.functional, f"avg_pool{axes}d")
        ones = torch.ones(1, *windows.input, dtype=torch.float64, device="cpu")
        means = pool(ones, *options, *[divisor_override] * (axes > 1)).numpy().ravel()
        factors = (means / (windows.members(1) >= 0).sum(axis=0)).astype(np.float32)
        return builder.pooled(site.name, signal, windows, factors)

    return axes, function


def adaptive(
    pool: Callable[..., tuple[int, Function]], axes: int, site: Site, input: Any, *_: Any, **__: Any
) -> tuple[int, Function]:
    kernel, rest = np.divmod(input.shape[-axes:], site.shape[-axes:])
    if rest.any():
        raise NotSupported("with an output size that does not divide its input's")
    return pool(axes, site, input, tuple(kernel.tolist()))


LAYERS: dict[str, Callable[..., tuple[int, Function]]] = {"linear": linear, "matmul": matmul}
for _axes in (1, 2, 3):
    LAYERS[f"conv{_axes}d"] = convolution
    LAYERS[f"conv_transpose{_axes}d"] = transposed_convolution
    for _name, _pool in (("max", max_pool), ("avg", average_pool)):
        LAYERS[f"{_name}_pool{_axes}d"] = partial(_pool, _axes)
        LAYERS[f"adaptive_{_name}_pool{_axes}d"] = partial(adaptive, _pool, _axes)
