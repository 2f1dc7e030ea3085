"""Where the packer fails: looks for a placement, and for a proof that there is none, in turns."""

import heapq
import math
import os
import time
from collections.abc import Iterator
from itertools import count

import numpy as np

from neurocomp.errors import NeurocompError
from neurocomp.placement.attempts import FIRST_TURN, to_disprove, to_place
from neurocomp.placement.bound import Bound
from neurocomp.placement.exact import Impossible
from neurocomp.placement.kinds import Kinds, group
from neurocomp.placement.model import available_cores
from neurocomp.placement.needs import Choice, Needs
from neurocomp.placement.packing import pack
from neurocomp.placement.refusals import TIME_LIMIT, Refusals
from neurocomp.placement.storages import Storages
from neurocomp.program import Program
from neurocomp.progress import reporting

_SECONDS = 30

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
        self._too_large, self._is_crowded = list[Choice](), False  # why branches were closed

    def run(self) -> tuple[Storages, np.ndarray]:
        root, refusals = self._needs.any_storage, Refusals(self._needs, self._packings)
        bound = Bound(self._needs, root)
        if bound.too_large():
            raise refusals.too_large([root])
        if bound.cores[0] > available_cores(self._program):
            raise refusals.by_bound(*bound.cores)
        self._open_branch(root, 0)
        try:
            self._take_turns()
        except Impossible:
            raise refusals.by_search() from None
        if self._found:
            return self._found
        if self._open:
            raise refusals.open_question(
                bound.cores[0], None if self._left() > 0 else self._seconds
            )
        raise refusals.by_search() if self._is_crowded else refusals.too_large(self._too_large)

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
        self._add(self._branch(choice, detours), detours, FIRST_TURN * (4**detours - 1))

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
                self._add(self._disprove_all(), 0, FIRST_TURN)
            for other in kept[1:]:
                self._open_branch(other, detours + 1)
            yield 0
        try:
            yield from self._place(choice)
        except Impossible:
            self._open, self._is_crowded = self._open - 1, True

    def _may_fit(self, choice: Choice) -> bool:
        bound = Bound(self._needs, choice)
        if bound.too_large():
            self._too_large.append(choice)
            return False
        self._is_crowded |= bound.cores[0] > self._cores
        return bound.cores[0] <= self._cores

    def _disprove_all(self) -> _Task:
        if kinds := self._kinds(self._needs.any_storage):
            yield from to_disprove(kinds, self._cores, self._deadline)

    def _place(self, choice: Choice) -> _Task:
        storage = self._needs.storage(choice)
        if storage not in self._packings:
            self._packings[storage] = pack(self._program, storage)
        packed = self._packings[storage]
        if packed is not None and packed.max() < self._cores:
            self._found = storage, packed
        elif kinds := self._kinds(choice):
            fewest = Bound(self._needs, choice).cores[0]
            for turn in to_place(kinds, self._cores, self._deadline, packed, fewest):
                if isinstance(turn, np.ndarray):
                    self._found = storage, turn
                    return
                yield turn


def _time_limit() -> float:
    text = os.environ.get(TIME_LIMIT) or str(_SECONDS)
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise NeurocompError(f"{TIME_LIMIT} must be a number of seconds, not {text!r}")
