"""Float networks on Lava's floating-point models, which compute in float64."""

import numpy as np
import pytest

import neurocomp as nc
from lava_support import some
from neurocomp.backends.lava.export import script_of
from oracle import TIE, imported, random_input
from protocols import CASES
from support import needs_lava, one_layer, random_spikes
from zoo import ZOO, build

pytestmark = needs_lava


def assert_close(network, x, learn=False):
    layers = [population.name for population in network.populations]
    ours, theirs = (nc.run(network, x, backend, learn, 5, layers) for backend in ("cpu", "lava"))
    for name in layers:
        if len(places := np.argwhere(ours.spikes[name] != theirs.spikes[name])):
            # Only a tie may part them, and then that sample is left out.
            first, thresholds = tuple(places[0]), network.population(name).parameters["threshold"]
            quiet = theirs if ours.spikes[name][first] else ours
            assert not learn and np.abs(quiet.voltages[name][first] - thresholds).min() < TIE
            return assert_close(network, {k: np.delete(v, first[1], 1) for k, v in x.items()})
    for kind in ("outputs", "voltages", "weights"):
        for name, values in getattr(ours, kind).items():
            scale = max(1, np.abs(values).max())
            assert np.allclose(getattr(theirs, kind)[name], values, atol=2e-5 * scale), name
    assert ours.voltages[layers[-1]].any()
    return ours


@pytest.mark.parametrize(
    "name",
    some(
        ZOO, "synaptic-zero-False", "batch_norm_and_max_pool-after", "feedback_by_hand-two_layers"
    ),
)
def test_models_of_the_zoo(name):
    assert_close(imported(build(name)), random_input(build(name)))


@pytest.mark.parametrize("name", some(CASES, "stdp", "bcm"))
def test_rules_of_the_library(name):
    network, x = CASES[name].network(), CASES[name].inputs()
    start = max(np.argwhere(x["pre"])[0, 0] - 50, 0)
    x = {k: np.concatenate([v[start:][:150, :1]] * 2, axis=1) for k, v in x.items()}
    learned = assert_close(network, x, learn=True).weights["plastic"]
    assert not np.array_equal(learned, network.connections[0].weights)


def test_a_third_factor_from_a_later_layer_is_not_late():
    circuit, rng = nc.Circuit(), np.random.default_rng(0)
    cells = circuit.population("cells", 4, nc.neurons.adaptive(tau=50))
    noisy = circuit.population("noisy", 3, nc.neurons.escape())
    critic = circuit.population("critic", 1, nc.neurons.linear(), bias=-0.2)
    rule, factors = nc.rules.reward_modulated(0.01, tau_eligibility=5), {"reward": critic}
    weights = rng.uniform(0, 0.6, (4, 8))
    circuit.connect(circuit.input("x", 8), cells, weights, name="w", rule=rule, factors=factors)
    circuit.connect(cells, noisy, rng.random((3, 4)))
    circuit.connect(noisy, critic, np.ones((1, 3)))
    result = assert_close(circuit.build(), random_spikes(0, 30, 2, 8), learn=True)
    assert np.abs(result.weights["w"] - weights).max() > 0.01


@pytest.mark.parametrize(("reset", "generated"), [("zero", []), ("subtract", ["lif1"])])
def test_lavas_own_lif_serves_where_it_has_the_meaning(reset, generated):
    assert script_of(one_layer(np.ones((2, 2)), reset=reset).network()).generated == generated
