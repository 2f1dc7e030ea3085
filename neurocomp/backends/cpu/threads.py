"""Threads for kernels, which release the GIL."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

_T = TypeVar("_T")
_R = TypeVar("_R")

_blas_lock = Lock()
_blas_users: list[Any] = []


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    """Kept between runs: starting threads takes as long as a small run."""
    return ThreadPoolExecutor(threads, thread_name_prefix="neurocomp")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a fork has no threads


@cache
def _native_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Blocks of samples are the parallelism; BLAS threads would only compete with them."""
    # The limit is global, so overlapping runs share one and the last to end lifts it.
    with _blas_lock:
        _blas_users.append(
            _blas_users[0] if _blas_users else _native_pools().limit(limits=1, user_api="blas")
        )
    try:
        yield
    finally:
        with _blas_lock:
            limit = _blas_users.pop()
            if not _blas_users:
                limit.restore_original_limits()


def in_parallel(
    work: Callable[[_T], _R], items: Sequence[_T], threads: int, abandon: Callable[[], None]
) -> list[_R]:
    """`abandon` is called on an error or Ctrl-C, and must make running work return soon."""
    futures = [_pool(threads).submit(work, item) for item in items]
    try:
        return [future.result() for future in futures]
    except BaseException:
        abandon()
        wait([future for future in futures if not future.cancel()])
        raise


def pipeline(
    items: Iterator[_T], work: Callable[[_T], _R], finish: Callable[[_R], None], threads: int
) -> None:
    """`finish(work(item))` for each item, in order.

    A spare thread, if there is one, makes the next item and finishes the last during `work`.
    """
    if threads == 1:
        for each in items:
            finish(work(each))
        return

    def aside(results: list[_R]) -> _T | None:
        for result in results:
            finish(result)
        return next(items, None)

    item, results = next(items, None), list[_R]()
    while item is not None:
        following = _pool(threads).submit(aside, results)
        try:
            results = [work(item)]
        finally:
            item = following.result()
    aside(results)
