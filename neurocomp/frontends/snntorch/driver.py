"""Runs a model over a sequence, whichever way its `forward` takes time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import snntorch
import torch
from torch import nn

from neurocomp.errors import NeurocompError, UnsupportedError
from neurocomp.frontends.snntorch.tracer import Origin, Tracer, tensors_in

# Where the model leaves the choice to us.
_PROBE_STEPS = 16
_PROBE_SAMPLES = 4


class LayoutError(NeurocompError):
    """The model does not take its input in the way that was tried."""


@dataclass(frozen=True)
class Layout:
    """`forward` takes one step, or loops by itself over a static input or a sequence."""

    style: Literal["step", "static", "time_first", "batch_first"]
    steps: int
    samples: int
    shape: tuple[int, ...]  # of one sample in one step
    example_shape: tuple[int, ...]

    def calls(self, x: torch.Tensor) -> list[torch.Tensor]:
        """What to pass to `forward`, call by call, to show it `x` of shape [T, B, size]."""
        pieces: dict[str, Any] = {
            "step": x,
            "static": x[:1],
            "time_first": [x],
            "batch_first": [x.transpose(0, 1)],
        }
        return [piece.reshape(self.example_shape).contiguous() for piece in pieces[self.style]]


@dataclass(frozen=True)
class Returned:
    """One of the model's outputs, as the tensors that it came in."""

    key: str  # its key, if the model returns a dict
    origin: Origin
    pieces: list[torch.Tensor]


def drive(model: nn.Module, calls: list[torch.Tensor]) -> tuple[Tracer, list[Returned]]:
    """Run the model from rest."""
    for module in model.modules():
        if isinstance(module, snntorch.Leaky):
            module.reset_mem()
    tracer, returned = Tracer(model), dict[Origin, Returned]()
    for x in calls:
        try:
            result = tracer.call(x)
        except NeurocompError:
            raise
        except Exception as error:
            raise LayoutError(
                f"the model does not run on an example of shape {list(x.shape)}: "
                f"{type(error).__name__}: {error}"
            ) from error
        for key, tensor in tensors_in(result):
            origin = tracer.origin(tensor)
            if origin is None or origin.kind not in ("spikes", "membrane"):
                raise UnsupportedError(
                    f"the model returns {origin or 'a tensor that no layer produced'}; it must "
                    "return the spikes or membranes of snn.Leaky layers"
                )
            returned.setdefault(origin, Returned(key, origin, [])).pieces.append(tensor.clone())
    if not returned:
        raise UnsupportedError("the model returns no tensors")
    return tracer, list(returned.values())


def possible_layouts(tracer: Tracer, example: tuple[int, ...]) -> Iterator[Layout]:
    """From one call on the example. Where sizes coincide there are several; the probe decides."""
    name, steps = next(iter(tracer.steps.items()))
    for other, other_steps in tracer.steps.items():
        if len(other_steps) != len(steps):
            raise UnsupportedError(
                f"{name} runs {len(steps)} times in a call and {other} {len(other_steps)} times; "
                "every neuron layer must run once a step"
            )
    first: Any = tracer.modules[tracer.sources[name].modules[0]]
    batch = steps[0][0].shape[:-1]
    count, samples = len(steps), math.prod(batch)

    def split(rows: int, likely: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The example's axes that make up `rows`, and those of one sample; or nothing."""
        for axes in sorted(range(len(example)), key=lambda axes: abs(axes - likely)):
            if (math.prod(example[:axes]), math.prod(example[axes:])) == (rows, first.in_features):
                return example[:axes], example[axes:]
        return (), ()

    # One step shows nothing of the dynamics, so a model that was given one is asked for more.
    length = count if count > 1 else _PROBE_STEPS
    # A few samples are enough, unless the model has its batch size built in.
    lead, shape = split(samples, len(batch))
    for size in dict.fromkeys(
        [_PROBE_SAMPLES if len(lead) == 1 else samples, samples] if shape else []
    ):
        axes = (size,) if len(lead) == 1 else lead
        yield Layout("step" if count == 1 else "static", length, size, shape, axes + shape)
    lead, shape = split(samples * count, len(batch) + 1)
    for size in dict.fromkeys([_PROBE_SAMPLES, samples]):
        if lead == (count, samples):
            yield Layout("time_first", length, size, shape, (length, size, *shape))
        if lead == (samples, count):
            yield Layout("batch_first", length, size, shape, (size, length, *shape))
    if lead == (count,) and not batch:
        yield Layout("time_first", length, 1, shape, (length, *shape))
