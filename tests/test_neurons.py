"""Neurons from the public language: their meaning in float, and on the chip."""

import math
from itertools import pairwise

import numpy as np
import pytest
import torch

import neurocomp as nc
from identity import assert_identical
from neurocomp.expr import exp, select, sigmoid
from support import needs_lava, one_layer, random_spikes

SIZE = 70
WEIGHTS = np.random.default_rng(0).normal(0.05, 0.15, (SIZE, 30))
X = random_spikes(0, 200, 3, 30)
N = nc.neurons


@N.define
def izhikevich(n, a=0.02, b=0.2, d=8.0):
    """With the voltage counted from -65 mV."""
    v, u = n.state("v", limits=(-60, 100)), n.state("u", limits=(-30, 60))
    charged = v + 0.5 * (0.04 * (v - 65) ** 2 + 5 * (v - 65) + 153 - u + 20 * n.input)
    spike = charged >= 95
    n.update(v, select(spike, 0, charged))
    n.update(u, u + 0.5 * a * (b * v - u) + d * spike)
    return spike


@N.define
def sampler(n):
    n.membrane = n.input
    return n.uniform() < sigmoid(n.input)


CELLS = {
    "rate": N.rate(0.7),
    "refractory": N.refractory(np.linspace(0.6, 0.95, SIZE), steps=np.arange(SIZE) % 4),
    "noisy": N.refractory(noise=0.2),
    "adaptive": N.adaptive(tau=np.linspace(50, 500, SIZE)),
    "fast_adaptive": N.adaptive(jump=0.3, tau=30, slow=False),
    "escape": N.escape(steps=2),
    "izhikevich": izhikevich(),
    "sampler": sampler(),
}


def layer_of(cell, weights=WEIGHTS, bias=0.01):
    circuit = nc.Circuit()
    cells = circuit.population("cells", len(weights), cell, bias)
    circuit.connect(circuit.input("x", weights.shape[1]), cells, weights)
    return circuit.build()


def test_a_written_neuron_can_be_snntorchs():
    @N.define
    def lif(n, beta):
        v = n.state("v")
        n.membrane = charged = beta * v + n.input
        n.update(v, select(charged > 1, 0, charged))
        return charged > 1

    model = one_layer(WEIGHTS, np.full(SIZE, 0.01), beta=0.85)
    expected = model(torch.tensor(X))[0].detach()
    assert np.array_equal(nc.run(layer_of(lif(0.85)), X).output, expected)


@pytest.mark.parametrize("calibration", [None, X], ids=["uncalibrated", "calibrated"])
@pytest.mark.parametrize("name", CELLS)
def test_fixed_point_fires_as_float_does(name, calibration):
    program = nc.compile(layer_of(CELLS[name]), calibration=calibration)
    network = program.network.with_weights({"x_to_cells": program.weights("x_to_cells")})
    exact, found = (
        nc.run(model, X, learn=True, summed=True).output for model in (network, program)
    )
    assert exact.sum() > 400 and np.abs(found - exact).sum() < 0.02 * exact.sum()


@needs_lava
@pytest.mark.parametrize("name", CELLS)
@pytest.mark.sampled(2)
def test_lava_computes_the_same(name):
    program = nc.compile(layer_of(CELLS[name]), calibration=X)
    assert_identical(program, X[:80], learn=name == "adaptive", seed=7)


def test_a_refractory_neuron_waits():
    network = layer_of(N.refractory(steps=[0, 1, 4]), np.ones((3, 1)), bias=1.0)
    for model in (network, nc.compile(network)):
        assert nc.run(model, np.ones((60, 1, 1)), summed=True).output.tolist() == [[[60, 30, 12]]]


def test_escape_rates_and_noise_have_their_distributions():
    voltages, x = np.array([0.0, 0.4, 0.7, 0.9, 1.2]), np.zeros((40_000, 5, 1))
    escaping = layer_of(N.escape(beta=0.0), np.ones((5, 1)), voltages)
    noisy = layer_of(N.refractory(0.0, 9.0, 0, noise=0.5), np.ones((4, 1)), 0.0)
    for lower in (lambda network: network, nc.compile):
        rates = nc.run(lower(escaping), x).output.mean(axis=(0, 1))
        assert np.allclose(rates, np.exp(np.minimum((voltages - 1) / 0.2, 0)), rtol=0.06)
        v = nc.run(lower(noisy), x, record="cells").voltages["cells"].reshape(len(x), -1)
        # Between neurons, samples and steps.
        assert np.allclose(np.cov(np.hstack([v[1:], v[:-1]]).T), 0.25 * np.eye(40), atol=0.008)


def test_noise_follows_the_seed_and_nothing_else():
    program, x = nc.compile(layer_of(CELLS["noisy"])), random_spikes(0, 500, 200, 30)
    first = nc.run(program, x, seed=1, threads=1).output
    assert np.array_equal(first, nc.run(program, x, seed=1, threads=3).output)
    assert np.array_equal(first[:, :2], nc.Runner(program, seed=1).present(x[:, :2]).output)
    assert not np.array_equal(first, nc.run(program, x, seed=2).output)


