"""How to mix the layers on cores, at a cost that does not grow with the number of cores.

It is Gilmore and Gomory's method for cutting stock. A mix is how many neurons of each layer one core
holds, and a linear program takes any amount of each mix. Its prices for the neurons prove that there
is no placement, if the network is worth more than all the cores would be with the best mix on each.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import Bounds, LinearConstraint, linprog, milp

from neurocomp.placement.exact import Impossible
from neurocomp.placement.kinds import Kinds

_MARGIN = 1e-4  # well above the solver's tolerances


@dataclass(frozen=True)
class _Outline:
    """No more than any neurons of each layer take. Their commons come in steps: a core with more
    of a layer's neurons than can do without a common has that common."""

    kinds: Kinds
    sizes: np.ndarray  # by layer
    most: np.ndarray  # by layer, on a core
    own: np.ndarray  # [layer, resource]
    fan_out: np.ndarray  # by layer, at least
    layers: np.ndarray  # by step
    spared: np.ndarray  # by step: the most neurons that a core holds without it
    common: np.ndarray  # [step, resource]
    feeds: np.ndarray  # [layer, step]

    def costs(self, fan_out: np.ndarray) -> np.ndarray:
        """[layer and step, resource]"""
        return np.vstack([self.own + np.outer(fan_out, self.kinds.output_axon), self.common])


def _outline(kinds: Kinds) -> _Outline:
    members = [np.flatnonzero(kinds.layers == layer) for layer in range(kinds.layers.max() + 1)]

    def least(by_kind: np.ndarray) -> np.ndarray:
        return np.array([by_kind[layer].min(axis=0) for layer in members])

    sizes, own = np.bincount(kinds.layers, kinds.counts), least(kinds.own)
    first, users = least(kinds.needs @ kinds.common), kinds.counts @ kinds.needs
    with np.errstate(divide="ignore", invalid="ignore"):
        fitting = np.where(own > 0, (kinds.limits - first) // own, np.inf).min(axis=1)
    most, layer_of = np.clip(fitting, 1, sizes), np.zeros(len(users), int)
    layer_of[kinds.needs.indices] = np.repeat(kinds.layers, np.diff(kinds.needs.indptr))
    without, steps = sizes[layer_of] - users, []
    for layer in range(len(members)):
        counts = np.sort(without[(layer_of == layer) & (without < most[layer])])
        common, feeds = np.zeros(len(kinds.limits)), np.zeros(len(members))
        for spared in sorted({0, *counts[len(counts) // 2 :][:1], *counts[-1:]}):
            has = (layer_of == layer) & (without <= spared)
            so_far = np.maximum(has @ kinds.common, first[layer]), least(kinds.feeds @ has)
            steps.append((layer, spared, so_far[0] - common, so_far[1] - feeds))
            common, feeds = so_far
    layers, all_spared, common, feeds = map(np.array, zip(*steps, strict=True))
    fan_out = least(kinds.feeds @ np.ceil(users / most[layer_of]))
    return _Outline(kinds, sizes, most, own, fan_out, layers, all_spared, common, feeds.T)


def plans(kinds: Kinds, cores: int, deadline: float) -> Iterator[np.ndarray | None]:
    """Pauses after each step of the work, some with a plan for most of the cores: [core, layer].
    Raises `Impossible` if no plan can hold.

    The number of cores with each step is whole, and it decides the fan-outs that the mixes must
    fit with. So its range is split until the linear program agrees, or no range is left.
    """
    outline = _outline(kinds)
    count, steps = outline.feeds.shape
    # What a mix gives: neurons, and steps towards the low end of their range and the high one.
    gives = block_diag(np.eye(count), np.vstack([np.eye(steps), -np.eye(steps)]))
    fewest = np.ceil(outline.sizes / outline.most)[outline.layers] * (outline.spared == 0)
    mixes, ranges = np.zeros((0, count + steps)), [(fewest, np.full(steps, float(cores)))]
    while ranges:
        yield None
        low, high = ranges[-1]
        fan_out = np.maximum(outline.fan_out, outline.feeds @ low)
        usable = mixes[(mixes @ outline.costs(fan_out) <= kinds.limits).all(axis=1)]
        wanted = np.concatenate([outline.sizes, low, -high])
        # The last column gives all that is wanted, for more cores than there are.
        given = np.column_stack([gives @ usable.T, np.maximum(wanted, 0)])
        result = linprog(np.append(np.ones(len(usable)), 4 * cores + 4), -given, -wanted)
        if not result.success:
            return
        if result.fun <= cores + _MARGIN and result.x[-1] < _MARGIN:
            taken = result.x[:-1] @ usable[:, count:]
            whole = np.ceil(taken - _MARGIN)
            is_uncounted = (outline.feeds @ whole > fan_out) @ outline.feeds * (whole > low) > 0
            if is_uncounted.any():
                step, middle = np.argmax(is_uncounted * (whole - low)), (low + whole - 1) // 2
            else:
                held = np.repeat(usable[:, :count], (result.x[:-1] + _MARGIN).astype(int), axis=0)
                yield np.diff(np.minimum(held.cumsum(axis=0), outline.sizes), axis=0, prepend=0)
                step, middle = np.argmax(whole - taken), whole - 1
                if whole[step] - taken[step] < _MARGIN:
                    return
            if not low[step] <= middle[step] < high[step]:  # the solver has tolerances
                return
            is_split = np.arange(steps) == step
            ranges[-1] = np.where(is_split, middle + 1, low), high
            ranges.append((low, np.where(is_split, middle, high)))
            continue
        prices = np.maximum(-result.ineqlin.marginals, 0)
        if not (best := _best_mix(outline, fan_out, prices @ gives, deadline)):
            return
        mix, most_worth = best
        if prices @ wanted > cores * (most_worth + _MARGIN / 10):
            ranges.pop()
        elif (mixes == mix).all(axis=1).any():
            return
        mixes = np.vstack([mixes, mix])
    raise Impossible


def _best_mix(
    outline: _Outline, fan_out: np.ndarray, worth: np.ndarray, deadline: float
) -> tuple[np.ndarray, float] | None:
    """And what no mix is worth more than."""
    count, steps = outline.feeds.shape
    most = outline.most
    needed = np.hstack([np.eye(count)[outline.layers], -np.diag(most[outline.layers])])
    result = milp(
        -worth,
        integrality=np.ones(len(worth)),
        bounds=Bounds(0, np.append(most, np.ones(steps))),
        constraints=[
            LinearConstraint(outline.costs(fan_out).T, ub=outline.kinds.limits),
            LinearConstraint(needed, ub=outline.spared),
        ],
        options={"time_limit": max(deadline - time.monotonic(), 0.01), "mip_rel_gap": 0},
    )
    if not result.success:
        return None
    return np.rint(result.x), -result.mip_dual_bound
