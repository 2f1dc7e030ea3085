"""Where the packer fails: looks for a placement, and for a proof that there is none, in turns."""

import heapq
import math
import os
import time
from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from neurocomp.errors import NeurocompError
from neurocomp.placement.bound import Bound
from neurocomp.placement.exact import Impossible, model_size, solve
from neurocomp.placement.kinds import Kinds, group
from neurocomp.placement.mixes import plans
from neurocomp.placement.model import available_cores
from neurocomp.placement.needs import Choice, Needs
from neurocomp.placement.packing import pack
from neurocomp.placement.refusals import TIME_LIMIT, Refusals
from neurocomp.placement.storages import Storages
from neurocomp.program import Program
from neurocomp.progress import reporting

_SECONDS = 30
# Turns are shared out by the seconds that they should take, so that the machine's speed seldom
# decides which placement is found.
_FIRST_TURN, _SOLVER_STEP = 0.02, 0.01
_REPAIR_WORK, _MODEL_SIZE = 1e8, 10_000  # for a second
_SMALL_MODEL, _SMALL_SECONDS = 300, 0.2  # it is solved sooner than Numba is loaded
_LARGEST_MODEL = 1_000_000
_MOST_COUNTS = 30_000_000  # of kinds and commons on cores, for a repair

_Task = Iterator[float]  # pauses after each turn, with its length; ends once it has nothing to add


