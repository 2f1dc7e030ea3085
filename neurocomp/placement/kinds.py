"""A placement problem in which neurons that can take each other's place are counted together."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from neurocomp.placement.model import NEURONS, amounts, core_of, incidence, limits_of
from neurocomp.placement.needs import LayerNeeds
from neurocomp.program import Program

_MOST_ENTRIES = 10_000_000


@dataclass(frozen=True, eq=False)
class Kinds:
    """A core takes its neurons' own amounts, each common that they need, and for each of them an
    output axon for every copy of a common that it feeds."""

    limits: np.ndarray  # by resource
    output_axon: np.ndarray  # by resource
    of_neuron: np.ndarray
    layers: np.ndarray  # by kind
    own: np.ndarray  # [kind, resource]
    common: np.ndarray  # [common, resource]
    needs: Any  # sparse, [kind, common]
    feeds: Any  # sparse, [kind, common]

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.of_neuron)

    @cached_property
    def most(self) -> np.ndarray:
        """Of each kind on a core, if its output axons took nothing."""
        return np.clip(fitting(self.own, self.limits - self.needs @ self.common), 0, self.counts)

    def used(self, held: np.ndarray) -> np.ndarray:
        """[core, resource], from how many of each kind the cores hold: [core, kind]."""
        has = held @ self.needs > 0
        outputs = held @ (self.feeds @ has.sum(axis=0))
        return np.asarray(held @ self.own + has @ self.common + np.outer(outputs, self.output_axon))

    def fits(self, held: np.ndarray) -> bool:
        return bool((held.sum(0) == self.counts).all() and (self.used(held) <= self.limits).all())

    def cores(self, held: np.ndarray) -> np.ndarray:
        """Of each neuron. Empty cores get no number."""
        by_kind = held[held.any(axis=1)].T
        kinds, numbers = np.nonzero(by_kind)
        cores = np.empty_like(self.of_neuron)
        cores[np.argsort(self.of_neuron, kind="stable")] = np.repeat(
            numbers, by_kind[kinds, numbers]
        )
        return cores


def fitting(own: np.ndarray, room: np.ndarray) -> np.ndarray:
    """How many times each row fits into its room."""
    times = np.floor_divide(room, own, out=np.full(own.shape, np.inf), where=own > 0)
    return np.asarray(times.min(axis=1))


def group(program: Program, layers: list[LayerNeeds], cores: int) -> Kinds | None:
    """For placements on up to so many cores. None if it would take too much memory."""
    sizes = [needs.layer.size for needs in layers]
    starts = dict(zip((x.layer.name for x in layers), np.cumsum([0, *sizes]), strict=False))
    total, entries, parts = sum(sizes), 0, []
    for needs in layers:
        neurons = starts[needs.layer.name] + np.arange(needs.layer.size)
        for commons in needs.commons:
            if commons.members.nnz > _MOST_ENTRIES:
                return None
            members, merged = _merged(commons.members)
            if (entries := entries + np.diff(members.indptr)[commons.field].sum()) > _MOST_ENTRIES:
                return None
            fields = incidence(neurons, commons.field, (total, members.shape[0]))
            axons = np.zeros(0, int) if commons.of_sender is None else commons.of_sender
            senders = starts.get(str(commons.source), 0) + np.arange(len(axons))
            feeds = incidence(senders, axons, (total, len(commons.sizes))) @ merged
            parts.append((fields @ members, feeds, np.outer(commons.sizes @ merged, commons.unit)))
    all_needs, all_feeds, costs = zip(*parts, strict=True)
    kinds = Kinds(
        limits_of(core_of(program)),
        amounts(core_of(program), outputs=1),
        np.arange(total),
        np.repeat(np.arange(len(layers)), sizes),
        np.hstack([needs.own for needs in layers]).T,
        np.vstack(costs),
        sparse.hstack(all_needs, "csr", float),
        sparse.hstack(all_feeds, "csr", float),
    )
    return _grouped(_without_slack(_without_private(kinds), cores))


def _only(kinds: Kinds, is_kept: np.ndarray) -> Kinds:
    kept = np.flatnonzero(is_kept)
    needs, feeds = kinds.needs[:, kept], kinds.feeds[:, kept]
    return replace(kinds, common=kinds.common[kept], needs=needs, feeds=feeds)


def _without_private(kinds: Kinds) -> Kinds:
    """What one neuron needs, such as the axon of its reset, is on one core wherever that is."""
    users = kinds.needs.sum(axis=0)
    own = kinds.own + kinds.needs @ (kinds.common * (users == 1)[:, None])
    own += np.outer(kinds.feeds @ (users == 1), kinds.output_axon)
    return _only(replace(kinds, own=own), users > 1)


def _without_slack(kinds: Kinds, cores: int) -> Kinds:
    """A resource that cannot run out makes no difference between neurons."""
    fan_out = kinds.feeds @ np.minimum(kinds.needs.sum(axis=0), cores)
    largest = np.sort(kinds.own + np.outer(fan_out, kinds.output_axon), axis=0)[::-1]
    is_scarce = largest[: int(kinds.limits[NEURONS])].sum(0) + kinds.common.sum(0) > kinds.limits
    is_scarce[NEURONS] = True
    own, common, axon = (x * is_scarce for x in (kinds.own, kinds.common, kinds.output_axon))
    feeds = kinds.feeds if axon.any() else sparse.csr_array(kinds.feeds.shape)
    kinds = replace(kinds, own=own, common=common, output_axon=axon, feeds=feeds)
    return _only(kinds, common.any(axis=1) | (feeds.sum(axis=0) > 0))


def _grouped(kinds: Kinds) -> Kinds:
    needs, merged = _merged(kinds.needs)
    feeds, eighths = kinds.feeds @ merged, sparse.csr_array(8 * kinds.own)
    rows = sparse.hstack([sparse.csr_array(kinds.layers[:, None]), eighths, needs, feeds])
    firsts, of_neuron = _equal_rows(rows)
    return replace(
        kinds,
        of_neuron=of_neuron,
        layers=kinds.layers[firsts],
        own=kinds.own[firsts],
        common=merged.T @ kinds.common,
        needs=needs[firsts],
        feeds=feeds[firsts],
    )


def _merged(matrix: Any) -> tuple[Any, Any]:
    """Its different columns, and the matrix that adds up values of equal ones."""
    firsts, labels = _equal_rows(matrix.T)
    merged = incidence(np.arange(len(labels)), labels, (len(labels), len(firsts)))
    return matrix[:, firsts], merged.astype(float)


def _equal_rows(matrix: Any) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each sort, and each row's sort, by a 64-bit hash of its whole numbers."""
    salt = np.random.default_rng(0).integers(2**64, size=matrix.shape[1], dtype=np.uint64)
    hashes = matrix.astype(np.uint64) @ salt
    _, firsts, labels = np.unique(hashes, return_index=True, return_inverse=True)
    return np.sort(firsts), np.argsort(np.argsort(firsts))[labels]
