"""Watches a model run, and notes which layer feeds which.

A tensor is labelled with where its values came from. Operations that only move values about
keep the label, so the tracer does not notice a shuffle or a shift in time. The probe does.
"""

import traceback
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, NoReturn

import snntorch
import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from neurocomp.errors import UnsupportedError

_MOVES = frozenset(
    {"__getitem__", "__iter__", "clone", "contiguous", "cpu", "cuda", "data", "detach", "detach_"}
    | {"double", "flatten", "float", "movedim", "permute", "repeat", "reshape", "reshape_as"}
    | {"select", "squeeze", "swapaxes", "to", "transpose", "type", "type_as", "unbind", "expand"}
    | {"unflatten", "unsqueeze", "view", "view_as"}
)
_JOINS = frozenset({"cat", "concat", "stack"})
_SUMS = frozenset({"add", "add_", "__add__", "__iadd__", "__radd__"})
# These look at a tensor's layout, or make a new tensor like it, and use none of its values.
_INQUIRIES = frozenset(
    {"__hash__", "__len__", "__repr__", "device", "dim", "dtype", "empty_like", "is_cuda", "ndim"}
    | {"is_contiguous", "is_floating_point", "new_empty", "new_zeros", "numel", "requires_grad"}
    | {"shape", "size", "zeros_like"}
)
_DECISIONS = frozenset({"__bool__", "__float__", "__int__", "item", "numpy", "tolist"})
_LIBRARIES = (Path(torch.__file__).parent, Path(snntorch.__file__).parent, Path(__file__).parent)


@dataclass(frozen=True)
class Origin:
    kind: Literal["input", "spikes", "membrane", "current"]
    modules: tuple[str, ...] = ()  # a current may be the sum of several layers

    def __str__(self) -> str:
        if self.kind == "input":
            return "the input"
        return f"the {self.kind} of {' + '.join(self.modules) or 'its only layer'}"


@dataclass(frozen=True)
class _Lost:
    """Values that went through something unsupported: an error once the network needs them."""

    reason: str


def tensors_in(value: Any, path: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(value, torch.Tensor):
        yield path, value
    elif isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from tensors_in(item, path or (key if isinstance(key, str) else ""))


class Tracer(TorchFunctionMode):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model
        self.modules = dict(model.named_modules())
        self.sources: dict[str, Origin] = {}  # what each Linear and Leaky reads, in call order
        self.steps: dict[str, list[tuple[torch.Tensor, torch.Tensor]]] = defaultdict(list)
        self._labels = WeakIdKeyDictionary()
        self._running: list[str] = []
        self._inside_layer = 0

    def call(self, x: torch.Tensor) -> Any:
        x = x.clone()
        self._labels[x] = Origin("input")
        with self._hooks(), self:
            return self.model(x)

    def origin(self, tensor: torch.Tensor) -> Origin | None:
        label: Origin | _Lost | None = self._labels.get(tensor)
        if isinstance(label, _Lost):
            raise UnsupportedError(label.reason)
        return label

    @contextmanager
    def _hooks(self) -> Iterator[None]:
        with ExitStack() as hooks:
            for name, module in self.modules.items():
                enter, leave = partial(self._enter, name), partial(self._leave, name)
                hooks.enter_context(module.register_forward_pre_hook(enter, with_kwargs=True))
                # First among the hooks, so that what the user's own hooks do is traced too.
                hooks.enter_context(module.register_forward_hook(leave, prepend=True))
            yield

    def _enter(self, name: str, module: nn.Module, args: Any, kwargs: Any) -> None:
        self._running.append(name)
        is_leaky = _is(module, snntorch.Leaky)
        if not is_leaky and not _is(module, nn.Linear):
            if isinstance(module, snntorch.SpikingNeuron | snntorch.LeakyParallel):
                self._refuse("is not supported; the supported neuron is snn.Leaky")
            return
        self._inside_layer += 1
        first, *state = (self.origin(tensor) for _, tensor in tensors_in((args, kwargs)))
        if first is None or first.kind not in (("current",) if is_leaky else ("input", "spikes")):
            wanted = "the output of an nn.Linear" if is_leaky else "the model's input or spikes"
            found = first or "values from neither the input nor an earlier layer (recurrence?)"
            self._refuse(f"must read {wanted}, but reads {found}")
        if is_leaky and any(origin not in (None, Origin("membrane", (name,))) for origin in state):
            self._refuse(f"is given {state[0]} as its membrane")
        if self.sources.setdefault(name, first) != first:
            self._refuse(
                f"reads both {self.sources[name]} and {first}. Recurrence and layers that are "
                "used twice are not supported"
            )

    def _leave(self, name: str, module: Any, _args: Any, output: Any) -> None:
        if _is(module, nn.Linear):
            self._labels[output] = Origin("current", (name,))
            self._inside_layer -= 1
        elif _is(module, snntorch.Leaky):
            spikes = output[0] if isinstance(output, tuple) else output
            self._labels[spikes] = Origin("spikes", (name,))
            self._labels[module.mem] = Origin("membrane", (name,))
            self.steps[name].append((spikes.clone(), module.mem.clone()))
            self._inside_layer -= 1
        self._running.pop()

    def __torch_function__(self, func: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        if self._inside_layer or name in _INQUIRIES:
            return result
        labels = [self._labels.get(tensor) for _, tensor in tensors_in((args, kwargs))]
        if not any(labels):
            return result
        if name in _DECISIONS:
            self._refuse(f"takes values out of a tensor ({name}), which cannot be followed")
        is_identity = name == "dropout" and not kwargs["training"]
        if is_identity or (name in _MOVES and (name != "__getitem__" or not any(labels[1:]))):
            label = labels[0]
        else:
            label = self._combine(name, labels, has_options=len(args) != 2 or bool(kwargs))
        for _, tensor in tensors_in(args[0] if name == "__setitem__" else result):
            self._labels[tensor] = label
        return result

    def _combine(self, name: str, labels: list[Any], has_options: bool) -> Origin | _Lost:
        for label in labels:
            if isinstance(label, _Lost):
                return label
        # Filling a fresh tensor step by step is a way of stacking.
        parts = set(labels[1:] if name == "__setitem__" and labels[0] is None else labels)
        if name in (*_JOINS, "__setitem__") and len(parts) == 1:
            origin: Origin = parts.pop()
            return origin
        two_currents = [label and label.kind for label in labels] == ["current"] * 2
        if name in _SUMS and two_currents and not has_options:
            return Origin("current", tuple(sorted(labels[0].modules + labels[1].modules)))
        read = " and ".join(dict.fromkeys(str(label) for label in labels if label))
        return _Lost(
            self._message(
                f"applies {name.strip('_')} to {read}, which is not supported. Supported are "
                "nn.Linear and snn.Leaky, sums of Linear outputs, reshaping, and stacking steps"
            )
        )

    def _message(self, problem: str) -> str:
        name = self._running[-1]
        for frame in reversed(traceback.extract_stack()):
            path = Path(frame.filename)
            if path.parent == _LIBRARIES[-1] and frame.name == "call":
                break
            if not any(path.is_relative_to(library) for library in _LIBRARIES):
                problem += f"\n  {path.name}:{frame.lineno}: {frame.line}"
                break
        return f"{name or 'the model'} ({type(self.modules[name]).__name__}) {problem}"

    def _refuse(self, problem: str) -> NoReturn:
        raise UnsupportedError(self._message(problem))


def _is(module: nn.Module, kind: Any) -> bool:
    """A subclass that computes something else is not its base class."""
    return isinstance(module, kind) and type(module).forward is kind.forward
