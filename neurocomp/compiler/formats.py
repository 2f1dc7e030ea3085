"""The integer format of each input, and of each membrane that is sent on."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from neurocomp import fixed
from neurocomp.compiler.bounds import Formats, kept_scales, worst_input, worst_state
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
_MOST_PLANES = 8
_SPARE_AXONS = 32  # for biases and resets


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
    if (scales := kept_scales(network, chip)) is not None:
        inputs = {source.name for source in network.inputs}
        return {
            (name, "spikes" if name in inputs else "membrane"): InputFormat(True, *form)
            for name, form in scales.formats.items()
        }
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


def needs_planes(form: InputFormat, chip: Profile) -> bool:
    """Where spikes are binary, each bit of a value travels as a spike of its own."""
    return form.graded and chip.spike.payload_bits < 2


def bit_planes(network: Network, chip: Profile, name: str) -> int:
    """As many as leave a core's input axons room for one neuron."""
    planes = min(_MOST_PLANES, chip.synapse.max_exponent - chip.synapse.min_exponent + 1)
    for population in network.populations if chip.core else ():
        own, others = 0, _SPARE_AXONS
        for c in network.into(population.name):
            fan_in = (
                c.weights[0].size if c.wiring.starts is None else np.diff(c.wiring.starts).max()
            )
            own, others = (own + fan_in, others) if c.source == name else (own, others + fan_in)
        if own and chip.core:
            planes = min(planes, (chip.core.input_axons - others) // own)
    return int(planes)


def _graded(
    network: Network, chip: Profile, sender: tuple[str, str], low: float, high: float
) -> InputFormat:
    """As fine a step as leaves the weights all their bits, at the profile's lowest exponent, but
    with no fewer bits than they have."""
    largest, limits = max(-low, high), chip.synapse
    if chip.spike.payload_bits < 2:
        levels = 2 ** (bit_planes(network, chip, sender[0]) - (low < 0)) - 1
        # Whole numbers stay exact where there is room for them.
        step = 1 / (levels // largest) if largest <= levels else largest / levels
        return InputFormat(True, step, math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9))
    room = fixed.signed(limits.accumulator_bits).high * 2.0**-limits.min_exponent
    step = largest / min(MAX_PAYLOAD, 2 ** (chip.spike.payload_bits - 1) - 1)
    for c in network.connections:
        if (c.source, c.signal) == sender and (peaks := c.wiring.peaks(c.weights)).any():
            sums = c.wiring.extreme_sums(c.weights, network.sizes[c.source], low, high)
            in_mantissas = fixed.MAX_WEIGHT * sums[peaks > 0] / peaks[peaks > 0]
            step = max(step, min(in_mantissas.max() / room, largest / 2**limits.weight_bits))
    step = 2.0 ** math.ceil(math.log2(step))  # so that counts and pixel values stay exact
    return InputFormat(True, step, math.floor(low / step), math.ceil(high / step))


def format_approximations(formats: Formats, chip: Profile) -> Iterator[Approximation]:
    for (name, signal), form in formats.items():
        what = "membrane sent " if signal == "membrane" else ""
        how = f", and sent as {form.planes} binary spikes each" * needs_planes(form, chip)
        yield Approximation(name, f"{what}rounded to multiples of {form.step:g}{how}")
