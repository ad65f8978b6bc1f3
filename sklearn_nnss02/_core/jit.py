"""The package's one way to compile a kernel, with a disk cache that is safe to share."""

import gc
import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps
from numpy.typing import ArrayLike, DTypeLike

_PACKAGE = Path(__file__).parents[1]
_SHARED_LAYERS = ("_core", "objective", "optimize")

# These two flags let sums vectorise. Full fastmath would also make `isnan` false.
OPTIONS: Any = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


def jit(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile a serial kernel that releases the GIL. `options` go to `numba.njit`."""
    if function is None:
        return partial(jit, **options)
    kernel: Any = numba.njit(function, **{**OPTIONS, "no_cfunc_wrapper": True, **options})
    kernel.compile = _without_garbage_collection()(kernel.compile)
    # numba raises RuntimeError where no folder is writable; the kernel then stays uncached.
    with suppress(RuntimeError):
        kernel._cache = _KernelCache(function)
    return kernel


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """The compiler makes so many objects that scanning them takes a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def readonly(array: ArrayLike, dtype: DTypeLike | None = None) -> np.ndarray:
    """Return a C-contiguous read-only view, so that a kernel compiles once for every layout."""
    view = np.ascontiguousarray(array, dtype=dtype).view()
    view.flags.writeable = False
    return view


class _KernelCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _KernelFiles(Path(self.cache_path), function)


class _KernelFiles:
    """One atomically written file per signature.

    numba's own store numbers its files through a shared index, so two workers that compile
    different signatures at once can hand each other the wrong machine code. It also notices
    changes to the kernel's own file only, not to those of its callees.
    """

    def __init__(self, folder: Path, function: Callable[..., Any]) -> None:
        self.folder = folder
        source = Path(function.__code__.co_filename)
        self.name = f"{source.stem}.{function.__name__}.{sys.implementation.cache_tag}"
        # Taken at import, so that it describes the code that is running.
        family = next((up for up in source.parents if up.parent == _PACKAGE), source.parent)
        self.stamp = _stamp(family)

    def load(self, key: Any) -> Any:
        with suppress(OSError), self._path(key).open("rb") as file:
            if file.readline().rstrip() == self.stamp:
                saved_key, compiled = pickle.load(file)
                return compiled if saved_key == key else None
        return None

    def save(self, key: Any, compiled: Any) -> None:
        draft = self.folder / f"{uuid.uuid4().hex}.tmp"
        with suppress(OSError):  # a full disk costs the next process a compilation, nothing more
            draft.write_bytes(self.stamp + b"\n" + dumps((key, compiled)))
            draft.replace(self._path(key))

    def _path(self, key: Any) -> Path:
        signature = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
        return self.folder / f"{self.name}.{signature}.nbc"


@cache
def _stamp(subpackage: Path) -> bytes:
    """Identify the compiler and all that a kernel can call: its own and the shared layers."""
    compiler = numba.__version__, np.__version__, vars(numba.config)["BOUNDSCHECK"]
    digest = hashlib.sha256(repr(compiler).encode())
    for folder in (subpackage, *(_PACKAGE / layer for layer in _SHARED_LAYERS)):
        for path in sorted(folder.rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest().encode()
