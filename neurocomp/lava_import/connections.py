"""Lava's connection processes as synapses, with the weights that their models would use."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from neurocomp import fixed
from neurocomp.errors import NeurocompError
from neurocomp.lava_import.learning import read_rule
from neurocomp.lava_import.settings import Settings
from neurocomp.program import Synapses
from neurocomp.program.verify_imported import LAVA_MAX_DELAY, LAVA_MAX_EXPONENT
from neurocomp.rules.imported import WEIGHT_BOUNDS
from neurocomp.storage import frozen
from neurocomp.wiring import DENSE, Windows, Wiring

KINDS = (
    *("dense.Dense", "dense.DelayDense", "dense.LearningDense"),
    *("sparse.Sparse", "sparse.DelaySparse", "conv.Conv"),
)


class Weights(NamedTuple):
    synapses: Synapses  # whose ends are still to be named
    wiring: Wiring
    is_graded: bool  # otherwise any value counts as 1


def read_connection(s: Settings, ports: list[str]) -> Weights:
    """`ports` names the input ports that something feeds."""
    is_graded = s.integer("num_message_bits", (0, 64)) > 0
    if s.kind == "Conv":
        mantissas, wiring = _convolution(s)
        return Weights(Synapses(s.name, None, "", mantissas, 0), wiring, is_graded)

    given, wiring = s.given("weights"), DENSE
    if sparse.issparse(given):
        matrix = sparse.csr_array(given, dtype=np.float64, copy=True)
        matrix.sum_duplicates()
        given, wiring = matrix.data if matrix.nnz else np.zeros(1), Wiring.of_matrix(matrix)[1]
    shape = s.process.weights.shape if wiring is DENSE else given.shape
    whole = s.integers("weights", shape, fixed.INT32, given, is_cast=True)
    is_learning = s.kind == "LearningDense"
    # Sparse keeps its weights as they were given until it has chosen the mode.
    seen = whole if wiring is DENSE else given
    mode = _sign_mode(s, "mixed" if is_learning else fixed.sign_mode(seen))
    mantissas = _prepared(s, whole, mode, is_clipped=not is_learning)
    exponent = s.integer("weight_exp", (-LAVA_MAX_EXPONENT, LAVA_MAX_EXPONENT))
    synapses = Synapses(s.name, None, "", mantissas, exponent)
    if is_learning:
        rule, state = read_rule(s, mode, ports)
        synapses = replace(synapses, rule=rule, state=state)
    elif s.kind.startswith("Delay"):
        delays = _delays(s, wiring, shape)
        own = frozen(delays, np.uint8) if np.ptp(delays) else None
        synapses = replace(synapses, delay=int(delays.max()), delays=own)
    return Weights(synapses, wiring, is_graded)


def _sign_mode(s: Settings, default: fixed.SignMode) -> Any:
    if (given := s.given("sign_mode")) is None:
        return default
    if (mode := getattr(given, "name", "").lower()) not in WEIGHT_BOUNDS:
        s.refuse(f"sign_mode is {given!r}; it can be MIXED, EXCITATORY or INHIBITORY")
        return default
    return mode


def _prepared(s: Settings, given: np.ndarray, mode: fixed.SignMode, is_clipped: bool) -> np.ndarray:
    (low, high), sign = WEIGHT_BOUNDS[mode], -1 if mode == "inhibitory" else 1
    bits = s.integer("num_weight_bits", (0, fixed.WEIGHT_BITS + (mode == "mixed")), 8)
    spacing = fixed.weight_grid(mode, bits)[0]
    clipped = given.clip(low, high)
    if outside := np.count_nonzero(clipped != given):
        report = s.note if is_clipped else s.refuse
        outcome = "Lava clips them" if is_clipped else "Lava would use them until it first learns"
        report(f"{outside:,} weights lie outside {low} to {high}; {outcome}")
    return frozen(sign * (sign * clipped & -spacing), np.int16)


def _delays(s: Settings, wiring: Wiring, shape: tuple[int, ...]) -> np.ndarray:
    given = s.given("delays")
    if wiring.starts is not None and np.ndim(given):
        targets = np.repeat(np.arange(len(wiring.starts) - 1), np.diff(wiring.starts))
        given = np.asarray(sparse.csr_matrix(given)[targets, wiring.sources]).ravel()
    delays = s.integers("delays", shape, (0, LAVA_MAX_DELAY), given)
    if delays.max() > (longest := s.process.a_buff.shape[-1] - 1):
        s.refuse(f"max_delay is {longest}, so Lava would drop the synapses with longer delays")
    return delays


def _convolution(s: Settings) -> tuple[np.ndarray, Wiring]:
    process = s.process
    weight = s.integers("weight", process.weight.shape, fixed.signed(16), is_cast=True)
    if s.given("weight_exp") or s.given("num_weight_bits") != fixed.WEIGHT_BITS:
        s.note("weight_exp and num_weight_bits have no effect, as in Lava's CPU model of Conv")
    kernels = np.moveaxis(weight[:, ::-1, ::-1], -1, 1)
    *image, channels = process.s_in.shape
    groups = s.integer("groups", (1, 127))
    geometry = map(s.given, ("stride", "padding", "dilation"))

    def channels_first(shape: tuple[int, ...]) -> np.ndarray:
        numbers = np.arange(np.prod(shape)).reshape(shape[-1], *shape[:-1])
        return frozen(np.moveaxis(numbers, 0, -1).ravel(), np.int32)

    if kernels.shape[1] * groups != channels:
        s.refuse(f"weight has {kernels.shape[1]} input channels; expected {channels // groups}")
    try:
        windows = Windows.over(image, kernels.shape[2:], *geometry)
    except NeurocompError as error:
        s.refuse(str(error))
        windows = None
    lines, rows = (channels_first(port.shape) for port in (process.s_in, process.a_out))
    return frozen(kernels, np.int16), Wiring(windows, groups, lines=lines, rows=rows)
