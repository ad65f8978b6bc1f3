"""One machine for each pair of classes, in libsvm's order and layout.

Pair (a, b), a < b, has a as its positive class. The coefficients of a's rows are in row b − 1 of
the coefficient matrix, and those of b's rows in row a.
"""

from itertools import combinations

import numpy as np

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.memory import require_memory
from sklearn_nnss02._core.threads import raise_if_cancelled, thread_map
from sklearn_nnss02.svm.dual import Dual, Settings, assess
from sklearn_nnss02.svm.kernels.gram import THREADED_NANOSECONDS, Gram
from sklearn_nnss02.svm.machines import Machines
from sklearn_nnss02.svm.smo.compiled_rounds import run_rounds
from sklearn_nnss02.svm.smo.steps import KernelRows, padded
from sklearn_nnss02.svm.solver import precompute_if_needed, solve
from sklearn_nnss02.svm.voting import pair_index

_SMALL_CLASS = 320  # rows; for two such classes, the whole matrix costs less than planning does
_MANY_CLASSES = 10  # whose 45 pairs, fitted one by one, would slow down a fit noticeably
_SMALL_PAIR_STEPS = 200  # a row; a pair that needs more is ill-conditioned
_STRIP_ENTRIES = 2**18


def fit_pairs(
    gram: Gram, bounds: np.ndarray, cost: np.ndarray, has_bias: bool, settings: Settings
) -> Machines:
    """Fit every pair. Class c has rows ``bounds[c]:bounds[c + 1]``, each with its own C."""
    sizes = np.diff(bounds)
    n_classes = len(sizes)
    n_pairs = n_classes * (n_classes - 1) // 2
    require_memory(
        24 * n_classes * len(gram) + 64 * n_pairs,  # storing the coefficients copies them twice
        f"A machine for each pair of {n_classes:,} classes",
        "Merge rare classes or, if y is a quantity, use KernelSVR.",
    )
    machines = Machines.empty(n_pairs, n_classes - 1, len(gram))
    if _repays_batching(sizes) and settings.solver != "cvxopt" and not settings.hard:
        _fit_small_pairs(gram, bounds, cost, has_bias, settings, machines)

    def fit_pair(task: tuple[int, int, int]) -> None:
        pair, a, b = task
        if not (sizes[a] and sizes[b]):  # a class without weight loses every vote
            machines.bias[pair] = np.sign(sizes[a] - sizes[b])
            machines.violation[pair] = 0
            return
        rows, dual = _pair_problem(bounds, a, b, cost, has_bias)
        point, quality = solve(gram.take(rows), dual, settings)
        _store_coefficients(machines.coefficients, bounds, a, b, point.beta)
        machines.record(pair, point, quality)

    unsolved = ~(machines.violation <= settings.aim)
    if unsolved.all():  # the pairs then share their classes' own entries
        gram = precompute_if_needed(gram, settings)
    if unsolved.any():
        tasks = [
            (pair, a, b)
            for pair, (a, b) in enumerate(combinations(range(n_classes), 2))
            if unsolved[pair]
        ]
        # Each pair may use the whole cache, so that the result does not depend on the threads.
        n_fitting = int(settings.cache_bytes / (4.0 * np.sort(sizes)[-2:].sum() ** 2))
        thread_map(fit_pair, tasks, min(settings.n_threads, max(1, n_fitting)))
    return machines


def _repays_batching(sizes: np.ndarray) -> bool:
    """Beside a large class, a few small pairs do not repay compiling a second route."""
    if len(sizes) == 2:
        return sizes.sum() <= _SMALL_CLASS
    return sizes.max() <= _SMALL_CLASS or int(np.sum(sizes <= _SMALL_CLASS)) >= _MANY_CLASSES


@jit
def _pair_problem(
    bounds: np.ndarray, a: int, b: int, cost: np.ndarray, has_bias: bool
) -> tuple[np.ndarray, Dual]:
    n_positive = bounds[a + 1] - bounds[a]
    n = n_positive + bounds[b + 1] - bounds[b]
    rows, target, lower, upper = np.empty(n, np.intp), np.empty(n), np.empty(n), np.empty(n)
    for i in range(n):
        if i < n_positive:
            rows[i] = bounds[a] + i
            target[i], lower[i], upper[i] = 1.0, 0.0, cost[rows[i]]
        else:
            rows[i] = bounds[b] + i - n_positive
            target[i], lower[i], upper[i] = -1.0, -cost[rows[i]], 0.0
    return rows, Dual(target, lower, upper, 0.0, has_bias)


