"""What a chip with a fixed neuron lacks, built from what it has."""

import numpy as np
import pytest
import snntorch as snn
import torch

import neurocomp as nc
from support import Chain, one_layer, random_spikes

WEIGHTS = np.random.default_rng(0).normal(0.03, 0.15, (60, 40))
BIAS = np.random.default_rng(1).normal(0.02, 0.05, 60)


def count_error(network, program, x):
    exact, fixed = (nc.run(model, x).output.sum(0) for model in (network, program))
    assert exact.mean() > 5
    return np.abs(exact - fixed).sum() / exact.sum()


@pytest.mark.parametrize("profile", ["loihi1", "loihi2-stock"])
@pytest.mark.parametrize("reset", ["subtract", "none"])
@pytest.mark.parametrize("delay", [True, False])
def test_other_resets_run_on_stock_processes(profile, reset, delay):
    # An immediate subtraction differs once a step's input exceeds the threshold, and says so.
    threshold = 1.0 if delay else 2.5
    network = one_layer(
        WEIGHTS, BIAS, reset=reset, reset_delay=delay, threshold=threshold
    ).network()
    program, x = nc.compile(network, profile), random_spikes(0, 200, 4, 40)
    assert program.stock
    assert count_error(network, program, x) < 0.02
    assert "Lava's current" in str(program.approximations)


def test_the_membrane_of_a_rewritten_neuron_is_the_models():
    network = one_layer(WEIGHTS, BIAS, reset="subtract").network()
    x = random_spikes(0, 20, 4, 40)
    exact, fixed = (
        nc.run(m, x).outputs["lif1.membrane"] for m in (network, nc.compile(network, "loihi1"))
    )
    assert np.median(np.abs(fixed - exact)) < 0.02


@pytest.mark.parametrize("reset", ["zero", "subtract"])
def test_decays_per_neuron_become_a_few_processes(reset):
    beta = torch.linspace(0.5, 0.98, 60)
    network = one_layer(WEIGHTS, BIAS, beta=beta, reset=reset).network()
    program = nc.compile(network, "loihi1")
    assert program.stock and 8 < len(program.layers[0].groups) <= 16
    assert count_error(network, program, random_spikes(0, 200, 4, 40)) < 0.04
    (leak,) = (a for a in program.approximations if a.description.startswith("leak"))
    assert 0.01 < leak.error < 0.25


@pytest.mark.parametrize("mean", [0.3, 2.0], ids=["signed", "positive"])
def test_real_values_reach_a_binary_chip_bit_by_bit(mean):
    x = np.random.default_rng(0).uniform(mean - 1, mean + 1, (200, 4, 40)) / (3 * mean)
    network = one_layer(WEIGHTS, BIAS).network()
    program = nc.compile(network, "loihi1", input_range=(x.min(), x.max()))
    assert [s.plane for s in program.synapses if s.connection] == list(range(8))
    assert count_error(network, program, x) < 0.03


def test_what_has_no_rewrite_is_listed_at_once():
    model = Chain([2, 2, 2], [snn.Leaky(0.9, inhibition=True), snn.Leaky(0.9, threshold=-1.0)])
    listed = "cannot run on loihi1\n  lif1: has inhibition.*\n  lif2: neuron 0 has threshold -1"
    with pytest.raises(nc.NeurocompError, match=listed):
        nc.compile(model.network(), "loihi1")


@pytest.mark.parametrize("profile", ["loihi1", "loihi2"])
def test_an_outlier_does_not_take_the_other_weights_bits(profile):
    weights = WEIGHTS.copy()
    weights[3, 5] = -30
    kept = nc.compile(one_layer(weights).network(), profile).weights("fc1")
    assert kept[3, 5] == pytest.approx(-30, rel=0.02)
    assert np.median(np.abs(kept - weights)) < 0.004  # one exponent for all would give 0.06


def test_a_tiny_bias_still_adds_up():
    network = one_layer([[1.0]], [1e-3], beta=1.0, reset="subtract").network()
    assert nc.run(nc.compile(network), np.zeros((5100, 1, 1))).output.sum() == 5


def test_wide_has_next_to_no_arithmetic_error():
    network = one_layer(WEIGHTS, BIAS, reset="subtract").network()
    program = nc.compile(network, "wide")
    assert np.abs(program.weights("fc1") - WEIGHTS).max() < 1e-4
    assert count_error(network, program, random_spikes(0, 200, 4, 40)) < 0.001
