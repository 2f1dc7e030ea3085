"""Weights and biases as mantissas and exponents."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from neurocomp import fixed
from neurocomp.compiler.formats import TooFine, needs_planes, planes_of
from neurocomp.compiler.setting import Lowered
from neurocomp.errors import UnsupportedError
from neurocomp.network import Connection
from neurocomp.profile import Profile
from neurocomp.program import Approximation, GeneratedRule, InputFormat, Synapses
from neurocomp.program.parts import WEIGHT_ERROR
from neurocomp.storage import frozen, sealed

FEW_BITS = 6  # up to here, clipping the largest weights can gain more than it loses

_ROUNDING_SLACK = 1e-6
_SAMPLE = 1 << 16
# At most this share of the weights are outliers, if the largest is this many times all others.
_OUTLIER_SHARE, _OUTLIER_FACTOR = 0.005, 4
_FEWEST_FOR_OUTLIERS = 16
_FEWEST_LEVELS = 8  # of a graded value


def _on_grid(values: np.ndarray, exponent: int, spacing: int, largest: int) -> np.ndarray:
    steps = values / np.float32(spacing * 2.0**exponent)
    np.clip(np.rint(steps, out=steps), -largest // spacing, largest // spacing, out=steps)
    mantissas = steps.astype(np.int16)
    mantissas *= spacing
    return mantissas


def _squared_error(values: np.ndarray, mantissas: np.ndarray, exponent: int) -> float:
    difference = mantissas.ravel() * np.float32(2.0**exponent) - values.ravel()
    return float(np.square(difference, out=difference).sum(dtype=np.float64))


def quantise(
    values: np.ndarray, chip: Profile, lowest_exponent: int, planes: int = 1, may_clip: bool = False
) -> tuple[np.ndarray, int]:
    """`values` as mantissas on the grid that Lava keeps, under the smallest exponent that fits.

    With few bits and `may_clip`, a smaller one is taken if that loses less in all.
    """
    grid = fixed.weight_grid(fixed.sign_mode(values), chip.synapse.weight_bits)
    peak = max(values.max(), -values.min())
    needed = math.ceil(math.log2(peak / grid[1]) - _ROUNDING_SLACK) if peak else 0
    exponent = min(max(needed, lowest_exponent), chip.synapse.max_exponent - planes + 1)
    if may_clip and chip.synapse.weight_bits <= FEW_BITS:
        exponent = min(
            range(exponent, max(exponent - 4, lowest_exponent - 1), -1),
            key=lambda e: _squared_error(values, _on_grid(values, e, *grid), e),
            default=exponent,
        )
    return sealed(_on_grid(values, exponent, *grid)), exponent


def typical_weights(connection: Connection) -> np.ndarray:
    """The places of an even sample of them, in the flattened array."""
    size = connection.weights.size
    return (
        np.arange(size) if size <= _SAMPLE else np.random.default_rng(0).integers(0, size, _SAMPLE)
    )


def outlier_limit(connection: Connection, chip: Profile) -> float:
    """The magnitude past which a few weights would take the bits from all the others."""
    if connection.rule or chip.synapse.weight_digits > 1:
        return math.inf
    sizes = np.abs(connection.weights.ravel()[typical_weights(connection)])
    sizes = np.sort(sizes[sizes > 0])
    if len(sizes) < _FEWEST_FOR_OUTLIERS:
        return math.inf
    usual = float(sizes[-1 - math.ceil(len(sizes) * _OUTLIER_SHARE)])
    peak = max(connection.weights.max(), -connection.weights.min())
    return 2 * usual if peak > _OUTLIER_FACTOR * usual else math.inf


def lower_connection(
    connection: Connection,
    unit: np.ndarray,
    chip: Profile,
    delay: int,
    rule: Lowered | None,
    state: Mapping[str, np.ndarray],
    limit: float,
    lowest_exponent: int,
    source: InputFormat,
) -> Iterator[Synapses | Approximation]:
    """`unit` is the weight, for each target, that delivers 1 per unit of the source. Weights past
    `limit` get synapses of their own. `state` has the slow variables of its rule."""
    name, weights = connection.name, connection.weights
    per_weight = connection.wiring.per_weight(weights, unit.astype(np.float32))
    planes = planes_of(source, chip)
    rest = weights / per_weight
    parts = (
        list(_plastic_parts(connection, float(unit[0]), chip, delay, rule, state, source))
        if rule
        else []
    )
    for part in parts:
        rest -= part.mantissas * np.float32(2.0**part.exponent)
    for digit in range(0 if rule else chip.synapse.weight_digits + (limit < math.inf)):
        is_outliers = limit < math.inf and not digit
        wanted = np.where(np.abs(weights) > limit, rest, 0) if is_outliers else rest
        if limit < math.inf and digit:  # what the outliers' rounding left must not widen the rest
            wanted = np.clip(rest, -limit / per_weight, limit / per_weight)
        may_clip = not is_outliers and chip.synapse.weight_digits == 1
        mantissas, exponent = quantise(wanted, chip, lowest_exponent, planes, may_clip)
        rest -= mantissas * np.float32(2.0**exponent)
        if mantissas.any() or not parts:
            parts.append(
                Synapses(name, connection.source, connection.target, mantissas, exponent, delay)
            )

    for part in parts:
        yield from _by_plane(part, source) if needs_planes(source, chip) else [part]
    if weights.any():
        if not rule and not any(part.mantissas.any() for part in parts):
            raise UnsupportedError(
                f"{name}: every weight rounds to zero beside the threshold and the other inputs "
                f"of {connection.target}. Bring their sizes closer together."
            )
        rest *= per_weight
        peak = max(weights.max(), -weights.min())  # so that no square leaves float32
        lost, whole = (np.square(v / peak).sum(dtype=np.float64) for v in (rest, weights))
        yield Approximation(name, WEIGHT_ERROR, math.sqrt(lost / whole))


def _by_plane(part: Synapses, source: InputFormat) -> Iterator[Synapses]:
    """A copy for each bit of the input. In two's complement the highest counts against."""
    for plane in range(source.planes):
        is_sign = source.low < 0 and plane == source.planes - 1
        mantissas = sealed(-part.mantissas) if is_sign else part.mantissas
        yield replace(part, mantissas=mantissas, exponent=part.exponent + plane, plane=plane)


