"""A network is refused only with a proof."""

import itertools
import os
import re
from dataclasses import replace

import numpy as np
import pytest
from partitions import partitions
from scipy import sparse

import neurocomp as nc
from neurocomp.network import Connection, Input, Output, Population
from neurocomp.neurons import lif
from neurocomp.placement import place, repair
from neurocomp.placement.bound import Bound
from neurocomp.placement.check import check_placement, usage
from neurocomp.placement.exact import Impossible, quiet_milp
from neurocomp.placement.kinds import group
from neurocomp.placement.mixes import plans
from neurocomp.placement.model import RESOURCES
from neurocomp.placement.needs import Needs
from neurocomp.placement.packing import pack
from neurocomp.placement.storages import allowed_storages, usual_storages
from neurocomp.program import Placement
from neurocomp.wiring import Windows, Wiring
from support import IS_THOROUGH, changed, thorough


def network_of(sizes, *links, dendrites=1, decays=(0.9,)):
    """Layer 0 is the input. A link is a source, a target and the rest of a `Connection`."""
    layers = []
    for number, size in enumerate(sizes[1:], 1):
        values = {"beta": np.resize(decays, size), "threshold": np.ones(size)}
        values = {key: value.astype(np.float32) for key, value in values.items()}
        layers.append(Population(f"layer{number}", size, lif("zero", True), values, dendrites))
    connections = tuple(
        Connection(
            f"fc{a}{b}", f"layer{a}", f"layer{b}", np.float32(w), delay=int(a >= b), **dict(*rest)
        )
        for a, b, w, *rest in links
    )
    output = Output("output", layers[-1].name, "spikes")
    return nc.Network((Input("layer0", (sizes[0],)),), tuple(layers), connections, (output,))


def full(*sizes):
    pairs = enumerate(itertools.pairwise(sizes))
    return network_of(sizes, *((k, k + 1, np.full((b, a), 0.3)) for k, (a, b) in pairs))


def chip(cores, **limits):
    return changed(core=limits, system={"chips": 1, "cores_per_chip": cores})


def tiny(kind, rng):
    def pruned(*shape):
        weights = 0.3 * (rng.random(shape) < rng.uniform(0.3, 0.9))
        weights.flat[0] = 0.3
        return weights

    def windows(size, kernel):
        return {"wiring": Wiring(Windows.over((size,), kernel))}

    if kind == "chain":
        return network_of((5, 2, 3), (0, 1, pruned(2, 5)), (1, 2, pruned(3, 2)))
    if kind == "feedback":
        links = (0, 1, np.ones((2, 2))), (1, 2, pruned(3, 2)), (2, 1, pruned(2, 3))
        return network_of((2, 2, 3), *links)
    if kind == "recurrent":
        return network_of((2, 5), (0, 1, np.ones((5, 2))), (1, 1, pruned(5, 5)), decays=(0.9, 0.8))
    if kind == "listed":
        values, wiring = Wiring.of_matrix(sparse.csr_array(pruned(5, 7)))
        return network_of((7, 5), (0, 1, values, {"wiring": wiring, "bias": np.float32(pruned(5))}))
    if kind == "plastic":
        rule = {"rule": nc.rules.stdp()}
        return network_of((3, 3, 2), (0, 1, pruned(3, 3), rule), (1, 2, pruned(2, 3)))
    if kind == "dendrites":
        return network_of((5, 4), (0, 1, pruned(4, 1, 4), windows(5, 4)), dendrites=2)
    links = (0, 1, pruned(2, 2, 2), windows(3, 2)), (1, 2, pruned(1, 4))
    return network_of((6, 4, 1), *links)


def every_placement(program):
    """By the checker: the cores of each, the most that one of them uses, and what all use."""
    names, ends = zip(*((x.name, x.size) for x in program.layers), strict=True)
    storages = itertools.product(*(allowed_storages(program, s) for s in program.synapses))
    counts, peaks, totals = [], [], []
    for storage, cores in itertools.product(storages, partitions(sum(ends))):
        by_layer = dict(zip(names, np.split(cores, np.cumsum(ends)), strict=False))
        placement = Placement(by_layer, np.arange(cores.max() + 1), storage)
        used = np.array(list(usage(program.with_placement(placement))[0].values()))
        (
            counts.append(used.shape[1]),
            peaks.append(used.max(axis=1)),
            totals.append(used.sum(axis=1)),
        )
    return map(np.array, (counts, peaks, totals))


KINDS = "chain", "feedback", "recurrent", "listed", "plastic", "dendrites", "convolution"


