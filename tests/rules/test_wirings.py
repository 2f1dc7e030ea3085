"""Rules on every kind of connection, against the equation written out, Lava and torch."""

import numpy as np
import pytest
import snntorch as snn
import torch
from scipy import sparse
from torch import nn

import neurocomp as nc
from identity import assert_identical
from neurocomp.expr import clip
from support import IS_THOROUGH, changed, needs_lava, random_spikes, thorough


@nc.rules.define
def everything(s, noise=0.0, gain=1.0, bounds=(-0.2, 0.5)):
    """Most of the language at once."""
    x, y = s.trace(s.pre, 8), s.trace(s.post, 5, nearest=True)
    tag = s.trace(s.post * x - s.pre * s.before(y), 12)
    rate = s.average(s.post, 40, slow=True, start=0.1)
    gated = 0.01 * s.every(3) * x * clip(s.voltage, 0, 1) * s.factor("error", per_neuron=True)
    change = 0.003 * s.factor("reward") * tag - 0.02 * rate * s.w * s.pre + gated
    return gain * change + noise * s.normal()


RULES = {
    "stdp": nc.rules.stdp(0.004, 0.005, 8, 8, (0, 0.5)),
    "trace": nc.rules.trace_rule(0.01, bounds=(0, 0.5)),
    "everything": everything(gain=3.0),
}
KINDS = ["dense", "delayed", "sparse", "recurrent", "convolution"]


def circuit_of(kind, rule, is_driven=False):
    """If driven, another input alone decides when the cells fire."""
    rng, circuit = np.random.default_rng(0), nc.Circuit()
    x, cells = (
        circuit.input("x", (2, 5, 5)),
        circuit.population(
            "cells", (4, 3, 3), nc.neurons.leaky(0.8 * (not is_driven)), -20 * is_driven
        ),
    )
    if is_driven:
        circuit.connect(circuit.input("drive", 36), cells, 40 * np.eye(36))
    weights = rng.uniform(0, 0.2, (36, 50))
    if kind == "recurrent":
        circuit.connect(x, cells, weights / 3)
        circuit.connect(cells, cells, weights[:, :36] / 4, name="w", rule=rule, delay=1)
    elif kind == "convolution":
        kernel = rng.uniform(0, 0.5, (4, 1, 3, 3))
        circuit.connect(x, cells, kernel, name="w", rule=rule, stride=2, padding=1, groups=2)
    else:
        weights = (
            sparse.csr_array(2 * weights * (rng.random(weights.shape) < 0.3))
            if kind == "sparse"
            else weights / 2
        )
        circuit.connect(x, cells, weights, name="w", rule=rule, delay=3 * (kind == "delayed"))
    return circuit.build()


def inputs_of(network, steps=80, samples=2):
    rng, x = np.random.default_rng(1), {}
    for source in network.inputs:
        shape = steps, samples, source.size
        x[source.name] = (
            rng.uniform(-1, 1, shape)
            if source.name in network.teaching_inputs
            else rng.random(shape) < 0.15
        )
    return x


