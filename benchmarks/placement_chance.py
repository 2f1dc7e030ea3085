"""A lower bound on the cores of nearly all random sparse networks of one size."""

import math

import numpy as np
from scipy.special import logsumexp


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
