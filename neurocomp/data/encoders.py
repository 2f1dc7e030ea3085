"""Spike encoders with the meaning and the argument names of `snntorch.spikegen`.

Each gives a `Stream`, so the spikes are made piece by piece while the network runs.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from neurocomp.data.arrays import to_numpy
from neurocomp.data.streams import Stream, as_slice
from neurocomp.errors import require, require_integer


def _samples(data: Any, what: str, leading: int) -> tuple[np.ndarray, tuple[int, ...]]:
    """`data` with one axis after its `leading` ones, and the shape that this stands for."""
    array = to_numpy(data, what)
    axes = "steps, samples" if leading == 2 else "samples"
    require(
        array.ndim > leading and array.size,
        f"{what}: the data has shape {list(array.shape)}; expected [{axes}, ...]",
    )
    return array.reshape(*array.shape[:leading], -1), array.shape[leading:]


def _stream(
    make: Callable[[range, range], np.ndarray], steps: int, samples: int, features: tuple[int, ...]
) -> Stream:
    require_integer("num_steps", steps, 1)
    return Stream(make, range(steps), range(samples), features)


def rate(
    data: Any,
    num_steps: int | None = None,
    gain: float = 1,
    offset: float = 0,
    first_spike_time: int = 0,
    time_var_input: bool = False,
    *,
    seed: int = 0,
) -> Stream:
    """In each step, a spike with probability `gain * data + offset`, clipped to 0 and 1.

    `data` is [samples, ...], or with `time_var_input` [steps, samples, ...].
    """
    from neurocomp.data.kernels import draw  # Numba loads only if it is needed

    require_integer("seed", seed, 0)
    require_integer("first_spike_time", first_spike_time, 0)
    require(
        not time_var_input or (num_steps, gain, offset) == (None, 1, 0),
        "rate: with time_var_input the data has its own steps, and takes no gain or offset",
    )
    require(math.isfinite(gain + offset), "rate: gain and offset must be finite")
    values, features = _samples(data, "rate", 1 + time_var_input)
    require(not np.isnan(values.max()), "rate: the data holds NaN")

    def make(steps: range, samples: range) -> np.ndarray:
        spikes = np.zeros((len(steps), len(samples), values.shape[-1]), np.uint8)
        first = max(steps.start, first_spike_time)
        if first >= steps.stop:
            return spikes
        if time_var_input:
            chances = values[
                first - first_spike_time : steps.stop - first_spike_time, as_slice(samples)
            ]
        else:
            chances = values[None, as_slice(samples)] * np.float32(gain) + np.float32(offset)
        chances = np.ascontiguousarray(chances, np.float32)
        draw(chances, np.uint64(seed % 2**64), first, samples.start, spikes[first - steps.start :])
        return spikes

    length: Any = len(values) + first_spike_time if time_var_input else num_steps
    return _stream(make, length, values.shape[-2], features)


def regular(data: Any, num_steps: int, gain: float = 1, *, seed: int = 0) -> Stream:
    """Evenly spaced spikes at `gain * data` a step, clipped to 0 and 1, each train at a random
    phase. `data` is [samples, ...]. Counts are far less noisy than those of `rate`."""
    from neurocomp.data.kernels import tick

    require_integer("seed", seed, 0)
    values, features = _samples(data, "regular", 1)
    require(math.isfinite(gain) and not np.isnan(values.max()), "regular: the data or gain is NaN")

    def make(steps: range, samples: range) -> np.ndarray:
        rates = np.clip(values[as_slice(samples)] * np.float32(gain), 0, 1) * np.float32(1 << 24)
        spikes = np.empty((len(steps), len(samples), values.shape[1]), np.uint8)
        tick(
            rates.astype(np.uint32, order="C"),
            np.uint64(seed % 2**64),
            steps.start,
            samples.start,
            spikes,
        )
        return spikes

    return _stream(make, num_steps, len(values), features)


def latency(
    data: Any,
    num_steps: int,
    threshold: float = 0.01,
    tau: float = 1,
    first_spike_time: int = 0,
    *,
    clip: bool = False,
    normalize: bool = False,
    linear: bool = False,
    bypass: bool = False,
    epsilon: float = 1e-7,
) -> Stream:
    """One spike for each value of `data`, [samples, ...], and the larger the value the sooner.

    Values below `threshold` fire last, or with `clip` never. `normalize` stretches the times over
    all the steps. A spike past the last step is an error, or with `bypass` is dropped.
    """
    values, features = _samples(data, "latency", 1)
    require_integer("num_steps", num_steps, 1)
    require(
        values.min() >= 0 and values.max() <= 1,
        f"latency: the data must lie between 0 and 1, not {values.min():g} and {values.max():g}",
    )
    require(
        0 < threshold < 1 and tau > 0 and 0 <= first_spike_time < num_steps,
        "latency: threshold must lie between 0 and 1, tau above 0, and first_spike_time in the run",
    )
    values, span = _real(values), num_steps - 1 - first_spike_time
    if linear:
        tau = span if normalize else tau
        times = np.minimum(-tau * (values - 1), -tau * (threshold - 1)) + first_spike_time
    else:
        raised = np.maximum(values, threshold + epsilon)
        times = tau * np.log(raised / (raised - threshold)) + first_spike_time
        if normalize:
            times -= first_spike_time
            times = times * span / times.max() + first_spike_time
    times = np.rint(times)
    require(
        bypass or times.max() < num_steps,
        f"latency: the last spike would come in step {times.max():g} of {num_steps}. Lower tau, or "
        "pass normalize=True or bypass=True.",
    )
    is_dropped = ~(times < num_steps) | (clip & (values < threshold))
    due = np.where(is_dropped, num_steps, times).astype(np.min_scalar_type(num_steps))

    def make(steps: range, samples: range) -> np.ndarray:
        spikes: np.ndarray = due[as_slice(samples)] == np.array(steps, due.dtype)[:, None, None]
        return spikes

    return _stream(make, num_steps, len(due), features)


def delta(
    data: Any, threshold: float = 0.1, padding: bool = False, off_spike: bool = False
) -> Stream:
    """A spike where `data`, [steps, samples, ...], has risen by `threshold` since the step before.

    With `off_spike`, a fall gives -1. The first step is compared with zero, or with `padding` with
    itself.
    """
    from neurocomp.data.kernels import mark_changes

    values, features = _samples(data, "delta", 2)

    def make(steps: range, samples: range) -> np.ndarray:
        part, step, sample = values, max(steps.start - 1, 0), samples.start
        if values.dtype.kind != "f" or not values.flags.c_contiguous:
            part = np.ascontiguousarray(_real(values[step : steps.stop, as_slice(samples)]))
            step = sample = 0
        limits = np.array([-threshold if off_spike else np.nan, threshold], part.dtype)
        spikes = np.empty((len(steps), len(samples), part.shape[2]), np.int8)
        is_first, first = int(steps.start == 0), part[step, sample : sample + len(samples)]
        require(
            mark_changes(np.stack([first * padding, first]), 0, 0, limits, spikes[:is_first])
            and mark_changes(part, step, sample, limits, spikes[is_first:]),
            "delta: the data holds NaN or infinity",
        )
        return spikes

    return _stream(make, len(values), values.shape[1], features)


def repeat(data: Any, num_steps: int) -> np.ndarray:
    """The values themselves in every step, without a copy."""
    require_integer("num_steps", num_steps, 1)
    array = to_numpy(data, "repeat")
    return np.broadcast_to(array, (num_steps, *array.shape))


def _real(values: np.ndarray) -> np.ndarray:
    return values if values.dtype.kind == "f" else values.astype(np.float32)
