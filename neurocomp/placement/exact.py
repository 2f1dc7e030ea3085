"""The whole problem as an integer program: it finds a placement, or shows that there is none."""

import os
import threading
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from neurocomp.placement.kinds import Kinds

_INFEASIBLE = 2  # scipy's status
_STANDARD_OUTPUT = threading.Lock()


class Impossible(Exception):
    """It has been shown that there is no placement."""


def quiet_milp(costs: np.ndarray, **arguments: Any) -> Any:
    """HiGHS prints a line of its own now and then, which would spoil a command's JSON."""
    with _STANDARD_OUTPUT, ExitStack() as undo:
        with suppress(OSError):  # there may be no such streams
            undo.callback(os.close, saved := os.dup(1))
            undo.callback(os.dup2, saved, 1)
            os.dup2(2, 1)
        return milp(costs, **arguments)


def model_size(kinds: Kinds, cores: int) -> int:
    senders = np.count_nonzero(np.diff(kinds.feeds.indptr))
    each = len(kinds.counts) + kinds.needs.nnz + kinds.feeds.nnz + senders * cores.bit_length()
    return int(cores * each)


def solve(
    kinds: Kinds, cores: int, seconds: float, plan: np.ndarray | None = None
) -> np.ndarray | None:
    """How many of each kind each core holds, or None if time ran out. A `plan` fixes that for the
    first cores.

    The variables are those numbers, whether each core has each common, and the bits of each kind's
    fan-out. A core's output axons are a product of the first and the last. To keep that linear,
    each bit has `senders` on each core, which are at most the neurons held there, and add up to all
    of them if the bit is set.
    """
    count, commons = kinds.needs.shape
    users = kinds.counts @ kinds.needs
    widths = np.ceil(np.log2(1 + kinds.feeds @ np.minimum(users, cores))).astype(int)
    owner = np.repeat(np.arange(count), widths)
    worth = 2.0 ** (np.arange(len(owner)) - np.repeat(np.cumsum(widths) - widths, widths))
    pairs = kinds.needs.tocoo()

    def pick(columns: np.ndarray, size: int, values: Any = 1.0) -> Any:
        entries = np.broadcast_to(values, len(columns)), (np.arange(len(columns)), columns)
        return sparse.csr_array(entries, (len(columns), size))

    def on_each(block: Any) -> Any:
        return sparse.kron(sparse.eye_array(cores), sparse.csr_array(block), "csr")

    def over_all(block: Any) -> Any:
        return sparse.kron(np.ones((1, cores)), block, "csr")

    bits, axons = sparse.eye_array(len(owner)), np.outer(kinds.output_axon, worth)
    needed = on_each(pick(pairs.col, commons, -kinds.most[pairs.row]))
    rows = [  # held, has, senders, bits; and the most that the row may come to
        ([over_all(-sparse.eye_array(count)), None, None, None], -kinds.counts),
        ([over_all(sparse.eye_array(count)), None, None, None], kinds.counts),
        (
            [on_each(kinds.own.T), on_each(kinds.common.T), on_each(axons), None],
            np.tile(kinds.limits, cores),
        ),
        ([on_each(pick(pairs.row, count)), needed, None, None], np.zeros(cores * pairs.nnz)),
        ([None, over_all(kinds.feeds), None, -pick(owner, count, worth).T], np.zeros(count)),
        ([-on_each(pick(owner, count)), None, on_each(bits), None], np.zeros(cores * len(owner))),
        ([None, None, -over_all(bits), bits * kinds.counts[owner]], np.zeros(len(owner))),
    ]
    matrix = sparse.block_array([blocks for blocks, _ in rows], format="csc")
    # scipy 1.13 passes only 32-bit indices on to HiGHS.
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    # Free cores are alike, so the first n neurons may as well be on the first n of them.
    fixed = np.zeros((0, count)) if plan is None else plan
    order = np.argsort(kinds.most, kind="stable")
    reach = np.cumsum(kinds.counts[order])[np.argsort(order)]
    highest = [
        np.append(fixed, kinds.most * (np.arange(cores - len(fixed))[:, None] < reach)),
        np.ones(cores * commons),
        np.tile(kinds.most[owner], cores),
        np.ones(len(owner)),
    ]
    result = quiet_milp(
        np.zeros(matrix.shape[1]),
        integrality=np.repeat([1, 1, 0, 1], [len(part) for part in highest]),
        bounds=Bounds(
            np.pad(fixed.ravel(), (0, matrix.shape[1] - fixed.size)), np.concatenate(highest)
        ),
        constraints=LinearConstraint(matrix, ub=np.concatenate([most for _, most in rows])),
        options={"time_limit": seconds},
    )
    if result.status == _INFEASIBLE and plan is None:
        raise Impossible
    if result.x is None:
        return None
    held = np.rint(result.x[: cores * count]).astype(int).reshape(cores, count)
    return held if kinds.fits(held) else None  # the solver has tolerances
