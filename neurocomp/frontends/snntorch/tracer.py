"""Watches a model run, and notes where every value comes from.

Each tensor that depends on the input has a shadow of the same shape, which holds a number for
each of its values. An operation that only moves values is done to the shadows too, so any
reshaping, slicing and stacking is followed without being understood.
"""

import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

import snntorch
import torch
from snntorch import spikegen
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from neurocomp.errors import UnsupportedError
from neurocomp.frontends.snntorch.arithmetic import ARITHMETIC
from neurocomp.frontends.snntorch.attachment import attachment_of
from neurocomp.frontends.snntorch.history import (
    Applied,
    Combined,
    Constant,
    History,
    Lost,
    Numbers,
    Origin,
    Place,
)
from neurocomp.frontends.snntorch.layers import LAYERS, NotSupported, Site
from neurocomp.frontends.snntorch.neurons import as_array
from neurocomp.frontends.snntorch.operations import (
    DECISIONS,
    DROPOUTS,
    INQUIRIES,
    JOINS,
    KEEPS,
    MOVES,
    SECOND_IS_A_PATTERN,
    name_of,
    tensors_in,
)
from neurocomp.frontends.snntorch.sandbox import guarded

_LIBRARIES = tuple(
    str(Path(file).parent / "_")[:-1] for file in (torch.__file__, snntorch.__file__, __file__)
)
_WAY_OUT = (
    "Between neurons there may be only sums, constant factors, linear and convolutional layers, "
    "pooling, BatchNorm and rearranging. Remove it, or apply it to the input or to result.output."
)


