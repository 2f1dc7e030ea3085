"""docs/support.md against what the code does."""

import tempfile
from pathlib import Path

import nir
import numpy as np
import pytest
import snntorch as snn
import torch
from scipy import sparse
from snntorch.functional.stdp_learner import STDPLearner
from torch import nn

import neurocomp as nc
from neurocomp.profile import built_in_profiles
from oracle import imported
from zoo import Net, build, conv, fc

R = nc.rules
LINES = (Path(__file__).parents[1] / "docs" / "support.md").read_text("utf-8").splitlines()
HEADER, _, *ROWS = (line.strip("| ").split(" | ") for line in LINES if line.startswith("|"))


def zero(**options):
    return snn.Leaky(**{"beta": 0.8, "reset_mechanism": "zero", "init_hidden": True} | options)


def flat(*layers):
    return nc.from_snntorch(nn.Sequential(fc(4, 4), *layers), torch.zeros(3, 4))


def image(*layers):
    return nc.from_snntorch(nn.Sequential(conv(1, 2, 3), *layers), torch.zeros(3, 1, 6, 6))


def by_hand(forward):
    layers = {"fc1": fc(4, 4), "fc2": fc(4, 4), "lif1": zero(), "lif2": zero()}
    return nc.from_snntorch(Net(forward, last=torch.zeros(3, 4), **layers), torch.zeros(3, 4))


def feeding_back(m, x):
    m.last = m.lif2(m.fc2(m.lif1(m.fc1(x) + m.last)))
    return m.last


def ruled(*rules, cell=None, delay=0, form=np.asarray):
    networks = []
    for rule in rules:
        circuit, weights = nc.Circuit(), np.full((2, 2), np.mean(rule.bounds) if rule else 1)
        cells = circuit.population("cells", 2, cell or nc.neurons.leaky())
        circuit.connect(circuit.input("x", 2), cells, form(weights), rule=rule, delay=delay)
        networks.append(circuit.build())
    return networks


def zoo(*names):
    return [imported(build(name)) for name in names]


def graph(*nodes, extra=()):
    made = nir.NIRGraph.from_list(nir.Linear(np.eye(2)), *nodes)
    made.edges += extra
    with tempfile.TemporaryDirectory() as folder:
        nir.write(f"{folder}/a.nir", made)
        return nc.read_nir(f"{folder}/a.nir", 1, "zero")


def node(kind, **values):
    keys = {"I": "r", "LI": "r tau v_leak", "CubaLI": "r tau_mem tau_syn v_leak"}[kind.rstrip("F")]
    keys = keys.split() + ["v_threshold"] * kind.endswith("F")
    values = {key: 2.0 * (key != "v_leak") for key in keys} | values
    return getattr(nir, kind)(**{key: np.full(2, value) for key, value in values.items()})


def plastic(layer, rule, shape):
    model = nn.Sequential(layer, zero())
    layer.weight.data.uniform_(0, 1)
    if rule:
        nc.attach(layer, rule)
    else:
        nc.attach(layer, STDPLearner(*model, 10, 10), learning_rate=0.01)
    return nc.from_snntorch(model, torch.zeros(shape))


def two_inputs():
    model = Net(None, fc1=fc(4, 4), lif1=zero(), lif2=zero())
    model.forward = lambda a, b: (model.lif1(model.fc1(a) + b), model.lif2(b))
    return nc.from_snntorch(model, (torch.zeros(3, 4), torch.zeros(3, 4)))


