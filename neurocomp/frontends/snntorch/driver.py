"""Runs a model over a sequence, whichever way its `forward` takes time and its arguments."""

import inspect
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.utils import _pytree as pytree

from neurocomp.data.arrays import to_numpy
from neurocomp.errors import NeurocompError, UnsupportedError, require
from neurocomp.frontends.snntorch.calls import LayoutError, NeuronWatcher, count_steps
from neurocomp.frontends.snntorch.history import Given, Lost, Numbers
from neurocomp.frontends.snntorch.neurons import as_array, is_neuron
from neurocomp.frontends.snntorch.operations import tensors_in
from neurocomp.frontends.snntorch.tracer import Tracer
from neurocomp.network import unused_name
from neurocomp.wiring import Shape

# Where the model leaves the choice to us.
_PROBE_STEPS, _FEWEST_STEPS = 16, 6
_PROBE_SAMPLES = 2
_PROBE_VALUES = 1 << 21  # neurons times steps, past which fewer steps do


class Example:
    """What `forward` takes. Some of its tensors are inputs; the others are state."""

    def __init__(self, model: nn.Module, example: Any, like: torch.Tensor) -> None:
        signature, self.like = inspect.signature(model.forward), like
        args: tuple[Any, ...]
        if isinstance(example, Mapping) and set(example) <= set(signature.parameters):
            args, kwargs = (), dict(example)
        elif isinstance(example, Mapping | tuple) or any(True for _ in tensors_in(example)):
            args, kwargs = example if isinstance(example, tuple) else (example,), {}
        else:
            args, kwargs = (to_numpy(example, "example"),), {}
        paths, self._structure = pytree.tree_flatten_with_path((args, kwargs))
        self._leaves = [leaf.detach() if torch.is_tensor(leaf) else leaf for _, leaf in paths]
        self.shapes = {
            position: tuple(leaf.shape)
            for position, leaf in enumerate(self._leaves)
            if isinstance(leaf, torch.Tensor | np.ndarray)
        }
        parameters = [*signature.parameters, *["input"] * len(args)]
        self._names = [
            str(getattr(path[-1], "key", None) or parameters[getattr(path[1], "idx", 0)])
            for path, _ in paths
        ]
        self.state: dict[int, tuple[int, str]] = {}

    def inputs(self, taken: set[str]) -> dict[str, int]:
        """Each input's name and position."""
        positions = [position for position in self.shapes if position not in self.state]
        require(positions, "example: holds no tensor that could be the input")
        named: dict[str, int] = {}
        for position in positions:
            shape = self.shapes[position]
            require(
                shape and all(shape), f"example: has shape {list(shape)}, which holds no sample"
            )
            wanted = self._names[position] if len(positions) > 1 else "input"
            named[unused_name(wanted, taken | named.keys())] = position
        return named

    def given(self, taken: set[str]) -> dict[str, Any]:
        """The example's own inputs."""
        return {name: self._leaves[position] for name, position in self.inputs(taken).items()}

    def tensors(self, args: Any, kwargs: Any, taken: set[str]) -> dict[str, torch.Tensor]:
        """The inputs among the arguments of a call like the example."""
        leaves = pytree.tree_leaves((args, kwargs))
        return {name: leaves[position] for name, position in self.inputs(taken).items()}

    def arguments(self, tensors: Mapping[int, torch.Tensor]) -> Any:
        leaves = [tensors.get(position, leaf) for position, leaf in enumerate(self._leaves)]
        return pytree.tree_unflatten(leaves, self._structure)


@dataclass(frozen=True)
class Layout:
    """`forward` takes one step, or loops by itself over a static input or a sequence."""

    style: Literal["step", "static", "sequence"]
    steps: int
    batch: Shape  # the axes that hold samples
    shapes: dict[str, Shape]  # of each input, in one step of one sample
    time_axis: int = 0
    is_resized: bool = False  # whether the batch is another than the example's

    @property
    def samples(self) -> int:
        return math.prod(self.batch)

    @property
    def distinct_steps(self) -> int:
        return 1 if self.style == "static" else self.steps

    def arrange(self, name: str, x: torch.Tensor) -> list[torch.Tensor]:
        """What to pass to `forward`, call by call, to show it `x` of shape [T, B, size]."""
        x = x.reshape(len(x), *self.batch, *self.shapes[name])
        pieces = [x.movedim(0, self.time_axis)] if self.style == "sequence" else x
        return [piece.clone(memory_format=torch.contiguous_format) for piece in pieces]


class Returned(NamedTuple):
    """A tensor as it was when the model returned it."""

    numbers: Numbers
    values: np.ndarray


def _run(
    model: nn.Module, example: Example, calls: Any, tracer: Tracer
) -> tuple[NeuronWatcher, list[Any]]:
    """From rest. Each of `calls` gives the inputs' tensors by position."""
    for module in model.modules():
        if is_neuron(module) and hasattr(module, "reset_mem"):
            module.reset_mem()  # type: ignore[operator]
    watcher, results = NeuronWatcher(tracer), []
    tensors = {
        position: example.like.new_zeros(example.shapes[position]) for position in example.state
    }
    with watcher.watching():
        for inputs in calls:
            tensors |= inputs
            watcher.arguments = {id(tensor): position for position, tensor in tensors.items()}
            watcher.latest = []
            try:
                result = tracer.call(*example.arguments(tensors))
            except NeurocompError:
                raise
            except Exception as error:
                shapes = " and ".join(str(list(tensor.shape)) for tensor in inputs.values())
                raise LayoutError(
                    f"the model does not run on an example of shape {shapes}: "
                    f"{type(error).__name__}: {error}"
                ) from error
            results.append(_snapshot(tracer, result))
            tensors = {at: watcher.latest[call][key] for at, (call, key) in example.state.items()}
    return watcher, results