@pytest.mark.sampled(2)
@pytest.mark.parametrize("seed", range(3 if IS_THOROUGH else 1))
@pytest.mark.parametrize("kind", KINDS)
def test_a_network_is_placed_exactly_if_brute_force_places_it(kind, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    # 3 or 4 neurons a core, so that a sparse synapse keeps its size.
    base = "loihi2-stock" if kind == "recurrent" else "loihi2"
    roomy = changed(base, core={"neurons": 4}, neuron={"decay_groups": 2})
    program = nc.compile(tiny(kind, rng), roomy)
    counts, peaks, totals = every_placement(program)
    for trial in range(12 if IS_THOROUGH else 4):
        if trial == 2:  # the search must do as well by itself
            for module in ("placer", "search"):
                monkeypatch.setattr(f"neurocomp.placement.{module}.pack", lambda *_: None)
        limits = np.ceil(peaks[rng.integers(len(peaks))]) + rng.choice([-1, 0, 0, 0, 9, 9], 7)
        limits = np.clip(limits, [3, *[1] * 6], [4, *[999] * 6]).astype(int)
        fits = (peaks <= limits).all(axis=1)
        fewest = counts[fits].min(initial=7)
        core = {f"core.{key}": int(n) for key, n in zip(RESOURCES, limits, strict=True)}
        for cores in range(max(fewest - 1, 1), min(fewest, 6) + 1):
            system = {"system.chips": 1, "system.cores_per_chip": int(cores)}
            limited = replace(program, profile=roomy.changed(core | system), placement=None)
            if cores < fewest:
                with pytest.raises(nc.NeurocompError, match="alone needs|any storage|exact search"):
                    place(limited)
                continue
            assert len(place(limited).placement.sites) == fewest
            needs = Needs(limited)
            bound = Bound(needs, needs.any_storage)
            assert (bound.totals <= totals[fits].min(axis=0) + 1e-6).all()
            kinds = group(limited, needs.by_layer(needs.any_storage), int(cores))
            for most in (0, 9):  # by layer and by kind, no proof may be found
                with monkeypatch.context() as patch:
                    patch.setattr("neurocomp.placement.mixes._MOST_KINDS", most)
                    list(
                        itertools.islice(plans(kinds, int(cores), np.inf), 30 if IS_THOROUGH else 4)
                    )


def packed_cores(network, limits):
    program = nc.compile(network, changed(core=limits))
    return min(pack(program, storage).max() + 1 for storage in usual_storages(program))


def planted_clusters(cores, rng):
    """Each core's 6 neurons hear 12 of the sources, which other cores hear too."""
    weights = np.zeros((cores, 6, 6 * cores))
    for neurons in weights:
        heard = rng.choice(6 * cores, 12, replace=False)
        for row in neurons:
            row[rng.choice(heard, 5, replace=False)] = 0.3
    return rng.permutation(weights.reshape(6 * cores, -1)), {"neurons": 6, "input_axons": 12}


def planted_memory(cores, rng):
    """Each core's 4 neurons have 40 synapses of 10 bits, which fill it to the last byte."""
    cuts = np.sort([rng.choice(np.arange(1, 40), 3, replace=False) for _ in range(cores)])
    synapses = rng.permutation(np.diff(cuts, prepend=0, append=40).ravel())
    return 0.3 * (np.arange(100) < synapses[:, None]), {"neurons": 4, "synapse_bytes": 50}


@pytest.mark.parametrize("cores", [3, pytest.param(12, marks=thorough)])
@pytest.mark.parametrize("plant", [planted_clusters, planted_memory])
def test_moves_find_a_planted_placement(plant, cores, monkeypatch):
    monkeypatch.setattr("neurocomp.placement.attempts.solve", lambda *_: None)
    for name in ("_anneal", "_propose", "_apply", "_reweigh") * (
        cores == 3
    ):  # compiling takes longer
        monkeypatch.setattr(repair, name, getattr(repair, name).py_func)
    weights, limits = plant(cores, np.random.default_rng(0))
    network = network_of(weights.shape[::-1], (0, 1, weights))
    assert packed_cores(network, limits) > cores
    assert len(nc.compile(network, chip(cores, **limits)).placement.sites) == cores


def test_layers_of_real_size_are_mixed_on_cores_that_they_fill_exactly(monkeypatch):
    """Each of 6 cores takes 1,000 neurons with 10 weights, and 10 with 6,000."""
    monkeypatch.setattr("neurocomp.placement.repair.repair", lambda *_: None)
    network, limits = full(10, 6000, 60), {"neurons": 1010, "synapse_bytes": 70_000}
    assert packed_cores(network, limits) > 6
    assert len(nc.compile(network, chip(6, **limits)).placement.sites) == 6


def test_many_cores_are_filled_by_a_plan(monkeypatch):
    """Each of 40 cores takes 20 neurons with 120 weights, and one with 800."""
    monkeypatch.setattr("neurocomp.placement.repair.repair", lambda *_: None)
    monkeypatch.setattr("neurocomp.placement.attempts._MODEL_SIZE", 0)
    network, limits = full(120, 800, 40), {"neurons": 21, "synapse_bytes": 3200}
    assert packed_cores(network, limits) > 40
    assert len(nc.compile(network, chip(40, **limits)).placement.sites) == 40


def test_one_layer_may_be_sparse_and_another_dense():
    """The first is short of axons unless it is sparse, and the second of memory if it is."""
    first, second = np.full((2, 4, 20), 0.3)
    first[:2, :6] = first[2:, 14:] = second[0, 0] = 0
    network = network_of((20, 4, 30), (0, 1, first), (1, 2, np.resize(second[:, :4], (30, 4))))
    program = nc.compile(network, chip(3, input_axons=14, synapse_bytes=120))
    assert program.placement.storage == ("sparse", "dense")


def test_neurons_that_are_alike_are_one_kind():
    program = nc.compile(full(10, 3000, 60), changed(core={"output_axons": 3000}))
    needs = Needs(program)
    assert group(program, needs.by_layer(needs.cheapest), 9).counts.tolist() == [3000, 60]


def refusal(network, profile):
    with pytest.raises(nc.NeurocompError) as caught:
        nc.compile(network, profile)
    return str(caught.value)


def test_mixes_rule_out_what_the_totals_allow():
    """No core has the axons for both layers, so they take 200 / 3 and 100 / 3, each rounded up."""
    limits = {"synapse_bytes": 700, "input_axons": 299}
    program = nc.compile(full(200, 200, 100), chip(101, **limits))
    needs = Needs(program)
    kinds = group(program, needs.by_layer(needs.cheapest), 101)
    assert Bound(needs, needs.cheapest).cores[0] == 86
    list(plans(kinds, 101, np.inf))
    with pytest.raises(Impossible):
        list(plans(kinds, 100, np.inf))


def test_a_refusal_names_its_proof():
    assert "has 20 (system.chips). In any storage, it takes 120 neurons" in refusal(
        full(50, 90, 30), chip(20, neurons=5)
    )
    assert "has 44 (system.chips). In any storage, a core holds at most 2 of the 90" in (
        refusal(full(50, 90), chip(44, synapse_bytes=149))
    )
    assert "needs 3 cores; the system has 2 (system.chips). An exact search" in refusal(
        full(5, 5, 5, 5), chip(2, input_axons=9)
    )


def test_a_neuron_that_fits_in_no_storage_is_named_with_each():
    network = network_of((20, 2), (0, 1, 0.3 * (np.arange(40).reshape(2, 20) % 5 > 0)))
    assert "needs 20 input axons, and 16 or more in any other storage; a core has 15" in refusal(
        network, chip(9, input_axons=15)
    )
    assert re.search(
        "with fc01 dense, layer1: neuron 0 alone needs 20 input axons.*\n"
        "  with fc01 sparse, layer1: neuron 0 alone needs 42 synapse bytes",
        refusal(network, chip(9, input_axons=16, synapse_bytes=30)),
    )


def test_a_search_that_is_cut_short_leaves_the_question_open(monkeypatch):
    network, profile = full(5, 5, 5, 5), chip(2, input_axons=9)
    monkeypatch.setenv("NEUROCOMP_PLACEMENT_SECONDS", "0")
    message = refusal(network, profile)
    assert "open question: it needs between 2 and 3 cores, and the system has 2" in message
    assert "NEUROCOMP_PLACEMENT_SECONDS" in message and "Give the system 3 cores" in message
    monkeypatch.setenv("NEUROCOMP_PLACEMENT_SECONDS", "a while")
    assert "must be a number of seconds, not 'a while'" in refusal(network, profile)
    monkeypatch.delenv("NEUROCOMP_PLACEMENT_SECONDS")
    monkeypatch.setattr("neurocomp.placement.kinds._MOST_ENTRIES", 0)
    assert re.search("open question.*\n  It is too large to search", refusal(network, profile))


def test_the_checker_refuses_a_storage_that_is_not_allowed():
    program = nc.compile(full(3, 3))
    with pytest.raises(nc.NeurocompError, match="cannot have shared storage"):
        check_placement(program.with_placement(replace(program.placement, storage=("shared",))))


def test_the_solver_cannot_write_to_standard_output(monkeypatch, capfd):
    monkeypatch.setattr("neurocomp.placement.exact.milp", lambda _: os.write(1, b"noise"))
    quiet_milp(np.zeros(1))
    os.write(1, b"{}")
    assert capfd.readouterr() == ("{}", "noise")