def _plastic_parts(
    connection: Connection,
    unit: float,
    chip: Profile,
    delay: int,
    lowered: Lowered,
    state: Mapping[str, np.ndarray],
    source: InputFormat,
) -> Iterator[Synapses]:
    assert connection.rule
    limits, grid, rule = chip.synapse, lowered.grid, lowered.rule
    exponent = round(math.log2(grid.step / unit))
    missing = limits.min_exponent - exponent
    if missing > 0 and max(source.high, -source.low) >> missing >= _FEWEST_LEVELS:
        raise TooFine((connection.source, connection.signal), missing)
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
    mantissas = np.clip(np.rint((steps - grid.start) / grid.spacing) * grid.spacing, *grid.ends)
    integers = {}
    for v in rule.plasticity.variables if isinstance(rule, GeneratedRule) else ():
        if (name := v.symbol.name) in state:
            values = np.rint(state[name].astype(float) / rule.steps[name])  # type: ignore[union-attr]
            integers[name] = frozen(np.clip(values, *v.symbol.range.bounds), np.int32)
    yield Synapses(*ends, frozen(mantissas, np.int16), exponent, delay, rule, state=integers)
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
    mantissas, exponent = quantise(wanted[:, None], chip, lowest_exponent=0)
    synapses = [Synapses(None, None, target, mantissas, exponent, delay)] if mantissas.any() else []
    return synapses, wanted - mantissas[:, 0] * 2.0**exponent
