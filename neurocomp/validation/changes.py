"""What a user can change about each cause."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from neurocomp.expr import symbols_in
from neurocomp.network import Connection, Network
from neurocomp.profile import LAYER_KEYS, Profile, load_profile
from neurocomp.rules.definition import UNBOUNDED, WEIGHT, Rule
from neurocomp.validation.totals import Trajectory

_WEIGHTS = [{"synapse.weight_bits": bits} for bits in (4, 6, 8)]
_STATE = [
    {"neuron.state_bits": 24, "neuron.input_shift": 6, "synapse.accumulator_bits": 16},
    {"neuron.state_bits": 30, "neuron.input_shift": 6, "synapse.accumulator_bits": 22},
]
_TRACES = [{"learning.trace_bits": bits, "learning.tag_bits": bits + 1} for bits in (7, 12)]
_WIDEST = _WEIGHTS[-1] | _STATE[-1] | _TRACES[-1] | {"neuron.decay_bits": 16}
_WIDEST |= {"synapse.weight_digits": 2, "spike.payload_bits": 16}

# By cause, the least values to try for a profile's keys, cheapest first.
_WIDER: dict[str, list[dict[str, int]]] = {
    "weights": [*_WEIGHTS, _WEIGHTS[-1] | {"synapse.weight_digits": 2}, _STATE[0]],
    "decay": [{"neuron.decay_groups": 16}, *({"neuron.decay_bits": n} for n in (8, 12, 16))],
    "threshold": _STATE,
    "bias": [_WEIGHTS[-1], *_STATE],
    "input": [{"spike.payload_bits": 16}, _STATE[-1]],
    "state width": _STATE,
    "reset": [_WEIGHTS[-1]],
    "timing": [_WEIGHTS[-1]],
    "saturated traces": _TRACES,
    "traces": _TRACES,
    "update rounding": [_WEIGHTS[-1]],
    "updates lost to rounding": [_WEIGHTS[-1]],
}
_MICROCODE = (
    *(f"neuron.{key}" for key in ("programmable", "operations", "state_words", "instructions")),
    *(f"learning.{key}" for key in ("instructions", "reads")),
)
_NO_ENGINE = {"learning.max_terms": 0}
_BOUNDS_MARGIN = 0.05  # of their width


@dataclass(frozen=True, eq=False)
class Change:
    text: str
    network: Network
    profile: Profile


def changes_for(
    cause: str, network: Network, profile: Profile, learning: list[Trajectory]
) -> Iterator[Change]:
    """`learning` has the connections whose rules are at fault, if the cause lies in rules."""
    yield Change("Compile with this input as calibration data", network, profile)
    for values in _WIDER.get(cause, ()):
        if wider := _raised(profile, values):
            yield _of_profile(network, profile, wider)
    if cause in ("update rounding", "updates lost to rounding", "weights pinned at a bound"):
        yield from _of_rules(network, profile, learning, "rounding" in cause)
    elif microcode := _microcode(profile) | (_NO_ENGINE if learning else {}):
        yield _of_profile(network, profile, microcode)
        if learning:
            yield _of_profile(network, profile, microcode | _raised(profile, _TRACES[-1]))


def last_resort(network: Network, profile: Profile) -> Change:
    values = (
        _raised(profile, _WIDEST) | _microcode(profile) | (_NO_ENGINE if network.learns else {})
    )
    return _of_profile(network, profile, values)


def _value(profile: Profile, key: str) -> Any:
    section, name = key.split(".")
    return getattr(getattr(profile, section), name)


def _raised(profile: Profile, least: Mapping[str, int]) -> dict[str, Any]:
    """The keys that are below those values, for the chip or for a layer."""
    chips = [profile, *map(profile.of, profile.layers)]
    return {
        key: max(value, _value(profile, key))
        for key, value in least.items()
        if any(_value(chip, key) < value for chip in chips)
    }


def _microcode(profile: Profile) -> dict[str, Any]:
    if profile.neuron.programmable and profile.learning.instructions:
        return {}
    return {key: _value(load_profile("loihi2"), key) for key in _MICROCODE}


def _of_profile(network: Network, profile: Profile, values: dict[str, Any]) -> Change:
    keys = ", ".join(f"{key} = {value}" for key, value in values.items() if key not in _MICROCODE)
    layers = {
        name: {key: bits for key, bits in own.items() if f"{LAYER_KEYS[key]}.{key}" not in values}
        for name, own in profile.layers.items()
    }
    parts = ["the microcode of loihi2"] * (_MICROCODE[0] in values) + [keys] * bool(keys)
    where = ", for every layer" * (layers != profile.layers)
    text = f"Use a profile with {' and '.join(parts)}{where}"
    return Change(text, network, profile.changed(values | {"layers": layers}))


def _of_rules(
    network: Network, profile: Profile, learning: list[Trajectory], is_too_small: bool
) -> Iterator[Change]:
    def change(texts: list[str], rules: dict[str, Rule]) -> Change:
        return Change(" and ".join(texts), network.with_rules(rules), profile)

    plastic = {c.name: c for c in network.connections}
    rules = {c.name: c.rule for c in network.connections if c.rule}
    bounds = {t.name: ends for t in learning if (ends := _fitted(plastic[t.name], t))}
    if bounds:
        texts = [f"Give the rule of {name} bounds={ends}" for name, ends in bounds.items()]
        yield change(texts, {k: replace(rules[k], bounds=ends) for k, ends in bounds.items()})
    for factor in (4**n for n in range(1, 7)) if is_too_small else ():
        names = [trajectory.name for trajectory in learning]
        text = (
            f"Multiply the learning rate of {', '.join(names)} by {factor}, which changes the model"
        )
        yield change([text], {k: replace(rules[k], dw=factor * rules[k].dw) for k in names})


def _fitted(c: Connection, trajectory: Trajectory) -> tuple[float, float] | None:
    """Bounds round what the float weights reached, unless the rule may read its bounds."""
    assert c.rule
    low, high = trajectory.extremes
    if low == high or (WEIGHT in symbols_in(c.rule.dw) and c.rule.bounds != UNBOUNDED):
        return None
    margin, digits = _BOUNDS_MARGIN * (high - low), 1 - math.floor(math.log10(high - low))
    low, high = (round(end, digits) for end in (low - margin, high + margin))
    ends = max(low, c.rule.bounds[0]), min(high, c.rule.bounds[1])
    return None if ends == c.rule.bounds else ends