@jit
def _store_coefficients(
    coefficients: np.ndarray, bounds: np.ndarray, a: int, b: int, beta: np.ndarray
) -> None:
    n_positive = bounds[a + 1] - bounds[a]
    for i in range(n_positive):
        coefficients[b - 1, bounds[a] + i] = beta[i]
    for i in range(n_positive, len(beta)):
        coefficients[a, bounds[b] + i - n_positive] = beta[i]


def _fit_small_pairs(
    gram: Gram,
    bounds: np.ndarray,
    cost: np.ndarray,
    has_bias: bool,
    settings: Settings,
    machines: Machines,
) -> None:
    """Fit the pairs of small classes, many to a compiled call, computing each entry once."""
    sizes = np.diff(bounds)
    is_small = (sizes > 0) & (sizes <= _SMALL_CLASS)
    small = np.flatnonzero(is_small)
    if len(small) < 2:
        return
    points = gram.points(np.flatnonzero(np.repeat(is_small, sizes)))
    ends = np.cumsum(sizes[small]).tolist()
    spans = [slice(start, stop) for start, stop in zip([0, *ends], ends, strict=False)]
    own_blocks = np.empty((len(bounds) - 1, sizes[small].max() ** 2))
    for c, span in zip(small, spans, strict=True):
        own = points.take(span)
        own_blocks[c, : sizes[c] ** 2] = gram.block(own, own).ravel()
    n_partners = max(1, _STRIP_ENTRIES // own_blocks.shape[1])

    def fit_strip(task: tuple[int, int]) -> None:
        k, first = task
        partners = small[first : first + n_partners]
        columns = slice(spans[first].start, spans[first + len(partners) - 1].stop)
        strip = gram.block(points.take(spans[k]), points.take(columns))
        _solve_strip(
            strip, own_blocks, small[k], partners, bounds, cost, has_bias,
            settings.aim, settings.max_iter, machines[:6],
        )  # fmt: skip
        raise_if_cancelled()

    n = len(small)
    tasks = [(k, first) for k in range(n) for first in range(k + 1, n, n_partners)]
    is_long = ends[-1] ** 2 * (1 + gram.entry_nanoseconds) > THREADED_NANOSECONDS
    thread_map(fit_strip, tasks, settings.n_threads if is_long else 1)


@jit(no_cpython_wrapper=True)
def _pair_matrix(
    first: np.ndarray, second: np.ndarray, strip: np.ndarray, start: int, n: int
) -> KernelRows:
    """Join two classes' own blocks, which are flat, and the columns of `strip` between them."""
    p, q = len(strip), n - len(strip)
    K, slot, diagonal = np.empty((n, padded(n))), np.empty(n, np.intp), np.empty(n)
    for i in range(p):
        _copy(first[i * p :], K[i, :p])
        _copy(strip[i, start:], K[i, p:n])
    for j in range(q):
        row, column = K[p + j], np.uint64(start + j)
        for i in range(p):
            row[i] = strip[i, column]
        _copy(second[j * q :], row[p:n])
    for i in range(n):
        slot[i], diagonal[i] = i, K[i, i]
        for j in range(n, K.shape[1]):
            K[i, j] = 0.0
    return KernelRows(K, slot, diagonal)


@jit(inline="always")
def _copy(source: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = source[i]


@jit
def _solve_strip(
    strip: np.ndarray,
    own_blocks: np.ndarray,
    a: int,
    partners: np.ndarray,
    bounds: np.ndarray,
    cost: np.ndarray,
    has_bias: bool,
    tol: float,
    max_iter: int,
    results: tuple[np.ndarray, ...],
) -> None:
    """Fit class `a` against each partner. `strip` is the kernel between its rows and theirs."""
    coefficients, violation, bias, squared_norm, gap, steps = results
    start = np.intp(0)
    for b in partners:
        dual = _pair_problem(bounds, a, b, cost, has_bias)[1]
        n = len(dual.target)
        rows = _pair_matrix(own_blocks[a], own_blocks[b], strip, start, n)
        start += n - len(strip)
        beta, residual = np.empty(n), np.empty(n)
        for i in range(n):
            beta[i], residual[i] = 0.0, dual.target[i]
        limit = min(max_iter, _SMALL_PAIR_STEPS * n)
        pair = pair_index(a, b, len(bounds) - 1)
        steps[pair] = run_rounds(dual, beta, residual, rows, None, tol, limit)
        quality = assess(dual, beta, residual, n < 0)
        violation[pair], bias[pair], squared_norm[pair], gap[pair] = quality
        _store_coefficients(coefficients, bounds, a, b, beta)
