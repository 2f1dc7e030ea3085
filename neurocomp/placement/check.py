"""The checker. It adds up a finished placement core by core, without the placer's help."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from neurocomp.errors import require
from neurocomp.placement.model import (
    RESOURCES,
    Bundle,
    accumulators,
    available_cores,
    bundles_by_layer,
    core_of,
    incidence,
    limits_of,
    neuron_bytes,
)
from neurocomp.placement.storages import allowed_storages
from neurocomp.program import Placement, Program


def _placement(program: Program) -> Placement:
    require(
        program.placement,
        f"the program is not placed: it is from an older neurocomp, or {program.profile.name} has "
        "no [core]. Compile it for a profile such as loihi2.",
    )
    assert program.placement
    return program.placement


def axons(program: Program) -> Iterator[tuple[Bundle, np.ndarray, Any]]:
    """Each bundle, the core of each of its ports, and which core has which of its axons."""
    placement = _placement(program)
    for name, bundles in bundles_by_layer(program, placement.storage).items():
        cores = np.tile(placement.cores[name], program.layer(name).dendrites)
        for bundle in bundles:
            field, lines = bundle.fields
            yield (
                bundle,
                cores,
                incidence(cores, field, (len(placement.sites), lines.shape[0])) @ lines,
            )


def usage(program: Program) -> tuple[dict[str, np.ndarray], dict[str, float]]:
    """What each core uses of each resource, and each layer's bytes in all."""
    placement, axon_bytes = _placement(program), core_of(program).axon_bytes
    count = len(placement.sites)
    used = {key: np.zeros(count) for key in RESOURCES}
    memory, bundles = (
        dict.fromkeys(placement.cores, 0.0),
        {x.name: list[Bundle]() for x in program.layers},
    )

    def add_bytes(layer: str, by_core: np.ndarray) -> None:
        used["total_bytes"] += by_core
        memory[layer] += by_core.sum()

    for bundle, cores, reach in axons(program):
        source, target = bundle.first.source, bundle.first.target
        bundles[target].append(bundle)
        inputs, (own, shared) = np.diff(reach.indptr), bundle.bytes_by_port
        weights = np.bincount(cores, own, count) + inputs * bundle.bytes_by_axon
        if shared.any():
            by_filter = np.zeros(bundle.filters.max() + 2)
            by_filter[bundle.filters] = shared
            weights += incidence(cores, bundle.filters, (count, len(by_filter))) @ by_filter
        used["input_axons"] += inputs
        used["synapse_bytes"] += weights
        add_bytes(target, weights + inputs * axon_bytes)
        if source in placement.cores:
            by_axon = np.append(np.bincount(reach.indices, minlength=reach.shape[1]), 0)
            outputs = np.bincount(placement.cores[source], by_axon[bundle.axon_of_source], count)
            used["output_axons"] += outputs
            add_bytes(source, outputs * axon_bytes)
    for layer in program.layers:
        cores = placement.cores[layer.name]
        neurons = np.bincount(cores, minlength=count)
        used["neurons"] += neurons
        used["accumulators"] += neurons * accumulators(layer, bundles[layer.name])
        add_bytes(layer.name, neurons * neuron_bytes(program, layer, bundles[layer.name]))
        for group in layer.groups:
            used["neuron_settings"][np.unique(cores[group])] += 1
    return used, memory


def check_placement(program: Program) -> None:
    for synapses, storage in zip(program.synapses, _placement(program).storage, strict=True):
        require(
            storage in allowed_storages(program, synapses),
            f"the synapses into {synapses.target} cannot have {storage} storage",
        )
    used, sites = usage(program)[0], _placement(program).sites
    for (key, by_core), limit in zip(used.items(), limits_of(core_of(program)), strict=True):
        require(
            by_core.max() <= limit + 1e-6,
            f"core {by_core.argmax()} uses {by_core.max():,.0f} of {limit:,.0f} (core.{key})",
        )
    require(
        len(np.unique(sites)) == len(sites) and sites.max() < available_cores(program),
        "two cores have one site, or one lies outside the system",
    )
