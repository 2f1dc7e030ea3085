"""How to mix neurons on cores, at a cost that does not grow with the number of cores.

It is Gilmore and Gomory's method for cutting stock. A mix is how many neurons of each kind one core
holds, and a linear program takes any amount of each mix. Its prices for the neurons prove that
there is no placement, if the network is worth more than all cores would be with the best mix.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import Bounds, LinearConstraint, linprog

from neurocomp.placement.exact import Impossible, quiet_milp
from neurocomp.placement.kinds import Kinds, fitting

_MOST_KINDS = 12  # beyond that, each layer is taken as one
_MARGIN = 1e-4  # well above the solver's tolerances


@dataclass(frozen=True)
class _Outline:
    """Few kinds, whose commons come in steps. A core may have a few neurons of a kind without a
    step that more of them need."""

    counts: np.ndarray  # by kind
    most: np.ndarray  # by kind, on a core
    own: np.ndarray  # [kind, resource]
    common: np.ndarray  # [step, resource]
    spared: np.ndarray  # [kind, step]: the most neurons that a core holds without the step
    feeds: np.ndarray  # [kind, step]
    fan_out: np.ndarray  # by kind, at least


def _by_kind(kinds: Kinds) -> _Outline:
    spared, fan_out = np.where(kinds.needs.toarray(), 0, np.inf), np.zeros(len(kinds.counts))
    most, feeds = np.maximum(kinds.most, 1), kinds.feeds.toarray()
    return _Outline(kinds.counts, most, kinds.own, kinds.common, spared, feeds, fan_out)


def _by_layer(kinds: Kinds) -> _Outline:
    """Each layer as one kind, which takes no more than any of its neurons do."""
    members = [np.flatnonzero(kinds.layers == layer) for layer in range(kinds.layers.max() + 1)]

    def least(by_kind: np.ndarray) -> np.ndarray:
        return np.array([by_kind[layer].min(axis=0) for layer in members])

    sizes, own = np.bincount(kinds.layers, kinds.counts), least(kinds.own)
    first, users = least(kinds.needs @ kinds.common), kinds.counts @ kinds.needs
    most, layer_of = (
        np.clip(fitting(own, kinds.limits - first), 1, sizes),
        np.zeros(len(users), int),
    )
    layer_of[kinds.needs.indices] = np.repeat(kinds.layers, np.diff(kinds.needs.indptr))
    without, steps = sizes[layer_of] - users, []
    for layer in range(len(members)):
        counts = np.sort(without[(layer_of == layer) & (without < most[layer])])
        common, feeds = np.zeros(len(kinds.limits)), np.zeros(len(members))
        for count in sorted({0, *counts[len(counts) // 2 :][:1], *counts[-1:]}):
            has = (layer_of == layer) & (without <= count)
            so_far = np.maximum(has @ kinds.common, first[layer]), least(kinds.feeds @ has)
            spared = np.where(np.arange(len(members)) == layer, count, np.inf)
            steps.append((so_far[0] - common, spared, so_far[1] - feeds))
            common, feeds = so_far
    common, spared, feeds = map(np.array, zip(*steps, strict=True))
    fan_out = least(kinds.feeds @ np.ceil(users / most[layer_of]))
    return _Outline(sizes, most, own, common, spared.T, feeds.T, fan_out)


def plans(kinds: Kinds, cores: int, deadline: float) -> Iterator[np.ndarray | None]:
    """Pauses after each step of the work, some with a plan for most of the cores: [core, kind].
    Raises `Impossible` if no plan can hold.

    The number of cores with each step is whole, and it decides the fan-outs that the mixes must
    fit with. So its range is split until the linear program agrees, or no range is left.
    """
    is_exact = len(kinds.counts) <= max(_MOST_KINDS, kinds.layers.max() + 1)
    outline = _by_kind(kinds) if is_exact else _by_layer(kinds)
    count, steps = outline.feeds.shape
    # What a mix gives: neurons, and steps towards the low end of their range and the high one.
    gives = block_diag(np.eye(count), np.vstack([np.eye(steps), -np.eye(steps)]))
    fewest = np.ceil(((outline.counts / outline.most)[:, None] * (outline.spared == 0)).max(axis=0))
    mixes, ranges = np.zeros((0, count + steps)), [(fewest, np.full(steps, float(cores)))]
    while ranges:
        yield None
        if time.monotonic() > deadline:
            return
        low, high = ranges[-1]
        fan_out = np.maximum(outline.fan_out, outline.feeds @ low)
        costs = np.vstack([outline.own + np.outer(fan_out, kinds.output_axon), outline.common])
        usable = mixes[(mixes @ costs <= kinds.limits).all(axis=1)]
        wanted = np.concatenate([outline.counts, low, -high])
        # The last column gives all that is wanted, at a price that only the lack of a plan pays.
        given = np.column_stack([gives @ usable.T, np.maximum(wanted, 0)])
        result = linprog(np.append(np.ones(len(usable)), cores / _MARGIN), -given, -wanted)
        if not result.success:
            return
        if result.fun <= cores + _MARGIN:
            taken = result.x[:-1] @ usable[:, count:]
            whole = np.ceil(taken - _MARGIN)
            is_uncounted = (outline.feeds @ whole > fan_out) @ outline.feeds * (whole > low) > 0
            if is_uncounted.any():
                step, middle = np.argmax(is_uncounted * (whole - low)), (low + whole - 1) // 2
            else:
                held = np.repeat(usable[:, :count], (result.x[:-1] + _MARGIN).astype(int), axis=0)
                total = np.minimum(held.cumsum(axis=0), outline.counts)
                yield np.diff(total, axis=0, prepend=0) if is_exact else None
                if (whole - taken < _MARGIN).all():
                    return
                step, middle = np.argmax(whole - taken), whole - 1
            if not low[step] <= middle[step] < high[step]:  # the solver has tolerances
                return
            is_split = np.arange(steps) == step
            ranges[-1] = np.where(is_split, middle + 1, low), high
            ranges.append((low, np.where(is_split, middle, high)))
            continue
        prices = np.maximum(-result.ineqlin.marginals, 0)
        if not (best := _best_mix(outline, costs, kinds.limits, prices @ gives, deadline)):
            return
        mix, most_worth = best
        if prices @ wanted > cores * most_worth + _MARGIN * (1 + prices.sum()):
            ranges.pop()
        elif (mixes == mix).all(axis=1).any():
            return
        mixes = np.vstack([mixes, mix])
    raise Impossible


def _best_mix(
    outline: _Outline, costs: np.ndarray, limits: np.ndarray, worth: np.ndarray, deadline: float
) -> tuple[np.ndarray, float] | None:
    """And what no mix is worth more than."""
    count, steps = outline.feeds.shape
    most, (kind, step) = outline.most, np.nonzero(np.isfinite(outline.spared))
    needed = np.hstack([np.eye(count)[kind], -np.eye(steps)[step] * most[kind, None]])
    result = quiet_milp(
        -worth,
        integrality=np.ones(len(worth)),
        bounds=Bounds(0, np.append(most, np.ones(steps))),
        constraints=[
            LinearConstraint(costs.T, ub=limits),
            LinearConstraint(needed, ub=outline.spared[kind, step]),
        ],
        options={"time_limit": max(deadline - time.monotonic(), 0.01), "mip_rel_gap": 0},
    )
    if not result.success:
        return None
    return np.rint(result.x), -result.mip_dual_bound
