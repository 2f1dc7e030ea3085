import numpy as np
import pytest
import snntorch as snn

import neurocomp as nc
from support import Chain, changed, random_spikes


def test_operations_are_counted_from_the_spikes_of_a_run():
    model = Chain([20, 12, 5], [snn.Leaky(0.9, 0.3, reset_mechanism="zero") for _ in "12"], False)
    chip = changed("loihi1", core={"neurons": 5}, system={"cores_per_tile": 1, "chips": 1})
    program, x = nc.compile(model.network(), chip), random_spikes(0, 50, 4, 20)
    spikes = {
        k: v.sum((0, 1)) / 4 for k, v in nc.run(program, x, record=["lif1", "lif2"]).spikes.items()
    }
    cost, inputs = nc.estimate(program, x), x.sum() / 4
    first, second = cost.counts["lif1"], cost.counts["lif2"]
    assert spikes["lif1"].sum() > 10 and cost.steps == 52
    assert first["synaptic operations"] == pytest.approx(12 * inputs)
    assert second["synaptic operations"] == pytest.approx(5 * spikes["lif1"].sum())
    assert (first["neuron updates"], second["neuron updates"]) == (12 * 52, 5 * 52)
    assert second["spikes"] == pytest.approx(spikes["lif2"].sum())

    # Four cores in a row, the host at the first, and one core for the whole second layer.
    hidden, (last,) = program.placement.cores["lif1"], set(program.placement.cores["lif2"])
    sites = program.placement.sites
    hops = inputs * sites[np.unique(hidden)].sum() + spikes["lif1"] @ abs(
        sites[hidden] - sites[last]
    )
    assert first["hops"] == pytest.approx(hops)
    assert first["messages"] == pytest.approx(3 * inputs + spikes["lif1"].sum())

    prices = dict(zip(first, [35.5, 72.8, 69.3, 111.0, 3.6, 120.0], strict=True))
    picojoules = sum(prices[kind] * (first[kind] + second[kind]) for kind in prices)
    assert cost.dynamic_energy == pytest.approx(picojoules * 1e-12)
    assert cost.dynamic_energy == pytest.approx(sum(cost.energy_by_layer.values()))
    assert cost.time_per_step >= max(cost.time_by_core.max(), 600e-9)
    assert "not a measurement" in repr(cost)


def test_plasticity_updates_are_counted_when_learning(program, spikes):
    assert not nc.estimate(program, spikes).counts["lif1"]["plasticity updates"]
    post = nc.run(program, spikes, learn=True).output.sum()
    counted = nc.estimate(program, spikes, learn=True).counts["lif1"]["plasticity updates"]
    assert counted == pytest.approx((6 * spikes.sum() + 20 * post) / spikes.shape[1])


def test_a_profile_without_costs_says_so(network, spikes):
    with pytest.raises(nc.NeurocompError, match=r"wide, has no \[cost\]"):
        nc.estimate(nc.compile(network, "wide"), spikes)
