"""The passes of the compiler, in order."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from neurocomp.compiler.bounds import Formats, source_format
from neurocomp.compiler.calibration import Peaks, measure_peaks
from neurocomp.compiler.formats import (
    InputRange,
    TooFine,
    choose_formats,
    declared_ranges,
    format_approximations,
    kept_scales,
)
from neurocomp.compiler.neurons import choose_neuron, has_groups
from neurocomp.compiler.parameters import lower_population
from neurocomp.compiler.rules import bound_rules, lower_rules, rule_approximations
from neurocomp.compiler.scales import choose_scale, scale_approximations
from neurocomp.compiler.synapses import lower_bias, lower_connection, outlier_limit
from neurocomp.compiler.violations import find_violations
from neurocomp.compiler.written import lower_written
from neurocomp.data.arrays import network_inputs
from neurocomp.data.streams import Values
from neurocomp.errors import UnsupportedError, require, unknown
from neurocomp.network import Connection, Network, Population
from neurocomp.placement import place
from neurocomp.profile import Profile, as_profile
from neurocomp.program import Approximation, InputFormat, Layer, Program, Synapses
from neurocomp.storage import PathLike
from neurocomp.timing import Timing, align


def compile(
    network: Network,
    profile: PathLike | Profile = "loihi2",
    calibration: Any = None,
    input_range: InputRange | Mapping[str, InputRange] | None = None,
) -> Program:
    """Compile `network` for a profile, given by name or as the path of a TOML file.

    `calibration` is typical input, [T, B, ...]; with it, integer ranges follow what the network
    really does instead of the worst case. An input's format comes from `input_range`, which may
    be given by name; else from `calibration`; else it is binary spikes.
    """
    require(
        isinstance(network, Network),
        f"compile takes a Network, not a {type(network).__name__}; see nc.from_snntorch",
    )
    network.require_float("compiling")
    chip = as_profile(profile)
    samples = None if calibration is None else network_inputs(calibration, network, learn=False)
    return Compiler(network, samples, input_range).compile(chip)


class Compiler:
    """Compiles one network for any number of profiles, and calibrates it only once."""

    def __init__(
        self,
        network: Network,
        samples: Mapping[str, Values] | None,
        input_range: InputRange | Mapping[str, InputRange] | None = None,
    ) -> None:
        self._network, self._ranges = network, declared_ranges(network, samples, input_range)
        self._peaks = cache(partial(measure_peaks, network, samples) if samples else Peaks)

    def compile(self, chip: Profile) -> Program:
        program = lower(self._network, chip, self._ranges, self._peaks)
        return place(program) if chip.core else program


def lower(
    network: Network,
    chip: Profile,
    ranges: Mapping[str, InputRange],
    calibrate: Callable[[], Peaks] = Peaks,
    separates_outliers: bool = True,
) -> Program:
    """Everything but the placement."""
    layers = [population.name for population in network.populations]
    for name in chip.layers.keys() - layers:
        raise unknown(f"layer in the profile {chip.name},", name, layers)
    timing = align(network)
    _refuse(chip, list(find_violations(network, chip, ranges, timing)))

    peaks = calibrate()  # only now: it is slow, and would stop at the first violation
    bounded, notes = bound_rules(network, peaks)
    formats = choose_formats(bounded, chip, ranges, peaks)
    separates_outliers &= not kept_scales(network, chip)
    outliers = {
        c: outlier_limit(c, chip.of(c.target)) if separates_outliers else math.inf
        for c in bounded.connections
    }
    while True:
        try:
            parts = [
                *format_approximations(formats, chip),
                *notes,
                *_lower_all(bounded, chip, formats, timing, peaks, outliers),
            ]
            break
        except TooFine as error:
            formats = error.coarser(formats)
    return Program(
        network,
        chip,
        {i.name: formats.get((i.name, "spikes"), InputFormat()) for i in network.inputs},
        tuple(part for part in parts if isinstance(part, Layer)),
        tuple(part for part in parts if isinstance(part, Synapses)),
        tuple(part for part in parts if isinstance(part, Approximation) and part.error != 0),
        timing.period,
    )


def _lower_all(
    network: Network,
    chip: Profile,
    formats: Formats,
    timing: Timing,
    peaks: Peaks,
    outliers: Mapping[Connection, float],
) -> Iterator[Layer | Synapses | Approximation]:
    problems = []
    for population in network.populations:
        try:
            yield from _lower(network, population, chip, formats, timing, peaks, outliers)
        except UnsupportedError as error:
            problems.append(str(error))
    _refuse(chip, problems)


def _lower(
    network: Network,
    population: Population,
    chip: Profile,
    formats: Formats,
    timing: Timing,
    peaks: Peaks,
    outliers: Mapping[Connection, float],
) -> Iterator[Layer | Synapses | Approximation]:
    """One population and everything that feeds it."""
    name = population.name
    kept, chip = kept_scales(network, chip), chip.of(name)
    neuron = choose_neuron(network, population, chip, timing)
    scales = []
    for receptor in range(len(neuron.inputs)):
        connections = network.into(name, receptor)
        rules = lower_rules(network, connections, chip, formats, timing, peaks)
        grids = {connection: rule.grid for connection, rule in rules.items()}
        scale = choose_scale(
            network, population, neuron, chip, formats, peaks, outliers, grids, kept, receptor
        )
        scales.append(scale)
        unit = np.tile(scale.unit, population.dendrites)
        parts: list[Synapses | Approximation] = []
        for c in connections:
            if rule := rules.get(c):
                parts += rule_approximations(c, rule, timing)
            source, wait, state = source_format(c, formats), timing.wait(c), network.slow_state(c)
            # Lava sums each group of the source by itself, so those sums may not be rounded.
            lowest = 0 if has_groups(network, c.source, chip) else chip.synapse.min_exponent
            parts += lower_connection(
                c, unit / source.step, chip, wait, rule, state, outliers[c], lowest, source
            )
        yield from parts
        yield from scale_approximations(name, scale, [p for p in parts if isinstance(p, Synapses)])
    unit = np.tile(scales[0].unit, population.dendrites)
    bias, fine_bias = lower_bias(name, network.bias(name), unit, chip, timing.bias_wait(name))
    yield from bias
    payload = formats.get((name, "membrane"))
    if neuron.is_written:
        yield from lower_written(population, scales, fine_bias, payload, timing, chip, peaks)
    else:
        yield from lower_population(population, neuron, scales[0], fine_bias, payload, timing, chip)


def _refuse(chip: Profile, problems: list[str]) -> None:
    if problems:
        raise UnsupportedError("\n  ".join([f"cannot run on {chip.name}", *problems]))
