"""Arrays in .npy and .npz files."""

from collections.abc import Mapping
from typing import Any
from zipfile import is_zipfile

import numpy as np

from neurocomp.storage import PathLike, atomic_write, reading


def read_arrays(path: PathLike) -> np.ndarray | dict[str, np.ndarray]:
    """The array in a file, or the arrays by name where an .npz file has several."""
    with reading(path, "a .npy or .npz file of numbers"):
        if not is_zipfile(path):
            return np.lib.format.open_memmap(path, mode="c")
        with np.load(path, allow_pickle=False) as archive:
            arrays = dict(archive)
    return arrays.popitem()[1] if len(arrays) == 1 else arrays


def write_arrays(path: PathLike, arrays: Mapping[str, Any]) -> None:
    with atomic_write(path) as file:
        np.savez(file, **arrays)
