"""A population's decays, thresholds and other constants as integers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from neurocomp.compiler import microcode
from neurocomp.compiler.scales import Scale
from neurocomp.compiler.synapses import quantise
from neurocomp.errors import UnsupportedError
from neurocomp.network import Population
from neurocomp.neurons import Neuron, stock
from neurocomp.profile import Profile
from neurocomp.program import Approximation, InputFormat, Layer, Program, Synapses
from neurocomp.timing import Timing

_MOST_CORRECTED = 0.25  # of the leak; past that, truncation is no small bias


def lower_population(
    population: Population,
    neuron: Neuron,
    scale: Scale,
    fine_bias: np.ndarray,
    payload: InputFormat | None,
    timing: Timing,
    chip: Profile,
) -> Iterator[Layer | Synapses | Approximation]:
    """`fine_bias` is what the bias synapses could not resolve, in units of the input."""
    name, one = population.name, 2**chip.neuron.decay_bits
    resolution, is_stock = 2**chip.neuron.input_shift, stock.is_stock(neuron)
    voltage_step = scale.unit / (1 if is_stock else resolution)
    values: dict[str, Any] = {}
    values[microcode.FINE_BIAS] = fine_bias.reshape(-1, population.size).mean(axis=0) * resolution
    decays, truncation = _decays(population, neuron, scale, chip)
    values |= decays

    notes: list[Synapses | Approximation] = []
    for parameter in population.neuron.parameters:
        key, wanted = parameter.symbol.name, scale.parameters[parameter.symbol.name]
        if parameter.unit == "fraction":
            leak = np.maximum(abs(1 - wanted), 1 / one)
            error = np.abs(values[key] / one - wanted - truncation[key]) / leak
            notes.append(Approximation(name, f"leak (1 - {key}) rounded", error.max()))
            continue
        step = voltage_step if parameter.unit == "voltage" else 1 / one
        values[key] = np.rint(wanted / step)
        error = np.abs(values[key] * step - wanted) / np.where(wanted, np.abs(wanted), np.inf)
        notes.append(Approximation(name, f"{key} rounded", error.max()))
    if "threshold" in values:
        notes += _check_threshold(name, values, scale, voltage_step * _largest_threshold(neuron))

    if is_stock:
        notes += _as_stock(name, values, dict(neuron.options), chip)
    yield microcode.layer_of(population, neuron, values, scale.unit, payload, timing, chip)
    yield from notes


def _largest_threshold(neuron: Neuron) -> float:
    return next(s.range.high for s in neuron.parameter_symbols if s.name in ("threshold", "vth"))


def _check_threshold(
    name: str, values: dict[str, Any], scale: Scale, largest: np.ndarray
) -> Iterator[Approximation]:
    wanted = scale.parameters["threshold"]
    if not values["threshold"].any() and wanted.all():
        raise UnsupportedError(
            f"{name}: its threshold rounds to zero beside the largest input that it can get. "
            "Compile with calibration data, or raise the threshold."
        )
    # At zero, the bias could make it fire before its first step.
    values["threshold"] += (values["threshold"] == 0) & (wanted > 0)
    if (wanted > largest * 1.001).any():
        yield Approximation(name, "its threshold lies past the largest voltage that it holds")


def _decays(
    population: Population, neuron: Neuron, scale: Scale, chip: Profile
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The integers, and by how much truncation makes each decay faster than it reads."""
    one, is_stock = 2**chip.neuron.decay_bits, stock.is_stock(neuron)
    keys = [p.symbol.name for p in population.neuron.parameters if p.unit == "fraction"]
    wanted, truncation = scale.parameters, dict[str, Any].fromkeys(keys, 0)
    if "beta" in keys and "threshold" in scale.parameters:
        # A decay rounds toward zero, which loses half a bit a step. At a typical voltage, half the
        # threshold, a slightly slower decay gives that back. 0 and 1 round nothing.
        bits = np.abs(scale.parameters["threshold"]) / scale.unit * 2**chip.neuron.input_shift
        extra = 1 / np.maximum(np.median(bits) if is_stock else bits, 1)
        extra = np.minimum(extra, _MOST_CORRECTED * np.maximum(1 - wanted["beta"], 0))
        truncation["beta"] = extra * (wanted["beta"] > 0)
    table = np.array([wanted[key] + truncation[key] for key in keys]).reshape(-1, population.size)
    if is_stock and keys:
        table = _few_columns(table, chip.neuron.decay_groups, one)
    decays = dict(zip(keys, np.rint(table * one), strict=True))
    if is_stock and keys:  # dv ends at 4095, and du = 0 still leaks
        is_in_current = "reset" in dict(neuron.options)
        decays["beta"] = np.clip(decays["beta"], int(not is_in_current), one - is_in_current)
        decays |= {"alpha": np.minimum(decays["alpha"], one - 1)} if "alpha" in decays else {}
    return decays, truncation


