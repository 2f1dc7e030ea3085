"""The integer format of each input."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from neurocomp import fixed
from neurocomp.errors import NeurocompError, require
from neurocomp.network import Network
from neurocomp.profile import Profile
from neurocomp.program import Approximation, InputFormat
from neurocomp.program.parts import MAX_PAYLOAD

InputRange = tuple[float, float]

_HEADROOM = 2.0
_FEWEST_LEVELS = 256


def declared_ranges(
    network: Network, samples: Mapping[str, np.ndarray] | None, input_range: InputRange | None
) -> dict[str, InputRange]:
    """The range of each input that is not binary spikes. It includes zero, which is silence."""
    if input_range is not None:
        try:
            low, high = map(float, input_range)
        except (TypeError, ValueError):
            raise NeurocompError(f"input_range is (lowest, highest), not {input_range!r}") from None
        require(
            -math.inf < low < high < math.inf,
            f"input_range must be finite, the lowest value first, not {input_range!r}",
        )
        return {source.name: (min(low, 0.0), max(high, 0.0)) for source in network.inputs}
    ranges = {}
    for name, values in (samples or {}).items():
        if any(((step != 0) & (step != 1)).any() for step in values):
            low, high = float(values.min()), float(values.max())
            require(math.isfinite(high - low), f"{name}: holds NaN or infinite values")
            ranges[name] = min(low, 0.0) * _HEADROOM, max(high, 0.0) * _HEADROOM
    return ranges


def choose_formats(
    network: Network, chip: Profile, ranges: Mapping[str, InputRange]
) -> dict[str, InputFormat]:
    return {
        source.name: _graded(network, chip, source.name, *ranges[source.name])
        if source.name in ranges
        else InputFormat()
        for source in network.inputs
    }


def _graded(network: Network, chip: Profile, name: str, low: float, high: float) -> InputFormat:
    """As fine a step as leaves the weights all their bits, at the profile's lowest exponent."""
    largest, limits = max(-low, high), chip.synapse
    room = fixed.signed(limits.accumulator_bits).high * 2.0**-limits.min_exponent
    step = largest / min(MAX_PAYLOAD, 2 ** (chip.spike.payload_bits - 1) - 1)
    for c in network.connections:
        if c.source == name and c.weights.any():
            row_peaks = np.abs(c.weights).max(axis=1)
            sums = fixed.extreme_sums(c.weights, low, high)
            in_mantissas = fixed.MAX_WEIGHT * sums[row_peaks > 0] / row_peaks[row_peaks > 0]
            step = max(step, min(in_mantissas.max() / room, largest / _FEWEST_LEVELS))
    step = 2.0 ** math.ceil(math.log2(step))  # so that counts and pixel values stay exact
    return InputFormat(True, step, math.floor(low / step), math.ceil(high / step))


def input_approximations(formats: Mapping[str, InputFormat]) -> Iterator[Approximation]:
    for name, form in formats.items():
        if form.graded:
            yield Approximation(name, f"rounded to multiples of {form.step:g}")
