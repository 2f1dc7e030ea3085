"""Photographs from scikit-image and scikit-learn, and patches and movies cut from them."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from neurocomp.errors import require, unknown
from neurocomp.stimuli.trains import Seed
from neurocomp.storage import frozen

_OF_SKLEARN = "china", "flower"
PHOTOGRAPHS = (
    *("astronaut", "camera", "chelsea", "coffee", "grass", "gravel", "motorcycle", "rocket"),
    *_OF_SKLEARN,
)
_CUTOFF = 0.4  # cycles a pixel
_MARGIN = 8  # pixels, into which filtering carries the opposite edge


def photograph(name: str) -> np.ndarray:
    """In grey, from 0 to 1."""
    from skimage import color, data

    if name not in PHOTOGRAPHS:
        raise unknown("photograph", name, PHOTOGRAPHS)
    if name in _OF_SKLEARN:
        from sklearn.datasets import load_sample_image

        image = load_sample_image(f"{name}.jpg")
    else:
        image = data.stereo_motorcycle()[0] if name == "motorcycle" else getattr(data, name)()
    return np.asarray(color.rgb2gray(image) if image.ndim == 3 else image / 255, np.float32)


def whiten(image: np.ndarray) -> np.ndarray:
    """Filtered by `f * exp(-(f / 0.4)**4)`, to mean 0 and variance 1. Edges lose 8 pixels."""
    require(image.ndim == 2 and min(image.shape) > 2 * _MARGIN, "whiten takes one grey image")
    f = np.hypot(np.fft.fftfreq(image.shape[0])[:, None], np.fft.rfftfreq(image.shape[1]))
    filtered = np.fft.irfft2(np.fft.rfft2(image) * f * np.exp(-((f / _CUTOFF) ** 4)), image.shape)
    inner = filtered[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    return np.asarray((inner - inner.mean()) / (inner.std() or 1), np.float32)


@cache
def whitened_photograph(name: str) -> np.ndarray:
    return frozen(whiten(photograph(name)))


def patches(images: Sequence[np.ndarray], size: int, count: int, seed: Seed = None) -> np.ndarray:
    """[count, size, size], from random places of random images."""
    return _along(images, size, np.zeros((1, count, 2)), np.random.default_rng(seed))[0]


def movies(
    images: Sequence[np.ndarray],
    size: int,
    frames: int,
    count: int,
    speed: float = 1.0,
    seed: Seed = None,
) -> np.ndarray:
    """[frames, count, size, size]. Each pans in a random direction, by `speed` pixels a frame."""
    rng = np.random.default_rng(seed)
    angles = rng.uniform(0, 2 * np.pi, count)
    velocities = speed * np.stack([np.sin(angles), np.cos(angles)], axis=1)
    return _along(images, size, np.arange(frames)[:, None, None] * velocities, rng)


def saccades(
    images: Sequence[np.ndarray],
    size: int,
    frames: int,
    count: int,
    drift: float = 0.5,
    seed: Seed = None,
) -> np.ndarray:
    """[count * frames, size, size]: fixations one after another. In each, the eye wanders by steps
    whose deviation is `drift` pixels; then it jumps to anywhere."""
    rng = np.random.default_rng(seed)
    paths = rng.normal(0, drift, (frames, count, 2)).cumsum(axis=0)
    return _along(images, size, paths, rng).swapaxes(0, 1).reshape(-1, size, size)


def _along(
    images: Sequence[np.ndarray], size: int, paths: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Windows that follow `paths`, [frames, count, 2], read between pixels by straight lines."""
    paths = paths - paths.min(axis=0)
    reach = paths.max(axis=0).astype(int) + size + 1
    chosen = rng.integers(len(images), size=paths.shape[1])
    cut = np.empty((*paths.shape[:2], size, size), np.float32)
    for number, image in enumerate(images):
        own = chosen == number
        room = np.array(image.shape) - reach[own]
        require(
            (room >= 0).all(), f"windows of {size} pixels would leave an image of {image.shape}"
        )
        corners, shares = np.divmod(paths[:, own] + rng.integers(room + 1), 1)
        windows = np.lib.stride_tricks.sliding_window_view(image, (size + 1, size + 1))
        found = windows[tuple(np.moveaxis(corners.astype(int), -1, 0))]
        down, right = np.moveaxis(shares.astype(np.float32), -1, 0)[..., None, None]
        found = found[..., :-1, :] + down * np.diff(found, axis=-2)
        cut[:, own] = found[..., :-1] + right * np.diff(found, axis=-1)
    return cut
