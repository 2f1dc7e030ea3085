import itertools
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import snntorch as snn
import torch
from partitions import partitions
from torch import nn

import neurocomp as nc
from neurocomp.placement.bound import Bound, fewest_cores
from neurocomp.placement.check import check_placement, usage
from neurocomp.placement.model import RESOURCES
from neurocomp.placement.needs import Needs
from neurocomp.placement.placer import traffic
from support import Chain, changed, one_layer, thorough

CHANCE = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "placement_chance.py"))


def convolutional(*layers, shape=(2, 10, 10)):
    neurons = (snn.Leaky(0.9, reset_mechanism="zero", init_hidden=True) for _ in layers)
    model = nn.Sequential(*(part for pair in zip(layers, neurons, strict=True) for part in pair))
    return nc.from_snntorch(model, torch.zeros(2, *shape))


def two_layers(sizes=(50, 90, 30)):
    neurons = [snn.Leaky(0.9, reset_mechanism="zero") for _ in sizes[1:]]
    return Chain(sizes, neurons, bias=False).network()


@pytest.mark.parametrize("options", [{}, {"stride": 2, "padding": 1}, {"groups": 2, "dilation": 2}])
def test_axons_are_those_of_torchs_convolution(options):
    layers = nn.Conv2d(2, 4, 3, bias=False), nn.Conv2d(4, 6, 3, bias=False, **options)
    program = nc.compile(convolutional(*layers), changed(core={"neurons": 23}))
    cores, count = program.placement.cores, len(program.placement.sites)
    inputs, outputs = np.zeros((2, count))
    for layer, shape, name in zip(layers, [(2, 10, 10), (4, 8, 8)], "13", strict=True):
        nn.init.ones_(layer.weight)
        feeds = layer(torch.eye(np.prod(shape)).reshape(-1, *shape)).flatten(1).detach().numpy() > 0
        reaches = feeds @ (cores[name][:, None] == np.arange(count))  # [source, core]
        inputs += reaches.sum(0)
    outputs = np.bincount(cores["1"], reaches.sum(1), count)
    used = usage(program)[0]
    assert np.array_equal(used["input_axons"], inputs)
    assert np.array_equal(used["output_axons"], outputs)


def test_memory_is_what_the_weights_and_traces_take():
    weights = np.random.default_rng(0).uniform(0.1, 0.5, (30, 40))
    assert usage(nc.compile(one_layer(weights).network()))[0]["synapse_bytes"].sum() == 1200
    plastic = nc.compile(one_layer(weights, rule=nc.rules.stdp()).network())
    assert usage(plastic)[0]["synapse_bytes"].sum() == 1200 + 2 * 40 + 30


def test_storage_is_chosen_by_cost():
    weights = np.random.default_rng(0).uniform(0.1, 0.5, (30, 40))
    pruned = weights * (np.random.default_rng(1).random(weights.shape) < 0.1)
    image = convolutional(nn.Conv2d(2, 4, 3, bias=False))
    for network, profile, storage in [
        (one_layer(weights).network(), "loihi2", "dense"),
        (one_layer(pruned).network(), "loihi2", "sparse"),
        (one_layer(pruned, rule=nc.rules.stdp()).network(), "loihi2", "dense"),
        (image, "loihi2", "shared"),
        (image, changed(synapse={"shared_kernels": False}), "dense"),
    ]:
        assert nc.compile(network, profile).placement.storage == (storage,)