def _snapshot(tracer: Tracer, value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return Returned(Numbers(tracer.numbers(value)), as_array(value).copy())
    if isinstance(value, Mapping):
        return {key: _snapshot(tracer, item) for key, item in value.items()}
    return [_snapshot(tracer, item) for item in value] if isinstance(value, list | tuple) else []


def drive(
    model: nn.Module,
    example: Example,
    layout: Layout,
    x: Mapping[str, np.ndarray],
    keeps_values: bool,
) -> tuple[Tracer, Any]:
    """Show the model `x`, each [T, B, size]. Returns what it returned, as a list if by steps."""
    tracer = Tracer(model, keeps_values)
    positions = example.inputs(set(dict(model.named_modules())))
    calls: list[dict[int, torch.Tensor]] = [{} for _ in range(layout.steps)]
    for name, values in x.items():
        numbers = tracer.history.add(Given(name, values.shape), values.shape)
        tensors = layout.arrange(name, torch.from_numpy(values).to(example.like))
        for call, tensor, shadow in zip(
            calls, tensors, layout.arrange(name, numbers), strict=False
        ):
            call[positions[name]], tracer.shadows[tensor] = tensor, shadow
    _, results = _run(model, example, filter(None, calls), tracer)
    return tracer, results if layout.style == "step" else results[0]


def possible_layouts(model: nn.Module, example: Example) -> list[Layout]:
    """From one call on the example, likeliest first. It also finds the example's state."""
    tracer, tensors = Tracer(model, keeps_values=False), {}
    for position, shape in example.shapes.items():
        tensors[position] = example.like.new_zeros(shape)
        tracer.label(tensors[position], Given("", (1, 1, math.prod(shape))))
    watcher, results = _run(model, example, [tensors], tracer)
    for returned in pytree.tree_leaves(results, lambda value: isinstance(value, Returned)):
        # Said now, since a model with no neuron in it would get no further.
        origin = tracer.history.origin(returned.numbers.at(np.zeros(1, int))[0])
        if isinstance(origin, Lost) and returned.values.size:
            raise UnsupportedError(origin.message)
    example.state, calls = watcher.state_arguments, tracer.history.calls
    shapes = {name: example.shapes[at] for name, at in example.inputs(set(tracer.modules)).items()}
    count, layers = count_steps(calls), [call.current.shape[bool(call.steps) :] for call in calls]
    size = sum(math.prod(call.current.shape) for call in calls) // count

    def readings(style: Any, time_axis: int | None) -> Iterator[Layout]:
        rest = {
            name: tuple(n for axis, n in enumerate(shape) if axis != time_axis)
            for name, shape in shapes.items()
        }
        first = next(iter(rest.values()))
        # Axes that pass through every layer unchanged may hold samples.
        shared = [
            axes
            for axes in range(len(first), -1, -1)
            if all(len(s) > axes and s[:axes] == first[:axes] for s in (*rest.values(), *layers))
        ]
        is_steps_of_samples = len(first) == 3 and 2 in shared and not tracer.has_windows
        for axes in dict.fromkeys([2 if is_steps_of_samples else 1, 1, *shared]):
            if all(len(shape) > axes and shape[:axes] == first[:axes] for shape in rest.values()):
                sample = {name: shape[axes:] for name, shape in rest.items()}
                yield Layout(style, count, first[:axes], sample, time_axis or 0)
        if len(first) == 1 and len(rest) == 1:  # one number for each sample
            yield Layout(style, count, first, dict.fromkeys(rest, ()), time_axis or 0)

    axes = range(min(map(len, shapes.values())))
    times = [axis for axis in axes if all(shape[axis] == count for shape in shapes.values())]
    sequences = [layout for axis in times for layout in readings("sequence", axis)]
    others = list(readings("step" if count == 1 else "static", None))
    found = others + sequences if count == 1 else sequences + others

    def variants(layout: Layout) -> Iterator[Layout]:
        """Few samples and enough steps, unless the model has either number built in."""
        wanted = min(
            max(_PROBE_VALUES * layout.samples // size // _PROBE_SAMPLES, _FEWEST_STEPS),
            _PROBE_STEPS,
        )
        lengths = [count] if layout.style == "static" else [max(count, wanted), count]
        few = _PROBE_SAMPLES + (layout.samples == _PROBE_SAMPLES)
        batches = [(few,), layout.batch] if len(layout.batch) == 1 else [layout.batch]
        for steps in dict.fromkeys(n for n in lengths if n > 1):
            for batch in dict.fromkeys(batches):
                yield replace(layout, steps=steps, batch=batch, is_resized=batch != layout.batch)

    return [variant for layout in found for variant in variants(layout)]
