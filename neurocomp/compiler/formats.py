"""The integer format of each input, and of each membrane that is sent on."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from neurocomp import fixed
from neurocomp.compiler.bounds import (
    Formats,
    simulated_peaks,
    worst_input,
    worst_state,
)
from neurocomp.compiler.calibration import HEADROOM, Peaks
from neurocomp.data.streams import Values, pieces
from neurocomp.errors import require, unknown
from neurocomp.language import as_limits
from neurocomp.network import Network, Scales
from neurocomp.profile import Profile
from neurocomp.program import Approximation, InputFormat
from neurocomp.program.parts import MAX_PAYLOAD

InputRange = tuple[float, float]

# Without calibration: how many steps of its largest input a membrane may add up.
_INTEGRATED_STEPS = 32
_LEAST_HEADROOM = 1.6  # of a membrane, over what calibration saw
_MOST_PLANES = 8
_SPARE_AXONS = 32  # for biases and resets


class TooFine(Exception):
    """Weights that learn cannot give up bits, so the graded values that they carry must."""

    def __init__(self, sender: tuple[str, str], bits: int) -> None:
        self.sender, self.bits = sender, bits

    def coarser(self, formats: Formats) -> Formats:
        form, factor = formats[self.sender], 2**self.bits
        ends = math.floor(form.low / factor), math.ceil(form.high / factor)
        return {**formats, self.sender: InputFormat(True, form.step * factor, *ends)}


def declared_ranges(
    network: Network,
    samples: Mapping[str, Values] | None,
    input_range: InputRange | Mapping[str, InputRange] | None,
) -> dict[str, InputRange]:
    """The range of each input that is not binary spikes. It includes zero, which is silence."""
    names = [source.name for source in network.inputs]
    if not isinstance(input_range, Mapping):
        carried = [name for name in names if name not in network.teaching_inputs]
        input_range = {} if input_range is None else dict.fromkeys(carried, input_range)
    given = dict[str, InputRange]()
    for name, span in input_range.items():
        if name not in names:
            raise unknown("input", name, names)
        given[name] = as_limits("input_range", span)
    ranges = {}
    for name, values in (samples or {}).items():
        if name in given:
            continue
        low, high, is_binary = 0.0, 0.0, True
        for _, piece in pieces(values):
            extremes = float(piece.min()), float(piece.max())
            require(all(map(math.isfinite, extremes)), f"{name}: holds NaN or infinite values")
            low, high = min(low, extremes[0]), max(high, extremes[1])
            is_binary = is_binary and not ((piece != 0) & (piece != 1)).any()
        if not is_binary:
            ranges[name] = low * HEADROOM, high * HEADROOM
    for c in network.connections:
        for factor in c.rule.factors if c.rule else ():
            if (name := c.factors[factor.name].name) in network.teaching_inputs:
                ends = *factor.limits, *ranges.get(name, ())
                ranges[name] = min(ends), max(ends)
    return {name: (min(low, 0.0), max(high, 0.0)) for name, (low, high) in (ranges | given).items()}


def kept_scales(network: Network, chip: Profile) -> Scales | None:
    """Those that `nc.adapt` trained the network with, if for this chip."""
    is_for_chip = network.scales and network.scales.profile == chip.fingerprint
    return network.scales if is_for_chip else None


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
    for population in network.populations:
        sender = population.name, "membrane"
        if population.name not in network.sent_membranes:
            continue
        if population.name in peaks.membranes:
            # A power of two, so that like data gives the same format, and so the same kernels.
            seen = _LEAST_HEADROOM * float(peaks.membranes[population.name].max())
            largest = seen and 2.0 ** math.ceil(math.log2(seen)) * MAX_PAYLOAD / (MAX_PAYLOAD + 1)
        elif population.neuron.is_written:
            receptors = range(len(population.neuron.inputs))
            worst = [worst_input(network, population, formats, True, k) for k in receptors]
            largest = simulated_peaks(population, worst)[0]
            require(
                math.isfinite(largest),
                f"{population.name}: its membrane can grow without end. Compile with calibration "
                "data.",
            )
        else:
            current = worst_input(network, population, formats, has_learned=True)
            largest = np.minimum(
                worst_state(population, current), _INTEGRATED_STEPS * current
            ).max()
        largest = float(largest) or 1.0
        formats[sender] = _graded(network, chip, sender, -largest, largest)
    return formats


def has_binary_spikes(chip: Profile) -> bool:
    """A payload of one bit would hold a sign and no value."""
    return chip.spike.payload_bits < 2


def needs_planes(form: InputFormat, chip: Profile) -> bool:
    """Where spikes are binary, each bit of a value travels as a spike of its own."""
    return form.graded and has_binary_spikes(chip)


def planes_of(form: InputFormat, chip: Profile) -> int:
    """How many spikes carry one value."""
    return form.planes if needs_planes(form, chip) else 1


def most_planes(network: Network, chip: Profile, name: str) -> int:
    """As many as leave a core's input axons room for one neuron."""
    planes = min(_MOST_PLANES, chip.synapse.max_exponent - chip.synapse.min_exponent + 1)
    if not chip.core:
        return planes
    for population in network.populations:
        own, others = 0, _SPARE_AXONS
        for c in network.into(population.name):
            fan_in = (
                c.weights[0].size if c.wiring.starts is None else np.diff(c.wiring.starts).max()
            )
            own, others = (own + fan_in, others) if c.source == name else (own, others + fan_in)
        if own:
            planes = min(planes, (chip.core.input_axons - others) // own)
    return int(planes)


def _graded(
    network: Network, chip: Profile, sender: tuple[str, str], low: float, high: float
) -> InputFormat:
    """As fine a step as leaves the weights all their bits, at the profile's lowest exponent, but
    with no fewer bits than they have."""
    largest, limits = max(-low, high), chip.synapse
    if has_binary_spikes(chip):
        levels = 2 ** (most_planes(network, chip, sender[0]) - (low < 0)) - 1
        # Whole numbers stay exact where there is room for them.
        step = 1 / (levels // largest) if largest <= levels else largest / levels
        return InputFormat(True, step, math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9))
    room = fixed.signed(limits.accumulator_bits).high * 2.0**-limits.min_exponent
    step = largest / min(MAX_PAYLOAD, 2 ** (chip.spike.payload_bits - 1) - 1)
    for c in network.connections:
        if (c.source, c.signal) == sender and (peaks := c.wiring.peaks(c.widest_weights)).any():
            sums = c.wiring.extreme_sums(c.widest_weights, network.sizes[c.source], low, high)
            in_mantissas = fixed.MAX_WEIGHT * sums[peaks > 0] / peaks[peaks > 0]
            step = max(step, min(in_mantissas.max() / room, largest / 2**limits.weight_bits))
    step = 2.0 ** math.ceil(math.log2(step))  # so that counts and pixel values stay exact
    return InputFormat(True, step, math.floor(low / step), math.ceil(high / step))


def format_approximations(formats: Formats, chip: Profile) -> Iterator[Approximation]:
    for (name, signal), form in formats.items():
        what = "membrane sent " if signal == "membrane" else ""
        how = f", and sent as {form.planes} binary spikes each" * needs_planes(form, chip)
        yield Approximation(name, f"{what}rounded to multiples of {form.step:g}{how}")
