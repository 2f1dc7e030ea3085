"""Other tools' graphs, against NIR's equations stepped in plain numpy and torch."""

from itertools import pairwise

import h5py
import nir
import numpy as np
import pytest
import snntorch as snn
import torch
from snntorch.export_nir import export_to_nir
from torch import nn
from torch.nn import functional as F

import neurocomp as nc
from support import BACKENDS, random_spikes

DT, STEPS = 1e-3, 40
rng = np.random.default_rng(0)


def dense(outputs, inputs, bias=True):
    weights = rng.normal(0.3, 1, (outputs, inputs))
    return nir.Affine(weights, rng.normal(0, 0.1, outputs)) if bias else nir.Linear(weights)


def neuron(kind, shape=4, **values):
    def uniform(low, high):
        return rng.uniform(low, high, shape)

    drawn = {"r": uniform(200, 400) if kind in ("I", "IF") else uniform(1, 3)}
    for key in {"LI": ["tau"], "Cu": ["tau_mem", "tau_syn"]}.get(kind[:2], []):
        drawn |= {key: uniform(2e-3, 8e-3), "v_leak": uniform(0, 0)}
    drawn |= {"w_in": uniform(1, 2)} if kind.startswith("Cuba") else {}
    drawn |= {"v_threshold": uniform(0.5, 1)} if kind.endswith("F") else {}
    return getattr(nir, kind)(**drawn | {key: uniform(*span) for key, span in values.items()})


def step(node, x, state):
    """One node, one step, on [B, ...]."""
    kind, tensor = type(node).__name__, torch.tensor(x)
    if kind in ("Linear", "Affine"):
        return (node.weight @ x[..., None])[..., 0] + getattr(node, "bias", 0)
    if kind.startswith("Conv"):
        options = node.stride, node.padding, node.dilation, node.groups
        weights = torch.tensor(node.weight), torch.tensor(node.bias)
        return getattr(F, kind.lower())(tensor, *weights, *options).numpy()
    if kind.endswith("Pool2d"):
        options = (tuple(v) for v in (node.kernel_size, node.stride, node.padding))
        return F.avg_pool2d(
            tensor, *options, divisor_override=1 if kind[0] == "S" else None
        ).numpy()
    if kind == "Delay":
        past = np.array([*state.setdefault("past", [0 * x] * 9), x])
        state["past"], steps = past, np.rint(node.delay / DT).astype(int)
        return np.stack([past[-1 - n, :, k] for k, n in enumerate(steps)], axis=1)
    if kind in ("Flatten", "Scale", "Threshold", "Output"):
        if kind == "Threshold":
            return 1.0 * (x > node.threshold)
        return x.reshape(len(x), -1) if kind == "Flatten" else x * getattr(node, "scale", 1)
    v = state.get("v", 0)
    if kind.startswith("Cuba"):
        i = state.get("i", 0)
        x = state["i"] = i + DT / node.tau_syn * (node.w_in * x - i)
    tau = getattr(node, "tau_mem", getattr(node, "tau", None))
    v = v + (DT * node.r * x if tau is None else DT / tau * (node.v_leak - v + node.r * x))
    fired = v > getattr(node, "v_threshold", np.inf)
    state["v"] = np.where(fired, getattr(node, "v_reset", 0), v)
    return 1.0 * fired if kind.endswith("F") else v


def simulate(nodes, edges, x):
    """In the order of `nodes`, so that an edge back reads the step before."""
    states, values, record = {name: {} for name in nodes}, {}, []
    for t in range(STEPS):
        for name, node in nodes.items():
            if isinstance(node, nir.Input):
                values[name] = x[name][t].astype(float)
            else:
                total = sum(values.get(source, 0) for source, target in edges if target == name)
                values[name] = step(node, total, states[name])
        record.append(dict(values))
    outputs = [name for name, node in nodes.items() if isinstance(node, nir.Output)]
    return {name: np.array([values[name] for values in record]) for name in outputs}


