"""Refuse a job that cannot fit in memory before it starts."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np

_NEGLIGIBLE_BYTES = 2**26
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def require_memory(n_bytes: float, job: str, alternative: str) -> None:
    """Raise MemoryError, with the size and the `alternative`, unless `n_bytes` can be had."""
    if n_bytes > _NEGLIGIBLE_BYTES and not (n_bytes < _installed_bytes() and _can_reserve(n_bytes)):
        raise MemoryError(
            f"{job} needs {n_bytes / 1e9:,.1f} GB, more than this process can get. {alternative}"
        )


def _installed_bytes() -> float:
    limits = [float(np.iinfo(np.intp).max)]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError, ValueError):  # outside a container, or the limit reads "max"
        limits.append(int(_CONTAINER_LIMIT.read_text()))
    return min(limits)


def _can_reserve(n_bytes: float) -> bool:
    """Ask for untouched pages, which is free and fails under `ulimit -v`."""
    try:
        np.empty(int(n_bytes), dtype=np.uint8)
    except MemoryError:
        return False
    return True
