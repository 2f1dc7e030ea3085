"""A NIR file as one flat graph of plain dicts.

The HDF5 is read directly: nir's own classes reject older files, and misjudge the shapes of
grouped and non-square convolutions.
"""

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import h5py
from nir.serialization import hdf2dict

from neurocomp.data.hdf5 import check_container
from neurocomp.errors import NeurocompWarning, require
from neurocomp.storage import PathLike

Node = dict[str, Any]
Edge = tuple[str, str]

PASSAGE = "Passage"  # the type of an inner graph's Input and Output nodes, once it is inlined


@dataclass(frozen=True)
class Graph:
    nodes: dict[str, Node]
    edges: list[Edge]
    metadata: dict[str, Any]

    def kind(self, name: str) -> str:
        return str(self.nodes[name]["type"])

    def of_kind(self, *kinds: str) -> list[str]:
        return [name for name in self.nodes if self.kind(name) in kinds]

    def feeds(self, name: str) -> list[str]:
        return [source for source, target in self.edges if target == name]

    def walk(self, starts: list[str], waiting: Collection[str]) -> tuple[list[str], set[Edge]]:
        """The nodes in the order that signals reach them, and the edge that closes each cycle.

        A cycle through one of the `waiting` nodes needs no such edge.
        """
        targets: dict[str, list[str]] = {name: [] for name in self.nodes}
        for source, target in sorted(self.edges):
            targets[source].append(target)
        order, closing, roots = list[str](), set[Edge](), [*self.nodes, *starts[::-1]]
        seen = set[str]()
        while roots:
            path, finished = {"": iter([roots.pop()])}, []
            while path:
                name, ahead = next(reversed(path.items()))
                if not (target := next(ahead, "")):
                    finished.append(path.popitem()[0])
                elif target in path:
                    closing.add((name, target))
                elif target not in seen:
                    seen.add(target)
                    roots += targets[target] * (target in waiting)
                    path[target] = iter(targets[target] * (target not in waiting))
            order += finished[-2::-1]
        return order, closing


def read_graph(path: PathLike) -> Graph:
    check_container(path)
    with h5py.File(path, "r") as file:
        require("node" in file, "holds no NIR graph")
        document = hdf2dict(file["node"])
    if document["type"] != "NIRGraph":
        return Graph({str(document["type"]).lower(): document}, [], {})
    return Graph(*_inline(document, ""), document.get("metadata", {}))


def _inline(graph: Node, prefix: str) -> tuple[dict[str, Node], list[Edge]]:
    nodes, edges = dict[str, Node](), list[Edge]()
    # What an edge to or from an inner graph means: all its nodes of that type.
    ports: dict[tuple[str, str], list[str]] = {}
    for key, node in graph["nodes"].items():
        name, added = prefix + key, {prefix + key: node}
        if node["type"] == "NIRGraph":
            added, inner_edges = _inline(node, f"{name}.")
            edges += inner_edges
            for kind in ("Input", "Output"):
                ports[name, kind] = [inner for inner, n in added.items() if n["type"] == kind]
                added |= {inner: {"type": PASSAGE} for inner in ports[name, kind]}
        require(not added.keys() & nodes.keys(), f"two of its nodes would both be named {name!r}")
        nodes |= added

    def end(name: str, kind: str) -> str:
        inner = ports.get((name, kind), [name])
        require(
            len(inner) == 1,
            f"an edge names the graph {name}, which has {len(inner)} {kind} nodes; it must name "
            f"one of them, as in {name}.{kind.lower()}",
        )
        return inner[0]

    own = [
        (end(prefix + source.decode(), "Output"), end(prefix + target.decode(), "Input"))
        for source, target in graph["edges"]
    ]
    return nodes, _repaired(nodes, edges + own)


def _repaired(nodes: dict[str, Node], edges: list[Edge]) -> list[Edge]:
    """Some exporters stored a node under one name and joined it under another."""
    named = {name for edge in edges for name in edge}
    unknown, unused = sorted(named - nodes.keys()), sorted(nodes.keys() - named)
    if not unknown:
        return edges
    require(
        len(unknown) == len(unused) == 1, f"its edges name {', '.join(unknown)}, which is no node"
    )
    warnings.warn(
        f"edges name a node {unknown[0]} that is missing, and {unused[0]} has no edge; they are "
        "taken to be the same",
        NeurocompWarning,
        stacklevel=2,
    )
    rename = {unknown[0]: unused[0]}
    return [(rename.get(source, source), rename.get(target, target)) for source, target in edges]
