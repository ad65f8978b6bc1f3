"""The classifier's evidence, under Laplace's approximation."""

from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from sklearn_nnss02._core.memory import require_memory
from sklearn_nnss02._core.threads import thread_map
from sklearn_nnss02._core.validation import to_dense
from sklearn_nnss02.glm.classification.features import Features
from sklearn_nnss02.glm.classification.hessian import joint_hessian, weighted_gram
from sklearn_nnss02.glm.classification.logistic import LogisticLoss
from sklearn_nnss02.glm.evidence import Evidence, find_fixed_point
from sklearn_nnss02.glm.newton import reciprocal
from sklearn_nnss02.glm.prior import Prior
from sklearn_nnss02.optimize import evidence
from sklearn_nnss02.optimize.conjugate_gradient import conjugate_gradient

# Beyond this many weights, the full Hessian of several classes costs more than the fit.
_MAX_JOINT_WEIGHTS = 300


def maximize_logistic_evidence(
    loss: LogisticLoss, prior: Prior, start: np.ndarray, gain: float, max_iter: int
) -> tuple[Evidence, np.ndarray]:
    """Return the best α with its evidence, and the maps there."""
    columns, n_free = _isotropic_columns(loss.features, prior)
    prior, maps, results = (
        prior.for_maps_of(loss.features.width, loss.features.fit_intercept),
        start,
        [],
    )

    def update(alpha: float) -> float:
        nonlocal maps
        maps = loss.minimize(replace(prior, alpha=alpha), maps, gain, max_iter).maps
        value, penalty = loss.evaluate(maps)[0], prior.penalty(maps)
        curvatures, count = _curvatures(loss, columns, n_free)
        n_effective = evidence.effective_parameters(curvatures, alpha, count)
        log_evidence = evidence.log_evidence(value, penalty, curvatures, alpha, count)
        results.append(Evidence(alpha, log_evidence, n_effective))
        return evidence.update_alpha(n_effective, penalty)

    # This α gives the logits a prior variance of 1, whatever the units of X.
    first = np.average(np.square(columns[:, n_free:]).sum(axis=1), weights=loss.weight)
    find_fixed_point(update, float(np.clip(first, *evidence.ALPHA_RANGE)), tol=1e-2)
    return results[-1], maps


def _isotropic_columns(features: Features, prior: Prior) -> tuple[np.ndarray, int]:
    """Return columns that give the same model under R = ½|w|², but for the first few.

    Those, whose number is returned too, are free: the intercept, and each connected part's mean.
    """
    X, (n_rows, n_columns) = features.matrix.astype(np.float64, copy=False), features.matrix.shape
    rank = min(n_rows, n_columns)
    is_kernel_only = prior.graph is None and n_rows <= n_columns
    require_memory(
        8 * rank * (6 * rank + (n_rows if is_kernel_only else 6 * max(n_rows, n_columns))),
        f"The evidence for {n_rows:,} rows and {n_columns:,} columns",
        "Choose alpha by cross-validation.",
    )
    hessian = replace(prior, alpha=1.0).expand(np.zeros((1, n_columns)))[1]
    parts = prior.graph.components() if prior.graph else np.arange(n_columns)
    members = sparse.csc_array((np.ones(n_columns), (np.arange(n_columns), parts)))
    flat = members[:, : 0 if prior.decay else None]
    free = to_dense(X @ flat)
    if prior.graph is None:
        columns = _root(to_dense(X @ X.T)) if is_kernel_only else to_dense(X)
    elif n_rows > n_columns:
        values, vectors = np.linalg.eigh(hessian.matrices(n_columns)[0])
        columns = X @ (vectors[:, flat.shape[1] :] / np.sqrt(values[flat.shape[1] :]))
    else:
        X, inverse = (
            to_dense(X) - (free / flat.sum(axis=0)) @ flat.T,
            reciprocal(hessian.diagonal()),
        )
        solved = conjugate_gradient(
            lambda rows: hessian.add_product(rows, np.zeros(rows.shape)),
            lambda rows: rows * inverse,
            X,
            10 * n_columns,
            reduction=1e-4,
        )
        columns = _root(X @ solved.T)
    free = linalg.orth(np.column_stack([free, np.full(n_rows, float(features.fit_intercept))]))
    return np.hstack([free, columns]), free.shape[1]


def _root(kernel: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh((kernel + kernel.T) / 2)
    return vectors * np.sqrt(np.maximum(values, 0.0))


def _curvatures(loss: LogisticLoss, columns: np.ndarray, n_free: int) -> tuple[np.ndarray, float]:
    """Return the Hessian's eigenvalues once the free weights have adapted, and their count."""
    expected, weight, width = loss.expected, loss.weight, columns.shape[1]
    n_outputs, is_free = len(expected), np.arange(width) < n_free
    if n_outputs == 1 or n_outputs * width <= _MAX_JOINT_WEIGHTS:
        hessian = joint_hessian(columns, expected, weight, width)
        return _profiled_spectrum(hessian, np.tile(is_free, n_outputs)), 1.0
    # K classes have K − 1 independent maps. Their K blocks stand for those exactly when the classes
    # are equally likely.
    count = (n_outputs - 1) / n_outputs
    spectra = thread_map(
        lambda p: _profiled_spectrum(weighted_gram(columns, weight * p * (1 - p), width), is_free),
        expected,
    )
    return np.concatenate(spectra) / count, count


def _profiled_spectrum(hessian: np.ndarray, is_free: np.ndarray) -> np.ndarray:
    coupling = hessian[np.ix_(~is_free, is_free)]
    inverse = np.linalg.pinv(hessian[np.ix_(is_free, is_free)], rcond=1e-10, hermitian=True)
    profiled = hessian[np.ix_(~is_free, ~is_free)] - coupling @ inverse @ coupling.T
    return np.maximum(np.linalg.eigvalsh(profiled), 0.0)
