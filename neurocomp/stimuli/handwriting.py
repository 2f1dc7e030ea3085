"""Handwritten digits: MNIST from a folder, or else scikit-learn's."""

import math
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from neurocomp.data import Stream, read_array, regular
from neurocomp.errors import NeurocompError
from neurocomp.storage import PathLike

_CLASSES = 10
_BATCH = 10_000
_SMALL_TRAINING_SET = 1200
_SOME_MNIST = 10_000, 2000  # training and test images, unless all are asked for


class Digits(NamedTuple):
    images: np.ndarray  # [samples, pixels]
    labels: np.ndarray
    white: float  # the value of a full pixel

    def spikes(self, chosen: np.ndarray, steps: int, rng: np.random.Generator) -> Stream:
        seed = int(rng.integers(2**32))
        return regular(self.images[chosen], steps, gain=1 / self.white, seed=seed)

    def batches(
        self, rng: np.random.Generator | None = None, epochs: int = 1
    ) -> Iterator[np.ndarray]:
        """The numbers of the samples; with `rng`, shuffled anew for each epoch."""
        size = len(self.labels)
        order = np.concatenate(
            [rng.permutation(size) if rng else np.arange(size) for _ in range(epochs)]
        )
        yield from np.array_split(order, math.ceil(len(order) / _BATCH))


@cache
def digits(folder: PathLike | None = None, full: bool = False) -> tuple[Digits, Digits]:
    """The training set and the test set."""
    if folder is None:
        from sklearn.datasets import load_digits

        images, labels = load_digits(return_X_y=True)
        parts = np.s_[:_SMALL_TRAINING_SET], np.s_[_SMALL_TRAINING_SET:]
        training, test = (Digits(images[part], labels[part], 16) for part in parts)
    else:
        counts = (None, None) if full else _SOME_MNIST
        training, test = (
            _mnist(Path(folder), *part) for part in zip(("train", "t10k"), counts, strict=True)
        )
    return training, test


def _mnist(folder: Path, part: str, count: int | None) -> Digits:
    def read(kind: str) -> np.ndarray:
        found = sorted(path for path in folder.rglob(f"{part}-{kind}*ubyte*") if path.is_file())
        if not found:
            raise NeurocompError(f"{folder}: has no MNIST file {part}-{kind}-idx...-ubyte")
        return np.asarray(read_array(found[0]))[:count]

    images, labels = read("images"), read("labels")
    if images.shape != (len(labels), 28, 28) or labels.ndim != 1 or labels.max() >= _CLASSES:
        raise NeurocompError(
            f"{folder}: its {part} files are not images of 28x28 with their digits"
        )
    return Digits(images.reshape(len(images), -1), labels.astype(int), 255)
