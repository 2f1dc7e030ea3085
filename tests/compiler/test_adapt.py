"""`nc.adapt`: what the model gives in torch is what its program gives."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import snntorch as snn
import torch
from torch import nn

import neurocomp as nc
from oracle import calls, random_input, run_in_snntorch
from support import Chain, random_spikes
from zoo import build

FOUR_BITS = Path(__file__).parents[2] / "examples" / "four_bits.toml"
MODELS = [
    "plain_leaky-subtract-True",
    "synaptic-zero-False",
    "rsynaptic-subtract",
    "alpha-subtract",
    "leaky_parallel-full",
    "convolutional_recurrence-RLeaky",
    "pool_after_the_neuron-max",
    "batch_norm_and_max_pool-after",
    "residual_sum_and_scaling",
    "delay_line-3",
    "tutorial_fully_connected",
]


def assert_adapted_equals_program(name, profile):
    case = build(name)
    x = random_input(case)
    example = calls(case, x)[0] + (case.model.lif.reset_mem() if case.style == "state" else ())
    example = example if len(example) > 1 else example[0]
    adapted = nc.adapt(case.model, profile, example, (0, 1) if case.real_input else None)
    program = nc.compile(nc.from_snntorch(adapted, example), profile)
    outputs = run_in_snntorch(replace(case, model=adapted), x)[0]
    for ours, theirs in zip(nc.run(program, x).outputs.values(), outputs, strict=True):
        assert np.allclose(ours, theirs, rtol=1e-6, atol=0)


@pytest.mark.parametrize("name", MODELS)
def test_an_adapted_model_equals_its_program(name):
    assert_adapted_equals_program(name, FOUR_BITS)


def test_so_does_a_neuron_that_the_chip_only_approximates():
    assert_adapted_equals_program("plain_leaky-subtract-False", "loihi1")


@pytest.mark.parametrize("profile", [FOUR_BITS, "loihi1"], ids=["four_bits", "loihi1"])
def test_training_lowers_the_programs_loss_and_leaves_the_model(profile, tmp_path):
    model = Chain([20, 30, 4], [snn.Leaky(0.8, learn_beta=True), snn.Leaky(0.8)])
    before = {key: value.clone() for key, value in model.state_dict().items()}
    rates = np.random.default_rng(0).random((4, 20)) ** 3
    labels = torch.arange(64) % 4
    x = torch.tensor(random_spikes(0, 15, 64, 20, rates[labels]))
    adapted = nc.adapt(model, profile, x)
    optimiser, losses = torch.optim.Adam(adapted.parameters(), 0.02), []
    for _ in range(30):
        optimiser.zero_grad()
        losses.append(nn.functional.cross_entropy(adapted(x)[0].sum(0), labels))
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < losses[0] / 4
    assert all(torch.equal(model.state_dict()[key], before[key]) for key in before)

    nc.from_snntorch(adapted, x).write_nir(tmp_path / "adapted.nir")
    program = nc.compile(nc.read_nir(tmp_path / "adapted.nir"), profile, calibration=x)
    assert np.array_equal(nc.run(program, x).output, adapted(x)[0].detach())
    model.load_state_dict(adapted.state_dict())  # the same keys, for users' checkpoints


class Readout(nn.Module):
    """Returns a weighted sum, [steps, samples, 3], as `arrange` lays it out."""

    def __init__(self, arrange, time_axis=0):
        super().__init__()
        self.fc1, self.lif, self.fc2 = nn.Linear(4, 5), snn.Leaky(0.8, 0.2), nn.Linear(5, 3)
        self.arrange, self.time_axis = arrange, time_axis

    def forward(self, x):
        membrane, sums = self.lif.reset_mem(), []
        for step in x.unbind(self.time_axis):
            spikes, membrane = self.lif(self.fc1(step), membrane)
            sums.append(self.fc2(spikes))
        return self.arrange(torch.stack(sums))


@pytest.mark.parametrize(
    ("arrange", "time_axis"),
    [
        (lambda y: y, 1),
        (lambda y: y.transpose(0, 1), 0),
        (lambda y: y.permute(1, 2, 0), 0),
        (lambda y: y.flatten(0, 1), 0),
        (lambda y: y.squeeze(), 0),
    ],
)
def test_a_returned_sum_keeps_its_axes_when_they_are_equally_long(arrange, time_axis):
    example = torch.zeros(7, 2, 4).movedim(0, time_axis)
    adapted = nc.adapt(Readout(arrange, time_axis), FOUR_BITS, example)
    program = nc.compile(nc.from_snntorch(adapted, example), FOUR_BITS)
    for samples in (3, 1):
        x = torch.tensor(random_spikes(0, 3, samples, 4, 0.5))
        wanted = arrange(torch.tensor(nc.run(program, x).output))
        assert torch.equal(adapted(x.movedim(0, time_axis)), wanted)


def test_a_returned_sum_that_is_out_of_order_is_refused():
    with pytest.raises(nc.NeurocompError, match="every step and sample in order"):
        nc.adapt(Readout(lambda y: y.flip(0)), FOUR_BITS, torch.zeros(7, 2, 4))


def test_state_carries_over_an_update_and_ends_at_a_reset():
    model = nn.Sequential(
        nn.Linear(1, 1, bias=False), snn.Leaky(1.0, 100.0, init_hidden=True, output=True)
    )
    nn.init.ones_(model[0].weight)
    adapted, x = nc.adapt(model, "loihi2", torch.ones(2, 1)), torch.ones(1, 1)

    def membrane():
        return pytest.approx(adapted(x)[1].item(), rel=0.02)

    assert (membrane(), membrane()) == (1, 2)
    adapted[0].weight.data *= 0.5
    assert membrane() == 2.5
    adapted[1].mem = adapted[1].mem.detach().clone()
    assert membrane() == 3
    adapted[1].mem.detach().zero_()
    assert membrane() == 0.5


def test_the_grid_stays_until_the_weights_outgrow_it():
    model, x = Chain([20, 30], [snn.Leaky(0.8)]), torch.zeros(5, 2, 20)
    adapted = nc.adapt(model, FOUR_BITS, x)

    def unit_after_scaling_by(factor):
        adapted.fc1.weight.data *= factor
        return nc.compile(nc.from_snntorch(adapted, x), FOUR_BITS).layers[0].unit

    first = unit_after_scaling_by(1)
    assert np.array_equal(unit_after_scaling_by(1.05), first)
    assert not np.allclose(unit_after_scaling_by(3), first)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("feedback_by_hand-two_layers", "cannot follow feedback"),
        ("several_inputs", "Define forward"),
    ],
)
def test_what_cannot_be_followed_is_refused(name, reason):
    with pytest.raises(nc.NeurocompError, match=reason):
        assert_adapted_equals_program(name, "loihi2")
