"""A tape: small compiled kernels, called in order for each step of each sample.

Each kernel is compiled and cached by itself, so a new network of known parts compiles nothing,
however they are connected.
"""

import ast
import inspect
from collections.abc import Callable
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

from neurocomp.backends.codegen import render
from neurocomp.backends.cpu.cache import load_kernel
from neurocomp.backends.cpu.pointers import call_kernel
from neurocomp.backends.cpu.spikes import pack, unpack
from neurocomp.jit import cached


@cached
@njit(nogil=True, _nrt=False)
def _play(table: np.ndarray, kernels: int, first: int, last: int, sample: int, end: int) -> None:
    for b in range(sample, end):
        for t in range(first, last):
            for k in range(kernels):
                call_kernel(table[2 * k], table, 2 * kernels + table[2 * k + 1], t, b)


@cached
@njit(nogil=True, _nrt=False)
def _step(
    table: np.ndarray,
    kernels: int,
    t: int,
    x: np.ndarray,
    room: np.ndarray,
    fired: np.ndarray,
    output: np.ndarray,
) -> bool:
    if not pack(x[None], room[t : t + 1]):
        return False
    _play(table, kernels, t, t + 1, np.int64(0), len(x))
    unpack(fired[t : t + 1], None, output[None], 0, 0, None)
    return True


@cache
def _address(code: str | Callable[..., None], signature: tuple[tuple[Any, ...], ...]) -> int:
    """`signature` has each argument's name, and for an array its type and number of axes."""
    arguments, at = [], 0
    for name, dtype, axes in signature:
        arguments.append({"name": name, "dtype": dtype and dtype.name, "at": at, "axes": axes})
        at += 1 + axes
    if not isinstance(code, str):
        function: Any = ast.parse(inspect.getsource(code)).body[0]
        code = ast.unparse(function.body)
    template = Path(__file__).with_name("kernel.py.jinja")
    return load_kernel(render(template, arguments=arguments, body=code))


class Tape:
    def __init__(self) -> None:
        self._calls: list[int] = []  # each kernel's address, and where its arguments start
        self._words: list[int] = []
        self._arrays: list[np.ndarray] = []  # must outlive their addresses

    def add(self, code: str | Callable[..., None], **arguments: Any) -> None:
        """`code` is a function of `kernels`, or statements that see `t`, `b` and the arguments.

        Arguments are integers, and contiguous arrays that do not overlap.
        """
        start = len(self._words)
        signature: list[tuple[Any, ...]] = []
        for name, value in arguments.items():
            if isinstance(value, np.ndarray):
                assert value.flags.c_contiguous, name
                signature.append((name, value.dtype, value.ndim))
                self._words += [value.ctypes.data, *value.shape]
                self._arrays.append(value)
            else:
                signature.append((name, None, 0))
                self._words.append(value)
        self._calls += [_address(code, tuple(signature)), start]

    @cached_property
    def _table(self) -> np.ndarray:
        return np.array(self._calls + self._words, np.int64)

    def play(self, steps: int, samples: int, first: int = 0, sample: int = 0) -> None:
        """Nothing can be added afterwards."""
        _play(self._table, len(self._calls) // 2, first, first + steps, sample, sample + samples)

    def stepper(self) -> Callable[..., bool]:
        """Takes a step, its input, the tracks of input and output, and zeros for the output's
        spikes, all in one call. It does nothing unless the input is spikes."""
        return partial(_step, self._table, len(self._calls) // 2)
