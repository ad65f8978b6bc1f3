"""AR(1) noise: scans that are g steps apart in one run have the correlation ρᵍ.

`gaps` holds each row's distance from the row before: 1 as a rule, more after censored scans, and
0 where a run starts.
"""

from typing import Any

import numpy as np
from scipy.linalg import solveh_banded

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02.glm.graph import Graph
from sklearn_nnss02.glm.regression.smoothing import Smoother

# Voxels with the same rounded ρ share one whitened design. Rounding moves a standard error by 1%.
_STEP = 0.02
_RANGE = np.linspace(-0.96, 0.96, 17)
# A voxel of a hundred scans is pooled with its nearer neighbours; one of a thousand hardly at all.
_POOLING, _MAX_POOLING = 80.0, 2.0


def scan_gaps(n_rows: int, runs: Any, scans: Any) -> np.ndarray:
    """Return the gaps, from each row's run label and scan number (either may be None)."""
    labels = _one_per_row(np.zeros(n_rows) if runs is None else runs, n_rows, "runs")
    times = _one_per_row(np.arange(n_rows) if scans is None else scans, n_rows, "scans")
    if np.any(labels != labels):
        raise ValueError("runs contains NaN.")
    continues, steps = labels[1:] == labels[:-1], np.diff(times.astype(float))
    if not np.all(((steps >= 1) & (steps == np.round(steps)))[continues]):
        raise ValueError("scans must be whole numbers that increase within each run.")
    return np.append(0, np.where(continues, steps, 0)).astype(np.intp)


def _one_per_row(values: Any, n_rows: int, name: str) -> np.ndarray:
    array = np.asarray(values)
    if array.shape != (n_rows,):
        raise ValueError(f"{name} has shape {array.shape}, expected one entry a row: ({n_rows},).")
    return array


def run_slices(gaps: np.ndarray) -> list[slice]:
    starts = np.flatnonzero(gaps == 0).tolist()
    return [slice(*ends) for ends in zip(starts, [*starts[1:], len(gaps)], strict=True)]


def as_slice(indices: np.ndarray) -> slice | np.ndarray:
    """Return ascending indices as a slice, which is much faster, unless they have gaps."""
    is_whole = len(indices) and indices[-1] - indices[0] + 1 == len(indices)
    return slice(indices[0], indices[-1] + 1) if is_whole else indices


def _recursion(gaps: np.ndarray, rho: float) -> tuple[np.ndarray, np.ndarray]:
    """Return how much of the previous row each row carries, and the deviation of what is new."""
    by_gap = np.append(0.0, rho ** np.arange(1, min(gaps.max(), 1000) + 1))
    carry = by_gap.take(gaps, mode="clip")
    return carry, np.sqrt(1 - carry**2)


class Whitener:
    """Turns AR(1) noise into independent noise of the same variance."""

    def __init__(self, gaps: np.ndarray, rho: float) -> None:
        self.carry, self.deviation = _recursion(gaps, rho)
        self.is_white = rho == 0

    def whiten(self, series: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return these ascending columns, whitened, in float64, from any type and layout."""
        if self.is_white and isinstance(span := as_slice(columns), slice):
            return np.array(series[:, span], np.float64, order="C")
        view = series.view()
        view.flags.writeable = False
        result = np.empty((len(series), len(columns)))
        _whiten(view, columns.astype(np.uintp), self.carry, self.deviation, result)
        return result

    def correlate(self, series: np.ndarray) -> np.ndarray:
        """Multiply by the correlation matrix, whose inverse is tridiagonal."""
        weight = self.deviation**-2
        above = -self.carry * weight
        diagonal = weight + np.append((self.carry**2 * weight)[1:], 0)
        return solveh_banded(np.array([above, diagonal]), series, check_finite=False)


def colour(series: np.ndarray, whiteners: list[Whitener], levels: np.ndarray) -> None:
    """Undo the whitening, in place. Column v belongs to whiteners[levels[v]]."""
    carry = np.array([whitener.carry for whitener in whiteners])
    deviation = np.array([whitener.deviation for whitener in whiteners])
    _colour(series, np.array(levels), carry, deviation)


def expected_autocorrelation(basis: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Return the mean lag-one autocorrelation of residuals, for each true ρ in `_RANGE`.

    Projecting out the orthonormal `basis` takes slow noise with it, and so biases ρ downward
    (Worsley et al. 2002).
    """
    adjacent = (gaps[1:] == 1)[:, None]
    lagged = np.zeros_like(basis)
    lagged[1:] += adjacent * basis[:-1] / 2
    lagged[:-1] += adjacent * basis[1:] / 2
    cross = basis @ (basis.T @ lagged) - 2 * lagged
    expected = []
    for rho in _RANGE:
        correlated = Whitener(gaps, rho).correlate(basis)
        lag_one = rho * adjacent.sum() + np.sum(cross * correlated)
        expected.append(lag_one / (len(basis) - np.sum(basis * correlated)))
    # The mean of a ratio falls short of the ratio of the means by about 2ρ/n.
    return np.maximum.accumulate(expected) * (1 - 2 / (len(basis) - basis.shape[1] + 2))


def unbiased_ar1(observed: np.ndarray | float, expected: np.ndarray) -> np.ndarray:
    """Return the ρ under which the `observed` autocorrelation is the `expected` one."""
    return np.asarray(np.interp(observed, expected, _RANGE))


def pooled_ar1(
    observed: np.ndarray, expected: np.ndarray, dof: int, graph: Graph | None
) -> np.ndarray:
    """Return each voxel's ρ from its residuals' `observed` autocorrelation (NaN if it has none).

    One series says little about ρ, and that error would inflate the tails of every statistic. So
    voxels are averaged with their neighbours, and keep only as much of their difference from the
    mean as sampling cannot explain.
    """
    is_known = np.isfinite(observed)
    if not is_known.any():
        return np.zeros(len(observed))
    mean = observed[is_known].mean()
    local = np.where(is_known, observed - mean, 0.0)
    sampling_variance = (1 - mean**2) / dof
    true_variance = max(local[is_known].var() - sampling_variance, 0.0)
    if true_variance and graph:
        ones, strength = np.ones(len(local)), min(_POOLING / dof, _MAX_POOLING)
        smoother = Smoother(graph.without(~is_known), ones, strength)
        local = smoother.solve(local[:, None], ones)[:, 0].astype(float)
    trust = min(1.0, true_variance / max(local[is_known].var(), 1e-30))
    return np.round(unbiased_ar1(mean + trust * local, expected) / _STEP) * _STEP


@jit
def lag_one_products(residuals: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Return each column's sum of products of successive scans."""
    result = np.zeros(residuals.shape[1])
    for t in range(1, len(residuals)):
        if gaps[t] == 1:
            for v in range(len(result)):
                result[v] += residuals[t, v] * residuals[t - 1, v]
    return result


@jit
def _whiten(
    series: np.ndarray,
    columns: np.ndarray,
    carry: np.ndarray,
    deviation: np.ndarray,
    out: np.ndarray,
) -> None:
    previous = np.zeros(len(columns))
    for t in range(len(series)):
        share, gain = carry[t], 1 / deviation[t]
        for v in range(len(columns)):
            value = np.float64(series[t, columns[v]])
            out[t, v] = (value - share * previous[v]) * gain
            previous[v] = value


@jit
def _colour(
    series: np.ndarray, levels: np.ndarray, carry: np.ndarray, deviation: np.ndarray
) -> None:
    for t in range(1, len(series)):
        for v in range(len(levels)):
            level = levels[v]
            series[t, v] = deviation[level, t] * series[t, v] + carry[level, t] * series[t - 1, v]
