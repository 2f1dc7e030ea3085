"""The ways to settle one storage, in turns that grow longer. Each may raise `Impossible`.

Turns are counted by the seconds that they should take, so that the machine's speed seldom decides
which placement is found.
"""

import time
from collections.abc import Iterator
from itertools import islice

import numpy as np

from neurocomp.placement.exact import model_size, solve
from neurocomp.placement.kinds import Kinds
from neurocomp.placement.mixes import plans

FIRST_TURN = 0.02
_PLANNING_STEP = 0.01
_REPAIR_WORK, _MODEL_SIZE = 1e8, 10_000  # for a second
_SMALL_MODEL, _SMALL_SECONDS = 300, 0.2  # it is solved sooner than Numba is loaded
_LARGEST_MODEL = 1_000_000
_MOST_COUNTS = 30_000_000  # of kinds and commons on cores, for a repair


def to_place(
    kinds: Kinds, cores: int, deadline: float, packed: np.ndarray | None, fewest: int
) -> Iterator[float | np.ndarray]:
    """The length of each turn that fails, and then each neuron's core."""
    steps, plan = plans(kinds, cores, deadline), None
    for turn, seconds in enumerate(_turns(deadline)):
        held, planned = _solve(kinds, cores, seconds), []
        if held is None:
            planned = list(islice(steps, int(2 * seconds / _PLANNING_STEP)))
            plan = next((x for x in reversed(planned) if x is not None), plan)
        if held is None and plan is not None:
            freed = turn // 2 * (turn % 2)  # what a plan leaves over may not fit the other cores
            held = _solve(kinds, cores, seconds, plan[: max(len(plan) - freed, 0)])
        # Without a packing to start from, the system may be far larger than the network.
        tried = min(cores, fewest * (2 + turn)) if packed is None else cores
        can_repair = sum(kinds.needs.shape) * tried <= _MOST_COUNTS
        if held is None and can_repair:
            from neurocomp.placement.repair import repair  # Numba is slow to import

            start = _squeezed(packed, len(kinds.of_neuron), tried)
            held = repair(kinds, start, tried, _REPAIR_WORK * seconds, turn)
        yield 2 * seconds if held is None else kinds.cores(held)
        if not (can_repair or planned):
            return


def to_disprove(kinds: Kinds, cores: int, deadline: float) -> Iterator[float]:
    """The length of each turn, for as long as a proof may come."""
    for _ in plans(kinds, cores, deadline):
        yield _PLANNING_STEP
    for seconds in _turns(deadline):
        is_hopeless = model_size(kinds, cores) > _MODEL_SIZE * (deadline - time.monotonic())
        if is_hopeless or _solve(kinds, cores, seconds) is not None:
            return
        yield 2 * seconds


def _turns(deadline: float) -> Iterator[float]:
    seconds = FIRST_TURN
    while True:
        yield seconds
        seconds = min(2 * seconds, max((deadline - time.monotonic()) / 4, FIRST_TURN))


def _solve(
    kinds: Kinds, cores: int, seconds: float, plan: np.ndarray | None = None
) -> np.ndarray | None:
    """Only a model that has a chance in that time."""
    size = model_size(kinds, cores if plan is None else cores - len(plan))
    if size <= _SMALL_MODEL:
        seconds = max(seconds, _SMALL_SECONDS)
    elif size > _MODEL_SIZE * seconds:
        return None
    return solve(kinds, cores, seconds, plan) if model_size(kinds, cores) < _LARGEST_MODEL else None


def _squeezed(packed: np.ndarray | None, neurons: int, cores: int) -> np.ndarray:
    """A core for each neuron: the packing's emptiest cores are shared out among the others."""
    if packed is None:
        return np.arange(neurons) * cores // neurons
    rank = np.argsort(np.argsort(-np.bincount(packed)))
    return np.asarray(np.where(rank < cores, rank, cores - 1 - rank % cores)[packed])