def test_slow_state_lasts_changes_only_while_learning_and_is_saved(tmp_path):
    for model in (network := layer_of(N.adaptive(jump=0.02)), nc.compile(network)):
        same = np.repeat(X[:, :1], 4, axis=1)
        assert not np.ptp(nc.run(model, same, summed=True).output, axis=1).any()
        result = nc.run(model, same, learn=True, summed=True)
        counts = result.output.sum(axis=(0, 2))
        assert (np.diff(counts) < 0).all()
        assert nc.run(result.model, same[:, :1]).output.sum() <= counts[-1]
    result.model.save(tmp_path / "a.ncp")
    result.model.network.write_nir(tmp_path / "a.nir")
    expected = nc.run(result.model, X).output
    assert np.array_equal(nc.run(nc.load(tmp_path / "a.ncp"), X).output, expected)
    assert nc.run(nc.read_nir(tmp_path / "a.nir"), X).output.sum() == pytest.approx(
        expected.sum(), rel=0.03
    )


def test_a_slow_decay_is_kept_on_the_chip():
    @N.define
    def fading(n):
        level = n.state("level", limits=(0, 2), slow=True, start=1.0)
        n.update(level, exp(-1e-6) * level)

    program = nc.compile(layer_of(fading(), np.ones((1, 1))))
    learned = nc.run(program, np.zeros((200_000, 1, 1)), learn=True, summed=True).model.network
    assert learned.populations[0].parameters["level"] == pytest.approx(np.exp(-0.2), rel=1e-3)


def contest(per_place):
    @N.define
    def rival(n):
        v = n.state("v")
        n.membrane = charged = 0.5 * v + n.input
        spike = n.wins(charged, per_place)
        n.update(v, select(spike, 0, charged))
        return spike

    circuit = nc.Circuit()
    circuit.connect(
        circuit.input("x", 30), circuit.population("cells", (7, 2, 5), rival()), WEIGHTS
    )
    circuit.output("cells")
    circuit.output("cells", "membrane")
    return circuit.build()


@pytest.mark.parametrize("per_place", [False, True])
def test_the_first_of_the_largest_wins(per_place):
    for model in (contest(per_place), nc.compile(contest(per_place))):
        outputs = nc.run(model, X).outputs.values()
        spikes, values = (v.reshape(600, -1, 10 if per_place else 1) for v in outputs)
        won = np.take_along_axis(values, spikes.argmax(axis=1)[:, None], axis=1)
        assert (spikes.sum(axis=1) == 1).all() and (won >= values).all()
        assert not nc.run(model, 0 * X).output.reshape(spikes.shape)[:, 1:].any()


@needs_lava
@pytest.mark.parametrize("per_place", [False, True])
def test_lava_finds_the_same_winners(per_place):
    assert_identical(nc.compile(contest(per_place)), X[:40, :1])


def define(body):
    return N.define(lambda n: body(n, n.state("v")))()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda n, v: n.update(v, v + n.input), "must return a comparison"),
        (lambda n, v: v > 1, "never updates v"),
        (lambda n, v: n.update(v, max(v, 0)) > 1, "no truth value"),
        (lambda n, v: n.update(v, select(v == 0, 1, v)) > 1, "not =="),
        (lambda n, v: n.update(v, math.exp(v)) > 1, "use nc.expr's exp"),
        (lambda n, v: n.state("theta", slow=True), "give limits="),
        (lambda n, v: n.state("v"), "'v' is taken"),
        (lambda n, v: n.update(v, v * np.ones(3)), "expected a number or an expression"),
    ],
)
def test_mistakes_in_a_definition_are_named(body, message):
    with pytest.raises(nc.NeurocompError, match=message):
        define(body)


@pytest.mark.parametrize(
    ("maker", "key"), [(N.adaptive, "tau"), (N.escape, "width"), (nc.rules.calcium, "tau")]
)
def test_a_constant_that_divides_must_be_above_zero(maker, key):
    for value in (0, -2.0):
        with pytest.raises(nc.NeurocompError, match=f"{key} must be above zero"):
            maker(**{key: value})


@pytest.mark.parametrize(
    ("body", "profile", "message"),
    [
        (lambda n, v: n.update(v, 1 / n.input) > 1, "loihi2", "cells: in its term 1 / input"),
        (lambda n, v: n.update(v, v * v + n.input) > 1, "loihi2", "v can grow without end"),
        (lambda n, v: n.update(v, n.input) > 1, "loihi1", "cells: has equations .* microcode"),
    ],
)
def test_what_the_chip_cannot_compute_is_named(body, profile, message):
    with pytest.raises(nc.NeurocompError, match=message):
        nc.compile(layer_of(define(body), bias=0), profile)


def test_a_samples_extra_steps_count_no_overflow():
    @N.define
    def counter(n):
        v = n.state("v")
        n.update(v, 10 * v + n.input)

    circuit = nc.Circuit()
    layers = [circuit.input("x", 1), circuit.population("counter", 1, counter())]
    layers += [circuit.population(f"relay{k}", 1, N.linear()) for k in range(4)]
    for source, target in pairwise(layers):
        circuit.connect(source, target, [[1.0]])
    x = np.ones((3, 2, 1))
    result = nc.run(nc.compile(circuit.build(), calibration=x), x)
    assert not result.overflows and np.allclose(result.output[-1], 111, rtol=0.02)