@pytest.mark.parametrize(
    ("key", "limit", "cores"),
    [
        ("neurons", 16, 8),
        ("accumulators", 16, 8),
        ("synapse_bytes", 1000, 8),
        ("total_bytes", 2000, 5),
        ("output_axons", 30, 3),
        ("input_axons", 90, 2),
        ("neuron_settings", 1, 2),
    ],
)
def test_each_limit_is_enforced_and_checked(key, limit, cores):
    network, chip = two_layers(), changed(core={key: limit})
    roomy, tight = nc.compile(network), nc.compile(network, chip)
    assert len(roomy.placement.sites) == 1 and len(tight.placement.sites) == cores
    assert usage(tight)[0][key].max() <= limit
    with pytest.raises(nc.NeurocompError, match=f"core.{key}"):
        check_placement(replace(roomy, profile=chip))


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        (
            {"core": {"input_axons": 40}},
            "lif1: neuron 0 alone needs 50 input.*\n  lif2: .* 90 input",
        ),
        ({"core": {"synapse_bytes": 60}}, "lif2: neuron 0 alone needs 90 synapse bytes"),
        ({"core": {"neurons": 5, "output_axons": 4}}, "lif1: .* 6 output axons"),
        (
            {"core": {"neurons": 5}, "system": {"chips": 1, "cores_per_chip": 20}},
            "needs 24 cores; the system has 20",
        ),
    ],
)
def test_what_does_not_fit_is_named(limits, message):
    with pytest.raises(nc.NeurocompError, match=message):
        nc.compile(two_layers(), changed(**limits))


def test_zeros_are_left_out_where_axons_are_short():
    weights = np.random.default_rng(0).uniform(0.1, 0.5, (4, 60))
    weights[:2, :20] = weights[2:, 40:] = 0
    program = nc.compile(one_layer(weights).network(), changed(core={"input_axons": 40}))
    assert program.placement.storage == ("sparse",) and len(program.placement.sites) == 2


def test_a_network_fits_a_system_with_no_core_to_spare():
    chip = changed(core={"neurons": 5}, system={"chips": 1, "cores_per_chip": 24})
    assert len(nc.compile(two_layers(), chip).placement.sites) == 24


def test_a_deep_convolution_is_cut_into_the_best_patches():
    """16 places' axons serve 2x2 outputs inside the image and 3x3 at its corner: 9 patches."""
    network = convolutional(nn.Conv2d(8, 4, 3, padding=1, bias=False), shape=(8, 8, 8))
    assert len(nc.compile(network, changed(core={"input_axons": 128})).placement.sites) == 9


@thorough
def test_layers_short_of_different_axons_come_near_the_neurons_bound():
    channels = itertools.pairwise([3, 64, 128, 128])
    layers = (nn.Conv2d(a, b, 3, padding=1, bias=False) for a, b in channels)
    program = nc.compile(convolutional(*layers, shape=(3, 32, 32)), "loihi2")
    assert fewest_cores(program) == 40 and len(program.placement.sites) <= 46


def scattered(size, fan_in, rng):
    """Weights from one source in each of `fan_in` bands."""
    weights, band = np.zeros((size, size)), size // fan_in
    sources = rng.integers(0, band, (size, fan_in)) + band * np.arange(fan_in)
    np.put_along_axis(weights, sources, 0.3, axis=1)
    return weights


def test_a_random_layers_neurons_are_gathered_by_their_axons(monkeypatch):
    network = one_layer(scattered(1000, 5, np.random.default_rng(0))).network()
    chip = changed(core={"input_axons": 100})
    program = nc.compile(network, chip)
    monkeypatch.setattr("neurocomp.placement.gather._LISTENERS", 2)  # several pools
    pooled = nc.compile(network, chip)
    monkeypatch.setattr("neurocomp.placement.packing._FEWEST_GATHERED", 1000)
    cores = [len(x.placement.sites) for x in (program, pooled, nc.compile(network, chip))]
    assert fewest_cores(program) <= cores[0] <= cores[1] < 0.9 * cores[2]


