import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_nnss02._core.threads import (
    default_jobs,
    raise_if_cancelled,
    serial_blas,
    thread_count,
    thread_map,
)


def most_blas_threads():
    return max(lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas")


def test_overlapping_holders_in_different_threads_restore_blas():
    with threadpool_limits(2), ThreadPoolExecutor(1) as other_thread:
        first, second = serial_blas(), serial_blas()
        other_thread.submit(first.__enter__).result()
        second.__enter__()
        other_thread.submit(first.__exit__, None, None, None).result()
        assert most_blas_threads() == 1
        second.__exit__(None, None, None)
        assert most_blas_threads() == 2


def test_thread_count_follows_the_users_limit():
    with threadpool_limits(1):
        assert (thread_count(), thread_count(-1), thread_count(3)) == (1, 1, 3)


def test_a_fit_in_another_thread_keeps_its_core():
    with threadpool_limits(joblib.cpu_count()), ThreadPoolExecutor(1) as other_thread:
        alone, fit = thread_count(), serial_blas()
        other_thread.submit(fit.__enter__).result()
        shared = thread_count()
        other_thread.submit(fit.__exit__, None, None, None).result()
        assert (shared, thread_count()) == (max(1, min(alone, joblib.cpu_count() - 1)), alone)


def test_default_jobs_stand_for_none_while_they_last():
    with threadpool_limits(1):
        with default_jobs(3):
            assert (thread_count(), thread_count(1), thread_count(-1)) == (3, 1, 1)
        assert thread_count() == 1


def test_map_keeps_the_order_and_does_not_nest_pools():
    assert thread_map(lambda i: (i, thread_count(4)), range(50), 3) == [(i, 1) for i in range(50)]


def test_a_failure_cancels_the_other_tasks():
    started, finished = threading.Event(), []

    def task(fails):
        if fails:
            started.wait()
            raise KeyboardInterrupt
        started.set()
        for _ in range(2000):
            raise_if_cancelled()
            time.sleep(0.01)
        finished.append(True)

    with pytest.raises(KeyboardInterrupt):
        thread_map(task, [False, True], 2)
    assert not finished
