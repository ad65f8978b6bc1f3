"""Choose the regressor's α by its marginal likelihood, under a Gaussian prior."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import eigh_tridiagonal

from sklearn_nnss02.glm.evidence import Evidence, maximize_gaussian_evidence
from sklearn_nnss02.glm.graph import Graph
from sklearn_nnss02.glm.prior import Prior
from sklearn_nnss02.glm.regression.maps import MapProblem, solve_maps

# Up to here a dense eigendecomposition takes no longer than its stochastic estimate.
_MAX_EXACT_VOXELS = 300
# The relative error of a stochastic trace is about √(2/(probes·γ)): a percent or two.
_PROBED_VOXELS, _LANCZOS_STEPS = 10_000, 60
# In standard errors; it moves R by far less than the trace's own error.
_ERROR = 1e-4


def maximize_map_evidence(problem: MapProblem, prior: Prior, n_rows: int) -> Evidence:
    """Return the best α, for series of `n_rows` free values."""
    curvatures, counts, n_flat = _curvatures(problem, prior)
    n_values = n_rows * int(np.sum(~problem.fit.constant)) - n_flat
    maps = None

    def measure(alpha: float) -> tuple[float, float]:
        nonlocal maps
        maps = solve_maps(problem.loss, replace(prior, alpha=alpha), maps, _ERROR, 1).maps
        return problem.misfit(maps), prior.penalty(maps)

    normalizer, tol = problem.fit.log_normalizer(n_rows), 1e-6 if prior.is_ridge else 1e-2
    return maximize_gaussian_evidence(measure, curvatures, counts, n_values, normalizer, tol)


def _curvatures(problem: MapProblem, prior: Prior) -> tuple[np.ndarray, np.ndarray | float, int]:
    """Return the loss's eigenvalues relative to the prior, and how often each occurs.

    The last result is the number of directions in which only the prior is flat.
    """
    fit, values = problem.fit, problem.loss.spectra[0]
    if prior.graph is None:
        return values[fit.levels] * fit.precision[:, None], 1.0, 0
    # Taking the levels' Gram matrices as multiples of one, the problem separates into the design's
    # spectrum and the graph's.
    typical = values[np.bincount(fit.levels).argmax()]
    typical = typical[typical > 1e-12 * typical.max(initial=0.0)]
    weight = values.sum(axis=1)[fit.levels] * fit.precision / (typical.sum() or 1.0)
    nodes, counts, n_flat = _graph_spectrum(prior, prior.graph, weight)
    return typical[:, None] / np.maximum(nodes, 1e-14), counts, n_flat * len(typical)


def _graph_spectrum(
    prior: Prior, graph: Graph, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the positive eigenvalues of R's Hessian relative to diag(weight).

    Their counts and the number of zero eigenvalues follow. Voxels of weight 0 are left out.
    """
    is_used, root = weight > 0, np.sqrt(weight)
    scale = np.divide(1.0, root, out=np.zeros_like(root), where=is_used)
    hessian = replace(prior, alpha=1.0).expand(np.zeros((1, len(weight))))[1]
    parts = graph.components()
    n_flat = 0 if prior.decay else len(np.unique(parts[is_used]))

    def product(vectors: np.ndarray) -> np.ndarray:
        return hessian.add_product(vectors * scale, np.zeros(vectors.shape)) * scale

    if len(weight) <= _MAX_EXACT_VOXELS or n_flat == is_used.sum():
        n_positive = is_used.sum() - n_flat
        nodes = (
            np.linalg.eigvalsh(product(np.eye(len(weight))))[-n_positive:]
            if n_positive
            else np.empty(0)
        )
        return nodes, np.ones(n_positive), n_flat
    shape = (math.ceil(_PROBED_VOXELS / len(weight)), len(weight))
    probes = np.random.default_rng(0).choice([-1.0, 1.0], shape) * is_used
    for probe in probes if n_flat else ():
        mass = np.maximum(np.bincount(parts, weight), np.finfo(float).tiny)
        probe -= root * (np.bincount(parts, probe * root) / mass)[parts]
    nodes, shares = _lanczos_quadrature(product, probes)
    return nodes, shares * (is_used.sum() - n_flat), n_flat


def _lanczos_quadrature(
    product: Callable[[np.ndarray], np.ndarray], probes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes and shares that stand for a matrix's spectrum (Ubaru, Chen and Saad 2017).

    The rows of `probes` are treated as one long vector.
    """
    vector, previous = probes / np.linalg.norm(probes), np.zeros_like(probes)
    diagonal, beside = [], [0.0]
    for _ in range(_LANCZOS_STEPS):
        following = product(vector) - beside[-1] * previous
        diagonal.append(np.vdot(vector, following))
        following -= diagonal[-1] * vector
        beside.append(float(np.linalg.norm(following)))
        if beside[-1] <= 1e-12 * diagonal[0]:  # the probes' subspace is exhausted
            break
        vector, previous = following / beside[-1], vector
    nodes, vectors = eigh_tridiagonal(np.array(diagonal), np.array(beside[1:-1]))
    return nodes, vectors[0] ** 2
