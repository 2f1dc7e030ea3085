"""What a profile rules out before any number is chosen, each with its way out."""

from collections.abc import Collection, Iterator, Mapping

from neurocomp.compiler.formats import InputRange, has_binary_spikes, most_planes
from neurocomp.compiler.neurons import neuron_violations
from neurocomp.network import Connection, Network
from neurocomp.profile import Profile
from neurocomp.timing import Timing


def find_violations(
    network: Network, chip: Profile, graded: Mapping[str, InputRange], timing: Timing
) -> Iterator[str]:
    for name in graded if has_binary_spikes(chip) else ():
        if most_planes(network, chip, name) < 2:
            yield (
                f"{name}: has real values. The profile has binary spikes only "
                "(spike.payload_bits), and no room to send even two bits of each "
                "(core.input_axons). Encode the input as spikes, with nc.data.rate for instance."
            )
    for population in network.populations:
        name = population.name
        yield from neuron_violations(network, population, chip.of(name), timing)
        delays = {c: timing.wait(c) for c in network.into(name)}
        longest = max([*delays.values(), timing.bias_wait(name) * bool(network.bias(name).any())])
        if longest > chip.synapse.max_delay:
            yield (
                f"{name}: its bias or a connection must wait {longest} steps; the profile allows "
                f"{chip.synapse.max_delay} (synapse.max_delay). Use fewer layers or shorter delays."
            )
        for connection in delays:
            yield from _rule_violations(network, connection, chip, graded, timing)
            if connection.rule and timing.period > 1:
                yield (
                    f"{connection.name}: the network's feedback takes {timing.period} of the "
                    "chip's steps for each of its own, which would distort the rule. Remove the "
                    "rule, or the feedback between layers."
                )


def _rule_violations(
    network: Network, connection: Connection, chip: Profile, graded: Collection[str], timing: Timing
) -> Iterator[str]:
    name, rule, weights = connection.name, connection.rule, connection.weights
    if rule is None:
        return
    if outside := rule.count_outside_bounds(weights):
        yield (
            f"{name}: {outside:,} weights lie outside its rule's bounds {rule.bounds}; they run "
            f"from {weights.min():g} to {weights.max():g}. A chip cannot hold them: clamp the "
            "weights, or widen the bounds."
        )
    sources = timing.readings(network, connection)
    if connection.source in graded and ("pre" in sources or has_binary_spikes(chip)):
        yield (
            f"{name}: its rule needs spikes, but {connection.source} has real values. Encode the "
            "input as spikes, or attach the rule to a later layer."
        )
    for key, source in sources.items():
        if (wait := source.delay - 1) > chip.synapse.max_delay:
            yield (
                f"{name}: its rule's {key} must wait {wait} steps; the profile allows "
                f"{chip.synapse.max_delay} (synapse.max_delay). Use fewer layers or shorter delays."
            )