def chain(shape, *middle, output=4, extra=()):
    nodes = {"input": nir.Input(np.array(shape, ndmin=1))}
    nodes |= {f"n{k}": node for k, node in enumerate(middle)}
    nodes["output"] = nir.Output(np.array(output, ndmin=1))
    names = list(nodes)
    return nodes, [*pairwise(names), *extra]


def convolution(axes, shape, *options):
    kind = nir.Conv1d if axes == 1 else nir.Conv2d
    return kind(None, rng.normal(0.2, 1, shape), *options, rng.normal(0, 0.1, shape[0]))


def pool(kind, *options):
    return kind(*(np.array(value) for value in options))


def two_inputs_and_outputs():
    nodes = {"a": nir.Input(np.array([5])), "b": nir.Input(np.array([3]))}
    nodes |= {"wa": dense(4, 5), "wb": dense(4, 3), "lif": neuron("LIF"), "li": neuron("LI")}
    nodes |= {"spikes": nir.Output(np.array([4])), "trace": nir.Output(np.array([4]))}
    edges = "a wa, b wb, wa lif, wb lif, wb li, lif spikes, li trace"
    return nodes, [tuple(edge.split()) for edge in edges.split(", ")]


def loop(*back):
    """n1 and n3 are neurons, and `back` leads from n3 to n1."""
    nodes, edges = chain(5, dense(4, 5), neuron("LIF"), dense(4, 4), neuron("CubaLIF"))
    names = [f"back{k}" for k in range(len(back))]
    return nodes | dict(zip(names, back, strict=True)), [
        *edges,
        *zip(["n3", *names], [*names, "n1"], strict=True),
    ]


GRAPHS = {
    **{
        kind: chain(5, dense(4, 5), neuron(kind))
        for kind in ("I", "IF", "LI", "LIF", "CubaLI", "CubaLIF")
    },
    **{
        f"{kind} with {key}": chain(5, dense(4, 5), neuron(kind, **{key: (-0.4, 0.4)}))
        for kind in ("LIF", "CubaLIF")
        for key in ("v_leak", "v_reset", "v_threshold")
    },
    "integrator into neurons": chain(5, dense(4, 5), neuron("CubaLI"), dense(4, 4), neuron("IF")),
    "Threshold": chain(5, dense(4, 5), neuron("LI"), nir.Threshold(rng.normal(0, 0.3, 4))),
    "Scale": chain(4, nir.Scale(rng.normal(2, 1, 4)), neuron("LIF"), nir.Scale(np.arange(4.0))),
    "Delay": chain(5, nir.Delay(np.array([0, 1, 1, 3, 7]) * DT), dense(4, 5), neuron("LIF")),
    "Delay of a bias": chain(5, dense(4, 5), nir.Delay(np.full(4, 2 * DT)), neuron("LIF")),
    "Conv1d": chain(
        (2, 9), convolution(1, (4, 1, 3), 2, 1, 1, 2), neuron("LIF", (4, 5)), output=(4, 5)
    ),
    "Conv2d and pools": chain(
        (2, 8, 9),
        convolution(2, (3, 2, 3, 2), (1, 1), (1, 0), (1, 1), 1),
        pool(nir.SumPool2d, (2, 2), (2, 2), (0, 0)),
        neuron("CubaLIF", (3, 4, 4)),
        pool(nir.AvgPool2d, (3, 2), (1, 2), (1, 0)),
        nir.Flatten({"input": np.array([3, 4, 2])}, 0),
        dense(4, 24),
        neuron("IF"),
    ),
    "same padding": chain(
        (1, 4, 4), convolution(2, (2, 1, 3, 3), 1, "same", 1, 1), output=(2, 4, 4)
    ),
    "stacked weights": chain(
        (2, 3), nir.Linear(rng.normal(1, 1, (2, 4, 3))), neuron("LIF", (2, 4)), output=(2, 4)
    ),
    "skip connection": chain(
        4, dense(4, 4), neuron("LIF"), dense(4, 4), neuron("LIF"), extra=[("input", "n3")]
    ),
    "self-connection": chain(5, dense(4, 5), neuron("LIF"), extra=[("n1", "n1")]),
    "cycle through two layers": loop(dense(4, 4, bias=False)),
    "two inputs and outputs": two_inputs_and_outputs(),
}


