import gzip

import numpy as np
import pytest

import neurocomp as nc

S = nc.stimuli


@pytest.mark.parametrize("rates", [0.08, 0.6, [0, 0.01, 0.09], [0.05, 0.5, 1]])
def test_poisson_spikes_have_their_rates_and_are_independent(rates):
    spikes = S.poisson(rates, (200_000, 3), 0)
    chances = np.broadcast_to(rates, 3)
    assert np.allclose(spikes.mean(axis=0), chances, rtol=0.02, atol=5e-4)
    assert np.allclose((spikes[1:] & spikes[:-1]).mean(axis=0), chances**2, rtol=0.03, atol=5e-4)


def test_pairings_have_their_lags_and_intervals():
    pre, post = S.pairings([-3, 0, 4], [10, 10, 20], 2)
    assert [np.flatnonzero(train).tolist() for train in pre.T] == [[3, 13], [0, 10], [0, 20]]
    assert [np.flatnonzero(train).tolist() for train in post.T] == [[0, 10], [0, 10], [4, 24]]


def test_patterns_are_upright_at_angle_zero():
    assert np.allclose(S.gratings(5, 0, 4), [[-1, 0, 1, 0, -1]] * 5)
    assert np.allclose(
        S.bars(5, np.pi / 2, offset=1, length=3), np.outer([0, 0, 0, 1, 0], [0, 1, 1, 1, 0])
    )
    assert S.gabors(9, [[0], [1]], [3, 4, 5], x=2, y=-1)[1, 2].argmax() == 3 * 9 + 6
    assert S.on_off(np.array([1, -2])).tolist() == [1, 0, 0, 2]


@pytest.mark.parametrize("name", S.PHOTOGRAPHS)
def test_whitening_takes_most_of_the_correlation_out_of_a_photograph(name):
    def correlation(image):
        return np.corrcoef(image[:, 2:].ravel(), image[:, :-2].ravel())[0, 1]

    white = S.whitened_photograph(name)
    assert white.std() == pytest.approx(1, rel=1e-3)
    assert abs(correlation(white)) < 0.35 < correlation(S.photograph(name))


def test_movies_pan_at_their_speed_and_saccades_jump():
    rows, columns = np.indices((60, 80))
    down, right = (S.movies([ramp], 4, 10, 50, 1.5, seed=0) for ramp in (rows, columns))
    assert np.allclose(np.hypot(np.diff(down, axis=0), np.diff(right, axis=0)), 1.5, atol=1e-4)
    assert np.allclose(np.diff(S.patches([columns], 4, 50, 0)), 1)
    moves = np.diff(S.saccades([columns], 4, 10, 300, 0.5, 0)[:, 0, 0], prepend=0).reshape(-1, 10)
    assert moves[:, 1:].std() == pytest.approx(0.5, rel=0.05) and moves[:, 0].std() > 20
    with pytest.raises(nc.NeurocompError, match="would leave an image"):
        S.movies([rows], 4, 200, 5)


def test_a_folder_without_mnist_is_named(tmp_path):
    with pytest.raises(nc.NeurocompError, match="has no MNIST file train-images"):
        S.digits(str(tmp_path))
    for kind in ("images-idx3", "labels-idx1"):
        (tmp_path / f"train-{kind}-ubyte.gz").write_bytes(
            gzip.compress(b"\0\0\x08\x01\0\0\0\x01\x05")
        )
    with pytest.raises(nc.NeurocompError, match="not images of 28x28"):
        S.digits(tmp_path)
