import gzip

import numpy as np
import pytest

import neurocomp as nc
from neurocomp.experiments import EXPERIMENTS, Options, digits
from support import SHARED_DATA, needs_data, thorough


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_each_passes_on_the_small_digits(name):
    outcome = EXPERIMENTS[name].run(Options())
    assert outcome.passed, outcome.figures
    assert outcome.figures["fixed"].keys() == {"accuracy", "cells"}


@needs_data
@pytest.mark.parametrize(
    ("name", "accuracy"),
    [("mnist-stdp", 0.9), pytest.param("mnist-three-factor", 0.97, marks=thorough)],
)
def test_all_of_mnist_in_fixed_point(name, accuracy):
    options = Options(full=True, data=SHARED_DATA / "mnist")
    run = EXPERIMENTS[name].run_once("fixed", np.random.default_rng(0), options)
    assert run.figures["accuracy"] >= accuracy


def test_a_folder_without_mnist_is_named(tmp_path):
    with pytest.raises(nc.NeurocompError, match="has no MNIST file train-images"):
        digits.load(tmp_path, False)
    for kind in ("images-idx3", "labels-idx1"):
        (tmp_path / f"train-{kind}-ubyte.gz").write_bytes(
            gzip.compress(b"\0\0\x08\x01\0\0\0\x01\x05")
        )
    with pytest.raises(nc.NeurocompError, match="not images of 28x28"):
        digits.load(tmp_path, False)