# For each row, by its first words, functions that give a network or several.
EXAMPLES = {
    "`Leaky`, zero": [lambda: zoo("plain_leaky-zero-True", "plain_leaky-zero-False")],
    "`Leaky`, subtractive": [
        lambda: zoo("plain_leaky-subtract-True", "plain_leaky-subtract-False")
    ],
    "`Leaky`, no reset": [lambda: zoo("plain_leaky-none-True")],
    "`Synaptic` or": [lambda: zoo("synaptic-zero-False", "rleaky-zero-False")],
    "`RLeaky` or": [
        lambda: zoo(
            "rleaky-subtract-True", "rleaky-none-True", "lapicque-subtract", "lapicque-none"
        )
    ],
    "`Synaptic`, ": [
        lambda: zoo("synaptic-zero-True", "rleaky-zero-True", "rsynaptic-subtract", "lapicque-zero")
    ],
    "`StateLeaky`": [lambda: zoo("state_leaky")],
    "`Alpha`": [lambda: zoo("alpha-zero", "leaky_parallel-one", "delta_leaky")],
    "`beta` at": [lambda: flat(zero(beta=1.2))],
    "Threshold per": [
        lambda: flat(zero(threshold=1 + torch.rand(4))),
        lambda: image(zero(threshold=1 + torch.rand(2, 1, 1))),
    ],
    "Decay per": [lambda: flat(zero(beta=torch.rand(4)))],
    "Threshold at": [lambda: flat(zero(threshold=0.0))],
    "`inhibition`": [lambda: flat(zero(inhibition=True))],
    "`graded_spikes_factor`": [lambda: flat(zero(graded_spikes_factor=2.0), fc(4, 4), zero())],
    "Membrane as": [lambda: flat(zero(threshold=1e4, output=True))],
    "Membrane into": [lambda: flat(zero(output=True), Net(lambda m, pair: pair[1]), zero())],
    "Weighted sum": [lambda: flat(zero(), fc(4, 2))],
    "Linear, conv": [lambda: image(zero(), nn.ConvTranspose2d(2, 1, 2), zero())],
    "Average pooling": [lambda: image(nn.BatchNorm2d(2), nn.AvgPool2d(2), nn.Dropout(), zero())],
    "Max pooling of spikes": [lambda: image(zero(), nn.MaxPool2d(2))],
    "Max pooling of currents": [lambda: image(nn.MaxPool2d(2), zero())],
    "Reshaping": [
        lambda: by_hand(lambda m, x: m.lif1(torch.cat([m.fc1(x) + x, 2 * x[:, 1:]], 1)[:, None]))
    ],
    "Several": [two_inputs],
    "Real-valued": [lambda: flat(zero())],
    "Delays": [lambda: graph(nir.Delay(np.array([1.0, 5])), node("LIF"), extra=[("lif", "lif")])],
    "Feedback across": [lambda: by_hand(feeding_back)],
    "`nc.rules.stdp`": [
        lambda: [plastic(nn.Linear(4, 4), rule, (3, 4)) for rule in (nc.rules.stdp(), None)]
    ],
    "NIR `IF`": [
        lambda: [
            graph(n) for n in (*map(node, ("IF", "LIF", "CubaLIF")), nir.Threshold(np.ones(2)))
        ]
    ],
    "NIR `I`,": [lambda: [graph(node(kind)) for kind in ("I", "LI", "CubaLI")]],
    "NIR `v_reset`": [
        lambda: [graph(node("LIF", v_reset=0.5)), graph(node("CubaLIF", v_leak=0.5))]
    ],
    "Other activations": [
        lambda k=kind: flat(k, zero()) for kind in (nn.Sigmoid(), nn.ReLU(), nn.Softmax(1))
    ],
    "LSTM": [
        lambda: flat(nn.LSTMCell(4, 4)),
        lambda: flat(snn.SLSTM(4, 4, init_hidden=True)),
        lambda: by_hand(lambda m, x: m.lif1((m.fc1(x) > 1).float())),
    ],
    "Control flow": [lambda: by_hand(lambda m, x: m.lif1(x if x.max() > 1 else -x))],
    "`state_quant`": [lambda: flat(zero(state_quant=torch.round))],
    "`STDPLearner` on a conv": [lambda: plastic(conv(1, 1, 1), None, (3, 1, 2, 2))],
    "Multiplicative": [lambda: ruled(R.multiplicative_stdp(), R.inhibitory(), R.triplet())],
    "Nearest-spike": [lambda: ruled(R.stdp(nearest=True), R.hebb(0.02, tau=10))],
    "Other rules": [
        lambda: ruled(R.power_law_stdp(), R.calcium(), R.reward_modulated(), R.bcm(tau=5)),
        lambda: ruled(R.delta(), R.homeostasis(), R.triplet(nearest=True)),
    ],
    "A rule on a conv": [
        lambda: [plastic(conv(1, 1, 1), R.stdp(), (3, 1, 2, 2)), *ruled(R.stdp(), delay=2)],
        lambda: ruled(R.stdp(), form=sparse.csr_array),
    ],
    "Neurons from": [lambda: ruled(None, cell=nc.neurons.adaptive())],
}


def outcomes(example, profile, options):
    try:
        networks = example()
    except nc.NeurocompError:
        yield "refused"
        return
    for network in networks if isinstance(networks, list) else [networks]:
        try:
            yield "stock" if nc.compile(network, profile, **options).stock else "microcode"
        except nc.NeurocompError:
            yield "no"


def test_the_table_has_every_profile_and_every_example():
    assert {column.strip("`") for column in HEADER[1:]} == {p.name for p in built_in_profiles()}
    assert len(ROWS) == len(EXAMPLES)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0])
def test_a_row(row):
    (examples,) = (made for start, made in EXAMPLES.items() if row[0].startswith(start))
    options = {"input_range": (0, 1)} if row[0].startswith("Real") else {}
    for profile, cell in zip(HEADER[1:], row[1:], strict=True):
        found = {o for example in examples for o in outcomes(example, profile.strip("`"), options)}
        assert found == {cell}, profile
