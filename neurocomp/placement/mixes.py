"""A proof that the layers cannot be mixed on cores well enough, however many cores there are.

It is Gilmore and Gomory's bound for cutting stock. A mix is how many neurons of each layer one core
holds, and a linear program takes any amount of each mix. Its prices for the neurons are a proof
if the network is worth more than all the cores would be with the best mix on each.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, linprog, milp

from neurocomp.placement.exact import Impossible
from neurocomp.placement.kinds import Kinds
from neurocomp.placement.model import NEURONS

_MARGIN = 1e-5  # well above the solver's tolerances


@dataclass(frozen=True)
class _Outline:
    """No more than any neurons of each layer take. Their commons come in steps: a core with more
    of a layer's neurons than can do without a common has that common."""

    kinds: Kinds
    sizes: np.ndarray  # by layer
    own: np.ndarray  # [layer, resource]
    fan_out: np.ndarray  # by layer, at least
    layers: np.ndarray  # by step
    spared: np.ndarray  # by step: the most neurons that a core holds without it
    common: np.ndarray  # [step, resource]
    feeds: np.ndarray  # [layer, step]

    def costs(self, fan_out: np.ndarray) -> np.ndarray:
        """[layer and step, resource]"""
        return np.vstack([self.own + np.outer(fan_out, self.kinds.output_axon), self.common])

    def with_steps(self, held: np.ndarray) -> np.ndarray:
        return np.hstack([held, held[..., self.layers] > self.spared])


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
    return _Outline(kinds, sizes, own, fan_out, layers, all_spared, common, feeds.T)


def rule_out(kinds: Kinds, cores: int, deadline: float) -> Iterator[None]:
    """Raises `Impossible` if it can, and pauses after each step of the work.

    A layer's fan-out both limits the mixes and follows from them, so its range is halved until it
    agrees with them. Mixes must fit with the low end, and must not give more than the high end.
    """
    outline = _outline(kinds)
    count = len(outline.sizes)
    mixes = np.zeros((0, count + len(outline.layers)))
    ranges = [(outline.fan_out, np.maximum(outline.feeds.sum(axis=1) * cores, outline.fan_out))]
    while ranges:
        yield
        low, high = ranges[-1]
        usable = mixes[(mixes @ outline.costs(low) <= kinds.limits).all(axis=1)]
        # Rows: each layer's neurons are held, and its fan-out is kept. The last column is a mix
        # that holds everything and is too dear.
        given = np.vstack([usable[:, :count].T, -outline.feeds @ usable[:, count:].T])
        wanted = np.concatenate([outline.sizes, -high])
        given = np.column_stack([given, np.maximum(wanted, 0)])
        plan = linprog(np.append(np.ones(len(usable)), 4 * cores + 4), -given, -wanted)
        if not plan.success:
            return
        if plan.fun <= cores * (1 + _MARGIN) and plan.x[-1] < _MARGIN:
            fan_out = np.ceil(-given[count:] @ plan.x - _MARGIN)
            if (fan_out <= low).all():
                return
            layer = np.arange(count) == np.argmax((fan_out - low) * outline.sizes)
            middle = (low + fan_out - 1) // 2
            ranges[-1:] = (np.where(layer, middle + 1, low), high), (low, np.where(layer, middle, high))
            continue
        prices = np.maximum(-plan.ineqlin.marginals, 0)
        worth = np.concatenate([prices[:count], -prices[count:] @ outline.feeds])
        if not (best := _best_mix(outline, low, worth, deadline)):
            return
        mix, most_worth = best
        if prices @ wanted > cores * (most_worth + _MARGIN):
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
    most = np.minimum(outline.sizes, outline.kinds.limits[NEURONS])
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
    return outline.with_steps(np.rint(result.x[:count])), -result.mip_dual_bound
