"""Threads: serial kernels on a pool, with BLAS held to one thread.

One BLAS thread makes a result independent of the number of cores.
"""

import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import joblib
import scipy.linalg  # noqa: F401 (loads SciPy's BLAS before the libraries are listed)
from threadpoolctl import OpenBLASController, ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# Multiplications in about half a millisecond, below which a thread is not worth waking.
_PIECE_COST = 1.5e7
# Reading a value from memory takes as long as this many multiplications.
READ_COST = 12

_worker = threading.local()


@cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def _cpu_count() -> int:
    return joblib.cpu_count()


class _BlasLimit:
    """BLAS's thread count is global: the first holder lowers it and the last restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders: dict[int, int] = {}  # by thread, how deeply it holds the limit
        self.saved: list[int] = []

    def acquire(self, thread: int) -> None:
        with self.lock:
            if not self.holders:
                self.saved = self.user_setting()
                self.apply([1] * len(self.saved))
            self.holders[thread] = self.holders.get(thread, 0) + 1

    def release(self, thread: int) -> None:
        with self.lock:
            if depth := self.holders.pop(thread, 1) - 1:  # a forked child has forgotten them
                self.holders[thread] = depth
            if not self.holders:
                self.apply(self.saved)

    def reset_after_fork(self) -> None:
        """The threads that held the limit do not exist in a child process."""
        if self.holders:
            self.apply(self.saved)
        self.lock, self.holders = threading.Lock(), {}

    def user_setting(self) -> list[int]:
        return self.saved if self.holders else [lib.num_threads for lib in _blas_libraries()]

    @staticmethod
    def apply(counts: list[int]) -> None:
        # threadpoolctl heeds only the thread that last set a limit, but the first holder and the
        # last may be different threads, and neither should keep that right afterwards.
        OpenBLASController.clear_controlling_thread(force=True)
        for library, count in zip(_blas_libraries(), counts, strict=True):
            library.set_num_threads(count)
        OpenBLASController.clear_controlling_thread()


_blas_limit = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_blas_limit.reset_after_fork)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Safe to nest, and to enter from several threads at once."""
    _blas_limit.acquire(thread := threading.get_ident())
    try:
        yield
    finally:
        _blas_limit.release(thread)


@contextmanager
def default_jobs(n_jobs: int | None) -> Iterator[None]:
    """Let an estimator's `n_jobs` also bind the parts of its work that are not given it."""
    outer, _worker.n_jobs = getattr(_worker, "n_jobs", None), n_jobs
    try:
        yield
    finally:
        _worker.n_jobs = outer


def thread_count(n_jobs: int | None = None) -> int:
    """Return how many threads a job may use.

    None means as many as BLAS was given, which follows `threadpool_limits` and the share that
    joblib and Dask give each worker, but no cores that fits in other threads are using. A negative
    number counts back from there.
    """
    if hasattr(_worker, "cancelled"):
        return 1
    n_jobs = getattr(_worker, "n_jobs", None) if n_jobs is None else n_jobs
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    with _blas_limit.lock:
        n_busy = len(_blas_limit.holders.keys() - {threading.get_ident()})
        available = min([_cpu_count() - n_busy, *_blas_limit.user_setting()])
    return max(1, available + 1 + (n_jobs or -1))


def thread_map(
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None = None
) -> list[Result]:
    """Apply `function` to each item on `thread_count(n_jobs)` threads, keeping the order.

    Waking a thread costs about 0.1 ms: pass `n_jobs=1` for much less work than a millisecond.
    """
    items = list(items)
    n_threads = min(len(items), thread_count(n_jobs)) if len(items) > 1 else 1
    with serial_blas():
        if n_threads == 1:
            return [function(item) for item in items]
        return _map_on_pool(function, items, n_threads)


def pieces(length: int, cost: float, most: int) -> list[slice]:
    """Cut a range for threads, given the number of multiplications that its work is worth."""
    count = min(2 ** int(math.log2(max(cost / _PIECE_COST, 1))), most)
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return the helper threads, which start on demand. A forked `process` gets its own."""
    return ThreadPoolExecutor(max(32, _cpu_count()), "sklearn_nnss02")


def start_helper(function: Callable[..., Result], *arguments: Any) -> Future[Result]:
    """Call `function` on a helper thread."""
    return _pool(os.getpid()).submit(function, *arguments)


def _map_on_pool(
    function: Callable[[Item], Result], items: list[Item], n_threads: int
) -> list[Result]:
    """The caller works too, so that helpers which are slow to get a core cost it nothing."""
    cancelled = threading.Event()
    pending = iter(enumerate(items))
    results: list[Any] = [None] * len(items)
    errors: list[BaseException] = []

    def work() -> None:
        try:
            _worker.cancelled = cancelled
            for index, item in pending:
                raise_if_cancelled()
                results[index] = function(item)
        except BaseException as error:
            errors.append(error)
            cancelled.set()
        finally:
            del _worker.cancelled

    try:
        helpers = [start_helper(work) for _ in range(n_threads - 1)]
        work()
        wait([helper for helper in helpers if not helper.cancel()])
    finally:
        cancelled.set()
    if errors:
        raise errors[0]
    return results


def raise_if_cancelled() -> None:
    """End a `thread_map` task whose caller was interrupted. Call this between kernels."""
    if hasattr(_worker, "cancelled") and _worker.cancelled.is_set():
        raise CancelledError


class ThreadTrial:
    """Finds out by the clock whether threads speed up a repeated call with a fixed result.

    Where threads trade data every few microseconds, that depends on whether their cores share a
    cache, which a virtual machine does not reveal and may change.
    """

    _PERIOD = 24  # calls between two tries of the slower way

    def __init__(self) -> None:
        self.n_calls = 0
        self.pace = {True: 0.0, False: 0.0}

    @contextmanager
    def timing(self, work: float) -> Iterator[bool]:
        """Yield whether to use threads: the faster way so far, but now and then the other."""
        is_threaded = self.pace[True] <= self.pace[False]
        self.n_calls += 1
        if self.n_calls % self._PERIOD == 0:
            is_threaded = not is_threaded
        start = time.perf_counter()
        yield is_threaded
        self.pace[is_threaded] = (time.perf_counter() - start) / work