class Search:
    """Storages form a tree, with a level for each bundle. A branch is closed by a proof for the
    least that its storages take, and the network is refused once all are closed."""

    def __init__(self, program: Program, packings: dict[Storages, np.ndarray | None]) -> None:
        self._program, self._packings, self._needs = program, packings, Needs(program)
        self._neurons = sum(layer.size for layer in program.layers)
        self._cores, self._seconds = min(available_cores(program), self._neurons), _time_limit()
        self._deadline = time.monotonic() + self._seconds
        self._queue, self._ties = list[tuple[float, int, int, _Task]](), count()
        self._found: tuple[Storages, np.ndarray] | None = None
        self._open, self._has_forked = 0, False  # of branches
        self._too_large: list[Choice] | None = []  # the closed ones, while that was each one's proof

    def run(self) -> tuple[Storages, np.ndarray]:
        root, refusals = self._needs.any_storage, Refusals(self._needs, self._packings)
        bound = Bound(self._needs, root)
        if bound.too_large():
            raise refusals.too_large([root])
        if bound.cores[0] > self._cores:
            raise refusals.by_bound(*bound.cores)
        self._open_branch(root, 0)
        try:
            self._take_turns()
        except Impossible:
            raise refusals.by_search() from None
        if self._found:
            return self._found
        if self._open:
            raise refusals.open_question(bound.cores[0], self._seconds if self._queue else None)
        raise refusals.too_large(self._too_large) if self._too_large else refusals.by_search()

    def _take_turns(self) -> None:
        with reporting(True, "searching for a placement", 100) as advance:
            shown = 0
            while self._queue and self._open and not self._found and (left := self._left()) > 0:
                percent = int(100 * (1 - left / self._seconds))
                advance(percent - shown)
                shown, (spent, _, detours, task) = percent, heapq.heappop(self._queue)
                if (seconds := next(task, None)) is not None:
                    self._add(task, detours, spent + seconds * 4**detours)

    def _left(self) -> float:
        return self._deadline - time.monotonic()

    def _add(self, task: _Task, detours: int, spent: float) -> None:
        heapq.heappush(self._queue, (spent, next(self._ties), detours, task))

    def _open_branch(self, choice: Choice, detours: int) -> None:
        """Each detour from the cheapest storage leaves a branch a quarter of the time."""
        self._open += 1
        self._add(self._branch(choice, detours), detours, _FIRST_TURN * (4**detours - 1))

    def _kinds(self, choice: Choice) -> Kinds | None:
        return group(self._program, self._needs.by_layer(choice), self._cores)

    def _branch(self, choice: Choice, detours: int) -> _Task:
        while len(choice) < len(self._needs.alternatives):
            options = range(len(self._needs.alternatives[len(choice)]))
            kept = [(*choice, option) for option in options if self._may_fit((*choice, option))]
            if not kept:
                self._open -= 1
                return
            choice = kept[0]
            if kept[1:] and not self._has_forked:
                self._has_forked = True
                self._add(self._prove_for_all(), 0, _FIRST_TURN)
            for other in kept[1:]:
                self._open_branch(other, detours + 1)
            yield 0
        try:
            yield from self._place(choice)
        except Impossible:
            self._open, self._too_large = self._open - 1, None

    def _may_fit(self, choice: Choice) -> bool:
        bound = Bound(self._needs, choice)
        if bound.too_large():
            if self._too_large is not None:
                self._too_large.append(choice)
            return False
        if bound.cores[0] > self._cores:
            self._too_large = None
        return bound.cores[0] <= self._cores

    def _prove_for_all(self) -> _Task:
        if not (kinds := self._kinds(self._needs.any_storage)):
            return
        for _ in plans(kinds, self._cores, self._deadline):
            yield _SOLVER_STEP
        for seconds in self._turns():
            is_hopeless = model_size(kinds, self._cores) > _MODEL_SIZE * self._left()
            if is_hopeless or self._solve(kinds, seconds) is not None:
                return
            yield 2 * seconds

    def _place(self, choice: Choice) -> _Task:
        storage = self._needs.storage(choice)
        if storage not in self._packings:
            self._packings[storage] = pack(self._program, storage)
        packed = self._packings[storage]
        if packed is not None and packed.max() < self._cores:
            self._found = storage, packed
        elif kinds := self._kinds(choice):
            fewest = Bound(self._needs, choice).cores[0]
            for turn in self._attempts(kinds, packed, fewest):
                if isinstance(turn, np.ndarray):
                    self._found = storage, kinds.cores(turn)
                    return
                yield turn

    def _attempts(
        self, kinds: Kinds, packed: np.ndarray | None, fewest: int
    ) -> Iterator[float | np.ndarray]:
        """The length of each that fails, and then how many of each kind the cores hold."""
        steps, plan = plans(kinds, self._cores, self._deadline), None
        is_uniform = len(kinds.counts) == len(self._program.layers)
        for turn, seconds in enumerate(self._turns()):
            held, paused = self._solve(kinds, seconds), []
            if held is None:
                paused = list(islice(steps, int(2 * seconds / _SOLVER_STEP)))
                plan = next((x for x in reversed(paused) if x is not None), plan)
            if held is None and is_uniform and plan is not None:
                held = self._solve(kinds, seconds, plan[: len(plan) - turn // 2 * (turn % 2)])
            # Without a packing to start from, the system may be far larger than the network.
            cores = min(self._cores, fewest * (2 + turn)) if packed is None else self._cores
            can_repair = sum(kinds.needs.shape) * cores <= _MOST_COUNTS
            if held is None and can_repair:
                from neurocomp.placement.repair import repair  # Numba is slow to import

                start = _squeezed(packed, self._neurons, cores)
                held = repair(kinds, start, cores, _REPAIR_WORK * seconds, turn)
            yield 2 * seconds if held is None else held
            if not (can_repair or paused):
                return

    def _turns(self) -> Iterator[float]:
        seconds = _FIRST_TURN
        while True:
            yield (seconds := min(seconds, max(self._left() / 2, _FIRST_TURN)))
            seconds *= 2

    def _solve(
        self, kinds: Kinds, seconds: float, plan: np.ndarray | None = None
    ) -> np.ndarray | None:
        """Only a model that has a chance in that time."""
        size = model_size(kinds, self._cores - (0 if plan is None else len(plan)))
        if size > max(_MODEL_SIZE * seconds, _SMALL_MODEL) or model_size(kinds, self._cores) > _LARGEST_MODEL:
            return None
        return solve(kinds, self._cores, max(seconds, _SMALL_SECONDS * (size <= _SMALL_MODEL)), plan)


def _squeezed(packed: np.ndarray | None, neurons: int, cores: int) -> np.ndarray:
    """A core for each neuron: the packing's emptiest cores are shared out among the others."""
    if packed is None:
        return np.arange(neurons) * cores // neurons
    rank = np.argsort(np.argsort(-np.bincount(packed)))
    return np.asarray(np.where(rank < cores, rank, cores - 1 - rank % cores)[packed])


def _time_limit() -> float:
    text = os.environ.get(TIME_LIMIT) or str(_SECONDS)
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise NeurocompError(f"{TIME_LIMIT} must be a number of seconds, not {text!r}")
