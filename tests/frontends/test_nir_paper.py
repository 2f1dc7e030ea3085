"""The files of the NIR paper, against its published results."""

from contextlib import nullcontext

import numpy as np
import pytest

import neurocomp as nc
from support import BACKENDS, SHARED_DATA, needs_data

pytestmark = needs_data
FOLDER = SHARED_DATA / "nir"


@pytest.mark.parametrize(
    ("file", "times"), [("lif_norse", [460, 510, 710, 760]), ("lif_rockpool", [460, 520, 720, 780])]
)
def test_one_neuron(file, times):
    x = nc.data.read_input(FOLDER / "lif_snntorch.csv")[:, :, :1]
    network = nc.read_nir(FOLDER / f"{file}.nir", dt=1e-4, reset="zero")
    for model in (network, nc.compile(network)):
        assert np.flatnonzero(nc.run(model, x).output).tolist() == times


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("file", "reset", "counts"),
    [
        ("bias_zero", "zero", [10, 160, 112, 113, 103, 68, 121]),
        ("bias_zero_subgraph", "zero", [10, 160, 112, 113, 103, 68, 121]),
        ("noBias_subtract", "subtract", [0, 51, 21, 18, 3, 17, 22]),
    ],
)
def test_braille(file, reset, counts, backend):
    is_nested = file.endswith("subgraph")
    with (
        pytest.warns(nc.NeurocompWarning, match="lif1.lif1 has no edge")
        if is_nested
        else nullcontext()
    ):
        network = nc.read_nir(FOLDER / f"braille_noDelay_{file}.nir", 1e-4, reset)
    x, hidden = np.load(FOLDER / "braille_input.npy")[:, None], network.populations[0].name
    raster = np.load(FOLDER / f"snntorch_activity_noDelay_{file.removesuffix('_subgraph')}.npy")
    result = nc.run(network, x, record=hidden)
    assert np.array_equal(result.spikes[hidden][:, 0], raster)
    assert result.output.sum(axis=(0, 1)).tolist() == counts

    for calibration in (None, x):
        program = nc.compile(network, "loihi2", calibration)
        fixed = nc.run(program, x, backend, record=hidden)
        assert fixed.output.sum(axis=(0, 1)).argmax() == 1
        assert program.stock == (reset == "zero")
        ours, theirs = fixed.spikes[hidden].sum(axis=(0, 1)), raster.sum(axis=0)
        assert ours @ theirs / np.linalg.norm(ours) / np.linalg.norm(theirs) > 0.95


@pytest.mark.parametrize(
    ("reset", "counts", "spikes"),
    [
        ("zero", [1, 0, 1, 0, 146, 1, 0, 0, 0, 0], [5183, 8758, 3996, 2799]),
        ("subtract", [1, 0, 2, 0, 262, 14, 0, 0, 0, 0], [6103, 12915, 8902, 8947]),
    ],
)
def test_nmnist(reset, counts, spikes):
    x = nc.data.read_input(SHARED_DATA / "nmnist" / "sample_nmnist.bin", window=1000)
    assert (x.shape, np.sum(x), np.sum(np.equal(x, 2))) == ((310, 1, 2, 34, 34), 4323, 5)
    network = nc.read_nir(FOLDER / "cnn_sinabs.nir", dt=1, reset=reset)
    result = nc.run(network, x, record=["1", "3", "6", "10"])
    assert result.output.sum(axis=(0, 1)).tolist() == counts
    assert [layer.sum() for layer in result.spikes.values()] == spikes
    program = nc.compile(network, "loihi2", calibration=x)
    assert nc.run(program, x).output.sum(axis=(0, 1)).argmax() == 4
    # Without calibration, neurons that never leak sink to the end of their range, to no effect.
    for each in (program, nc.compile(network, "loihi2", input_range=(0, 4))):
        report = nc.validate(each, x, labels=[4], tolerances=nc.Tolerances(fewest_samples=1))
        assert report.passed and report.task.fixed_accuracy == 1


def test_the_wrong_time_step_for_sinabs_is_pointed_out():
    with pytest.warns(nc.NeurocompWarning, match="may never fire.*Sinabs 1"):
        nc.read_nir(FOLDER / "cnn_sinabs.nir", dt=1e-4, reset="zero")
