"""A network as a NIR file."""

import warnings
from io import BytesIO

import nir

from neurocomp.errors import NeurocompWarning
from neurocomp.frontends.nir import metadata
from neurocomp.frontends.nir.plain import DT, PlainGraph, differences, snntorch_obstacles
from neurocomp.frontends.nir.routes import TooLarge
from neurocomp.network import Network
from neurocomp.storage import PathLike, atomic_write


def write_nir(network: Network, path: PathLike) -> list[str]:
    notes = list(differences(network))
    try:
        plain = PlainGraph(network, any_kernel=False)
    except TooLarge:
        plain = PlainGraph(network, any_kernel=True)
        notes.append("nir.read would need type_check=False, since it misjudges non-square kernels")
    notes += snntorch_obstacles(plain.nodes.values())
    stored = metadata.describe(network, DT, plain.nodes, plain.edges)
    graph = nir.NIRGraph(plain.nodes, plain.edges, stored, type_check=False)
    # Trained weights barely compress, but a matrix that stands for a convolution does.
    weights = sum(node.weight.size for node in plain.nodes.values() if hasattr(node, "weight"))
    is_inflated = weights > 4 * sum(c.weights.size for c in network.connections)
    with atomic_write(path) as file:
        # In memory first, since a write that fails under HDF5 can crash the process.
        nir.write(image := BytesIO(), graph, *(("gzip", 1) if is_inflated else (None,)))
        file.write(image.getbuffer())
    if notes:
        title = "neurocomp reads this file back exactly, but in another tool:"
        warnings.warn("\n  ".join([title, *notes]), NeurocompWarning, stacklevel=3)
    return notes
