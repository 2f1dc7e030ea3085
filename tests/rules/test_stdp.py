import numpy as np
import pytest

import neurocomp as nc
from support import one_layer, random_spikes


def by_the_book(weights, x, bounds, taus, change):
    """The documented rule around a zero-reset LIF, as a plain loop."""
    w, spikes = weights.astype(np.float64), np.zeros((*x.shape[:2], len(weights)))
    for sample in range(x.shape[1]):
        v, y, trace = np.zeros(len(w)), np.zeros(len(w)), np.zeros(w.shape[1])
        for t, pre in enumerate(x[:, sample]):
            v = 0.9 * v + w @ pre
            post = spikes[t, sample] = v > 1
            v[post] = 0
            trace = trace * np.exp(-1 / taus[0]) + pre
            y = y * np.exp(-1 / taus[1])
            w = np.clip(w + change(w, np.outer(post, trace), np.outer(y, pre)), *bounds)
            y = y + post
    return w, spikes


@pytest.mark.parametrize("bounds", [(0.0, 0.3), (-0.1, 0.2), (0.05, 0.15)])
def test_the_float_rule_is_the_documented_one(bounds):
    weights = np.random.default_rng(1).uniform(0, 0.3, (5, 70))  # partly outside the bounds
    x = random_spikes(1, 150, 3, 70, rate=0.04)
    network = one_layer(weights, rule=nc.rules.stdp(0.02, 0.025, 12.5, 7, bounds)).network()
    result = nc.run(network, x, learn=True)
    w, spikes = by_the_book(weights, x, bounds, (12.5, 7), lambda _, p, d: 0.02 * p - 0.025 * d)
    assert spikes.sum() > 100
    assert np.array_equal(result.output, spikes)
    assert np.allclose(result.weights["fc1"], w, atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tau_plus": 0}, "positive number of steps"),
        ({"a_plus": float("nan")}, "a_plus must be finite"),
        ({"bounds": (1, 0)}, "the lower one first"),
        ({"bounds": None}, "a pair"),
        ({"a_plus": 0, "a_minus": 0}, "nothing learns"),
    ],
)
def test_bad_constants_are_refused(arguments, message):
    with pytest.raises(nc.NeurocompError, match=message):
        nc.rules.stdp(**arguments)