def written(path, nodes, edges):
    nir.write(path, nir.NIRGraph(nodes, edges, type_check=False))
    return path


def stimulus(nodes):
    shapes = {
        n: node.input_type["input"] for n, node in nodes.items() if isinstance(node, nir.Input)
    }
    return {
        n: random_spikes(0, STEPS, 6, s.prod(), 0.3).reshape(STEPS, 6, *s)
        for n, s in shapes.items()
    }


@pytest.fixture
def path(tmp_path):
    return tmp_path / "net.nir"


@pytest.fixture(autouse=True)
def _convolutions_know_their_input():
    for nodes, _ in GRAPHS.values():
        for node in nodes.values():
            if getattr(node, "input_shape", 0) is None:
                node.input_shape = nodes["input"].input_type["input"][1:]


def test_the_graphs_use_every_type_of_node():
    used = {type(node) for nodes, _ in GRAPHS.values() for node in nodes.values()}
    exported = {kind for kind in nir.NIRNode.__subclasses__() if hasattr(nir, kind.__name__)}
    assert used | {nir.NIRGraph} == exported


@pytest.mark.parametrize("name", GRAPHS)
def test_graphs_follow_nirs_equations_in_float_and_nearly_in_fixed_point(name, path):
    x = stimulus(GRAPHS[name][0])
    network, expected = (
        nc.read_nir(written(path, *GRAPHS[name]), DT, "zero"),
        simulate(*GRAPHS[name], x),
    )
    network.write_nir(path)
    program = nc.compile(network, calibration=x)
    for key, real in expected.items():
        assert real.std() > 0.05
        for model in (network, nc.read_nir(path)):
            assert np.allclose(nc.run(model, x).outputs[key], real, atol=1e-4)
        error = np.abs(nc.run(program, x).outputs[key].sum(0) - real.sum(0)).sum()
        assert error < 0.06 * np.abs(real.sum(0)).sum()


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_cycle_with_a_delay_takes_just_that_delay(path, backend):
    """One spike goes round for ever. The chip's own two steps are part of the four."""
    fires = [nir.Threshold(np.array([0.5])) for _ in range(2)]
    nodes, edges = chain(1, *fires, output=1, extra=[("n1", "delay"), ("delay", "n0")])
    network = nc.read_nir(
        written(path, nodes | {"delay": nir.Delay(np.array([4 * DT]))}, edges), DT
    )
    x, program = np.eye(14)[:, :1, None], nc.compile(network, "loihi2-stock")
    for result in (nc.run(network, x), nc.run(program, x, backend)):
        assert np.flatnonzero(result.output).tolist() == [0, 4, 8, 12]


def test_nested_graphs_are_inlined(path):
    nodes, edges = two_inputs_and_outputs()
    inner = nir.NIRGraph(nodes, edges, type_check=False)
    ports = {"x": nodes["a"], "y": nodes["b"], "out": nodes["spikes"]}
    joins = [("x", "inner.a"), ("y", "inner.b"), ("inner.spikes", "out")]
    middle = nir.NIRGraph(ports | {"inner": inner}, joins, type_check=False)
    outer = ports | {"middle": middle}, [("x", "middle.x"), ("y", "middle.y"), ("middle", "out")]
    network, x = nc.read_nir(written(path, *outer), DT, "zero"), stimulus(nodes)
    result = nc.run(network, {"x": x["a"], "y": x["b"]}, record=["middle.inner.lif"])
    assert np.array_equal(result.output, simulate(nodes, edges, x)["spikes"])
    with pytest.raises(nc.NeurocompError, match="middle, which has 2 Input nodes"):
        nc.read_nir(written(path, outer[0], [("x", "middle"), ("middle", "out")]), DT, "zero")


def test_ports_with_the_shape_of_a_whole_example_as_rockpool_writes_them(path):
    nodes, edges = GRAPHS["CubaLIF"]
    ports = {"input": nir.Input(np.array([1, 80, 5])), "output": nir.Output(np.array([1, 80, 4]))}
    network, x = nc.read_nir(written(path, nodes | ports, edges), DT, "zero"), stimulus(nodes)
    assert np.array_equal(nc.run(network, x).output, simulate(nodes, edges, x)["output"])


