"""What the classifier and the regressor share: the kernel, the settings and the fitted model."""

import math
import warnings
from collections.abc import Callable
from itertools import accumulate
from typing import Annotated, Any, Literal

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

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
from sklearn_nnss02._core.validation import check_fit_input, check_predict_input, to_dense
from sklearn_nnss02.objective import Objective
from sklearn_nnss02.svm.dual import Settings
from sklearn_nnss02.svm.expansion import Expansion, group_sums, map_rows
from sklearn_nnss02.svm.kernels.functions import Kernel
from sklearn_nnss02.svm.kernels.gram import DenseGram, GivenGram, Gram
from sklearn_nnss02.svm.kernels.named import named_gram
from sklearn_nnss02.svm.kernels.sparse_rows import canonical
from sklearn_nnss02.svm.machines import Machines

Cost = Annotated[float, Range(0, ends="(]")]
KernelName = Literal["linear", "poly", "rbf", "sigmoid", "precomputed"] | Callable
Gamma = Literal["scale", "auto"] | NonNegative
IterationLimit = Annotated[int, Range(-1)]
SolverName = Literal["auto", "cvxopt", "smo"]

_HARD_MARGIN_TOL = 1e-6
# Problems this small are solved to rounding, which costs little and makes weights equal repeats.
_TINY_ROWS, _TINY_TOL = 64, 1e-10


@with_parameters(kw_only=True)
class KernelMachine(BaseEstimator):
    """Base class of `KernelSVC` and `KernelSVR`."""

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
        return canonical(X) if sparse.issparse(X) else X.astype(np.float64, copy=False), y

    def _sparse_option(self) -> dict[str, Any]:
        return {"accept_sparse": False if self.kernel == "precomputed" else "csr"}

    def _settings(self, n_rows: int) -> Settings:
        hard = self._cost == math.inf
        tol = min(float(self.tol), _HARD_MARGIN_TOL) if hard else float(self.tol)
        return Settings(
            solver=self.solver,
            tol=tol,
            aim=min(tol, _TINY_TOL) if n_rows <= _TINY_ROWS else tol,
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

    def _check_new_data(self, X: Any) -> Any:
        if callable(self.kernel) and not hasattr(self, "n_features_in_"):
            check_is_fitted(self)
            return X
        return check_predict_input(self, X, **self._sparse_option())

    def _decide(self, X: Any, finish: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return `finish` of the machines' values on checked X, which have a column per machine."""
        if self._coef is not None:
            return self._map_tiles(
                lambda rows: finish(_finite(to_dense(rows @ self._coef.T) + self.intercept_)), X
            )
        sums: Callable[[Any], np.ndarray]
        if self._kernel_parameters is None:
            X, sums = self._given_kernel(X), self._given_sums
        else:
            sums = self._expansion().sums
        return self._map_tiles(
            lambda rows: finish(_finite(self._join(sums(rows)) + self.intercept_)), X
        )

    def _expansion(self) -> Expansion:
        return Expansion(
            Kernel(*self._kernel_parameters), self.support_vectors_, self._centre,
            self._support_norms, self.dual_coef_.T, self._support_bounds,
        )  # fmt: skip

    def _given_sums(self, K: np.ndarray) -> np.ndarray:
        return group_sums(lambda part: K[:, part], len(K), self.dual_coef_.T, self._support_bounds)

    @property
    def _support_bounds(self) -> np.ndarray:
        return np.array([0, *accumulate(self.n_support_.tolist())])

    @property
    def _row_nanoseconds(self) -> float:
        """Return the rough cost of deciding one row."""
        if self._coef is not None:
            return 0.1 * self._coef.size + len(self.intercept_)
        n_products = self.dual_coef_.size + self.support_vectors_.size
        return 0.5 * len(self.support_) + 0.02 * n_products + len(self.intercept_)

    def _map_tiles(self, function: Callable[[Any], np.ndarray], X: Any) -> np.ndarray:
        return map_rows(function, X, self._row_nanoseconds, len(self.intercept_), self.n_jobs)

    def _given_kernel(self, X: Any) -> np.ndarray:
        """Return the kernel between X and the support vectors."""
        if self._callable_rows is None:
            return X.take(self.support_, axis=1)
        shape = (X.shape[0] if hasattr(X, "shape") else len(X), len(self.support_))
        return self._call_kernel(X, self._callable_rows, shape) if shape[1] else np.empty(shape)

    def _join(self, sums: np.ndarray) -> np.ndarray:
        """Turn the sums over each group of support vectors into w·φ(x) for each machine."""
        return sums[0]

    def _objective(self, loss: float) -> Objective:
        # The solver's own figure rests partly on float32, but needs no kernel values.
        is_given = self._kernel_parameters is None or len(self.support_) == 0
        penalty = (self._squared_norm if is_given else self._exact_squared_norm()) / 2
        return Objective(float(loss), penalty, float(loss) + penalty / self._cost)

    def _exact_squared_norm(self) -> float:
        if self._coef is not None:
            return float((to_dense(self._coef) ** 2).sum())
        values = self._decide(self.support_vectors_, np.asarray) - self.intercept_
        return float(np.vdot(self._own_machines(values), self.dual_coef_.T))

    def _own_machines(self, values: np.ndarray) -> np.ndarray:
        """Keep, of each support vector's values, those of the machines that it is part of."""
        return values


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


def _finite(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise ValueError("The kernel overflows on X. Scale it as the training data was scaled.")
    return values
