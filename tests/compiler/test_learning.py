"""STDP on Lava's stock engine against the float rule."""

import numpy as np
import pytest
import snntorch as snn
import torch
from torch import nn

import neurocomp as nc
from support import BOUNDS, Chain, one_layer, random_spikes, set_weights

RATES = [0.005, 0.01, 0.02]
INTERVALS = np.arange(-60, 61)  # post minus pre


def window_model(rule):
    """A teacher makes the neuron fire; the plastic synapses, one an interval, are too weak to."""
    size = 1 + len(INTERVALS)
    model = nn.Module()
    model.plastic, model.teacher = nn.Linear(size, 1, bias=False), nn.Linear(size, 1, bias=False)
    model.lif = snn.Leaky(0.0, threshold=3.0, reset_mechanism="zero", init_hidden=True)
    model.forward = lambda x: model.lif(model.plastic(x) + model.teacher(x))
    set_weights(model.plastic, np.full((1, size), 0.5))
    set_weights(model.teacher, 4 * np.eye(1, size))
    nc.attach(model.plastic, rule)
    return nc.from_snntorch(model, torch.zeros(1, size))


def window(model, pairs, runs):
    """The mean change per pair. Runs are short, to keep the weights off their bounds."""
    changes = []
    for run in range(runs):
        # Lava rounds weights with the same numbers in every run, so each run starts later.
        x = np.zeros((len(INTERVALS) + run, pairs, 1 + len(INTERVALS)), np.uint8)
        x[run + 60, :, 0] = 1
        x[run + 60 - INTERVALS, :, 1 + np.arange(len(INTERVALS))] = 1
        result = nc.run(model, x, learn=True, seed=run)
        assert result.output.sum() == result.output[run + 60].sum() == pairs
        changes.append(result.weights["plastic"] - nc.run(model, x[:1]).weights["plastic"])
    return np.mean(changes, axis=0)[0, 1:] / pairs


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize(("tau_plus", "tau_minus"), [(20, 20), (16.8, 33.7), (5, 10)])
@pytest.mark.sampled(2)
def test_the_window_is_within_5_percent_at_every_interval(rate, tau_plus, tau_minus):
    network = window_model(nc.rules.stdp(rate, 1.2 * rate, tau_plus, tau_minus))
    program = nc.compile(network, "loihi2-stock")
    expected = rate * np.where(
        INTERVALS >= 0, np.exp(-INTERVALS / tau_plus), -1.2 * np.exp(INTERVALS / tau_minus)
    )
    assert np.allclose(window(network, 16, 1), expected, atol=rate * 1e-3)
    assert np.abs(window(program, 16, 100) - expected).max() < 0.05 * rate


def correlated_group(seed, steps=3000, rate=0.04):
    """60 inputs at one rate. The first 20 copy a common train 90% of the time."""
    rng = np.random.default_rng(seed)
    x, common = rng.random((steps, 1, 60)) < rate, rng.random((steps, 1, 1)) < rate
    x[:, :, :20] = np.where(rng.random((steps, 1, 20)) < 0.9, common, x[:, :, :20])
    return x


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_fixed_point_learns_what_float_learns(rate, calibrated, seed):
    weights, x = np.random.default_rng(seed).uniform(0.3, 0.7, (8, 60)), correlated_group(seed)
    network = one_layer(weights, rule=nc.rules.stdp(rate, 1.2 * rate), threshold=7.0).network()
    program = nc.compile(network, "loihi2-stock", correlated_group(99) if calibrated else None)
    (learning,) = nc.validate(program, x, learn=True, explain=False).learning
    assert learning.float_change[:, :20].mean() > learning.float_change[:, 20:].mean() + 0.1
    assert learning.correlation >= 0.95


@pytest.mark.parametrize("bounds", [*BOUNDS, (-1.0, 1.0), (0.9, 1.0), (-0.5, -0.1), (-1e-4, 1.0)])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.sampled(3)
def test_weights_stop_at_the_rules_bounds(bounds, sign):
    low, high = bounds
    rule = nc.rules.stdp(sign * 0.05 * (high - low), 0, 3, 3, bounds)
    model = one_layer(np.full((2, 3), (low + high) / 2), np.full(2, 4.0), rule)
    x = random_spikes(0, 400, 1, 3)
    weights = nc.run(nc.compile(model.network(), calibration=x), x, learn=True).weights["fc1"]
    assert np.float32(low) <= weights.min() and weights.max() <= np.float32(high)
    assert np.allclose(weights, high if sign > 0 else low, atol=0.008 * max(-low, high))


@pytest.mark.parametrize("inputs", [784, 4000])
@pytest.mark.parametrize("bounds", [(-1, 1), (0, 1), (-0.25, 0.25)])
@pytest.mark.parametrize("reset", ["zero", "subtract"])
def test_wide_bounds_on_a_wide_layer_do_not_silence_it(inputs, bounds, reset):
    weights = np.random.default_rng(0).normal(0, 1.1 / np.sqrt(inputs), (100, inputs))
    weights = weights if bounds[0] else np.abs(weights) * 0.15
    network = one_layer(weights, rule=nc.rules.stdp(bounds=bounds), reset=reset).network()
    program, x = nc.compile(network), random_spikes(0, 100, 20, inputs, rate=0.06)
    expected = nc.run(network.with_weights({"fc1": program.weights("fc1")}), x).output.sum()
    assert nc.run(program, x).output.sum() == pytest.approx(expected, rel=0.03)


