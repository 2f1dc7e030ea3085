"""The encoders against snntorch.spikegen."""

import numpy as np
import pytest
import torch
from scipy import stats
from snntorch import spikegen

import neurocomp as nc

IMAGES = np.random.default_rng(0).random((6, 5, 7), np.float32) ** 3
MOVIES = np.random.default_rng(1).random((30, 6, 5, 7), np.float32)


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize("clip", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tau": 5, "bypass": True},
        {"normalize": True, "first_spike_time": 3},
        {"threshold": 0.2, "tau": 2, "first_spike_time": 1, "bypass": True},
    ],
)
def test_latency(options, linear, clip):
    options = options | {"num_steps": 20, "linear": linear, "clip": clip}
    expected = spikegen.latency(torch.tensor(IMAGES), **options)
    assert expected.any() and np.array_equal(nc.data.latency(IMAGES, **options), expected)


@pytest.mark.parametrize("padding", [False, True])
@pytest.mark.parametrize("off_spike", [False, True])
def test_delta(padding, off_spike):
    expected = spikegen.delta(torch.tensor(MOVIES), 0.3, padding, off_spike)
    assert np.array_equal(nc.data.delta(MOVIES, 0.3, padding, off_spike), expected)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (IMAGES, {"num_steps": 4000}),
        (IMAGES, {"num_steps": 4000, "gain": 3, "offset": -0.2, "first_spike_time": 1000}),
        (np.tile(IMAGES, (4000, 1, 1, 1)), {"time_var_input": True, "first_spike_time": 5}),
    ],
)
def test_rate_has_spikegens_distribution(data, options):
    ours, theirs = (
        np.asarray(nc.data.rate(data, **options)),
        spikegen.rate(torch.tensor(data), **options),
    )
    assert ours.shape == theirs.shape and not ours[: options.get("first_spike_time", 0)].any()
    a, b = ours.sum(axis=0, dtype=float), theirs.sum(0).numpy()
    assert (np.abs(a - b) <= 4.5 * np.sqrt(a + b)).all()


def test_rate_spikes_are_independent():
    """Across steps, samples, neighbours and seeds, as patterns of six bits show."""
    half = np.full((60, 600), 0.5)
    spikes = np.array([nc.data.rate(half, 60, seed=seed) for seed in range(6)])
    for axis in range(4):
        patterns = np.moveaxis(spikes, axis, -1).reshape(-1, 6) @ 2 ** np.arange(6)
        assert stats.chisquare(np.bincount(patterns)).pvalue > 1e-3
    assert not np.any(nc.data.rate(0 * half, 60)) and np.all(nc.data.rate(2 * half, 60))


@pytest.mark.parametrize(
    "stream",
    [
        lambda: nc.data.rate(IMAGES, 30, first_spike_time=4),
        lambda: nc.data.rate(MOVIES, first_spike_time=4, time_var_input=True),
        lambda: nc.data.latency(IMAGES, 30, normalize=True),
        lambda: nc.data.delta(MOVIES, off_spike=True),
        lambda: nc.data.delta(np.uint8(9 * MOVIES), 2),
    ],
)
def test_a_stream_does_not_depend_on_how_it_is_cut(stream):
    whole = np.asarray(stream())
    for place in (np.s_[:2, :], np.s_[3:9, 2:4], np.s_[17:, -1:], np.s_[5:5, :]):
        assert np.array_equal(stream()[place], whole[place])


def test_a_stream_runs_like_its_array(program):
    stream = nc.data.rate(np.full((7, 20), 0.05), 90)
    ours, theirs = (nc.run(program, x, learn=True) for x in (stream, np.asarray(stream)))
    assert ours.output.any() and np.array_equal(ours.output, theirs.output)
    assert nc.validate(nc.compile(program.network, calibration=stream), stream, learn=True).passed


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nc.data.rate(IMAGES), "num_steps must be an integer"),
        (lambda: nc.data.rate(IMAGES * np.nan, 5), "NaN"),
        (lambda: nc.data.rate(MOVIES, gain=2, time_var_input=True), "takes no gain"),
        (lambda: nc.data.latency(255 * IMAGES, 5), "between 0 and 1"),
        (lambda: nc.data.latency(IMAGES, 5), "last spike would come in step"),
        (lambda: np.asarray(nc.data.delta(MOVIES * np.nan)), "NaN"),
        (lambda: nc.data.delta(MOVIES[:, 0, 0]), r"expected \[steps, samples, ...\]"),
    ],
)
def test_bad_arguments_name_their_cause(call, message):
    with pytest.raises(nc.NeurocompError, match=message):
        call()


def test_regular_spikes_have_their_count_and_spacing_at_random_phases():
    rates = np.tile([0, 0.05, 0.25, 0.4, 1, 3], (500, 1))
    stream = nc.data.regular(rates, 40, seed=1)
    spikes = np.asarray(stream)
    assert (np.abs(spikes.sum(axis=0) - 40 * np.minimum(rates, 1)) < 1).all()
    assert np.array_equal(spikes[4:, :, 2], spikes[:-4, :, 2])
    assert np.allclose(spikes.mean(axis=1), np.minimum(rates[0], 1), atol=0.07)
    assert np.array_equal(stream[7:20, 3:9], spikes[7:20, 3:9])
