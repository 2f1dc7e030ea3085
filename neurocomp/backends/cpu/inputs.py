"""A stretch of an input, in the form that the kernels read."""

import numpy as np

from neurocomp.backends.cpu.memory import padded
from neurocomp.backends.cpu.simd import WORD
from neurocomp.backends.cpu.spikes import pack
from neurocomp.errors import require
from neurocomp.program import InputFormat


def encode(name: str, signal: str, values: np.ndarray, form: InputFormat | None) -> np.ndarray:
    """Spike bits, or numbers where the input is not spikes. A single row stands for all of
    them where they are alike."""
    if len(values) > 1 and not values.strides[0]:
        values = values[:1]
    if form and signal != "spikes" and len(values):
        values, form = form.sent(name, values, int(signal)), None
    if form is None or not form.graded or not len(values):
        bits = np.empty((*values.shape[:2], padded(values.shape[2]) // WORD), np.uint64)
        if not len(values) or is_packed(values, bits):
            return bits
    if np.array_equal(values[0], values[-1]) and (values == values[0]).all():
        values = values[:1]
    return as_numbers(name, values, form)


def is_packed(values: np.ndarray, bits: np.ndarray) -> bool:
    """Write `values` to `bits`, unless they are not all 0 or 1."""
    if values.strides[2] != values.itemsize:
        values = np.ascontiguousarray(values)
    values = values.view(np.uint8 if values.dtype.kind == "b" else values.dtype)
    values.flags.writeable = False  # or Numba would compile once for each
    return pack(values, bits)


def as_numbers(name: str, values: np.ndarray, form: InputFormat | None) -> np.ndarray:
    if form:
        return np.ascontiguousarray(form.encode(name, values), np.float32)
    with np.errstate(over="ignore"):
        numbers = np.ascontiguousarray(values, np.float32)
    require(np.isfinite(numbers).all(), f"{name}: holds NaN or infinite values")
    return numbers