class Tracer(TorchFunctionMode):
    def __init__(self, model: nn.Module, keeps_values: bool) -> None:
        super().__init__()
        self.model, self.history = model, History()
        self.modules = dict(model.named_modules())
        self.shadows = WeakIdKeyDictionary()
        self.is_paused = False
        self.has_windows = False
        self.keeps_values = keeps_values  # of the neurons, for the probe
        self.last_placeholder = -1  # how many neurons had run when zeros last stood in for a value
        self._running: list[str] = []
        self._guard, self._weights = guarded(model), _WeightStore(model)

    def call(self, args: Any, kwargs: Any) -> Any:
        with self._guard, self:
            return self.model(*args, **kwargs)

    @contextmanager
    def watching(self) -> Iterator[None]:
        with ExitStack() as hooks:
            for name, module in self.modules.items():
                enter, leave = partial(self._enter, name), self._leave
                hooks.enter_context(module.register_forward_pre_hook(enter))
                hooks.enter_context(module.register_forward_hook(leave))
            yield

    def _enter(self, name: str, *_: Any) -> None:
        self._running.append(name)

    def _leave(self, *_: Any) -> None:
        self._running.pop()

    def place(self) -> Place:
        name = self._running[-1]
        place = Place(name, type(self.modules[name]).__name__)
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_code is not Tracer.call.__code__:
            if frame.f_code.co_filename == spikegen.__file__:
                place = place._replace(is_encoding=True)
            if not frame.f_code.co_filename.startswith(_LIBRARIES):
                return place._replace(file=frame.f_code.co_filename, line=frame.f_lineno)
            frame = frame.f_back
        return place

    def refuse(self, problem: str) -> NoReturn:
        raise UnsupportedError(self.place().say(problem))

    def label(self, tensor: torch.Tensor, origin: Origin) -> None:
        self._assign(tensor, self.history.add(origin, tensor.shape))

    def numbers(self, value: Any) -> torch.Tensor:
        """The shadow of any tensor or number. One that has none is a constant."""
        if (shadow := self._shadow(value)) is not None:
            return shadow
        values = as_array(value).copy()
        self._note_placeholder(value)
        return self.history.add(Constant(values.ravel()), values.shape)

    def _shadow(self, value: Any) -> torch.Tensor | None:
        shadow: torch.Tensor | None = self.shadows.get(value) if torch.is_tensor(value) else None
        return shadow

    def _note_placeholder(self, value: Any) -> None:
        if torch.is_tensor(value) and self._shadow(value) is None and not value.any():
            self.last_placeholder = len(self.history.calls)

    def _assign(self, tensor: torch.Tensor, numbers: torch.Tensor) -> None:
        """With the tensor's own strides, so that a view of one is a view of the other."""
        shadow = self._shadow(tensor)
        if shadow is None or shadow.shape != tensor.shape:
            if tensor.is_contiguous() and numbers.is_contiguous():
                self.shadows[tensor] = numbers
                return
            shadow = torch.empty_like(tensor, dtype=torch.float64, device="cpu")
            self.shadows[tensor] = shadow
        shadow.copy_(numbers)

    def __torch_function__(self, func: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self.is_paused:
            return func(*args, **kwargs)
        full = name_of(func)
        name = full.strip("_")
        read = list(tensors_in(args[:1] if name in SECOND_IS_A_PATTERN else (args, kwargs)))
        if name in INQUIRIES or not any(tensor in self.shadows for tensor in read):
            if name in LAYERS and read:
                self._note_placeholder(read[0])
            return func(*args, **kwargs)
        if full in DECISIONS:
            self.refuse(
                f"takes values out of a tensor ({name}), as control flow that depends on data "
                "does. That cannot be followed: a network does the same in every step."
            )

        problem, combination = "", None
        if name in ARITHMETIC:  # before the operation, which may overwrite a constant
            try:
                combination = ARITHMETIC[name](self._shadow, *args, **kwargs)
            except (NotSupported, TypeError) as error:
                problem = f" {error}" if isinstance(error, NotSupported) else " in this form"
            for tensor in read if name.endswith("add") else ():
                self._note_placeholder(tensor)
        elif name in ("setitem", "copy") and args[0] not in self.shadows:
            self._assign(args[0], self.numbers(args[0]))
        result = func(*args, **kwargs)
        try:
            if combination:
                self._combine(name, result, *combination)
                return result
            if not problem and self._follow(name, func, args, kwargs, result):
                return result
        except NotSupported as error:
            problem = f" {error}"
        lost = self._first_lost(read) or Lost(
            self.place().say(f"applies {name}{problem}, which is not supported. {_WAY_OUT}")
        )
        for tensor in tensors_in(args[0] if name == "setitem" else result):
            self.label(tensor, lost)
        return result

    def _first_lost(self, tensors: list[torch.Tensor]) -> Lost | None:
        """The first cause is the one to report."""
        shadows = (self.shadows[t] for t in tensors if t in self.shadows and t.numel())
        origins = (self.history.origin(shadow[(0,) * shadow.ndim].item()) for shadow in shadows)
        return next((origin for origin in origins if isinstance(origin, Lost)), None)

    def _combine(
        self, name: str, result: Any, operands: Any, factors: Any, offsets: Any, reduces: bool
    ) -> None:
        def aligned(shape: Any) -> tuple[int, ...]:
            return shape[0], *[1] * (result.ndim + 1 - len(shape)), *shape[1:]

        operands = operands.reshape(-1, *result.shape) if reduces else operands
        operands = operands.reshape(aligned(operands.shape)).expand(-1, *result.shape)
        factors = None if factors is None else factors.reshape(aligned(factors.shape))
        self.label(
            result, Combined(self.place(), Numbers(operands), factors, offsets, name * reduces)
        )

    def _follow(self, name: str, func: Any, args: Any, kwargs: Any, result: Any) -> bool:
        """Give `result` its shadow, if the operation is one that we know."""
        if not args:  # its tensor was passed by name
            kwargs = dict(kwargs)
            args = (kwargs.pop(next(iter(kwargs))),)
        first, rest = args[0], args[1:]
        if name in JOINS:
            self._assign(result, func([self.numbers(part) for part in first], *rest, **kwargs))
        elif name == "setitem" and not self._reads_any(rest[0]):
            self.shadows[first][_on_cpu(rest[0])] = self.numbers(rest[1])
        elif name == "copy":
            self.shadows[first].copy_(self.numbers(rest[0]))
        elif name in KEEPS or (name in DROPOUTS and not kwargs.get("training", True)):
            if torch.is_tensor(result) and result is not first:
                is_view = result.data_ptr() == first.data_ptr()
                self.shadows[result] = self.shadows[first] if is_view else None
                if not is_view:
                    self._assign(result, self.shadows[first].clone())
        elif name not in SECOND_IS_A_PATTERN and self._reads_any((rest, kwargs)):
            return False
        elif name in MOVES:
            self._move(name, func, first, rest, kwargs, result)
        elif name in LAYERS and torch.is_tensor(result):
            self._apply(name, args, kwargs, result)
        else:
            return False
        return True

    def _reads_any(self, value: Any) -> bool:
        return any(tensor in self.shadows for tensor in tensors_in(value))

    def _move(self, name: str, func: Any, first: Any, rest: Any, kwargs: Any, result: Any) -> None:
        if name == "interpolate" and not kwargs["mode"].startswith("nearest"):
            raise NotSupported(f"with mode={kwargs['mode']!r}")
        if name == "pad" and kwargs.get("value"):
            kwargs = kwargs | {"value": self.numbers(kwargs["value"]).item()}
        moved = func(self.shadows[first], *_on_cpu(rest), **_on_cpu(kwargs))
        for tensor, shadow in zip(tensors_in(result), tensors_in(moved), strict=True):
            self.shadows[tensor] = shadow

    def _apply(self, name: str, args: Any, kwargs: Any, result: torch.Tensor) -> None:
        place, given = self.place(), args[0]
        module = self.modules[place.module]
        is_container = any(True for _ in module.children()) and not hasattr(module, "weight")
        label = ".".join(filter(None, [place.module, name * (is_container or not place.module)]))
        attachment = attachment_of(module) if name == "linear" or name.startswith("conv") else None
        rule, factors = (
            (attachment.rule, attachment.sources(self.modules)) if attachment else (None, ())
        )
        site = Site(label, tuple(result.shape), rule, factors, partial(self._weights.keep, label))
        axes, function = LAYERS[name](site, *args, **kwargs)
        sizes = math.prod(given.shape[-axes:]), math.prod(result.shape[-axes:])
        self.has_windows |= name not in ("linear", "matmul")
        operand = Numbers(self.shadows[given])
        self.label(result, Applied(place, operand, sizes, function, not name.startswith("conv")))


class _WeightStore:
    """Pruned and parametrised weights are computed anew in each step, but kept once."""

    def __init__(self, model: nn.Module) -> None:
        self._parameters = {id(parameter) for parameter in model.parameters()}
        self._latest: dict[str, torch.Tensor] = {}

    def keep(self, label: str, weights: torch.Tensor) -> torch.Tensor:
        if id(weights) in self._parameters:
            return weights
        if label not in self._latest or not torch.equal(self._latest[label], weights):
            self._latest[label] = weights.detach().clone(memory_format=torch.contiguous_format)
        return self._latest[label]


def _on_cpu(value: Any) -> Any:
    """Indices, for use on a shadow."""
    if isinstance(value, dict):
        return {key: _on_cpu(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_on_cpu, value))
    return value.cpu() if torch.is_tensor(value) else value
