"""Real expressions against their integer forms."""

import numpy as np
import pytest

from neurocomp.compiler.arithmetic import Lowering, Scaled
from neurocomp.draws import random_bits
from neurocomp.expr import Range, exp, log, maximum, minimum, select, sigmoid, symbol, walk
from neurocomp.expr.evaluate import evaluate
from neurocomp.profile import load_profile

CHIP = load_profile("loihi2")


def both(value, words, rng):
    """In float and through integers, on random values."""
    integers = {
        w.value: rng.integers(w.value.range.low, w.value.range.high + 1, 2000)
        for w in words.values()
    }
    result = Lowering(CHIP, words)(value)
    assert all(node.range.fits(32) and not node.range.real for node in walk([result.value]))
    exact = evaluate(value, {s: integers[w.value] * w.step for s, w in words.items()})
    return exact, evaluate(result.value, integers) * result.step, result


def word(name, low, high, step):
    return {symbol(name): Scaled(symbol(name, Range(low, high, real=False)), step)}


@pytest.mark.parametrize("seed", range(200))
def test_random_expressions_keep_their_value_within_32_bits(seed):
    rng, words = np.random.default_rng(seed), {}
    for name in "abc":
        end = 2 ** int(rng.choice([7, 15, 23])) - 1
        words |= word(name, -end * int(rng.integers(2)), end, 10 ** rng.uniform(-2, 2) / end)
    made = [*words]
    for _ in range(6):
        a, b = (made[k] for k in rng.integers(len(made), size=2))
        c = float(rng.choice([-1, 1]) * 10 ** rng.uniform(-4, 2))
        options = a + b, a - b, a * b, c * a, a + c, maximum(a, c), minimum(a, b), abs(a)
        made.append((*options, select(made[0] > made[1], a, c))[rng.integers(len(options) + 1)])
    exact, found, result = both(made[-1], words, rng)
    # A comparison may go the other way in a near tie.
    assert np.quantile(np.abs(found - exact), 0.99) <= 2e-3 * result.size


@pytest.mark.parametrize(
    ("function", "tolerance"),
    [
        (lambda x: exp(-x), 0.002),
        (lambda x: sigmoid(x - 4), 0.004),
        (lambda x: log(1 + x), 0.01),
        (lambda x: x**0.5, 0.015),
        (lambda x: x**1.5, 0.005),
        (lambda x: x / (1 + x), 0.035),
    ],
)
def test_functions_are_close(function, tolerance):
    exact, found, _ = both(
        function(symbol("x")), word("x", 0, 255, 1 / 32), np.random.default_rng(0)
    )
    assert np.abs(found - exact).max() <= tolerance * np.abs(exact).max()


@pytest.mark.parametrize("factor", [1e-4, -0.37, 0.99999, 3.3])
def test_storing_is_right_on_average(factor):
    words, random = word("x", -127, 127, 0.013), random_bits("r", "shared").symbol
    lower, x = Lowering(CHIP, words, 0.013), np.arange(-127, 128)
    stored = lower.stored(lower(factor * symbol("x")), 0.013, random, 16)
    means = evaluate(
        stored, {words[symbol("x")].value: x, random: np.arange(0, 2**24, 256)[:, None]}
    ).mean(axis=0)
    assert np.allclose(means, factor * x, rtol=3e-4, atol=2**-16)
