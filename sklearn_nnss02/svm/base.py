"""What the classifier and the regressor share: the parameters, and a fit's start and end."""

import math
import warnings
from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d

from sklearn_nnss02._core.memory import require_memory
from sklearn_nnss02._core.params import (
    Count,
    Finite,
    Jobs,
    NonNegative,
    Positive,
    Range,
    with_parameters,
)
from sklearn_nnss02._core.threads import thread_count
from sklearn_nnss02._core.validation import check_fit_input, to_dense
from sklearn_nnss02.svm.dual import TINY_ROWS, Settings
from sklearn_nnss02.svm.kernels.functions import KINDS
from sklearn_nnss02.svm.kernels.gram import DenseGram, GivenGram, Gram
from sklearn_nnss02.svm.kernels.named import named_gram
from sklearn_nnss02.svm.kernels.sparse_rows import canonical
from sklearn_nnss02.svm.machines import Machines

Cost = Annotated[float, Range(0, ends="(]")]
KernelName = Literal["linear", "poly", "rbf", "sigmoid", "precomputed"] | Callable
Gamma = Literal["scale", "auto"] | NonNegative
IterationLimit = Annotated[int, Range(-1)]
SolverName = Literal["auto", "cvxopt", "smo"]

_HARD_MARGIN_TOL, _TINY_TOL = 1e-6, 1e-10


