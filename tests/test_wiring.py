"""Every way of applying a connection's weights, against torch's convolution."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

import neurocomp as nc
from neurocomp import neurons
from neurocomp.network import Connection, Input, Network, Output, Population
from neurocomp.wiring import DENSE, Windows, Wiring

AXIS = st.tuples(*(st.integers(*span) for span in ((1, 7), (1, 4), (1, 3), (0, 3), (1, 3))))


def through(weights, wiring, sources, targets):
    relay = Population("sum", targets, neurons.relay(), {})
    connection = Connection("weights", "x", "sum", weights, wiring=wiring)
    return Network(
        (Input("x", (sources,)),), (relay,), (connection,), (Output("y", "sum", "membrane"),)
    )


@given(st.lists(AXIS, min_size=1, max_size=3), st.integers(1, 3), st.booleans(), st.integers(0, 99))
def test_a_convolution_in_every_form(axes, groups, has_maps, seed):
    shape, kernel, *options = zip(*axes, strict=True)
    assume(all(n + 2 * p > d * (k - 1) for n, k, _, p, d in axes))
    rng, windows = np.random.default_rng(seed), Windows.over(shape, kernel, *options)
    weights = rng.integers(-9, 9, (2 * groups, 3, *kernel)).astype(np.float32)
    wiring = Wiring(windows, groups)
    targets, sources = wiring.core_shape(weights)
    x = inner = rng.integers(0, 2 + seed % 2, (4, sources)).astype(np.float32)
    if has_maps:
        lines, rows = rng.integers(-1, sources, sources), rng.integers(-1, targets, targets)
        wiring, inner = (
            replace(wiring, lines=lines, rows=rows),
            x @ np.float32(lines[:, None] == np.arange(sources)),
        )
    images = torch.tensor(inner).view(4, -1, *shape)
    convolve = getattr(torch.nn.functional, f"conv{len(shape)}d")
    expected = convolve(images, torch.tensor(weights), None, *options, groups).flatten(1).numpy()
    expected = expected[:, rows] * (rows >= 0) if has_maps else expected

    assert np.array_equal(wiring.apply(weights, x), expected)
    assert np.array_equal(x @ wiring.dense(weights, sources).T, expected)
    for form in ((weights, wiring), Wiring.of_matrix(wiring.matrix(weights, sources))):
        network = through(*form, sources, targets)
        assert np.array_equal(nc.run(network, x[:, None]).output[:, 0], expected)
        assert np.array_equal(nc.run(network, [x, x]).output, [expected] * 2)


def test_extreme_sums_are_reached_and_never_passed():
    weights = np.random.default_rng(0).integers(-9, 9, (5, 8))
    corners = np.where(np.arange(256)[:, None] >> np.arange(8) & 1, 3, -2)
    assert np.array_equal(DENSE.extreme_sums(weights, 8, -2, 3), np.abs(corners @ weights.T).max(0))


@pytest.mark.parametrize(
    ("shape", "wiring"),
    [
        ((3, 4), Wiring(lines=np.array([0, 1, 2, 4]))),
        ((3, 4), Wiring(rows=np.array([0, 1, -2]))),
        ((3, 4), Wiring(rows=np.array([0, 1]))),
        ((2,), Wiring(starts=np.array([0, 1, 1, 2]), sources=np.array([0, 4]))),
        ((2,), Wiring(starts=np.array([0, 2, 1, 2]), sources=np.array([0, 1]))),
        ((1, 1, 2), Wiring(Windows.over([5], 2))),
        ((1, 1, 3), Wiring(Windows.over([4], 2))),
    ],
)
def test_an_index_out_of_range_never_reaches_a_kernel(shape, wiring):
    with pytest.raises(nc.NeurocompError, match="does not join 4 sources to 3 targets"):
        through(np.ones(shape, np.float32), wiring, 4, 3)
