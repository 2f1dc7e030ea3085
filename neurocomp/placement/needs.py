"""What each neuron needs of a core, in the form that the bound and the search work on."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy import sparse

from neurocomp.placement.model import (
    Bundle,
    accumulators,
    amounts,
    bundles_by_layer,
    core_of,
    incidence,
    neuron_bytes,
    setting_of_neuron,
)
from neurocomp.placement.storages import Storages, alternatives, saves_axons, usual_storages
from neurocomp.program import Layer, Program

Choice = tuple[int, ...]  # which alternative each of the first bundles has; the rest may have any


@dataclass(frozen=True, eq=False)
class Commons:
    """Axons, filters or settings: a core has each once, however many of its neurons need it."""

    field: np.ndarray  # by neuron
    members: Any  # sparse, [field, common]
    sizes: np.ndarray  # by common
    unit: np.ndarray  # by resource, for a size of 1
    source: str | None = None
    of_sender: np.ndarray | None = None  # for each of the source's neurons, its axon or -1

    @cached_property
    def size_by_neuron(self) -> np.ndarray:
        return np.asarray(self.members @ self.sizes)[self.field]


@dataclass(frozen=True, eq=False)
class LayerNeeds:
    layer: Layer
    own: np.ndarray  # [resource, neuron], without output axons
    commons: list[Commons]


class Needs:
    """Where the storage is left open, the least that any of the alternatives takes."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._by_layer = bundles_by_layer(program, next(usual_storages(program)))
        bundles = (bundle for bundles in self._by_layer.values() for bundle in bundles)
        # Those with no choice come first, then the largest, whose storage decides the most.
        self.alternatives = sorted(
            map(alternatives, bundles), key=lambda x: (len(x) > 1, -x[0].first.mantissas.size)
        )
        self.any_storage: Choice = tuple(0 for options in self.alternatives if len(options) == 1)
        self.cheapest: Choice = (0,) * len(self.alternatives)
        self._least = cache(_least)

    def _options(self, choice: Choice) -> list[list[Bundle]]:
        chosen = [[self.alternatives[index][option]] for index, option in enumerate(choice)]
        return chosen + self.alternatives[len(choice) :]

    def storage(self, choice: Choice) -> Storages:
        by_synapses = dict(part for options in self._options(choice) for part in options[0].parts)
        return tuple(by_synapses[synapses] for synapses in self.program.synapses)

    def describe(self, choice: Choice) -> str:
        bundles = (x[0] for x in self._options(choice)[len(self.any_storage) : len(choice)])
        return " and ".join(
            f"{x.first.connection or x.first.target + ('.reset' if x.first.source else '.bias')} "
            + "/".join(storage for _, storage in x.parts)
            for x in bundles
        )

    def by_layer(self, choice: Choice) -> list[LayerNeeds]:
        core, layers, all_options = core_of(self.program), [], self._options(choice)
        for layer in self.program.layers:
            count = len(layer.groups)
            each = sparse.eye_array(count, dtype=bool, format="csr")
            commons = [
                Commons(setting_of_neuron(layer), each, np.ones(count), amounts(core, settings=1))
            ]
            weights, bundles = np.zeros(layer.size), self._by_layer[layer.name]
            for options in all_options:
                if options[0].first.target == layer.name:
                    own, more = self._least(*options)
                    weights, commons = weights + own, commons + more
            states, sums = neuron_bytes(self.program, layer, bundles), accumulators(layer, bundles)
            layers.append(LayerNeeds(layer, amounts(core, 1, weights, states, sums=sums), commons))
        return layers


def _least(*options: Bundle) -> tuple[np.ndarray, list[Commons]]:
    """Each neuron's own bytes, and its axons and filters."""
    bundle = max(options, key=saves_axons)
    core, layer = core_of(bundle.program), bundle.program.layer(bundle.first.target)
    by_port = np.array([option.bytes_by_port for option in options])
    own = by_port[:, 0].min(axis=0)
    shared = by_port.sum(axis=1).min(axis=0) - own
    field, lines = _by_neuron(layer, *bundle.fields)
    unit = amounts(core, weights=bundle.bytes_by_axon, inputs=1)
    is_from_layer = any(x.name == bundle.first.source for x in bundle.program.layers)
    senders = (bundle.first.source, bundle.axon_of_source) if is_from_layer else (None, None)
    commons = [Commons(field, lines, np.ones(lines.shape[1]), unit, *senders)]
    if shared.any():
        sizes = np.zeros(bundle.filters.max() + 2)
        sizes[bundle.filters] = shared
        each = sparse.eye_array(len(sizes), dtype=bool, format="csr")
        field, filters = _by_neuron(layer, bundle.filters, each)
        commons.append(Commons(field, filters, sizes, amounts(core, weights=1)))
    return own.reshape(layer.dendrites, -1).sum(axis=0), commons


def _by_neuron(layer: Layer, of_port: np.ndarray, members: Any) -> tuple[np.ndarray, Any]:
    """A neuron's field is the union of its ports'."""
    ports, field = of_port.reshape(layer.dendrites, -1), np.zeros(layer.size, int)
    for row in ports:
        keys = field * (members.shape[0] + 1) + row + 1
        _, firsts, field = np.unique(keys, return_index=True, return_inverse=True)
    owners = np.tile(np.arange(len(firsts)), layer.dendrites)
    unions = incidence(owners, ports[:, firsts].ravel(), (len(firsts), members.shape[0]))
    return field, unions @ members
