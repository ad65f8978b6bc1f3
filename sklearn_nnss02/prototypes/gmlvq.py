"""The classifiers that minimise the generalised LVQ cost under matrix metrics."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sklearn_nnss02._core.affine import map_affine
from sklearn_nnss02._core.memory import require_memory
from sklearn_nnss02._core.params import NonNegative, PositiveCount, with_parameters
from sklearn_nnss02._core.tiles import map_tiles
from sklearn_nnss02._core.validation import is_finite_number, require_finite
from sklearn_nnss02.prototypes.docstrings import with_shared_docs
from sklearn_nnss02.prototypes.glvq import GRLVQ
from sklearn_nnss02.prototypes.metrics.distances import block_height
from sklearn_nnss02.prototypes.metrics.matrices import from_free, principal_axes
from sklearn_nnss02.prototypes.problem import Batch, Codebook
from sklearn_nnss02.prototypes.scaling import NEGLIGIBLE, standardized
from sklearn_nnss02.prototypes.training.seeding import seed_matrix

# A square Ω costs n_features³ a step, and has far more entries than wide data can determine.
_MAX_FULL_RANK, _WIDE_RANK = 200, 32
# L-BFGS keeps ten pairs of vectors, and about ten more vectors are in use at a time.
_COPIES_OF_METRIC = 30
_THREADED_WORK = 8e6  # multiplications
# A mean this far from zero can be taken off after the map, which then still has twelve digits.
_HARMLESS_OFFSET = 1e3


@with_shared_docs
@with_parameters(kw_only=True)
class GMLVQ(GRLVQ):
    """Generalised matrix LVQ: GLVQ that learns a linear map Ω of the features.

    The distance is \\|Ω(x − w)\\|², and Ω has unit Frobenius norm. Prototypes and Ω minimise
    F = L + αR, where L is the cost of :class:`GLVQ` and R = −(1/r) ln det(r·ΩΩᵀ) for the rank r.

    Parameters
    ----------
    {prototypes}
    {n_components}
    alpha : float, default=0.03
        How strongly the r eigenvalues of ΩΩᵀ are pulled toward equality. At full rank, a large
        value gives GLVQ.
    {descent}
    {relevance_learning_rate}
    {common}

    Attributes
    ----------
    {attributes}
    omega_ : ndarray of shape (rank, n_features)
        Ω, which acts on standardised features.
    components_ : ndarray of shape (rank, n_features)
        What ``transform`` applies: Ω turned so that its rows are orthogonal, the longest first.
    relevance_matrix_ : ndarray of shape (n_features, n_features)
        ΩᵀΩ, whose diagonal is ``relevances_``.

    References
    ----------
    P. Schneider, M. Biehl and B. Hammer, "Adaptive relevance matrices in learning vector
    quantization", Neural Computation 21(12), 2009.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_nnss02 import GMLVQ
    >>> GMLVQ(n_components=2).fit_transform(*load_wine(return_X_y=True)).shape
    (178, 2)
    """

    n_components: PositiveCount | None = None
    alpha: NonNegative = 0.03

    @property
    def relevance_matrix_(self) -> np.ndarray:
        """ΩᵀΩ. It is computed on demand, as it is large where a limited rank is of most use."""
        return self.omega_.mT @ self.omega_

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Map X to where the learned metric is Euclidean. A missing value counts as the mean."""
        data = self._checked(X, ensure_all_finite=False)
        height, offset = block_height(self.components_), self.mean_ / self.scale_

        def stepwise(rows: Any) -> np.ndarray:
            require_finite(self, rows, allow_nan=True)
            return standardized(rows, self.mean_, self.scale_, 0.0) @ self.components_.T

        def mended(rows: Any, images: np.ndarray) -> np.ndarray:
            return images if is_finite_number(images) else map_tiles(stepwise, rows, height)

        axes = self.components_
        is_few = data.shape[0] < len(axes)  # scaling the rows then costs less than scaling the axes
        if is_few or np.linalg.norm(offset) >= _HARMLESS_OFFSET:
            return map_tiles(stepwise, data, height, data.size * len(axes) > _THREADED_WORK)
        return map_affine(mended, data, axes / self.scale_, -(axes @ offset))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Return the names of the components: the class's name in lower case, and a number."""
        super().get_feature_names_out(input_features)  # checks them
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{k}" for k in range(len(self.components_))], dtype=object)

    def _metric(self) -> np.ndarray:
        return self.omega_.reshape(-1, *self.omega_.shape[-2:])

    def _store_metric(self, metric: np.ndarray) -> None:
        self.omega_ = self._exposed(metric)
        self.relevances_ = np.einsum("mrk,mrk->k", metric, metric) / len(metric)
        stacked = np.concatenate(metric) / np.sqrt(len(metric))
        self.components_ = principal_axes(stacked, metric.shape[1])

    def _exposed(self, metric: np.ndarray) -> np.ndarray:
        return metric[0]

    def _start_metric(self, batch: Batch, owners: np.ndarray, earlier: np.ndarray) -> np.ndarray:
        n_features = batch.X.shape[1]
        default = n_features if self.n_features_in_ <= _MAX_FULL_RANK else _WIDE_RANK
        n_matrices, rank = owners.max() + 1, min(self.n_components or default, n_features)
        require_memory(
            8.0 * _COPIES_OF_METRIC * n_matrices * rank * n_features,
            f"Learning {n_matrices} × {rank} × {n_features} matrix entries",
            "Lower n_components, or use GRLVQ.",
        )
        if not earlier.any():
            return np.tile(seed_matrix(batch, rank), (n_matrices, 1, 1))
        # A stream may bring new prototypes, and columns that had been constant so far.
        known = self._metric().compress(self._columns, axis=2)
        known = known[np.minimum(np.arange(n_matrices), len(known) - 1)]
        new = np.flatnonzero(~earlier[self._columns])[:, None] == np.arange(n_features)
        new_rows = np.tile(new[:rank] / np.sqrt(n_features), (n_matrices, 1, 1))
        return from_free(np.concatenate([known, new_rows], axis=1)[:, :rank] + NEGLIGIBLE)

    def _default_metric_rate(self, solver: str, n_features: int) -> float:
        return {"lbfgs": 0.3, "adam": 0.03 / n_features**0.5, "sgd": 0.001}[solver]