@pytest.mark.parametrize("kind", KINDS)
def test_each_synapse_follows_the_equation(kind):
    network = circuit_of(kind, RULES["stdp"])
    x, c = inputs_of(network, samples=1), network.connections[-1]
    result = nc.run(network, x, learn=True)
    post = result.output.reshape(80, 36)
    pre = np.pad(post if kind == "recurrent" else x["x"][:, 0], [(c.delay, 0), (0, 0)])
    w, r, o = c.weights.astype(float), 0, np.zeros(36)
    for t in range(80):
        r, o = r * np.exp(-1 / 8) + pre[t], o * np.exp(-1 / 8)
        change, o = 0.004 * np.outer(post[t], r) - 0.005 * np.outer(o, pre[t]), o + post[t]
        if kind == "sparse":
            change = change[np.repeat(np.arange(36), np.diff(c.wiring.starts)), c.wiring.sources]
        elif kind == "convolution":  # a shared weight gets the sum, as from torch's gradient
            kernel, basis = (
                torch.tensor(w, requires_grad=True),
                torch.eye(50).double().reshape(50, 2, 5, 5),
            )
            matrix = torch.conv2d(basis, kernel, stride=2, padding=1, groups=2).flatten(1).T
            change = torch.autograd.grad((matrix * torch.tensor(change)).sum(), kernel)[0].numpy()
        w = np.clip(w + change, 0, 0.5)
    assert post.sum() > 100 and np.allclose(result.weights["w"], w, atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rule", RULES if IS_THOROUGH else ["everything"])
@pytest.mark.sampled(3)
def test_wide_words_learn_what_float_does(kind, rule):
    network = circuit_of(kind, RULES[rule], is_driven=True)
    x = inputs_of(network, 40, 1)
    program = nc.compile(network, "wide", x)
    start = network.with_weights({"w": program.weights("w")})
    exact = nc.run(start, x, learn=True).weights["w"] - program.weights("w")
    runs = [nc.run(program, x, learn=True, seed=seed).weights["w"] for seed in range(100)]
    error = np.mean(runs, axis=0) - program.weights("w") - exact
    assert np.linalg.norm(error) < 0.1 * np.linalg.norm(exact)


@nc.rules.define
def tagged(s, bounds=(0.0, 0.5)):
    tag = s.state("synapse")
    drive = s.factor("drive") * (1 - s.post) * (1 - s.pre)
    return 0.002 * s.factor("reward") * s.update(tag, (0.9 - 0.5 * s.pre * s.post) * tag + drive)


def tagged_layer(form):
    weights, circuit = np.random.default_rng(0).uniform(0.01, 0.05, (20, 50)), nc.Circuit()
    ends = circuit.input("x", 50), circuit.population("cells", 20, nc.neurons.leaky())
    circuit.connect(*ends, form(weights), name="w", rule=tagged())
    x = inputs_of(network := circuit.build(), samples=1)
    x["reward"][::2] = 0
    return network, x, weights


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_tags_move_with_and_without_spikes(form):
    """Synapses with no spike have a loop of their own, unless many cells fire at once."""
    network, x, w = tagged_layer(form)
    result, tag = nc.run(network, x, learn=True), 0
    for t, post in enumerate(result.output[:, 0]):
        pre = x["x"][t, 0]
        tag = (0.9 - 0.5 * np.outer(post, pre)) * tag + x["drive"][t] * np.outer(1 - post, ~pre)
        w = np.clip(w + 0.002 * x["reward"][t] * tag, 0, 0.5)
    assert {0, 1, 2, 5} <= set(result.output.sum(axis=(1, 2)))
    assert np.allclose(result.weights["w"].ravel(), w.ravel(), atol=1e-6)


@pytest.mark.filterwarnings("ignore::neurocomp.NeurocompWarning")
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_tag_overflows_only_where_it_is_driven(form):
    network, x, _ = tagged_layer(form)
    program = nc.compile(network, calibration=x | {"drive": x["drive"] / 1000})
    result = nc.run(program, x | {"drive": np.ones_like(x["drive"])}, learn=True)
    silent = (1 - result.output).sum(axis=(1, 2)) * (~x["x"]).sum(axis=(1, 2))
    assert result.overflows["w"] == silent.sum()


@needs_lava
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("random", ["shared", "independent"])
@pytest.mark.sampled(5)
def test_lava_learns_the_same(kind, random):
    network = circuit_of(kind, everything(noise=0.002) if random == "shared" else RULES["stdp"])
    bits = {"weight_bits": 8 if kind == "sparse" else 6}
    chip, x = changed(learning={"random": random, "max_terms": 0}, synapse=bits), inputs_of(network)
    assert_identical(nc.compile(network, chip, x), x, learn=True, seed=5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.sampled(3)
def test_a_runner_in_steps_and_through_checkpoints_is_one_run(kind, tmp_path):
    network = circuit_of(kind, everything(noise=0.002))
    x = inputs_of(network, 30, 1)
    for model in (network, nc.compile(network, calibration=inputs_of(network, 300))):
        runner, outputs = nc.Runner(model, learn=True, seed=2), []
        for t in range(30):
            outputs.append(runner.step({name: values[t] for name, values in x.items()}))
            if t % 7 == 0:
                runner.save(tmp_path / "c")
                runner = nc.Runner.load(tmp_path / "c")
        whole = nc.run(model, x, learn=True, seed=2)
        assert np.array_equal(outputs[runner.latency :], whole.output[: 30 - runner.latency])
        assert np.array_equal(
            runner.weights["w"], nc.Runner(model, learn=True, seed=2).run(x).weights["w"]
        )


def test_independent_rounding_is_independent():
    circuit = nc.Circuit()
    cells = circuit.population("cells", 30, nc.neurons.leaky(), bias=2.0)
    circuit.connect(
        circuit.input("x", 30), cells, np.zeros((30, 30)), name="w", rule=nc.rules.hebb(0.001)
    )
    spreads = {}
    for random in ("shared", "independent"):
        program = nc.compile(circuit.build(), changed(learning={"random": random}))
        weights = nc.run(program, np.ones((400, 1, 30)), learn=True).weights["w"]
        assert weights.mean() == pytest.approx(0.4, abs=0.1 if random == "shared" else 0.005)
        spreads[random] = weights.std()
    assert spreads["shared"] < 1e-6 and 0.025 < spreads["independent"] < 0.045


class Deep(nn.Module):
    """A convolution, a recurrent layer and a dense one, all of which learn."""

    def __init__(self, rule):
        super().__init__()
        self.conv, self.fc, self.out = nn.Conv2d(2, 3, 3), nn.Linear(27, 8), nn.Linear(8, 8)
        self.lif1, self.lif3 = (
            snn.Leaky(0.8, init_hidden=True),
            snn.Leaky(0.7, 0.6, init_hidden=True),
        )
        self.lif2 = snn.RLeaky(0.8, linear_features=8, init_hidden=True)
        for layer in (self.conv, self.fc, self.lif2.recurrent, self.out):
            nn.init.uniform_(layer.weight, 0, 0.2)
        nc.attach(self.conv, nc.rules.stdp(0.001, 0.0012, 8, 8, (0, 0.5)))
        nc.attach(self.fc, rule, factors={"error": self.lif3} if rule.factors else None)
        nc.attach(
            self.lif2.recurrent, nc.rules.multiplicative_stdp(0.005, 0.02, mu=0.5, bounds=(0, 0.2))
        )
        nc.attach(self.out, nc.rules.bcm(0.01, 0.5, 20, tau=5, bounds=(0, 0.5)))

    def forward(self, x):
        return self.lif3(self.out(self.lif2(self.fc(self.lif1(self.conv(x)).flatten(1)))))


@pytest.mark.parametrize("rule", RULES)
def test_attached_rules_run_in_a_torch_loop(rule, tmp_path):
    model, example = Deep(RULES[rule]), torch.zeros(1, 2, 5, 5)
    nc.from_snntorch(model, example).write_nir(tmp_path / "net.nir")
    network = nc.read_nir(tmp_path / "net.nir")
    x = inputs_of(network, 50)
    result, spikes = nc.run(network, x, learn=True), []
    with nc.Learner(model, example) as learner:
        for sample in range(2):
            learner.reset()
            for neuron in (model.lif1, model.lif2, model.lif3):
                neuron.reset_mem()
            for t in range(50):
                spikes.append(
                    model(torch.tensor(x["input"][t, sample]).float().reshape(1, 2, 5, 5))
                )
                if "reward" in x:
                    learner.step(reward=x["reward"][t, sample])
    model(example + 1)
    assert result.output.any()
    assert np.array_equal(torch.cat(spikes).detach(), result.output.swapaxes(0, 1).reshape(100, 8))
    for c in network.connections:
        assert np.abs(result.weights[c.name] - c.weights).max() > 0.005
        assert np.allclose(
            model.get_submodule(c.name).weight.detach(), result.weights[c.name], atol=1e-5
        )


@needs_lava
@thorough
def test_several_plastic_layers_on_the_chip_and_back_in_the_model(tmp_path):
    model = Deep(everything())
    network = nc.from_snntorch(model, torch.zeros(1, 2, 5, 5))
    x = inputs_of(network)
    program = nc.compile(network, calibration=inputs_of(network, 400))
    assert "fc: changes act 1 steps late" in str(list(map(str, program.approximations)))
    assert_identical(program, x, learn=True)
    result = nc.run(program, x, learn=True)
    nc.copy_weights(result.model, model)
    result.model.network.write_nir(tmp_path / "net.nir")
    for c in nc.read_nir(tmp_path / "net.nir").connections:
        assert np.array_equal(c.weights, result.weights[c.name])
        assert np.array_equal(model.get_submodule(c.name).weight.detach(), c.weights)
    assert nc.run(result.model, x["input"]).output.shape == (80, 2, 8)  # without the reward


def test_a_torch_loop_that_forgets_its_factors_is_told():
    model, x = Deep(everything()), torch.tensor(random_spikes(0, 1, 1, 50)).reshape(1, 2, 5, 5)
    with nc.Learner(model, x) as learner:
        model(x)
        with pytest.raises(nc.NeurocompError, match="Did you mean 'reward'"):
            learner.step(rewards=1)
        with pytest.raises(nc.NeurocompError, match=r"Call learner.step\(reward=...\)"):
            model(x)


def test_a_refused_learner_leaves_no_hook_on_the_model():
    class Shared(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc, self.lif = nn.Linear(3, 3), snn.Leaky(0.9)
            self.last = snn.Leaky(0.9, init_hidden=True)

        def forward(self, x, first, second):
            spikes, first = self.lif(self.fc(x), first)
            spikes, second = self.lif(spikes, second)
            return self.last(spikes), first, second

    nc.attach((model := Shared()).fc, RULES["stdp"])
    with pytest.raises(nc.NeurocompError, match="serves several layers"):
        nc.Learner(model, tuple(torch.zeros(2, 3) for _ in range(3)))
    assert not model.fc._forward_hooks
