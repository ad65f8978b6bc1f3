"""Which solver runs, and for how long."""

from contextlib import suppress
from copy import deepcopy
from functools import cache, partial

import numpy as np

from sklearn_nnss02.svm.dual import Dual, Iterate, Quality, Settings, assess, require_separable
from sklearn_nnss02.svm.kernels.gram import Gram
from sklearn_nnss02.svm.qp.chunking import expected_nanoseconds, is_low_rank, max_chunk, run_cvxopt
from sklearn_nnss02.svm.qp.hessians import IndefiniteKernelError
from sklearn_nnss02.svm.qp.primal import solve_primal
from sklearn_nnss02.svm.smo.decomposition import SLOW_STEPS_PER_ROW, Decomposition, exact_residual

_PRECISION_BOUND = 1e12  # on β·K/target: the residuals then have three or four digits left
_CHUNKS_BEFORE_PRIMAL = 2  # they mend the rounding of a low-rank solution, or nothing will
_SMALL_PROBLEM = 300  # rows, for which cvxopt needs no first guess
_SMALL_SUPPORT = 500  # for which cvxopt's exact finish of a hard margin costs little
_STALLED_STEPS_PER_ROW, _STALLED_STEPS = 5_000, 5_000_000
# From these on, a pilot fit of every eighth row costs a few hundredths of the whole.
_PILOT_ROWS, _DEAR_ENTRY_NANOSECONDS, _PILOT_STRIDE, _PILOT_TOL = 800, 6.0, 8, 0.01
_MOSTLY_SUPPORT = 0.8  # of the pilot's rows; the whole problem then has more than half


def solve(gram: Gram, dual: Dual, settings: Settings) -> tuple[Iterate, Quality]:
    """Return the optimum of the dual, and how well it was reached."""
    if settings.solver == "smo" or not gram.is_linear or not is_low_rank(gram, settings):
        return _solve_dual(gram, dual, settings)
    primal = cache(partial(_solve_primal, gram, dual, settings))
    reach = (dual.upper - dual.lower).max() * gram.norms.max()
    is_huge = reach > _PRECISION_BOUND * np.abs(dual.target).max()
    if is_huge and not settings.hard and (solution := primal()):
        return solution
    brief = settings if settings.hard else settings._replace(max_chunks=_CHUNKS_BEFORE_PRIMAL)
    try:
        point, quality = _solve_dual(gram, dual, brief)
    except ValueError:  # not separable, as far as the dual can tell
        if solution := primal():
            return solution
        raise
    return (quality.violation > settings.tol and primal()) or (point, quality)


def _solve_primal(gram: Gram, dual: Dual, settings: Settings) -> tuple[Iterate, Quality] | None:
    """Return a linear machine found through its weights, if it meets `tol`."""
    point = solve_primal(gram.dense_rows(), dual, settings.hard, settings.max_iter)
    if point is None or point.weights is None:
        return None
    quality = assess(dual, point.beta, point.residual, settings.hard)
    quality = quality._replace(squared_norm=point.weights @ point.weights)
    return (point, quality) if quality.violation <= settings.tol else None


def _solve_dual(gram: Gram, dual: Dual, settings: Settings) -> tuple[Iterate, Quality]:
    gram = precompute_if_needed(gram, settings, dual)
    given, dual = dual, _within_precision(dual, gram)
    point = Iterate(np.zeros(len(gram)), dual.target.copy())
    if settings.solver == "cvxopt":
        if len(gram) > _SMALL_PROBLEM and not is_low_rank(gram, settings):
            _run_smo(gram, dual, point, settings, may_hand_over=True)
        run_cvxopt(gram, dual, point, settings)
    elif settings.solver == "smo":
        _run_smo_alone(gram, dual, point, settings)
    else:
        _run_both(gram, dual, point, settings)
    if point.solver == "cvxopt" and not settings.hard:
        _finish_by_smo(gram, dual, point, settings)
    return point, assess(given, point.beta, point.residual, settings.hard)


def precompute_if_needed(gram: Gram, settings: Settings, dual: Dual | None = None) -> Gram:
    """Where most rows become support vectors, the triangle costs less than their rows and checks.

    With more features than rows they do. Otherwise a sample of the `dual` tells.
    """
    if 16 * len(gram) ** 2 > settings.cache_bytes:
        return gram
    is_wide = gram.n_features >= len(gram)
    is_dear = len(gram) >= _PILOT_ROWS and gram.entry_nanoseconds > _DEAR_ENTRY_NANOSECONDS
    if is_wide or (dual and is_dear and not gram.is_linear and _needs_all(gram, dual, settings)):
        return gram.precomputed(settings.n_threads)
    return gram