@with_shared_docs
@with_parameters(kw_only=True)
class LGMLVQ(GMLVQ):
    """Localised GMLVQ: each class, or each prototype, has a matrix Ω of its own.

    The borders between classes are then quadratic. R is the mean of :class:`GMLVQ`'s penalty
    over the matrices.

    Parameters
    ----------
    {prototypes}
    classwise : bool, default=True
        Whether the prototypes of a class share one matrix. False gives each its own, which is
        slower and overfits sooner.
    {n_components}
    alpha : float, default=0.3
        How strongly the eigenvalues of each ΩΩᵀ are pulled toward equality.
    {descent}
    {relevance_learning_rate}
    {common}

    Attributes
    ----------
    {attributes}
    omega_ : ndarray of shape (n_matrices, rank, n_features)
        The Ω of each class, or of each prototype. They act on standardised features.
    omega_index_ : ndarray of shape (n_prototypes,)
        The number of each prototype's Ω.
    components_ : ndarray of shape (rank, n_features)
        What ``transform`` applies: the leading axes of the mean ΩᵀΩ, the longest first.
    relevance_matrix_ : ndarray of shape (n_matrices, n_features, n_features)
        Each ΩᵀΩ. The diagonal of their mean is ``relevances_``.

    References
    ----------
    P. Schneider, M. Biehl and B. Hammer, "Adaptive relevance matrices in learning vector
    quantization", Neural Computation 21(12), 2009.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_nnss02 import LGMLVQ
    >>> LGMLVQ(n_components=2).fit(*load_iris(return_X_y=True)).omega_.shape
    (3, 2, 4)
    """

    alpha: NonNegative = 0.3
    classwise: bool = True
    tol: NonNegative = 1e-3

    def _codebook(self) -> Codebook:
        return super()._codebook()._replace(owners=self.omega_index_)

    def _finish(self, batch: Batch, codebook: Codebook) -> None:
        self.omega_index_ = codebook.owners
        super()._finish(batch, codebook)

    def _owners(self, labels: np.ndarray) -> np.ndarray:
        return labels if self.classwise else np.arange(len(labels))

    def _exposed(self, metric: np.ndarray) -> np.ndarray:
        return metric
