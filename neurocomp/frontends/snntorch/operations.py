"""torch's operations by what they do. Names are without their outer underscores."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch

from neurocomp.frontends.snntorch.layers import LAYERS

KEEPS = frozenset(
    {"clone", "contiguous", "cpu", "cuda", "data", "detach", "double", "float", "requires_grad"}
    | {"to", "type", "type_as"}
)
DROPOUTS = frozenset({"dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout"})
MOVES = frozenset(
    {"T", "broadcast_to", "chunk", "expand", "expand_as", "flatten", "flip", "gather", "getitem"}
    | {"index_select", "interpolate", "mT", "moveaxis", "movedim", "narrow", "pad", "permute"}
    | {"pixel_shuffle", "pixel_unshuffle", "ravel", "repeat", "repeat_interleave", "reshape"}
    | {"reshape_as", "roll", "select", "split", "squeeze", "swapaxes", "t", "tensor_split", "tile"}
    | {"transpose", "unbind", "unflatten", "unfold", "unsqueeze", "view", "view_as"}
)
JOINS = frozenset({"cat", "concat", "concatenate", "hstack", "stack", "vstack"})
SECOND_IS_A_PATTERN = frozenset({"expand_as", "reshape_as", "to", "type_as", "view_as"})
# These look at a tensor's layout, or make a new tensor like it, and use none of its values.
INQUIRIES = frozenset(
    {"device", "dim", "dtype", "empty_like", "full_like", "grad_fn", "hash", "is_contiguous"}
    | {"is_cuda", "is_floating_point", "len", "ndim", "ndimension", "new_empty", "new_full"}
    | {"new_ones", "new_zeros", "numel", "ones_like", "repr", "shape", "size", "stride"}
    | {"zeros_like"}
)
DECISIONS = frozenset({"__bool__", "__float__", "__index__", "__int__", "item", "numpy", "tolist"})
_READERS = frozenset({*LAYERS, *KEEPS, *MOVES, *INQUIRIES, "equal", "rnn_relu"})


def name_of(func: Any) -> str:
    """With its underscores."""
    return str(func.__self__.__name__ if func.__name__ == "__get__" else func.__name__)


def only_reads(name: str) -> bool:
    """An operation in place ends in one underscore, and is none of these."""
    return name.removeprefix("__").removesuffix("__") in _READERS


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(item)
