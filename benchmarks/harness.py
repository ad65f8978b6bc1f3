"""Timing side by side.

A benchmark is a generator that takes the `Data` and yields rows (dicts). The first line of its
docstring is the table's title, and the rest states its method and target.
"""

import time
from collections import defaultdict

import joblib
from threadpoolctl import threadpool_limits

BENCHMARKS = defaultdict(dict)


def benchmark(function):
    """Register a benchmark under its file's name."""
    BENCHMARKS[function.__module__.rpartition(".")[2]][function.__name__] = function
    return function


def best_time(work, budget=0.3):
    """Return the least seconds of repeated calls, and the last result.

    A first call that outlasts the budget tenfold is not repeated: warming up is lost in it.
    """
    times, deadline = [], time.perf_counter() + budget
    while time.perf_counter() < deadline or (len(times) < 2 and sum(times) < 10 * budget):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def at_best_thread_count(work, budget=0.3):
    """Time `work` with all threads and, unless it is slow, with one."""
    timings = [best_time(work, budget)]
    if timings[0][0] < 3 and joblib.cpu_count() > 1:
        with threadpool_limits(1):
            timings.append(best_time(work, budget))
    return min(timings, key=lambda timing: timing[0])


def race(case, ours, peers, score=None):
    """Return a row that sets `ours()` beside the fastest of `peers`, a dict of named callables.

    `score` maps a callable's result to its quality, outside the timing. A shared machine changes
    its pace within seconds, so close rivals take turns.
    """
    ours()  # compiles
    seconds, result = at_best_thread_count(ours)
    timings = {name: at_best_thread_count(work) for name, work in peers.items()}
    peer = min(timings, key=lambda name: timings[name][0])
    peer_seconds, peer_result = timings[peer]
    for _ in range(3 if peer_seconds < min(2 * seconds, 1) else 0):
        seconds = min(seconds, at_best_thread_count(ours, 0.15)[0])
        peer_seconds = min(peer_seconds, at_best_thread_count(peers[peer], 0.15)[0])
    row = {
        "case": case,
        "ours (s)": seconds,
        "fastest peer": peer,
        "peer (s)": peer_seconds,
        "speed-up": peer_seconds / seconds,
    }
    if score is not None:
        row |= {"score": float(score(result)), "peer's score": float(score(peer_result))}
    return row
