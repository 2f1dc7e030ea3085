"""Arrays as users pass them, turned into the one layout that the back ends take."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from neurocomp.data.streams import Stream, Values
from neurocomp.errors import NeurocompError, require, unknown
from neurocomp.network import Input


def to_numpy(values: Any, what: str) -> np.ndarray:
    """A numeric array, without a copy where the type allows it."""
    if hasattr(values, "detach"):  # a torch tensor, recognised without importing torch
        values = values.detach().cpu().to_dense()
        if values.is_floating_point() and values.element_size() < 4:
            values = values.float()
    try:
        array = np.asarray(values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise NeurocompError(f"{what}: is not an array of numbers: {error}") from None
    require(array.dtype.kind in "biuf", f"{what}: must hold real numbers, not {array.dtype}")
    if array.dtype.kind == "f" and array.itemsize not in (4, 8):
        return array.astype(np.float32)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def as_inputs(x: Any, inputs: Sequence[Input]) -> dict[str, Values]:
    """Each input as [T, B, size]."""
    names = [source.name for source in inputs]
    given = x if isinstance(x, Mapping) else {names[0]: x}
    for name in given:
        if name not in names:
            raise unknown("input", name, names)
    arrays = {}
    for source in inputs:
        require(source.name in given, f"no values were given for the input {source.name!r}")
        values = given[source.name]
        array = values if isinstance(values, Stream) else to_numpy(values, source.name)
        expected = ", ".join(map(str, source.shape))
        require(
            len(array.shape) > 2 and _fits(array.shape[2:], source.shape),
            f"{source.name}: has shape {list(array.shape)}; expected [steps, samples, {expected}]",
        )
        require(array.size, f"{source.name}: has no steps or no samples: {list(array.shape)}")
        arrays[source.name] = array.reshape(*array.shape[:2], source.size)
    require(
        len({array.shape[:2] for array in arrays.values()}) == 1,
        "the inputs differ in their number of steps or samples",
    )
    return arrays


def _fits(given: Sequence[int], wanted: Sequence[int]) -> bool:
    """The same but for axes of length one, or one of the two is the other flattened."""
    a, b = ([length for length in shape if length != 1] for shape in (given, wanted))
    return a == b or (math.prod(a) == math.prod(b) and 1 in (len(a), len(b)))


def extent(inputs: Mapping[str, Values]) -> tuple[int, int]:
    """The steps and samples of what `as_inputs` gave."""
    steps, samples, _ = next(iter(inputs.values())).shape
    return steps, samples


def as_labels(labels: Any, samples: int, classes: int) -> np.ndarray:
    array = to_numpy(labels, "labels")
    require(
        array.shape == (samples,),
        f"labels: have shape {list(array.shape)}; expected one class number a sample, [{samples}]",
    )
    require(
        np.isin(array, np.arange(classes)).all(),
        f"labels: must be whole numbers from 0 to {classes - 1}, one for each output neuron",
    )
    return array.astype(np.int64)


def sample_batches(inputs: Mapping[str, Values], values_per_step: int) -> list[slice]:
    """Runs of samples whose recordings fit in some tens of megabytes."""
    steps, samples = extent(inputs)
    size = max(1, (1 << 24) // (steps * values_per_step))
    return [slice(start, start + size) for start in range(0, samples, size)]