@with_parameters(kw_only=True)
class KernelMachine(BaseEstimator):
    """Turns the parameters into a kernel matrix and `Settings`, and stores the solution."""

    C: Cost = 1.0
    alpha: NonNegative | None = None
    kernel: KernelName = "rbf"
    degree: Count = 3
    gamma: Gamma = "scale"
    coef0: Finite = 0.0
    fit_intercept: bool = True
    solver: SolverName = "auto"
    tol: Positive = 1e-3
    max_iter: IterationLimit = -1
    cache_size: Positive = 200
    shrinking: bool = True
    n_jobs: Jobs = None
    verbose: bool | Count = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    @property
    def coef_(self) -> np.ndarray:
        """The weights of the features, a row per machine. Only for the linear kernel."""
        if getattr(self, "_coef", None) is None:
            raise AttributeError("coef_ is only available after a fit with the linear kernel.")
        return self._coef

    @property
    def _cost(self) -> float:
        if self.alpha is None:
            return float(self.C)
        return 1 / float(self.alpha) if self.alpha else math.inf

    def _check_training_data(self, X: Any, y: Any, **options: Any) -> tuple[Any, np.ndarray]:
        if callable(self.kernel) and not _is_numeric_table(X):
            check_consistent_length(X, y)
            self.__dict__.pop("n_features_in_", None)
            self.__dict__.pop("feature_names_in_", None)
            return X, column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"))
        X, y = check_fit_input(self, X, y, **self._sparse_option(), **options)
        if self.kernel == "precomputed" and X.shape[0] != X.shape[1]:
            raise ValueError(f"A precomputed kernel must be a square matrix. Got shape {X.shape}.")
        if sparse.issparse(X):
            return canonical(X), y
        return X if self.kernel in tuple(KINDS) else X.astype(np.float64, copy=False), y

    def _sparse_option(self) -> dict[str, Any]:
        return {"accept_sparse": False if self.kernel == "precomputed" else "csr"}

    def _settings(self, n_rows: int) -> Settings:
        hard = self._cost == math.inf
        tol = min(float(self.tol), _HARD_MARGIN_TOL) if hard else float(self.tol)
        return Settings(
            solver=self.solver,
            tol=tol,
            aim=min(tol, _TINY_TOL) if n_rows <= TINY_ROWS else tol,
            max_iter=2**62 if self.max_iter == -1 else int(self.max_iter),
            hard=hard,
            cache_bytes=self.cache_size * 2.0**20,
            n_threads=thread_count(self.n_jobs),
        )

    def _gram(self, X: Any, weight: np.ndarray) -> Gram:
        """Return the kernel matrix of X, and record `gamma_`."""
        if callable(self.kernel):
            n = len(weight)
            require_memory(8 * n**2, f"The kernel matrix of {n:,} rows", "Use a named kernel.")
            self.gamma_ = 0.0
            return GivenGram(self._call_kernel(X, X, (n, n)))
        if self.kernel == "precomputed":
            self.gamma_ = 0.0
            return GivenGram(X)
        gram, self.gamma_ = named_gram(
            X, weight, self.kernel, self.gamma, self.coef0, self.degree, self.fit_intercept
        )
        return gram

    def _call_kernel(self, A: Any, B: Any, shape: tuple[int, int]) -> np.ndarray:
        assert callable(self.kernel)
        K = check_array(to_dense(self.kernel(A, B)), dtype=float, input_name="kernel")
        if K.shape != shape:
            raise ValueError(f"The kernel returned shape {K.shape}, expected {shape}.")
        return K

    def _store(self, X: Any, gram: Gram, machines: Machines, settings: Settings) -> np.ndarray:
        """Set the fitted attributes, and return the support vectors' positions in `gram`."""
        kept = np.flatnonzero(machines.coefficients.any(axis=0))
        self.support_ = gram.rows[kept].astype(np.int32)
        self.dual_coef_ = machines.coefficients.T[kept].copy(order="C").T  # as prediction reads it
        self.intercept_ = machines.bias.copy()
        self.shape_fit_ = getattr(X, "shape", None) or (len(X),)
        is_given = isinstance(gram, GivenGram)
        self.support_vectors_ = np.empty((0, 0)) if is_given else X[self.support_]
        self._callable_rows = _take(X, self.support_) if callable(self.kernel) else None
        self._kernel_parameters: Any = None if is_given else list(gram.kernel)
        self._centre = gram.centre if isinstance(gram, DenseGram) else np.empty(0)
        self._support_norms = gram.norms[kept]
        self._coef: Any = None
        self._report(machines, settings)
        return kept

    def _report(self, machines: Machines, settings: Settings) -> None:
        self._squared_norm = float(machines.squared_norm.sum())
        with np.errstate(divide="ignore"):
            margin = np.maximum(machines.squared_norm, 0) ** -0.5
        self.margin_ = margin if len(margin) > 1 else float(margin[0])
        self.duality_gap_ = float(machines.gap.max())
        self.solver_ = "cvxopt" if machines.used_cvxopt.any() else "smo"
        violation = machines.violation.max()
        self.fit_status_ = int(violation > settings.tol)
        summary = f"{machines.n_iter.sum()} iterations, with a KKT violation of {violation:.3g}"
        if self.verbose:
            print(f"[{type(self).__name__}] {self.solver_} stopped after {summary}.")
        if self.fit_status_:
            at_limit = machines.n_iter.max() >= settings.max_iter
            remedy = "Raise max_iter" if at_limit else "Lower C, raise tol"
            warnings.warn(
                f"The solver stopped after {summary}, above tol. {remedy} or scale the data.",
                ConvergenceWarning,
                stacklevel=5,
            )

    def _store_linear_weights(
        self, combine: Callable[[np.ndarray], np.ndarray], known: dict[int, np.ndarray]
    ) -> None:
        """Collapse a linear machine to one weight per feature, and undo the centring."""
        if self.kernel != "linear":
            return
        vectors = self.support_vectors_
        is_sparse = sparse.issparse(vectors)
        # Each machine's coefficients add up to 0 or it has no centre, so this only saves digits.
        is_far = self._centre @ self._centre > self._support_norms.min(initial=np.inf)
        coef = combine(vectors - self._centre if is_far else vectors)
        if known:  # the features are few
            coef = to_dense(coef)
            coef[list(known)] = list(known.values())
            coef = sparse.csr_array(coef) if is_sparse else coef
        if not is_sparse:
            self.intercept_ = self.intercept_ - coef @ self._centre
        self._coef = coef


def _is_numeric_table(X: Any) -> bool:
    if sparse.issparse(X):
        return True
    try:
        table = np.asarray(X)
    except ValueError:  # rows of different lengths
        return False
    return table.ndim == 2 and table.dtype.kind in "biufc"


def _take(X: Any, rows: np.ndarray) -> Any:
    """Return rows of what a callable kernel is given: a table, or a list of any objects."""
    return getattr(X, "iloc", X)[rows] if hasattr(X, "shape") else [X[row] for row in rows]