def test_a_saturated_trace_is_reported_and_calibration_cures_it():
    network = one_layer([[0.5]], rule=nc.rules.stdp(0.002, 0.001), threshold=2.0).network()
    x = np.ones((40, 1, 1))
    assert "pre trace saturates at a steady" in str(nc.compile(network).approximations)
    with pytest.warns(nc.NeurocompWarning, match="fc1 .* calibration"):
        assert nc.run(nc.compile(network), x, learn=True).overflows["fc1"] > 0
    assert not nc.run(nc.compile(network, calibration=x), x, learn=True).overflows


@pytest.mark.parametrize(
    ("rule", "options", "message"),
    [
        (nc.rules.stdp(bounds=(0, 0.4)), {}, "fc1: 1 weights lie outside its rule's bounds"),
        (nc.rules.stdp(1e-9, 1e-9), {}, "fc1: .* Such updates vanish: raise the learning rate"),
        (nc.rules.stdp(tau_plus=0.02), {"profile": "loihi1"}, "time constants must be near whole"),
        (nc.rules.stdp(500.0, 500.0), {"profile": "loihi1"}, "lower the learning rate"),
        (nc.rules.stdp(), {"input_range": (0, 2)}, "fc1: its rule needs spikes"),
        (
            nc.rules.stdp(bounds=(0, 0.4)),
            {"calibration": np.full((5, 1, 1), 0.5)},
            "(?s)outside its rule's bounds.*its rule needs spikes",
        ),
    ],
)
def test_rules_that_the_chip_cannot_keep_are_refused(rule, options, message):
    with pytest.raises(nc.NeurocompError, match=message):
        nc.compile(one_layer([[0.5]], rule=rule).network(), **options)


@pytest.mark.parametrize(
    ("rate", "cause", "other"),
    [(0.01, "nearest=True", "too small"), (0.002, "too small", "nearest=True")],
)
def test_the_engine_is_refused_for_the_cause_that_was_measured(rate, cause, other):
    @nc.rules.define
    def with_decrement(s, bounds=(0, 1)):
        return rate * s.post * (s.trace(s.pre, 10, nearest=True) - 0.3)

    with pytest.raises(nc.NeurocompError, match=cause) as error:
        nc.compile(one_layer([[0.5]], rule=with_decrement()).network(), "loihi2-stock")
    assert other not in str(error.value) and "time constants" not in str(error.value)


def test_the_pairs_that_a_nearest_spike_trace_loses_are_listed():
    for nearest in (False, True):
        network = one_layer([[0.5]], rule=nc.rules.stdp(nearest=nearest)).network()
        assert ("resets x" in str(nc.compile(network, "loihi1").approximations)) == nearest


def test_a_rule_on_a_skip_connection_needs_microcode():
    model = Chain([2, 2, 2], [snn.Leaky(0.9), snn.Leaky(0.9)], skip=True)
    nc.attach(model.skip, nc.rules.stdp(bounds=(-1, 1)))
    with pytest.raises(nc.NeurocompError, match="skip: .* skips a layer"):
        nc.compile(model.network(), "loihi2-stock")
    assert not nc.compile(model.network()).stock


def test_graded_weights_that_start_at_zero_have_room_to_learn_without_calibration():
    circuit, rng = nc.Circuit(), np.random.default_rng(0)
    ends = circuit.input("x", 8), circuit.population("y", 1, nc.neurons.linear())
    circuit.connect(*ends, np.zeros((1, 8)), name="w", rule=nc.rules.delta(0.1))
    x, wanted = rng.uniform(-1, 1, (500, 1, 8)), np.linspace(-0.2, 0.2, 8)
    program = nc.compile(circuit.build(), input_range=(-1, 1))
    result = nc.run(program, {"x": x, "target": x @ wanted[:, None]}, learn=True)
    assert np.allclose(result.weights["w"], wanted, atol=0.03)


def test_a_sliding_threshold_keeps_its_bits_without_calibration():
    circuit, rng = nc.Circuit(), np.random.default_rng(0)
    ends = circuit.input("eyes", 2), circuit.population("y", 40, nc.neurons.linear())
    rule = nc.rules.bcm(0.003, tau_theta=30, bounds=(0, 3))
    circuit.connect(*ends, rng.uniform(0.5, 1, (40, 2)), name="w", rule=rule)
    x = np.eye(2)[rng.integers(2, size=(20_000, 1))]
    program = nc.compile(circuit.build(), input_range=(-1, 1))
    weak, strong = np.sort(nc.run(program, x, learn=True).weights["w"]).T
    assert np.median(weak) < 0.02 and strong.min() > 1.5


def test_a_covariance_rule_fits_the_engine():
    @nc.rules.define
    def covariance(s, bounds=(-1, 1)):
        return 0.04 * s.average(s.post, 12) * (s.average(s.pre, 12) - 0.35)

    circuit, x = nc.Circuit(), nc.stimuli.poisson(0.35, (1000, 1, 20), 0)
    ends = circuit.input("x", 20), circuit.population("y", 4, nc.neurons.leaky(0.9, 4))
    circuit.connect(*ends, np.full((4, 20), 0.2), rule=covariance())
    assert nc.compile(circuit.build(), "loihi2-stock", x).stock
