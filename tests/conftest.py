import gc
import os
from collections import defaultdict

import numpy as np
import pytest
import snntorch
import torch
from hypothesis import settings

import neurocomp as nc
from support import IS_THOROUGH, one_layer, random_spikes

if "PYTEST_XDIST_WORKER" in os.environ:  # the other worker has the other core
    torch.set_num_threads(1)

# Compiling kernels allocates so much that the collector would spend its time walking over torch.
gc.freeze()
gc.set_threshold(50_000, 20, 20)

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


def pytest_collection_modifyitems(items):
    """A test marked `sampled(n)` runs every nth of its cases, or of their names."""
    seen = defaultdict(dict)

    def is_kept(item):
        if IS_THOROUGH or not (mark := item.get_closest_marker("sampled")):
            return True
        cases, case = seen[item.function], item.callspec.params.get("name", item.name)
        return cases.setdefault(case, len(cases)) % mark.args[0] == 0

    items[:] = filter(is_kept, items)


@pytest.fixture(autouse=True)
def _fresh_torch():
    snntorch.SpikingNeuron.init()  # or `utils.reset` would visit every earlier test's neurons
    torch.manual_seed(0)


@pytest.fixture
def network():
    weights = np.random.default_rng(0).uniform(0, 0.5, (6, 20))
    rule = nc.rules.stdp(0.01, 0.012, 10, 10, bounds=(0, 0.5))
    return one_layer(weights, np.full(6, 0.01), rule, threshold=2.0).network()


@pytest.fixture
def spikes():
    return random_spikes(0, 80, 6, 20, rate=0.05)


@pytest.fixture
def program(network):
    return nc.compile(network)
