"""A network as a NIR file."""

import nir
import numpy as np

from neurocomp.errors import UnsupportedError
from neurocomp.frontends.nir_metadata import KEY, Metadata, Reset
from neurocomp.network import Network, Population, unused_name
from neurocomp.storage import PathLike, atomic_write

DT = 1e-4  # the time step that snntorch's importer assumes

# NIR's LIF has no finite form for beta = 1. This leak reads back as exactly 1 in float32.
_SMALLEST_LEAK = 1e-12


def write_nir(network: Network, path: PathLike) -> None:
    nodes: dict[str, nir.NIRNode] = {p.name: _lif_node(p) for p in network.populations}
    for c in network.connections:
        nodes[c.name] = nir.Linear(c.weights) if c.bias is None else nir.Affine(c.weights, c.bias)
    nodes |= {source.name: nir.Input(np.array(source.shape)) for source in network.inputs}
    for name in nodes:
        if "/" in name or name in ("", ".", "metadata"):
            raise UnsupportedError(f"{name!r} cannot be the name of a NIR node; rename the module")

    edges, senders = [], {}
    for source in network.inputs:
        if len(source.shape) > 1:
            flatten = senders[source.name] = unused_name("flatten", set(nodes))
            nodes[flatten] = nir.Flatten({"input": np.array(source.shape)}, start_dim=0)
            edges.append((source.name, flatten))
    for c in network.connections:
        edges += [(senders.get(c.source, c.source), c.name), (c.name, c.target)]
    # A NIR neuron emits only spikes; the metadata says which signal each output is.
    for population in dict.fromkeys(output.population for output in network.outputs):
        output = unused_name("output", set(nodes))
        nodes[output] = nir.Output(np.array([network.sizes[population]]))
        edges.append((population, output))

    metadata = Metadata(
        dt=DT,
        neurons={p.name: Reset.model_validate(dict(p.neuron.options)) for p in network.populations},
        connections={c.name: c.rule for c in network.connections},
        outputs=network.outputs,
    )
    graph = nir.NIRGraph(nodes, edges, metadata={KEY: metadata.model_dump_json()})
    with atomic_write(path) as file:
        nir.write(file, graph, compression=None)  # trained weights barely compress


def _lif_node(population: Population) -> nir.LIF:
    """Under forward Euler, a decay of beta and an input gain of 1."""
    leak = np.maximum(1 - population.parameters["beta"].astype(np.float64), _SMALLEST_LEAK)
    threshold = population.parameters["threshold"]
    return nir.LIF(tau=DT / leak, r=1 / leak, v_leak=np.zeros_like(leak), v_threshold=threshold)
