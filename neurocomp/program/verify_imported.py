"""The checks for a program from Lava, where the limits of its CPU models count, not a profile's."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from neurocomp.errors import require
from neurocomp.network import require_array
from neurocomp.neurons.imported import is_imported
from neurocomp.program.parts import Layer, Synapses
from neurocomp.rules.imported import WEIGHT_BOUNDS, ImportedRule

if TYPE_CHECKING:
    from neurocomp.program.program import Program

LAVA_MAX_DELAY, LAVA_MAX_EXPONENT = 63, 24


def verify_pattern(layer: Layer) -> float:
    """Returns its largest magnitude."""
    if (pattern := layer.pattern) is None:
        return 0.0
    require(is_imported(layer.neuron) and pattern.ndim and pattern.size, "a pattern is invalid")
    require_array(f"{layer.name}: its pattern", pattern, (len(pattern), layer.size), np.int32)
    return max(-float(pattern.min()), float(pattern.max()))


def verify_imported(program: Program, synapses: Synapses) -> None:
    require(synapses.connection is not None, f"{synapses.target}: synapses have no connection")
    connection, rule = program.connections[synapses.connection], synapses.rule
    name, mantissas, wiring = connection.name, synapses.mantissas, connection.wiring
    require_array(f"{name}: weights", mantissas, connection.weights.shape, np.int16)
    low, high = rule.bounds if rule else WEIGHT_BOUNDS["mixed"]
    require(
        (wiring.windows or (low <= mantissas.min() and mantissas.max() <= high))
        and abs(synapses.exponent) <= LAVA_MAX_EXPONENT
        and synapses.delay <= LAVA_MAX_DELAY
        and synapses.plane is None,
        f"{name}: its weights, exponent or delay are not what Lava holds",
    )
    if (delays := synapses.delays) is not None:
        require_array(f"{name}: delays", delays, mantissas.shape, np.uint8)
        require(delays.max() == synapses.delay and not rule, f"{name}: its delays are invalid")
    if rule:
        read = {reading.symbol.name: reading.scope for reading in rule.plasticity.readings}
        assert connection.rule
        require(
            isinstance(rule, ImportedRule)
            and wiring.is_plain
            and synapses.delay == 0
            and read == {r.symbol.name: r.scope for r in connection.rule.plasticity.readings},
            f"{name}: its rule does not fit its connection",
        )
