"""What any placement must take: a lower bound on cores, and the neurons that fit no core."""

import math
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from neurocomp.placement.model import (
    INPUTS,
    RESOURCES,
    SYNAPSES,
    amounts,
    core_of,
    incidence,
    limits_of,
)
from neurocomp.placement.needs import Choice, Commons, LayerNeeds, Needs
from neurocomp.program import Program

_MOST_FOR_EIGENVALUE = 20_000_000  # synapses
_ROUNDING = 1e-9
_EXPANSIONS = WeakKeyDictionary[Commons, float]()


def fewest_cores(program: Program) -> int:
    """With any storage."""
    needs = Needs(program)
    return Bound(needs, needs.any_storage).cores[0]


class Bound:
    def __init__(self, network: Needs, choice: Choice) -> None:
        layers = network.by_layer(choice)
        self._core, self._layers = core_of(network.program), layers
        self._limits = limits_of(self._core)
        self._fan_out = {needs.layer.name: np.zeros(needs.layer.size) for needs in layers}
        self._copies = dict[Commons, np.ndarray]()  # the cores that each common must be on
        self._most = dict[str, tuple[int, int]]()  # of a layer's neurons on a core, and for what
        self.alone = dict[str, np.ndarray]()  # by layer, [resource, neuron]
        # A layer's output axons follow from its targets, which with feedback come before it.
        names = list(self._fan_out)
        has_feedback = any(c.source in names[k:] for k, x in enumerate(layers) for c in x.commons)
        for needs in layers[::-1] * (1 + has_feedback):
            self._crowd(needs)

    def _own(self, needs: LayerNeeds) -> np.ndarray:
        return np.asarray(needs.own + amounts(self._core, outputs=self._fan_out[needs.layer.name]))

    def _crowd(self, needs: LayerNeeds) -> None:
        """A common is on at least as many cores as the neurons that need it would fill."""
        own, name = self._own(needs), needs.layer.name
        common = np.sum([np.outer(c.unit, c.size_by_neuron) for c in needs.commons], 0)
        self.alone[name], room = own + common, self._limits - common.min(axis=1)
        fitting = (np.cumsum(np.sort(own), axis=1) <= room[:, None]).sum(axis=1)
        most = max(int(fitting.min()), 1)
        self._most[name] = most, int(fitting.argmin())
        if (self.alone[name] > self._limits[:, None]).any():
            return  # there is no placement, and its sources are not to blame
        is_fuller = own.max(axis=1) * most > room
        shares = [*own[is_fuller] / room[is_fuller, None], np.full(needs.layer.size, 1 / most)]
        for commons in needs.commons:
            by_field = np.column_stack([np.bincount(commons.field, row) for row in shares])
            cores = np.maximum(
                (commons.members.T @ by_field).max(axis=1), self._filled(commons, needs)
            )
            copies = np.ceil(cores - _ROUNDING)
            more, self._copies[commons] = copies - self._copies.get(commons, 0), copies
            if commons.source is not None:
                self._fan_out[commons.source] += np.append(more, 0)[commons.of_sender]

    def _filled(self, axons: Commons, needs: LayerNeeds) -> np.ndarray:
        """The cores that the filters behind each axon fill. Fields may have the same filters, so
        only its largest field's are counted."""
        cores, lines = np.zeros(axons.members.shape[1]), axons.members
        for filters in needs.commons:
            if axons.unit[INPUTS] and filters.unit[SYNAPSES] and not filters.unit[INPUTS]:
                pairs = incidence(
                    axons.field, filters.field, (lines.shape[0], filters.members.shape[0])
                )
                by_field = pairs @ filters.members @ filters.sizes / self._limits[SYNAPSES]
                np.maximum.at(cores, lines.indices, np.repeat(by_field, np.diff(lines.indptr)))
        return cores

    def too_large(self) -> dict[str, int]:
        """For each layer with neurons that fit no core, the first of them."""
        over = {name: (x > self._limits[:, None]).any(axis=0) for name, x in self.alone.items()}
        return {name: int(over[name].argmax()) for name in self._fan_out if over[name].any()}

    @cached_property
    def totals(self) -> np.ndarray:
        """Of each resource, over all cores. No neuron may be too large."""
        totals = np.zeros(len(RESOURCES))
        for needs in self._layers:
            totals += self._own(needs).sum(axis=1)
            for commons in needs.commons:
                size = self._copies[commons] @ commons.sizes
                if commons.unit[INPUTS] and commons not in _EXPANSIONS:
                    _EXPANSIONS[commons] = _axons_by_expansion(commons, self._core.input_axons)
                more = max(_EXPANSIONS.get(commons, 0) - size, 0)
                totals += (size + more) * commons.unit
                if more and commons.of_sender is not None:
                    senders = np.bincount(commons.of_sender + 1, minlength=len(commons.sizes) + 1)
                    totals += amounts(self._core, outputs=more * senders[1:].min())
        return totals

    @cached_property
    def cores(self) -> tuple[int, str]:
        """How many at least, and why."""
        key = int(np.argmax(self.totals / self._limits))
        total, limit = self.totals[key], self._limits[key]
        reason = (
            f"it takes {math.floor(total):,} {RESOURCES[key].replace('_', ' ')} or more, and "
            f"a core has {limit:,.0f} (core.{RESOURCES[key]})"
        )
        bounds = [(math.ceil(total / limit - _ROUNDING), reason)]
        for needs in self._layers:
            name, size = needs.layer.name, needs.layer.size
            most, key = self._most[name]
            reason = f"a core holds at most {most:,} of the {size:,} neurons of {name}"
            bounds.append((-(-size // most), f"{reason} (core.{RESOURCES[key]})"))
        return max(bounds, key=lambda bound: bound[0])


def _axons_by_expansion(axons: Commons, limit: int) -> float:
    """Tanner's bound: fields that are unlike each other cannot share many axons.

    Let F be the fields' 0/1 matrix over n axons, D its row sums, and s the largest singular value
    of D^-1/2 F with each row's mean removed. The fields on one core have e entries on a axons, and
    add up to a row y. Then e²/a <= |y|² by Cauchy-Schwarz, and |y|² <= e²/n + s²e, from y's mean
    and the rest. So a >= e (1 - a/n) / s², where a is at most the limit, and the cores' e add up to
    at least all of F's entries.
    """
    if axons.members.nnz > _MOST_FOR_EIGENVALUE:
        return 0
    lines = axons.members[:, np.flatnonzero(np.bincount(axons.members.indices))]
    if (size := lines.shape[1]) <= limit:
        return 0
    scaled = sparse.diags_array(np.maximum(np.diff(lines.indptr), 1) ** -0.5) @ lines

    def product(x: np.ndarray) -> np.ndarray:
        y = scaled.T @ (scaled @ (x - x.mean()))
        return np.asarray(y - y.mean())

    start = np.random.default_rng(0).normal(size=size)
    try:
        values = eigsh(LinearOperator((size, size), product, dtype=float), 1, v0=start, tol=1e-3)[0]
    except ArpackError:
        return 0
    # Lanczos comes from below, so ten times its tolerance is added.
    return float(lines.nnz * (1 - limit / size) / (1.01 * values[0]))
