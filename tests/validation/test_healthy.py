"""Programs with nothing wrong must pass, however much their network amplifies a difference."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import neurocomp as nc
from support import random_model, random_spikes, thorough

pytestmark = pytest.mark.filterwarnings("ignore:values left the range")


def chaotic(seed):
    """Strong balanced recurrence."""
    rng, circuit = np.random.default_rng(seed), nc.Circuit()
    cell = [nc.neurons.leaky(0.9), nc.neurons.leaky(0.8, alpha=0.6), nc.neurons.refractory()]
    pool = circuit.population("pool", 200, cell[seed % 3], bias=0.12)
    weights = rng.normal(-0.05, 0.6, (200, 200)) * (rng.random((200, 200)) < 0.15)
    circuit.connect(circuit.input("x", 20), pool, rng.normal(0, 0.2, (200, 20)))
    circuit.connect(pool, pool, sparse.csr_array(weights) if seed % 2 else weights, delay=1)
    readout = circuit.population("readout", 5, nc.neurons.leaky())
    circuit.connect(pool, readout, rng.normal(0.005, 0.06, (5, 200)))
    return circuit.build(), random_spikes(seed, 200, 24, 20, 0.1)


@pytest.mark.parametrize("seed", range(6))
def test_a_chaotic_network_passes_though_its_spikes_do_not_match(seed):
    network, x = chaotic(seed)
    labels = nc.run(network, x).output.sum(0).argmax(1)[::-1]
    program = nc.compile(network, calibration=x)
    report = nc.validate(program, x, labels)
    assert report.verdict != "failed" and nc.validate(program, x, explain=False).passed, report
    timing = next(check for check in report.checks if check.measure == "spike timing")
    assert timing.value > 0.3 and timing.floor > 0.3
    assert not nc.validate(program, x, tolerances=nc.Tolerances(margin=0), explain=False).passed


def test_chaos_does_not_hide_a_fault():
    network, x = chaotic(0)
    program = nc.compile(network, calibration=x)
    halved = (
        replace(s, exponent=s.exponent - (s.source == "pool" == s.target)) for s in program.synapses
    )
    report = nc.validate(replace(program, synapses=tuple(halved)), x)
    assert report.verdict == "failed"
    assert (report.findings[0].cause, report.findings[0].layer) == ("weights", "pool")


@pytest.mark.parametrize("profile", ["loihi2", "wide"])
@pytest.mark.parametrize("seed", range(6))
def test_a_random_network_passes(seed, profile):
    model = random_model(seed)
    x = random_spikes(seed, 100, 30, model.fc1.in_features)
    nc.validate(nc.compile(model.network(), profile, x), x).assert_passed()


R = nc.rules
RULES = {
    "stdp": R.stdp(0.004, 0.004, bounds=(0, 0.2)),
    "multiplicative": R.multiplicative_stdp(0.004, 0.004, bounds=(0, 0.2)),
    "triplet": R.triplet(bounds=(0, 0.2), a3_plus=3e-3, a2_minus=2e-3),
    "oja": R.oja(0.02, tau=10, bounds=(0, 0.2)),
    "reward": R.reward_modulated(0.0005, tau_eligibility=20, bounds=(0, 0.2)),
}


@pytest.mark.parametrize(
    "wiring", [np.asarray, pytest.param(sparse.csr_array, marks=thorough)], ids=["dense", "sparse"]
)
@pytest.mark.parametrize("name", RULES)
def test_a_learning_network_passes(name, wiring, seed=0):
    rng, circuit = np.random.default_rng(seed), nc.Circuit()
    cells = circuit.population("cells", 12, nc.neurons.leaky(0.9, 2.0))
    weights = wiring(rng.uniform(0, 0.2, (12, 50)) * (rng.random((12, 50)) < 0.8))
    circuit.connect(circuit.input("x", 50), cells, weights, rule=RULES[name])
    x = {"x": rng.random((300, 4, 50)) < np.linspace(0.02, 0.12, 50)}
    x |= {"reward": np.ones((300, 4, 1))} if name == "reward" else {}
    nc.validate(nc.compile(circuit.build(), calibration=x), x, learn=True).assert_passed()