def test_a_start_above_threshold_is_pointed_out(path):
    graph = chain(4, neuron("LIF", v_leak=(-65, -65), v_threshold=(-50, -50)))
    with pytest.warns(nc.NeurocompWarning, match="n0: starts at 0 and not at v_leak"):
        nc.read_nir(written(path, *graph), DT, "zero")


def test_older_files_without_ports_or_newer_fields(path):
    nodes, edges = chain(5, dense(4, 5), neuron("CubaLIF", w_in=(1, 1)))
    written(path, {key: nodes[key] for key in ("n0", "n1")}, [("n0", "n1")])
    with h5py.File(path, "r+") as file:
        del file["node/nodes/n1/v_reset"], file["node/nodes/n1/w_in"]
    x = stimulus(nodes)
    result = nc.run(nc.read_nir(path, DT, "zero"), x["input"])
    assert np.array_equal(result.output, simulate(nodes, edges, x)["output"])


@pytest.mark.parametrize(
    ("reset", "delay"), [("subtract", True), ("subtract", False), ("zero", True)]
)
@pytest.mark.parametrize("kind", ["Leaky", "Synaptic", "RLeaky"])
def test_snntorchs_own_export_gives_its_model_back(path, kind, reset, delay):
    beta = torch.tensor([0.5, 0.8, 0.9, 1.0, 1.2, 0.7])  # it writes infinite and negative taus
    options = {"threshold": torch.ones(6), "reset_mechanism": reset, "reset_delay": delay}
    options |= {"alpha": torch.full((6,), 0.5)} if kind == "Synaptic" else {}
    options |= {"linear_features": 6} if kind == "RLeaky" else {}
    model = nn.Sequential(
        nn.Linear(5, 6), getattr(snn, kind)(beta=beta, init_hidden=True, **options)
    )
    model[0].weight.data.uniform_(-0.3, 1.2)
    with np.errstate(divide="ignore"):
        nir.write(path, export_to_nir(model, torch.zeros(5)))
    x = torch.tensor(random_spikes(0, STEPS, 4, 5, 0.4))
    model[1].reset_mem()
    expected = torch.stack([model(each) for each in x]).detach()
    assert np.array_equal(nc.run(nc.read_nir(path, 1e-4, reset, delay), x).output, expected)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (chain(5, dense(4, 6)), r"n0: weights of shape \[4, 6\] do not fit an input of \[5\]"),
        (chain(5, dense(3, 5), neuron("LIF")), r"n1: takes values of shape \[4\], but gets \[3\]"),
        (chain(5, dense(3, 5)), r"output: has shape \[4\], but gets \[3\]"),
        (chain(4, dense(4, 4), extra=[("n0", "n0")]), "n0: is part of a cycle that has no neuron"),
        (chain(4, dense(4, 4), extra=[("n0", "x"), ("y", "n0")]), "its edges name x, y"),
        (chain(4, nir.Delay(np.full(4, 1e3))), "Is dt right"),
        (chain(4, pool(nir.SumPool2d, (2, 2), (2, 2), (0, 0))), "n0: pools images"),
    ],
)
def test_graphs_that_make_no_sense_are_refused_by_name(path, graph, message):
    with pytest.raises(nc.NeurocompError, match=message):
        nc.read_nir(written(path, *graph), DT, "zero")


def test_an_unknown_node_is_refused_by_name(path):
    with h5py.File(written(path, *GRAPHS["LIF"]), "r+") as file:
        file["node/nodes/n1/type"][()] = "Izhikevich"
    with pytest.raises(nc.NeurocompError, match=r"not part of NIR 1.0: n1 \(Izhikevich\)"):
        nc.read_nir(path, DT, "zero")


def test_a_delay_between_steps_is_rounded_aloud(path):
    with pytest.warns(nc.NeurocompWarning, match="n0: delays are rounded .* 0.4 of a step"):
        nc.read_nir(written(path, *chain(4, nir.Delay(np.full(4, 1.4 * DT)))), DT)
