"""Moves neurons between overfull cores until all of them hold, by simulated annealing."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numba import njit

from neurocomp.jit import cached
from neurocomp.placement.kinds import Kinds

_THRIFT = 0.05  # what a full core costs, where one that is filled twice over costs 1 more
_ROUNDING = 1e-9
_COOLING = 20.0  # the first temperature over the last
_GROWTH, _HEAVIEST = 1.1, 1000.0  # of a weight
# Attempts take turns: the first temperature, in neurons, and the work for each lot between changes
# of the weights. The first suits sparse layers, and the second convolutions.
_STYLES = (0.15, 200), (0.5, 2000)


class _Problem(NamedTuple):
    """Amounts are shares of a core. Each list has the starts of its owners' entries."""

    own: np.ndarray
    common: np.ndarray
    output_axon: np.ndarray
    need_starts: np.ndarray
    needs: np.ndarray
    sender_starts: np.ndarray
    senders: np.ndarray
    axons: np.ndarray  # of each sender
    lot_starts: np.ndarray
    kind: np.ndarray  # by lot


class _State(NamedTuple):
    """A lot is the neurons of one kind on one core. An empty one is free for any core."""

    size: np.ndarray  # by lot
    core: np.ndarray  # by lot
    position: np.ndarray  # by lot, among its core's
    lots: np.ndarray  # [core, position]
    lot_count: np.ndarray  # by core
    users: np.ndarray  # [core, common]
    fan_out: np.ndarray  # by kind
    used: np.ndarray  # [core, resource]
    weight: np.ndarray  # [core, resource]: what its excess costs
    cost: np.ndarray  # by core
    is_over: np.ndarray  # by core
    is_stale: np.ndarray  # by core
    stale: np.ndarray  # those cores


def repair(
    kinds: Kinds, start: np.ndarray, cores: int, work: float, attempt: int
) -> np.ndarray | None:
    """How many of each kind each core holds. `start` is each neuron's first core."""
    count, commons = kinds.needs.shape
    lot_starts = np.append(0, np.cumsum(np.minimum(kinds.counts, cores)))
    feeds, kind = kinds.feeds.tocsc(), np.repeat(np.arange(count), np.diff(lot_starts))
    lists = kinds.needs.indptr, kinds.needs.indices, feeds.indptr, feeds.indices, feeds.data
    problem = _Problem(
        *(
            np.ascontiguousarray(x / kinds.limits)
            for x in (kinds.own, kinds.common, kinds.output_axon)
        ),
        *(x.astype(np.int32) for x in (*lists, lot_starts, kind)),
    )
    by_resource, whole = (cores, len(kinds.limits)), partial(np.zeros, dtype=np.int32)
    state = _State(
        size=whole(len(kind)),
        core=whole(len(kind)),
        position=whole(len(kind)),
        lots=whole((cores, count)),
        lot_count=whole(cores),
        users=whole((cores, commons)),
        fan_out=whole(count),
        used=np.zeros(by_resource),
        weight=np.ones(by_resource),
        cost=np.zeros(cores),
        is_over=whole(cores),
        is_stale=whole(cores),
        stale=whole(cores),
    )
    pairs, sizes = np.unique(kinds.of_neuron * cores + start, return_counts=True)
    changes = np.zeros((max(len(pairs), 4 * count), 3), np.int64)
    changes[: len(pairs)] = np.column_stack([*np.divmod(pairs, cores), sizes])
    heat, period = _STYLES[attempt % len(_STYLES)]
    schedule = float(work), heat * cores / len(start), float(period * len(kind))
    _anneal(problem, state, changes, len(pairs), attempt, schedule)
    held = np.zeros((cores, count), np.int32)
    np.add.at(held, (state.core, kind), state.size)
    return held if kinds.fits(held) else None


@cached
@njit(nogil=True)
def _anneal(
    problem: _Problem,
    state: _State,
    changes: np.ndarray,
    count: int,
    seed: int,
    schedule: tuple[float, float, float],
) -> None:
    np.random.seed(seed)
    work, heat, period = schedule
    forth, back = np.int64(1), np.int64(-1)  # as literals, each would be compiled for
    overfull, done = _apply(problem, state, changes, count, forth)[1], 0
    reweighed = 0
    while overfull and done < work:
        if done > reweighed + period:
            reweighed = done
            _reweigh(state)
        count = _propose(problem, state, changes)
        dearer, more, steps = _apply(problem, state, changes, count, forth)
        done += 20 + steps
        temperature = heat * _COOLING ** (-done / work)
        if not overfull + more or dearer <= -temperature * np.log(1 - np.random.random()):
            overfull += more
        else:
            _apply(problem, state, changes, count, back)


@njit(nogil=True)
def _reweigh(state: _State) -> None:
    """Or one core would take all the excess: with every axon there, more neurons cost it little."""
    for core in range(len(state.cost)):
        for r in range(state.used.shape[1]):
            old, excess = state.weight[core, r], state.used[core, r] - 1
            new = min(old * _GROWTH, _HEAVIEST) if excess > _ROUNDING else max(old / _GROWTH, 1.0)
            state.weight[core, r] = new
            state.cost[core] += (new - old) * max(excess, 0.0)