def _needs_all(gram: Gram, dual: Dual, settings: Settings) -> bool:
    rows = np.arange(0, len(gram), _PILOT_STRIDE)
    pilot, part = Iterate(np.zeros(len(rows)), dual.target[rows]), gram.take(rows)
    sample = _within_precision(dual.take(rows), part)
    smo = Decomposition(part, sample, pilot, settings.cache_bytes, n_threads=1)
    smo.run(_PILOT_TOL * np.abs(dual.target).max(), 5 * len(rows), lambda: False)
    return int(np.count_nonzero(pilot.beta)) > _MOSTLY_SUPPORT * len(rows)


def _within_precision(dual: Dual, gram: Gram) -> Dual:
    """Narrow the bounds to where float64 can still compute residuals. They seldom bind there."""
    size, reach = np.abs(gram.diagonal()), _PRECISION_BOUND * (np.abs(dual.target).max() or 1.0)
    if (dual.upper - dual.lower).max() < reach / (size.max() or 1.0):
        return dual
    # An outlier narrows only its own bounds.
    bound = reach / np.maximum(size, np.median(size) or size.max() or 1.0)
    return dual._replace(lower=np.maximum(dual.lower, -bound), upper=np.minimum(dual.upper, bound))


def _finish_by_smo(gram: Gram, dual: Dual, point: Iterate, settings: Settings) -> None:
    """Hundreds of repeated rows can leave an interior point's chunks short of `tol`."""
    if assess(dual, point.beta, point.residual, False).violation > settings.tol:
        limit = min(settings.max_iter, point.n_iter + SLOW_STEPS_PER_ROW * len(gram))
        _run_smo(gram, dual, point, settings._replace(max_iter=limit), may_hand_over=False)


def _run_smo_alone(gram: Gram, dual: Dual, point: Iterate, settings: Settings) -> None:
    if _run_smo(gram, dual, point, settings, may_hand_over=settings.hard) or not settings.hard:
        return
    # SMO cannot tell a thin margin from none. cvxopt raises an error in the second case.
    with suppress(IndefiniteKernelError):
        run_cvxopt(gram, dual, deepcopy(point), settings)
    point.residual = exact_residual(gram, dual, point, settings.n_threads)
    _run_smo(gram, dual, point, settings, may_hand_over=False)


def _run_both(gram: Gram, dual: Dual, point: Iterate, settings: Settings) -> None:
    converged = _run_smo(gram, dual, point, settings, may_hand_over=True)
    wants_exact = settings.hard and np.count_nonzero(point.beta) <= _SMALL_SUPPORT
    if (wants_exact or not converged) and point.n_iter < settings.max_iter:
        try:
            run_cvxopt(gram, dual, point, settings)
        except IndefiniteKernelError:
            _run_smo(gram, dual, point, settings, may_hand_over=False)


def _run_smo(
    gram: Gram, dual: Dual, point: Iterate, settings: Settings, may_hand_over: bool
) -> bool:
    """Tell whether SMO converged.

    It hands over once it has cost as much as cvxopt would, so that at worst the fit takes twice as
    long as the better solver alone.
    """
    smo = Decomposition(gram, dual, point, settings.cache_bytes, settings.n_threads)
    patience = point.n_iter + max(_STALLED_STEPS, _STALLED_STEPS_PER_ROW * len(gram))
    low_rank = may_hand_over and is_low_rank(gram, settings)

    def should_stop() -> bool:
        require_separable(dual, point.beta, settings)
        is_slow = point.n_iter >= SLOW_STEPS_PER_ROW * len(gram)
        suits_chunks = may_hand_over and is_slow and smo.n_free < max_chunk(settings)
        if not (low_rank or suits_chunks):
            return False
        return smo.nanoseconds > expected_nanoseconds(gram, smo.n_free, settings)

    converged = smo.run(settings.aim, min(settings.max_iter, patience), should_stop)
    if not converged and (not may_hand_over or point.n_iter >= settings.max_iter):
        point.residual = exact_residual(gram, dual, point, settings.n_threads)
    return converged
