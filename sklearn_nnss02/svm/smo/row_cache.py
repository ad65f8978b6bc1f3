"""A cache of kernel rows, filled in batches so that BLAS can compute them."""

from typing import NamedTuple

import numpy as np

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.threads import thread_map
from sklearn_nnss02.svm.kernels.gram import TILE_ENTRIES, Gram
from sklearn_nnss02.svm.smo.steps import KernelRows, padded

_MAX_BATCH = 256


class Clock(NamedTuple):
    """The row that each slot holds, and in ``hand[0]`` the next slot to give away."""

    owner: np.ndarray
    hand: np.ndarray


class RowCache:
    """As many rows of `gram` as fit in `memory`, a flat array whose dtype is their precision."""

    def __init__(self, gram: Gram, memory: np.ndarray, n_threads: int) -> None:
        n, width = len(gram), padded(len(gram))
        self.gram, self.n_threads = gram, n_threads
        self.points = gram.points(dtype=memory.dtype.type)
        self.capacity = min(n, len(memory) // width)
        values = memory[: self.capacity * width].reshape(-1, width)
        self.rows = KernelRows(values, np.full(n, -1), gram.diagonal())
        self.clock = Clock(np.full(self.capacity, -1), np.zeros(1, np.intp))

    def load(self, members: np.ndarray) -> int:
        """Compute the missing rows of `members`, and return their number."""
        missing, slots = assign_slots(members, self.rows.slot, self.clock)
        n = len(self.gram)
        if len(missing) == 0:
            return 0
        batch, height = self.points.take(missing), min(len(missing), _MAX_BATCH)
        width = 2 * TILE_ENTRIES // height // 64 * 64

        def fill(corner: tuple[int, int]) -> None:
            part, start = slice(corner[0], corner[0] + height), corner[1]
            columns = self.points.take(slice(start, start + width))
            block = self.gram.block(batch.take(part), columns)
            store_block(block, self.rows.values, slots[part], start, n)

        corners = [(i, j) for i in range(0, len(missing), height) for j in range(0, n, width)]
        thread_map(fill, corners, self.gram.threads_for(len(missing) * n, self.n_threads))
        return len(missing)


@jit
def store_block(
    block: np.ndarray, values: np.ndarray, slots: np.ndarray, start: int, n: int
) -> None:
    """Copy the block's rows into their slots from column `start`, and pad them past `n`."""
    for i in range(len(block)):
        source, row = block[i], values[slots[i], start:]
        for j in range(len(source)):
            row[j] = source[j]
        if start + len(source) == n:
            for j in range(len(source), len(row)):
                row[j] = 0


@jit
def assign_slots(
    members: np.ndarray, slot: np.ndarray, clock: Clock
) -> tuple[np.ndarray, np.ndarray]:
    """Give each member that lacks a slot the next one, round the clock, that no member holds."""
    owner, hand = clock.owner, clock.hand[0]
    pinned = np.empty(len(owner), np.bool_)
    for k in range(len(owner)):
        pinned[k] = False
    for row in members:
        if slot[row] >= 0:
            pinned[slot[row]] = True
    missing, slots = np.empty(len(members), np.intp), np.empty(len(members), np.intp)
    count = 0
    for row in members:
        if slot[row] < 0:
            while pinned[hand]:
                hand = (hand + 1) % len(owner)
            if owner[hand] >= 0:
                slot[owner[hand]] = -1
            owner[hand], slot[row], pinned[hand] = row, hand, True
            missing[count], slots[count] = row, hand
            count += 1
    clock.hand[0] = hand
    return missing[:count], slots[:count]
