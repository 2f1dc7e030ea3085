"""The files to start from, and what must hold for every edit: it is refused, or it runs."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import h5py
import nir
import numpy as np
from scipy import sparse

import neurocomp as nc
from edits import EDITORS, Choices
from neurocomp.backends.cpu import cache
from neurocomp.data.arrays import as_inputs
from neurocomp.network import Input
from neurocomp.program import network_of

STEPS, SENSOR = 5, Input("input", (2, 3, 4))


@nc.neurons.define
def rival(n: Any) -> Any:
    v = n.state("v", limits=(-8, 8))
    n.membrane = charged = 0.5 * v + n.input - n.receptor("calm")
    n.update(v, charged)
    return n.wins(charged, per_place=True)


def network() -> nc.Network:
    """With each kind of wiring, receptors, a contest at several places, a delay and a rule."""
    rng, circuit = np.random.default_rng(0), nc.Circuit()
    x, maps = circuit.input("input", SENSOR.shape), circuit.population("maps", (2, 2, 3), rival())
    last = circuit.population("last", 3, nc.neurons.leaky(), bias=0.1)
    calm = sparse.csr_array(np.eye(12, 24) / 2)
    circuit.connect(x, maps, rng.uniform(0, 0.5, (2, 2, 2, 2)))
    circuit.connect(x, maps, calm, receptor="calm", delay=2)
    rule = nc.rules.stdp(0.01, 0.012, 10, 10, bounds=(0, 0.5))
    circuit.connect(maps, last, rng.uniform(0, 0.5, (3, 12)), rule=rule)
    circuit.output(last)
    for layer in (maps, last):  # so that recording them takes no further kernels
        circuit.output(layer, "voltage")
    return circuit.build()


def write_samples(folder: Path) -> list[Path]:
    program = nc.compile(network())
    program.save(folder / "program.ncp")
    runner = nc.Runner(program, learn=True)
    runner.run(_input(program, STEPS, 1))
    runner.save(folder / "program.checkpoint")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        network().write_nir(folder / "network.nir")
    nc.load_profile("loihi2").changed({"layers.maps.weight_bits": 6}).write(folder / "chip.toml")

    rows = [(0, 1, 2, 0), (1, 3, 0, 1), (25, 0, 1, 1), (40, 2, 2, 0)]
    events = np.array(rows, [(name, np.int64) for name in "txyp"])
    np.save(folder / "events.npy", events)
    np.savez(folder / "events.npz", **{name: events[name] for name in "txyp"})
    np.savetxt(folder / "events.csv", events, "%d", ",", header="t,x,y,p", comments="")
    np.uint8([(x, y, p << 7, 0, t) for t, x, y, p in rows]).tofile(folder / "events.bin")
    (folder / "images.idx").write_bytes(bytes([0, 0, 8, 2, 0, 0, 0, 1, 0, 0, 0, 24, *range(24)]))
    grid = nir.TimeGriddedData(np.eye(4, SENSOR.size, dtype=bool)[None], 10.0)
    for name, data in {"grid": grid, "events": grid.to_event(6)}.items():
        nodes = {"input": nir.NIRNodeData({"spikes": data})}
        nir.write_data(folder / f"{name}.h5", nir.NIRGraphData(nodes))
    return sorted(folder.iterdir())


def write_foreign_graph(path: Path) -> None:
    """As another tool's, so that its nodes are translated."""
    ones = np.ones((2, 1, 1))
    nodes = {
        "input": nir.Input(np.array(SENSOR.shape)),
        "conv": nir.Conv2d((3, 4), np.ones((2, 2, 2, 2)), 1, 0, 1, 1, np.zeros(2)),
        "pool": nir.SumPool2d(np.array([2, 2]), np.array([2, 2]), np.array([0, 0])),
        "lif": nir.LIF(2 * ones, ones, 0 * ones, ones),
        "flat": nir.Flatten(np.array([2, 1, 1]), 0),
        "delay": nir.Delay(np.array([1.0, 2.0])),
        "fc": nir.Affine(np.ones((3, 2)), np.zeros(3)),
        "li": nir.LI(np.full(3, 2.0), np.ones(3), np.zeros(3)),
        "output": nir.Output(np.array([3])),
    }
    edges = list(zip(nodes, list(nodes)[1:], strict=False))
    nir.write(path, nir.NIRGraph(nodes, edges, type_check=False))


def _input(model: Any, steps: int, samples: int) -> dict[str, np.ndarray]:
    sizes = {i.name: (steps, samples, i.size) for i in network_of(model).inputs}
    return {name: np.broadcast_to(np.uint8(1), shape) for name, shape in sizes.items()}


def _run(model: Any) -> None:
    layers = [population.name for population in network_of(model).populations]
    for learn in (False, True):
        result = nc.run(model, _input(model, STEPS, 2), learn=learn, record=layers)
        assert result.weights is not None  # they are worked out only when read


def use(path: Path) -> None:
    if path.suffix == ".ncp":
        _run(nc.load(path))
    elif path.suffix == ".nir":
        with h5py.File(path) as file:
            is_ours = "node/metadata/neurocomp" in file
        _run(nc.read_nir(path, None if is_ours else 1.0))
    elif path.suffix == ".checkpoint":
        runner = nc.Runner.load(path)
        runner.run(_input(runner.model, STEPS, 1))
        runner.present(_input(runner.model, STEPS, 1))
    elif path.suffix == ".toml":
        profile = nc.load_profile(path)
        _run(nc.compile(network(), profile))
    else:
        options = {"window": 10, "sensor": None if path.suffix == ".h5" else SENSOR.shape}
        if path.suffix == ".idx":
            options = {"encode": "repeat", "steps": STEPS}
        x = nc.data.read_input(path, [SENSOR], **options)
        np.asarray(as_inputs(x, [SENSOR])["input"][:STEPS])


class _NewKernel(BaseException):
    pass


@contextmanager
def known_kernels_only() -> Iterator[None]:
    """Compiling one takes as long as a hundred trials."""
    with mock.patch.object(cache, "_store", side_effect=_NewKernel):
        yield


def trial(sample: Path, folder: Path, choices: Choices) -> str:
    """Says how it ended. Any exception is a fault."""
    path = folder / f"edited{sample.suffix}"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        EDITORS[sample.suffix](sample, path, choices)
        try:
            use(path)
        except nc.NeurocompError:
            return "refused"
        except _NewKernel:
            return "needs a new kernel"
        except Exception as error:
            raise AssertionError(f"{sample.name}: {'; '.join(choices.log)}") from error
    return "ran"
