"""The integer format of each input, and of each membrane that is sent on."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from neurocomp import fixed
from neurocomp.compiler.bounds import Formats, worst_input, worst_state
from neurocomp.compiler.calibration import HEADROOM, Peaks
from neurocomp.data.streams import Values, pieces
from neurocomp.errors import NeurocompError, require
from neurocomp.network import Network
from neurocomp.profile import Profile
from neurocomp.program import Approximation, InputFormat
from neurocomp.program.parts import MAX_PAYLOAD

InputRange = tuple[float, float]

# Without calibration: how many steps of its largest input a membrane may add up.
_INTEGRATED_STEPS = 32
_FEWEST_LEVELS = 256


def declared_ranges(
    network: Network, samples: Mapping[str, Values] | None, input_range: InputRange | None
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
        low, high, is_binary = 0.0, 0.0, True
        for _, piece in pieces(values):
            extremes = float(piece.min()), float(piece.max())
            require(all(map(math.isfinite, extremes)), f"{name}: holds NaN or infinite values")
            low, high = min(low, extremes[0]), max(high, extremes[1])
            is_binary = is_binary and not ((piece != 0) & (piece != 1)).any()
        if not is_binary:
            ranges[name] = low * HEADROOM, high * HEADROOM
    return ranges


def choose_formats(
    network: Network, chip: Profile, ranges: Mapping[str, InputRange], peaks: Peaks
) -> Formats:
    formats = {
        (name, "spikes"): _graded(network, chip, (name, "spikes"), *span)
        for name, span in ranges.items()
    }
    read = {(c.source, c.signal) for c in network.connections}
    for population in network.populations:
        sender = population.name, "membrane"
        if sender not in read:
            continue
        if population.name in peaks.membranes:
            largest = HEADROOM * peaks.membranes[population.name].max()
        else:
            current = worst_input(network, population, formats)
            largest = np.minimum(
                worst_state(population, current), _INTEGRATED_STEPS * current
            ).max()
        largest = float(largest) or 1.0
        formats[sender] = _graded(network, chip, sender, -largest, largest)
    return formats


def _graded(
    network: Network, chip: Profile, sender: tuple[str, str], low: float, high: float
) -> InputFormat:
    """As fine a step as leaves the weights all their bits, at the profile's lowest exponent."""
    largest, limits = max(-low, high), chip.synapse
    room = fixed.signed(limits.accumulator_bits).high * 2.0**-limits.min_exponent
    step = largest / min(MAX_PAYLOAD, 2 ** (chip.spike.payload_bits - 1) - 1)
    for c in network.connections:
        if (c.source, c.signal) == sender and (peaks := c.wiring.peaks(c.weights)).any():
            sums = c.wiring.extreme_sums(c.weights, network.sizes[c.source], low, high)
            in_mantissas = fixed.MAX_WEIGHT * sums[peaks > 0] / peaks[peaks > 0]
            step = max(step, min(in_mantissas.max() / room, largest / _FEWEST_LEVELS))
    step = 2.0 ** math.ceil(math.log2(step))  # so that counts and pixel values stay exact
    return InputFormat(True, step, math.floor(low / step), math.ceil(high / step))


def format_approximations(formats: Formats) -> Iterator[Approximation]:
    for (name, signal), form in formats.items():
        what = "membrane sent " if signal == "membrane" else ""
        yield Approximation(name, f"{what}rounded to multiples of {form.step:g}")
