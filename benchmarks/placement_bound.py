"""Lower bounds on the cores of any placement of a program, with the storage that it has chosen."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigsh
from scipy.special import logsumexp

from neurocomp.placement.model import Bundle, accumulators, bundles_by_layer, core_of, neuron_bytes
from neurocomp.program import Program

_MOST_FOR_EIGENVALUE = 20_000_000  # synapses
_ROUNDING = 1e-9


def fewest_cores(program: Program) -> int:
    core = core_of(program)
    shares = (total / getattr(core, key) for key, total in least_usage(program).items())
    return math.ceil(max(shares) - _ROUNDING)


def least_usage(program: Program) -> dict[str, float]:
    """Of each resource, over all cores."""
    assert program.placement
    by_layer = bundles_by_layer(program, program.placement.storage)
    neurons = sums = states = weights = inputs = outputs = 0.0
    for layer in program.layers:
        bundles = by_layer[layer.name]
        neurons += layer.size
        sums += layer.size * accumulators(layer, bundles)
        states += layer.size * neuron_bytes(program, layer, bundles)
        for bundle in bundles:
            own, shared = bundle.bytes_by_port
            axons = max(_axons_by_crowding(bundle), _axons_by_expansion(bundle))
            filters = shared[np.unique(bundle.filters, return_index=True)[1]]
            weights += own.sum() + filters.sum() + axons * bundle.bytes_by_axon
            inputs += axons
            if bundle.first.source in by_layer:  # each neuron on an axon has an output axon for it
                senders = bundle.axon_of_source[bundle.axon_of_source >= 0]
                outputs += axons * np.bincount(senders, minlength=bundle.fields[1].shape[1]).min()
    return {
        "neurons": neurons,
        "synapse_bytes": weights,
        "total_bytes": states + weights + core_of(program).axon_bytes * (inputs + outputs),
        "input_axons": inputs,
        "output_axons": outputs,
        "accumulators": sums,
        "neuron_settings": sum(len(layer.groups) for layer in program.layers),
    }


def _used_fields(bundle: Bundle) -> tuple[np.ndarray, np.ndarray, Any]:
    """The ports that hear something, the field of each, and those fields' axons, once each."""
    field, lines = bundle.fields
    ports = np.flatnonzero(field >= 0)
    used, field = np.unique(field[ports], return_inverse=True)
    lines = lines[used]
    lines.sum_duplicates()
    return ports, field, lines


def _axons_by_crowding(bundle: Bundle) -> float:
    """An axon enters at least as many cores as its listeners, or their weights, would fill."""
    core, layer = core_of(bundle.program), bundle.program.layer(bundle.first.target)
    ports, field, lines = _used_fields(bundle)
    own, shared = (values[ports] for values in bundle.bytes_by_port)
    cores = np.maximum(
        np.bincount(field) @ lines / layer.dendrites / core.neurons,
        np.bincount(field, own) @ lines / core.synapse_bytes,
    )
    if shared.any():  # Fields may have the same filters, so only the largest field's are counted.
        distinct = np.unique([field, bundle.filters[ports]], axis=1, return_index=True)[1]
        filters = np.bincount(field[distinct], shared[distinct]) / core.synapse_bytes
        np.maximum.at(cores, lines.indices, np.repeat(filters, np.diff(lines.indptr)))
    return float(np.ceil(cores - _ROUNDING).sum())


def _axons_by_expansion(bundle: Bundle) -> float:
    """Tanner's bound: fields that are unlike each other cannot share many axons.

    Let F be the fields' 0/1 matrix over n axons, D its row sums, and s the largest singular value
    of D^-1/2 F with each row's mean removed. The fields on one core have e entries on a axons, and
    add up to a row y. Then e²/a <= |y|² by Cauchy-Schwarz, and |y|² <= e²/n + s²e, from y's mean
    and the rest. So a >= e (1 - a/n) / s², where a is at most the limit, and the cores' e add up to
    at least all of F's entries.
    """
    if bundle.fields[1].nnz > _MOST_FOR_EIGENVALUE:
        return 0
    limit, lines = core_of(bundle.program).input_axons, _used_fields(bundle)[2]
    lines = lines[:, np.unique(lines.indices)]
    if (size := lines.shape[1]) <= limit:
        return 0
    scaled = sparse.diags_array(np.maximum(np.diff(lines.indptr), 1) ** -0.5) @ lines

    def product(x: np.ndarray) -> np.ndarray:
        y = scaled.T @ (scaled @ (x - x.mean()))
        return np.asarray(y - y.mean())

    start = np.random.default_rng(0).normal(size=size)
    square = eigsh(LinearOperator((size, size), product, dtype=float), 1, v0=start, tol=1e-3)[0][0]
    # Lanczos comes from below, so ten times its tolerance is added.
    return float(lines.nnz * (1 - limit / size) / (1.01 * square))


def fewest_cores_by_chance(size: int, layers: int, fan_in: int, limit: int, risk: float) -> int:
    """For layers whose neurons each draw one source from each of `fan_in` equal bands. It holds for
    all but a share `risk` of such draws, so it is not proved for any one of them.

    The axons of k given neurons are a sum of independent counts, one for each band. Chernoff's
    bound, times the number of ways to choose k neurons, gives a count that all k-sets exceed. Once
    that reaches the limit no larger set fits, and the smaller ones give the least axons a neuron.
    """
    band, slopes = size // fan_in, np.geomspace(0.01, 30, 200)
    counts, least = np.arange(band + 1), float(fan_in)
    chances = np.where(counts == 0, 0.0, -np.inf)  # log: that k draws hit so many sources of a band
    with np.errstate(divide="ignore"):
        old, new = np.log(counts / band), np.log(1 - counts / band)
    for k in range(1, size + 1):
        chances = np.logaddexp(chances + old, np.roll(chances + new, 1))
        moments = fan_in * logsumexp(chances - slopes[:, None] * counts, axis=1)
        allowed = math.log(risk / (layers * size)) - math.log(math.comb(size, k))
        axons = ((allowed - moments) / slopes).max()
        if axons >= limit:
            break
        least = min(least, axons / k)
    return math.ceil(layers * size * least / limit)
