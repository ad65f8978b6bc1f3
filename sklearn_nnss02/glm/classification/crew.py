"""Threads that stay awake between passes.

Waking a thread takes as long as a short pass does. These helpers spin in compiled code for the
next call instead, and leave after half a millisecond without one.
"""

from concurrent.futures import Future
from functools import partial

import numpy as np

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.processor import SPIN_NANOSECONDS, increment, observe, raise_to, relax
from sklearn_nnss02._core.threads import start_helper, thread_count
from sklearn_nnss02.glm.classification.kernels import Job, curvature_pass, loss_pass

_IDLE_SPINS = int(5e5 / SPIN_NANOSECONDS)
# Rows of the counters: the number of the call, its finished parts, and each part's last claim.
_CALL, _FINISHED, _CLAIMS = range(3)
# What a call asks for is its number modulo 3.
LOSS, CURVATURE, EXACT_LOSS = range(3)


class Crew:
    """Runs the parts of a `rough` job in float32, or of its `exact` twin, again and again.

    The caller works too, and never waits for a helper that has not begun a part.
    """

    def __init__(self, rough: Job, exact: Job, nanoseconds: float) -> None:
        n_parts = len(rough.values)
        counters = np.zeros((_CLAIMS + n_parts, 16), np.int64)  # a cache line apart
        self.serve, self.call = partial(_serve, rough, exact, counters), 0
        self.patience = 2 * _IDLE_SPINS + int(2 * nanoseconds / SPIN_NANOSECONDS)
        n_threads = min(thread_count(), n_parts)
        self.first_parts = [n_parts * i // n_threads for i in range(1, n_threads)]
        self.helpers: dict[int, Future] = {}

    def run(self, kind: int) -> None:
        for first in self.first_parts:
            if first not in self.helpers or self.helpers[first].done():
                self.helpers[first] = start_helper(self.serve, first, 0, _IDLE_SPINS)
        self.call = 3 * (self.call // 3 + 1) + kind
        if not self.serve(0, self.call, self.patience):
            # A helper has lost its core. On so busy a machine, waiting costs more than it gains.
            self.first_parts = []
            for helper in self.helpers.values():
                helper.result()


@jit
def _serve(
    rough: Job, exact: Job, counters: np.ndarray, first: int, call: int, patience: int
) -> bool:
    """Take the parts that nobody has claimed, from `first` on, which are then in the same cache.

    The caller makes a `call`, and learns whether it was finished within `patience` spins. A helper
    passes 0, and answers calls until it has waited as long.
    """
    n_parts, answered, spins = len(rough.values), 0, 0
    if call:
        counters[_FINISHED, 0] = 0
        raise_to(counters[_CALL], call)
    while spins < patience:
        current, spins = observe(counters[_CALL]), spins + 1
        if current > answered:
            for turn in range(n_parts):
                part = (first + turn) % n_parts
                if raise_to(counters[_CLAIMS + part], current) < current:
                    if current % 3 == LOSS:
                        loss_pass(rough, part)
                    elif current % 3 == CURVATURE:
                        curvature_pass(rough, part)
                    else:
                        loss_pass(exact, part)
                    increment(counters[_FINISHED])
            answered, spins = current, 0
        if call and observe(counters[_FINISHED]) == n_parts:
            return True
        relax()
    return False