@njit(nogil=True)
def _propose(problem: _Problem, state: _State, changes: np.ndarray) -> int:
    """Writes the kind, core and number of neurons of each change, and returns how many there are.
    A core gives another some of a lot or all that need one common, and may get the like back."""
    random, cores, needs, starts = (
        np.random.random,
        len(state.cost),
        problem.needs,
        problem.need_starts,
    )
    giver = int(random() * cores)
    if random() < 0.3:
        while not state.is_over[giver]:
            giver = (giver + 1) % cores
    taker, count, number = (giver + 1 + int(random() * (cores - 1))) % cores, 0, 0
    for turn in range(1 + (random() < 0.5)):
        if not state.lot_count[giver]:
            break
        lot = state.lots[giver, int(random() * state.lot_count[giver])]
        kind, common = problem.kind[lot], -1
        if starts[kind] < starts[kind + 1]:
            common = needs[starts[kind] + int(random() * (starts[kind + 1] - starts[kind]))]
        if common >= 0 and not turn and random() < 0.7:  # to a core that has the common
            for _ in range(cores):
                if taker != giver and state.users[taker, common]:
                    break
                taker = (taker + 1) % cores
        is_eviction = common >= 0 and random() * state.users[giver, common] < 0.5 * state.size[lot]
        first = 0 if is_eviction else state.position[lot]
        for position in range(first, state.lot_count[giver] if is_eviction else first + 1):
            lot = state.lots[giver, position]
            kind, size = problem.kind[lot], state.size[lot]
            if is_eviction:
                is_user = False
                for entry in range(starts[kind], starts[kind + 1]):
                    is_user |= needs[entry] == common
                if not is_user:
                    continue
            elif turn and random() < 0.5:
                size = min(size, number)
            else:
                size = int((size + 1) ** random())
            number += size
            changes[count, 0] = changes[count + 1, 0] = kind
            changes[count, 1], changes[count, 2] = giver, -size
            changes[count + 1, 1], changes[count + 1, 2] = taker, size
            count += 2
        giver, taker = taker, giver
    return count


@njit(nogil=True)
def _apply(
    problem: _Problem, state: _State, changes: np.ndarray, count: int, way: int
) -> tuple[float, int, int]:
    """Makes the changes or takes them back. Returns what that adds to the cost and to the overfull
    cores, and the steps that it took."""
    size, used, lot_starts, axon = state.size, state.used, problem.lot_starts, problem.output_axon
    stale = steps = 0
    for index in range(count):
        change = index if way > 0 else count - 1 - index
        kind, core, number = changes[change, 0], changes[change, 1], way * changes[change, 2]
        lot = -1
        for other in range(lot_starts[kind], lot_starts[kind + 1]):
            if size[other] and state.core[other] == core:
                lot = other
                break
            if not size[other]:
                lot = other
        steps += 10 + (lot_starts[kind + 1] - lot_starts[kind]) // 4
        if not size[lot]:
            state.core[lot], state.position[lot] = core, state.lot_count[core]
            state.lots[core, state.lot_count[core]] = lot
            state.lot_count[core] += 1
        size[lot] += number
        if not size[lot]:
            state.lot_count[core] -= 1
            last = state.lots[core, state.lot_count[core]]
            state.lots[core, state.position[lot]], state.position[last] = last, state.position[lot]
        for r in range(len(axon)):
            used[core, r] += number * (problem.own[kind, r] + state.fan_out[kind] * axon[r])
        if not state.is_stale[core]:
            state.is_stale[core], state.stale[stale], stale = 1, core, stale + 1
        for entry in range(problem.need_starts[kind], problem.need_starts[kind + 1]):
            common, steps = problem.needs[entry], steps + 1
            state.users[core, common] += number
            if state.users[core, common] != max(number, 0):
                continue
            sign = 1 if number > 0 else -1
            for r in range(len(axon)):
                used[core, r] += sign * problem.common[common, r]
            for feed in range(problem.sender_starts[common], problem.sender_starts[common + 1]):
                sender, axons = problem.senders[feed], sign * problem.axons[feed]
                state.fan_out[sender] += axons
                for other in range(lot_starts[sender], lot_starts[sender + 1]):
                    home, steps = state.core[other], steps + 3
                    for r in range(len(axon)):
                        used[home, r] += axons * size[other] * axon[r]
                    if not state.is_stale[home]:
                        state.is_stale[home], state.stale[stale], stale = 1, home, stale + 1
    dearer, overfull = 0.0, 0
    for index in range(stale):
        core, cost, is_over = state.stale[index], 0.0, 0
        for r in range(len(axon)):
            cost += state.weight[core, r] * max(used[core, r] - 1, 0.0) + _THRIFT * used[core, r]
            is_over |= used[core, r] > 1 + _ROUNDING
        dearer, overfull = (
            dearer + cost - state.cost[core],
            overfull + is_over - state.is_over[core],
        )
        state.cost[core], state.is_over[core], state.is_stale[core] = cost, is_over, 0
    return dearer, overfull, steps + 3 * stale
