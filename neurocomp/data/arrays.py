"""Arrays as users pass them, turned into the one layout that the back ends take."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from neurocomp.data.streams import Stream, Values
from neurocomp.errors import NeurocompError, require, unknown
from neurocomp.network import Input, Network

PLAIN_TYPES = frozenset(map(np.dtype, (bool, np.uint8, np.float32, np.float64)))

_MISSING_AXIS = (
    ". The steps of one sample need x[:, None], and samples without steps an encoder of nc.data "
    "(--encode)."
)


def to_numpy(values: Any, what: str) -> np.ndarray:
    """A numeric array, without a copy where the type allows it."""
    if hasattr(values, "detach"):  # a torch tensor, recognised without importing torch
        values = values.detach().cpu().to_dense()
        if values.is_floating_point() and values.element_size() < 4:
            values = values.float()
    if type(values) is not np.ndarray:  # numpy loads its masked arrays on first use
        require(not np.ma.is_masked(values), f"{what}: has masked values; fill them in first")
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
        # [n, 1, 28, 28] would fit too, but may be n images as well as n steps of one.
        is_doubtful = len(array.shape) > 3 and array.shape[1:] == source.shape
        lacks_axis = len(array.shape) > 1 and _fits(array.shape[1:], source.shape)
        require(
            len(array.shape) > 2
            and _fits(array.shape[2:], source.shape)
            and (isinstance(array, Stream) or not is_doubtful),
            f"{source.name}: has shape {list(array.shape)}; expected [steps, samples, {expected}]"
            + _MISSING_AXIS * lacks_axis,
        )
        require(array.size, f"{source.name}: has no steps or no samples: {list(array.shape)}")
        arrays[source.name] = array.reshape(*array.shape[:2], source.size)
    extents = {array.shape[:2] for array in arrays.values()}
    if len(extents) != 1:
        require(arrays, "no input was given")
        listed = ", ".join(f"{name} has {list(a.shape[:2])}" for name, a in arrays.items())
        is_swapped = any(a != b and (b, a) in extents for a, b in extents)
        raise NeurocompError(
            f"the inputs differ in their [steps, samples]: {listed}."
            + " Swap those two axes where samples come first." * is_swapped
        )
    return arrays


def network_inputs(x: Any, network: Network, learn: bool) -> dict[str, Values]:
    """The same, where what only rules read may be left out while nothing learns."""
    given = x if isinstance(x, Mapping) else {network.inputs[0].name: x}
    missing = set() if learn else network.teaching_inputs - given.keys()
    arrays = as_inputs(given, [source for source in network.inputs if source.name not in missing])
    for name in missing:
        arrays[name] = np.broadcast_to(np.uint8(0), (*extent(arrays), network.sizes[name]))
    return arrays


def step_inputs(x: Any, network: Network, learn: bool) -> dict[str, np.ndarray]:
    """One step, [B, ...], as [1, B, size]. A single value may be a bare number."""
    given = x if type(x) is dict or isinstance(x, Mapping) else {network.inputs[0].name: x}
    arrays, batch = {}, 0
    for source in network.inputs:
        values = given.get(source.name)
        if values is None:
            is_needed = learn or source.name not in network.teaching_inputs
            require(not is_needed, f"no values were given for the input {source.name!r}")
            continue
        if type(values) is not np.ndarray or values.dtype not in PLAIN_TYPES:
            values = to_numpy(values, source.name)
        shape = values.shape if values.ndim > 1 or source.size > 1 else (values.size, 1)
        if shape[1:] != source.shape and not (shape[1:] and _fits(shape[1:], source.shape)):
            expected = ", ".join(map(str, source.shape))
            raise NeurocompError(
                f"{source.name}: has shape {list(values.shape)}; a step is [samples, {expected}]"
            )
        if not shape[0] or batch not in (0, batch := shape[0]):
            raise NeurocompError("the inputs have no samples, or differ in their number")
        arrays[source.name] = values.reshape(1, batch, -1)
    if len(given) > len(arrays):
        names = [source.name for source in network.inputs]
        for name in given.keys() - names:
            raise unknown("input", name, names)
    require(arrays, "no input was given")
    return arrays


def _fits(given: Sequence[int], wanted: Sequence[int]) -> bool:
    """The same but for axes of length one, or one of the two is the other flattened."""
    a, b = ([length for length in shape if length != 1] for shape in (given, wanted))
    return a == b or (math.prod(a) == math.prod(b) and 1 in (len(a), len(b)))


def extent(inputs: Mapping[str, Values]) -> tuple[int, int]:
    """The steps and samples of what `as_inputs` gave."""
    steps, samples, _ = next(iter(inputs.values())).shape
    return steps, samples


def swap_hint(steps: int, samples: int, expected: int) -> str:
    """For an error about an input whose number of samples is not the `expected` one."""
    hint = f" The input's first axis has {steps}: is it [samples, steps, ...]? Swap those two axes."
    return hint if steps == expected != samples else ""


def is_one_hot(rows: np.ndarray) -> bool:
    return bool(np.isin(rows, (0, 1)).all() and (rows.sum(axis=1) == 1).all())


def as_labels(labels: Any, steps: int, samples: int, classes: int) -> np.ndarray:
    """A class number for each sample, from a list or a column of them, or from one-hot rows."""
    array = to_numpy(labels, "labels")
    if array.shape == (samples, 1):
        array = array[:, 0]
    elif array.shape == (samples, classes):
        require(is_one_hot(array), "labels: each one-hot row must hold a single 1 among zeros")
        array = array.argmax(axis=1)
    require(
        array.shape == (samples,),
        f"labels: have shape {list(array.shape)}; expected one class number a sample, [{samples}], "
        f"or one-hot rows, [{samples}, {classes}]."
        + swap_hint(steps, samples, len(array) if array.ndim else 0),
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
