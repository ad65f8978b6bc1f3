"""cvxopt over a whole problem: at once if the kernel has low rank, or else a chunk at a time."""

import math

import numpy as np

from sklearn_nnss02.svm.dual import Dual, Iterate, Settings, assess, require_separable, slopes
from sklearn_nnss02.svm.kernels.gram import Gram
from sklearn_nnss02.svm.qp.active_set import polish
from sklearn_nnss02.svm.qp.hessians import (
    DenseHessian,
    Hessian,
    LowRankHessian,
    low_rank_factor,
    rank_bound,
)
from sklearn_nnss02.svm.qp.interior_point import solve_qp
from sklearn_nnss02.svm.smo.decomposition import exact_residual

_MIN_CHUNK = 200
_MAX_CHUNK = 4000  # its factorisation takes a fraction of a second, so Ctrl-C is heard
_MAX_IDLE_ROUNDS = 4
_GAP = 1e-7
_TYPICAL_ITERATIONS, _TYPICAL_ROUNDS = 20, 2


def is_low_rank(gram: Gram, settings: Settings) -> bool:
    return rank_bound(gram) <= _max_rank(gram, settings)


def expected_nanoseconds(gram: Gram, n_free: int, settings: Settings) -> float:
    """Estimate what `run_cvxopt` will cost, to set against SMO's progress."""
    n = len(gram)
    if is_low_rank(gram, settings):
        rank = rank_bound(gram)
        return _TYPICAL_ITERATIONS * (4e5 + n * (300 + 5 * rank + rank**2 / 50))
    size = _chunk_size(n, n_free)
    iteration = 4e5 + 5 * size**2 + size**3 / 150
    return _TYPICAL_ROUNDS * (_TYPICAL_ITERATIONS * iteration + n * size * gram.entry_nanoseconds)


def max_chunk(settings: Settings) -> int:
    """A chunk's matrix and its factor share the cache."""
    return int(min(max(_MIN_CHUNK, math.sqrt(settings.cache_bytes / 16)), _MAX_CHUNK))


def _max_rank(gram: Gram, settings: Settings) -> int:
    # A factor may be as large as the data, whatever the cache.
    return int(min(len(gram) / 2, max(settings.cache_bytes / (8 * len(gram)), gram.width)))


def _chunk_size(n: int, n_free: int) -> int:
    size = _MIN_CHUNK + int(1.25 * n_free)
    return n if size > 0.8 * n else size


def run_cvxopt(gram: Gram, dual: Dual, point: Iterate, settings: Settings) -> None:
    """Take `point` to the optimum. It may start anywhere, but chunks are chosen from it."""
    factor = low_rank_factor(gram, _max_rank(gram, settings))
    if factor is not None:
        point.beta, point.residual = np.zeros(len(gram)), dual.target.copy()
        _optimise(LowRankHessian(factor), np.arange(len(gram)), dual, point, settings)
        del factor
    point.residual = exact_residual(gram, dual, point, settings.n_threads)
    growth, n_idle, best, limit = 1.0, 0, np.inf, max_chunk(settings)
    for _ in range(settings.max_chunks):
        require_separable(dual, point.beta, settings)
        quality = assess(dual, point.beta, point.residual, settings.hard)
        rise, fall = slopes(dual, point.beta, point.residual)
        # Chunks cannot close the gap if they cannot hold the free variables.
        is_finished = quality.relative_gap <= _GAP or n_idle or np.sum(rise == fall) >= limit
        is_done = quality.violation <= settings.aim and is_finished
        if (is_done and point.solver == "cvxopt") or point.n_iter >= settings.max_iter:
            return
        chunk = _choose_chunk(rise - quality.bias, fall - quality.bias, growth, limit)
        hessian = DenseHessian(gram.matrix(chunk))
        if not gram.is_semidefinite:
            hessian.make_semidefinite()
        _optimise(hessian, chunk, dual, point, settings)
        del hessian
        point.residual = exact_residual(gram, dual, point, settings.n_threads)
        value = _dual_value(dual, point)
        n_idle = n_idle + 1 if value > best - 1e-12 * abs(value) else 0
        if n_idle >= (1 if len(chunk) == len(gram) else _MAX_IDLE_ROUNDS):
            break
        growth, best = growth * 1.1, min(best, value)
    require_separable(dual, point.beta, settings)


def _dual_value(dual: Dual, point: Iterate) -> float:
    return dual.epsilon * np.abs(point.beta).sum() - point.beta @ (dual.target + point.residual) / 2


def _choose_chunk(rise: np.ndarray, fall: np.ndarray, growth: float, limit: int) -> np.ndarray:
    """Return the free variables, the worst violators, and then those nearest to violating."""
    is_free, n = rise == fall, len(rise)
    size = min(int(growth * _chunk_size(n, int(is_free.sum()))), limit)
    if size >= n:
        return np.arange(n)
    score = np.maximum(rise, -fall)
    priority = score + is_free * (score.max() - score.min())
    for side in (-rise, fall):
        priority[np.argpartition(side, size // 16)[: size // 16]] = np.inf
    return np.sort(np.argpartition(-priority, size)[:size])


def _optimise(
    hessian: Hessian, chunk: np.ndarray, dual: Dual, point: Iterate, settings: Settings
) -> None:
    """Optimise the chunk's variables with the others fixed. The residuals are left stale."""
    start = point.beta[chunk]
    part = dual.take(chunk)._replace(target=point.residual[chunk] + hessian.dot(start))
    total = start.sum() - point.beta.sum()
    try:
        beta, n_iter = solve_qp(hessian, part, total, settings.max_iter - point.n_iter)
    except ValueError:  # cvxopt's "domain error", where rounding has ruined its iterates
        beta, n_iter = start, 0
    require_separable(part, beta, settings)
    polish(hessian, part, beta, total, 1e-10 * min(1, np.abs(dual.target).max()))
    point.beta[chunk] = beta
    point.n_iter += n_iter
    point.solver = "cvxopt"
