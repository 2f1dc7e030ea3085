"""Weights and biases as mantissas and exponents."""

import math
from collections.abc import Iterator

import numpy as np

from neurocomp import fixed
from neurocomp.compiler.grids import PlasticGrid
from neurocomp.errors import UnsupportedError
from neurocomp.network import Connection
from neurocomp.profile import Profile
from neurocomp.program import Approximation, Synapses
from neurocomp.rules.engine import EngineRule
from neurocomp.storage import frozen

_ROUNDING_SLACK = 1e-9


def _quantise(values: np.ndarray, chip: Profile, lowest_exponent: int) -> tuple[np.ndarray, int]:
    """`values` as mantissas on the grid that Lava keeps, under the smallest exponent that fits."""
    spacing, largest = fixed.weight_grid(fixed.sign_mode(values), chip.synapse.weight_bits)
    peak = np.abs(values).max()
    needed = math.ceil(math.log2(peak / largest) - _ROUNDING_SLACK) if peak else 0
    exponent = min(max(needed, lowest_exponent), chip.synapse.max_exponent)
    mantissas = np.rint(values / (spacing * 2.0**exponent)) * spacing
    return frozen(np.clip(mantissas, -largest, largest), np.int16), exponent


def lower_connection(
    connection: Connection, unit: np.ndarray, chip: Profile, delay: int, rule: EngineRule | None
) -> Iterator[Synapses | Approximation]:
    """`unit` is the weight, for each target, that delivers 1 per unit of the source."""
    name, weights = connection.name, connection.weights.astype(np.float64)
    ends = name, connection.source, connection.target
    per_weight = connection.wiring.per_weight(weights, unit)
    if connection.rule and rule:
        parts = list(_plastic_parts(connection, float(unit[0]), chip, rule))
    else:
        mantissas, exponent = _quantise(weights / per_weight, chip, chip.synapse.min_exponent)
        parts = [Synapses(*ends, mantissas, exponent, delay)]
    yield from parts

    kept = sum(part.mantissas * 2.0**part.exponent for part in parts) * per_weight
    if weights.any():
        if not rule and not kept.any():
            raise UnsupportedError(
                f"{name}: every weight rounds to zero beside the threshold and the other inputs "
                f"of {connection.target}. Bring their sizes closer together."
            )
        error = np.linalg.norm(kept - weights) / np.linalg.norm(weights)
        yield Approximation(name, "weights rounded (rms)", float(error))


def _plastic_parts(
    connection: Connection, unit: float, chip: Profile, rule: EngineRule
) -> Iterator[Synapses]:
    assert connection.rule
    limits, (low, high) = chip.synapse, connection.rule.bounds
    grid = PlasticGrid.between(low, high)
    exponent = math.log2(grid.step / unit)
    if abs(exponent - round(exponent)) > _ROUNDING_SLACK:
        raise UnsupportedError(
            f"{connection.name}: its bounds share no scale with those of another plastic "
            f"connection into {connection.target}. Give them the same bounds."
        )
    exponent = round(exponent)
    offset_exponent = exponent + grid.offset_exponent
    if not all(
        limits.min_exponent <= e <= limits.max_exponent for e in (exponent, offset_exponent)
    ):
        raise UnsupportedError(
            f"{connection.name}: bounds {connection.rule.bounds} need a weight exponent outside "
            f"{limits.min_exponent} to {limits.max_exponent} (synapse.min_exponent, max_exponent). "
            "Compile with calibration data, or choose bounds nearer the threshold in size."
        )
    ends = connection.name, connection.source, connection.target
    steps = connection.weights.astype(np.float64) / grid.step
    mantissas = np.clip(np.rint(steps - grid.offset * 2.0**grid.offset_exponent), *rule.bounds)
    yield Synapses(*ends, frozen(mantissas, np.int16), exponent, rule=rule)
    if grid.offset:
        offsets = np.full(mantissas.shape, grid.offset)
        yield Synapses(*ends, frozen(offsets, np.int16), offset_exponent)


def lower_bias(
    target: str, bias: np.ndarray, unit: np.ndarray, chip: Profile, delay: int
) -> tuple[list[Synapses], np.ndarray]:
    """Synapses for the bias, and the remainder that they cannot resolve.

    A neuron's own bias would start before the first input arrives. So the bias comes through a
    delayed connection, and only the remainder, too small to matter early, goes to the neuron.
    """
    wanted = bias / unit
    mantissas, exponent = _quantise(wanted[:, None], chip, lowest_exponent=0)
    synapses = [Synapses(None, None, target, mantissas, exponent, delay)] if mantissas.any() else []
    return synapses, wanted - mantissas[:, 0] * 2.0**exponent