def _few_columns(decays: np.ndarray, count: int, one: int) -> np.ndarray:
    """At most `count` different ones, by clustering the logarithms of the leaks."""
    if not np.ptp(decays, axis=1).any():
        return decays
    distinct, index = np.unique(np.rint(decays * one), axis=1, return_inverse=True)
    if distinct.shape[1] <= count:
        return decays
    from scipy.cluster.vq import kmeans2, vq

    points = np.log(np.maximum(one - distinct.T, 0.5))
    # Each centre starts as far as it can from the others, so that rare decays get one too.
    start = points[:1]
    while len(start) < count:
        start = np.vstack([start, points[vq(points, start)[1].argmax()]])
    centres, labels = kmeans2(points, start, minit="matrix")
    chosen: np.ndarray = centres[labels[index.ravel()]]
    return 1 - np.exp(chosen.T) / one


def _as_stock(
    name: str, values: dict[str, Any], options: dict[str, Any], chip: Profile
) -> Iterator[Synapses | Approximation]:
    """Adds Lava's names to `values`, and yields the connection that resets, if any."""
    one, beta = 2**stock.DECAY_BITS, values.get("beta", 0)
    in_u, in_v = (beta, 1) if "reset" in options else (values.get("alpha", 0), beta)
    vth = np.max(values.get("threshold", np.inf))
    values |= {"du": one - 1 - in_u, "dv": one - in_v, "vth": min(vth, 2**31)}
    values[microcode.FINE_BIAS] /= 1 - in_u / one  # Lava adds it to v, past the current
    if "reset" not in options:
        return
    yield Approximation(name, "its membrane is Lava's current, plus what v keeps of it", 1 / one)
    if options["reset"] == "subtract" and vth < 2**17:
        # What is subtracted at once has decayed by the time that the connection delivers it.
        wanted = np.full(len(beta), vth) * (1 if options["reset_delay"] else beta / one)
        mantissas, exponent = quantise(-wanted, chip, lowest_exponent=0)
        yield Synapses(None, name, name, mantissas, exponent)
        error = np.abs(wanted + mantissas * 2.0**exponent).max() / vth
        yield Approximation(name, "reset rounded", error)
        if not options["reset_delay"]:
            quirk = "still above threshold after a reset, it fires where snntorch may not"
            yield Approximation(name, quirk)


def float_constants(program: Program, name: str) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """What a layer's integers stand for: its population's parameters, and its bias by port."""
    layer, population = program.layer(name), program.network.population(name)
    if layer.neuron.is_written:  # its constants are folded together, and cannot be told apart
        return population.parameters, program.network.bias(name)
    one, step = 2**program.profile.neuron.decay_bits, program.voltage_unit(name)
    values: dict[str, Any] = dict(layer.parameters)
    if layer.stock:
        in_u = one - 1 - values.get("du", one - 1)
        beta = in_u if "reset" in dict(layer.neuron.options) else one - values["dv"]
        values |= {"alpha": in_u, "beta": beta, "threshold": values["vth"] << stock.INPUT_SHIFT}
        values[microcode.FINE_BIAS] = values[microcode.FINE_BIAS] * (1 - in_u / one)
    bias = np.tile(values[microcode.FINE_BIAS] * step, layer.dendrites)
    for s in program.synapses:
        if s.target == name and s.source is None:
            bias += s.mantissas[:, 0] * 2.0**s.exponent * program.weight_unit(s)
    parameters = {
        p.symbol.name: values[p.symbol.name] * (step if p.unit == "voltage" else 1 / one)
        for p in population.neuron.parameters
    }
    return parameters, bias
