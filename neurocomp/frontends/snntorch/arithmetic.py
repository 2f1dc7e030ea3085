"""torch's functions that work value by value, as weighted sums or maxima of numbered values.

Each takes a way to get a tensor's numbers, which gives None for a constant, and then torch's own
arguments.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from neurocomp.frontends.snntorch.layers import NotSupported

Lookup = Callable[[Any], torch.Tensor | None]


class Combination(NamedTuple):
    operands: torch.Tensor  # [count, ...]; the rest broadcasts against the result
    factors: np.ndarray | None  # None for a maximum
    offsets: Any = 0.0
    reduces: bool = False


def _constant(value: Any) -> np.ndarray:
    return torch.as_tensor(value, dtype=torch.float64).detach().cpu().numpy().copy()


def _scaled(numbers: torch.Tensor, factors: Any, offsets: Any = 0.0) -> Combination:
    return Combination(numbers[None], np.asarray(factors)[None], offsets)


def add(
    signs: tuple[int, int], numbers: Lookup, input: Any, other: Any, *, alpha: float = 1
) -> Combination:
    first, second = numbers(input), numbers(other)
    # `alpha` scales what is subtracted or added, which for `rsub` is the first argument.
    a, b = (signs[0] * alpha, signs[1]) if signs[0] < 0 else (signs[0], signs[1] * alpha)
    if first is not None and second is not None:
        return Combination(torch.stack(torch.broadcast_tensors(first, second)), np.array([a, b]))
    if first is not None:
        return _scaled(first, a, b * _constant(other))
    assert second is not None
    return _scaled(second, b, a * _constant(input))


def multiply(numbers: Lookup, input: Any, other: Any) -> Combination:
    first, second = numbers(input), numbers(other)
    if first is not None and second is not None:
        raise NotSupported("to two values that both change")
    tracked, factor = (second, input) if first is None else (first, other)
    assert tracked is not None
    return _scaled(tracked, _constant(factor))


def divide(numbers: Lookup, input: Any, other: Any, *, rounding_mode: Any = None) -> Combination:
    first = numbers(input)
    if first is None or numbers(other) is not None or rounding_mode:
        raise NotSupported("by a value that changes, or with rounding")
    with np.errstate(divide="ignore"):
        return _scaled(first, 1 / _constant(other))


def batch_norm(
    numbers: Lookup,
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Combination:
    tracked = numbers(input)
    if training or tracked is None:
        raise NotSupported("with the statistics of each batch; use track_running_stats=True")
    factors = _constant(1.0 if weight is None else weight) / np.sqrt(_constant(running_var) + eps)
    offsets = _constant(0.0 if bias is None else bias) - factors * _constant(running_mean)
    by_channel = (-1, *[1] * (input.ndim - 2))
    return _scaled(tracked, factors.reshape(by_channel), offsets.reshape(by_channel))


def reduction(
    name: str, numbers: Lookup, input: Any, dim: Any = None, keepdim: bool = False, **options: Any
) -> Combination:
    dim = options.pop("axis", dim)
    axes = list(range(input.ndim)) if dim is None else np.ravel(dim).tolist()
    tracked = numbers(input)
    assert tracked is not None
    operands = tracked.movedim(axes, list(range(len(axes)))).flatten(0, len(axes) - 1)
    factor = 1 / len(operands) if name == "mean" else 1.0
    return Combination(operands, None if name == "amax" else np.array([factor]), reduces=True)


def maximum(numbers: Lookup, input: Any, other: Any) -> Combination:
    first, second = numbers(input), numbers(other)
    if first is None or second is None:
        raise NotSupported("with a constant")
    return Combination(torch.stack(torch.broadcast_tensors(first, second)), None)


# By name without underscores, so that operators and in-place forms are among them.
ARITHMETIC: dict[str, Callable[..., Combination]] = {
    **dict.fromkeys(("add", "iadd", "radd"), partial(add, (1, 1))),
    **dict.fromkeys(("sub", "isub", "subtract"), partial(add, (1, -1))),
    "rsub": partial(add, (-1, 1)),
    **dict.fromkeys(("mul", "imul", "rmul", "multiply"), multiply),
    **dict.fromkeys(("div", "idiv", "divide", "truediv", "itruediv", "true_divide"), divide),
    "neg": partial(multiply, other=-1),
    "batch_norm": batch_norm,
    "maximum": maximum,
    **{name: partial(reduction, name) for name in ("sum", "mean", "amax")},
}
