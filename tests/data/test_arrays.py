"""Inputs and labels as users have them."""

import numpy as np
import pytest
import torch

import neurocomp as nc
from neurocomp.data.arrays import as_inputs, as_labels
from neurocomp.network import Input


def test_every_kind_of_array_gives_the_same_result(network, program, spikes, tmp_path):
    np.save(tmp_path / "x.npy", spikes)
    forms = [spikes.astype(kind) for kind in (bool, "u1", "i8", "f2", "f8", ">f4")]
    forms += [np.asfortranarray(spikes), np.repeat(spikes, 2, axis=2)[..., ::2], spikes.tolist()]
    forms += [np.load(tmp_path / "x.npy", mmap_mode="r"), nc.data.read_input(tmp_path / "x.npy")]
    tensor = torch.tensor(spikes, dtype=torch.float32, requires_grad=True)
    forms += [tensor, tensor.bfloat16(), tensor.to_sparse()]
    for model in (network, program):
        expected = nc.run(model, spikes).output
        assert expected.any()
        for x in forms:
            assert np.array_equal(nc.run(model, x).output, expected)


@pytest.mark.parametrize(
    ("shape", "own"),
    [
        ((9, 20), (20,)),
        ((9, 20, 4), (20,)),
        ((9, 1, 5, 5), (1, 5, 5)),
        ((9, 4, 5, 5, 2), (2, 5, 5)),
    ],
)
def test_a_missing_or_misplaced_axis_is_not_guessed(shape, own):
    with pytest.raises(nc.NeurocompError, match=rf"expected \[steps, samples, {own[0]}"):
        as_inputs(np.zeros(shape), [Input("input", own)])


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(9, 4, 3), (4, 9, 3)], r"a has \[9, 4\], b has \[4, 9\]. Swap"),
        ([(9, 4, 3), (8, 4, 3)], r"a has \[9, 4\], b has \[8, 4\].$"),
        ([(9, 4, 3), (9, 3)], r"b: has shape \[9, 3\].*one sample need x\[:, None\]"),
        ([(9, 4, 3), (9, 4, 2)], r"expected \[steps, samples, 3\]$"),
    ],
)
def test_what_the_shapes_reveal_is_said(shapes, message):
    x = dict(zip("ab", map(np.zeros, shapes), strict=True))
    with pytest.raises(nc.NeurocompError, match=message):
        as_inputs(x, [Input(name, (3,)) for name in x])


@pytest.mark.parametrize(
    ("count", "side", "rows", "columns"),
    [(1, 8, 1, 1), (10, 8, 2, 5), (11, 8, 3, 4), (16, 8, 4, 4), (18, 6, 3, 6), (40, 5, 5, 5)],
)
def test_a_mosaic_shows_every_field_that_it_has_room_for(count, side, rows, columns):
    picture = nc.data.mosaic(np.arange(count).repeat(4).reshape(count, 4), side)
    assert picture.shape == (3 * rows - 1, 3 * columns - 1)
    corners = picture[::3, ::3]
    assert corners[~np.isnan(corners)].tolist() == list(range(min(count, side**2)))


def test_masked_values_are_not_read(program, spikes):
    with pytest.raises(nc.NeurocompError, match="masked values"):
        nc.run(program, np.ma.masked_equal(spikes, 1))


@pytest.mark.parametrize(
    "labels", [[2.0, 0.0], [[2], [0]], np.eye(3)[[2, 0]], torch.eye(3, dtype=bool)[[2, 0]]]
)
def test_labels_as_floats_a_column_or_one_hot(labels):
    assert as_labels(labels, 5, 2, 3).tolist() == [2, 0]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0.5, 1], "whole numbers from 0 to 2"),
        ([np.nan, 1], "whole numbers from 0 to 2"),
        ([[0.9, 0.1, 0], [0, 0, 1]], "a single 1 among zeros"),
        ([[1, 1, 0], [0, 0, 1]], "a single 1 among zeros"),
        (np.eye(2), r"one-hot rows, \[2, 3\]"),
        ([0] * 5, r"is it \[samples, steps, ...\]\? Swap"),
    ],
)
def test_doubtful_labels_name_the_cause(labels, message):
    with pytest.raises(nc.NeurocompError, match=message):
        as_labels(labels, 5, 2, 3)
