"""Neurons: Lava's stock LIF where it has the model's meaning, a generated one otherwise."""

from collections.abc import Iterator

import numpy as np

from neurocomp.compiler import microcode
from neurocomp.compiler.arithmetic import instruction_violations
from neurocomp.compiler.formats import has_binary_spikes
from neurocomp.compiler.scales import shared_among_filters
from neurocomp.expr import OPERATIONS, walk
from neurocomp.network import Network, Population
from neurocomp.neurons import Neuron, euler, lif, relay, stock, stock_lif
from neurocomp.profile import Profile
from neurocomp.program import InputFormat
from neurocomp.timing import Timing

# Those that fire when Lava's LIF does. With a delayed reset, one that holds loses a step's input.
_LIKE_STOCK = {
    lif("zero", delay, synaptic=synaptic, holds=holds)
    for synaptic in (False, True)
    for delay, holds in ((False, False), (True, False), (False, True))
}


# Those that it can be made to follow, where a chip has nothing else.
_WITH_MEMBRANE_IN_CURRENT = {
    *(lif(reset, delay) for reset in ("subtract", "none") for delay in (True, False)),
    euler("subtract"),
    euler(None),
    relay(),
}
_REWRITTEN = {*_WITH_MEMBRANE_IN_CURRENT, euler(None, synaptic=True)}


def _needs_clock(network: Network, population: Population, timing: Timing) -> bool:
    """Whether it must be kept still between its steps, or until its first input has arrived."""
    values = population.parameters
    is_restless = "rest" in values or ("threshold" in values and values["threshold"].min() <= 0)
    sends_bias = population.name in network.sent_membranes and network.bias(population.name).any()
    return bool(is_restless or sends_bias or timing.period > 1)


def has_groups(network: Network, name: str, chip: Profile) -> bool:
    """Whether a population's decays may make several stock processes of it."""
    if chip.neuron.programmable or any(source.name == name for source in network.inputs):
        return False
    values = network.population(name).parameters
    return any(np.ptp(values[key]) for key in ("alpha", "beta") if key in values)


def _unlike_stock(neuron: Neuron) -> str:
    options = dict(neuron.options)
    if options.get("inhibition"):
        return "has inhibition"
    if options.get("reset") in ("subtract", "none"):
        how = "resets by subtraction" if options["reset"] == "subtract" else "never resets"
        if options.get("synaptic") and not options.get("rests"):
            return f"has a synaptic current and {how} (an immediate zero reset would be stock)"
    if options.get("holds") and not options.get("any_beta"):
        return "ignores its input for a step after a spike (reset_delay=False would be stock)"
    return f"has equations ({neuron.name}) that Lava's LIF does not"


def _stock_obstacles(
    network: Network, population: Population, chip: Profile, timing: Timing
) -> Iterator[str]:
    limits, parameters = chip.neuron, population.parameters
    if population.neuron.is_written:
        yield _unlike_stock(population.neuron)
        return
    # Rewrites are not quite exact, so a chip that can be programmed does without them.
    rewrites = not limits.programmable
    if population.neuron not in _LIKE_STOCK | (_REWRITTEN if rewrites else set()):
        yield _unlike_stock(population.neuron)
    learns = any(c.rule for c in network.connections if population.name in (c.source, c.target))
    for key in ("alpha", "beta"):
        differs = key in parameters and np.ptp(np.rint(parameters[key] * 2.0**stock.DECAY_BITS))
        if differs and (learns or not rewrites):
            yield f"has its {key} per neuron beside a rule (one shared {key} would be stock)"
    threshold = parameters.get("threshold", np.ones(population.size))
    if np.ptp(threshold) and any(c.rule for c in network.into(population.name)):
        yield "has a threshold per neuron behind a rule (one shared threshold would be stock)"
    elif not np.array_equal(threshold, shared_among_filters(network, population, threshold)):
        yield "has thresholds that differ within a channel (one for each channel would be stock)"
    if threshold.min() <= 0:
        yield (
            f"neuron {threshold.argmin()} has threshold {threshold.min():g}, so it could fire "
            "while the first input is still on its way (thresholds above zero would be stock)"
        )
    if timing.period > 1:
        yield "must wait for feedback that passes through several layers within one step"
    if population.dendrites > 1:
        yield "takes the maximum of currents (max pooling after the neuron would be stock)"
    if population.name in network.sent_membranes:
        yield "sends its membrane to another layer or to a rule"
    formats = (
        limits.state_bits,
        limits.decay_bits,
        limits.input_shift,
        chip.synapse.accumulator_bits,
    )
    if formats != (stock.STATE_BITS, stock.DECAY_BITS, stock.INPUT_SHIFT, stock.ACCUMULATOR_BITS):
        yield "would use word sizes other than those of Lava's LIF"


def neuron_violations(
    network: Network, population: Population, chip: Profile, timing: Timing
) -> Iterator[str]:
    name, limits = population.name, chip.neuron
    obstacles = list(_stock_obstacles(network, population, chip, timing))
    if not obstacles:
        return
    if not limits.programmable:
        for obstacle in obstacles:
            yield (
                f"{name}: {obstacle}. That needs microcode: use a profile with "
                "neuron.programmable, such as loihi2."
            )
        return
    neuron = choose_neuron(network, population, chip, timing)
    if name in network.sent_membranes and has_binary_spikes(chip):
        yield f"{name}: sends its membrane, and spike.payload_bits allows binary spikes only."
    if (words := len(neuron.states) + neuron.is_written) > limits.state_words:
        yield f"{name}: needs neuron.state_words = {words}; the profile has {limits.state_words}."
    if neuron.is_written:  # its instructions are known once its functions are approximated
        return
    if name in network.sent_membranes:
        neuron = microcode.with_payload(neuron, InputFormat(True, 1, -1, 1), 1)
    used = [OPERATIONS[node.op].instruction for node in walk(neuron.computed) if node.args]
    used += ["select"] * (population.dendrites - 1) + ["argmax"] * (neuron.contest is not None)
    for problem in instruction_violations(used, limits.instructions, "neuron.instructions", chip):
        yield f"{name}: {problem}"


def choose_neuron(
    network: Network, population: Population, chip: Profile, timing: Timing
) -> Neuron:
    """A written one stays as it is, since its integers depend on its scale."""
    if population.neuron.is_written:
        return population.neuron
    if any(_stock_obstacles(network, population, chip, timing)):
        return microcode.to_integers(
            population.neuron, chip, _needs_clock(network, population, timing)
        )
    options = dict(population.neuron.options)
    is_in_current = population.neuron in _WITH_MEMBRANE_IN_CURRENT
    reset = str(options.get("reset", "none")) if is_in_current else "zero"
    return stock_lif(bool(options.get("reset_delay")), "synaptic" in options, reset)