def tiny(kind, rng):
    if kind == "sparse":
        weights = np.zeros((6, 24))
        for row in weights:
            row[rng.choice(24, rng.integers(3, 6), replace=False)] = 0.3
        return one_layer(weights).network(), {"input_axons": int(rng.integers(5, 9))}
    if kind == "plastic":
        network = one_layer(rng.uniform(0.1, 0.5, (6, 4)), rule=nc.rules.stdp()).network()
        return network, {"synapse_bytes": int(rng.integers(13, 30))}
    if kind == "dense":
        return two_layers((4, 3, 3)), {"neurons": int(rng.integers(1, 4)), "output_axons": 3}
    if kind == "filters":
        network = convolutional(nn.Conv2d(2, 3, (1, 2), bias=False), shape=(2, 1, 3))
        return network, {"synapse_bytes": int(rng.integers(4, 12))}
    layers = nn.Conv2d(1, 1, (1, 2)), nn.Conv2d(1, 1, (1, 3), padding=(0, 1))
    return convolutional(*layers, shape=(1, 1, 4)), {"input_axons": int(rng.integers(4, 7))}


@pytest.mark.sampled(2)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["sparse", "plastic", "dense", "filters", "windows"])
def test_no_placement_takes_less_than_the_bound(kind, seed):
    network, limits = tiny(kind, np.random.default_rng(seed))
    program = nc.compile(network, changed(core=limits))
    ends, fitting = np.cumsum([layer.size for layer in program.layers]), []
    for cores in partitions(ends[-1]):
        by_layer = dict(zip((x.name for x in program.layers), np.split(cores, ends), strict=False))
        placement = replace(program.placement, cores=by_layer, sites=np.arange(cores.max() + 1))
        used = usage(program.with_placement(placement))[0]
        if all(used[key].max() <= getattr(program.profile.core, key) for key in RESOURCES):
            fitting.append(used)
    assert fewest_cores(program) <= min(len(used["neurons"]) for used in fitting)
    needs = Needs(program)
    for key, least in zip(RESOURCES, Bound(needs, needs.any_storage).totals, strict=True):
        assert least <= min(used[key].sum() for used in fitting) + 1e-6, key


def test_the_bound_counts_the_axons_that_neurons_cannot_share():
    """The lines of a projective plane: any two share one of 57 points, so a core holds one."""
    weights = np.zeros((57, 57))
    for line in range(57):
        weights[line, (line + np.array([0, 1, 3, 13, 32, 36, 43, 52])) % 57] = 0.3
    program = nc.compile(one_layer(weights).network(), changed(core={"input_axons": 8}))
    assert len(program.placement.sites) == 57 and fewest_cores(program) == 56


def test_the_bound_by_chance_is_passed_no_more_often_than_its_risk():
    bound = CHANCE["fewest_cores_by_chance"](8, 1, 4, 5, risk=0.1)
    rng, ways, passed = np.random.default_rng(0), partitions(8), 0
    holds = (ways[:, None] == np.arange(8)[:, None]).astype(float)  # [way, core, neuron]
    for _ in range(50):
        fits = ((holds @ scattered(8, 4, rng) > 0).sum(axis=2) <= 5).all(axis=1)
        passed += ways[fits].max(axis=1).min() + 1 < bound
    assert bound > 1 and passed <= 5


def test_traffic_is_shorter_than_at_random():
    network = convolutional(nn.Conv2d(2, 4, 3), nn.Conv2d(4, 4, 3), shape=(2, 20, 20))
    program = nc.compile(network, changed(core={"neurons": 40}))
    sites, messages = program.placement.sites, traffic(program)

    def hops(sites):
        row, column = np.divmod(sites // 4, 8)
        column = np.where(row % 2, 7 - column, column)
        return (messages * (abs(row[:, None] - row) + abs(column[:, None] - column))).sum()

    assert hops(sites) < 0.5 * hops(np.random.default_rng(0).permutation(sites))


def test_a_placement_is_stored(tmp_path):
    program = nc.compile(two_layers(), changed(core={"neurons": 7}))
    program.save(tmp_path / "a.ncp")
    loaded = nc.load(tmp_path / "a.ncp")
    assert np.array_equal(loaded.placement.sites, program.placement.sites)
    assert np.array_equal(usage(loaded)[0]["total_bytes"], usage(program)[0]["total_bytes"])
