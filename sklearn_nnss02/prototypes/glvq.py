"""The classifiers that minimise the generalised LVQ cost under a diagonal metric."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from sklearn_nnss02._core.params import NonNegative, Positive, with_parameters
from sklearn_nnss02._core.validation import check_fit_input, check_sample_weight, weights_of_classes
from sklearn_nnss02.objective import Objective
from sklearn_nnss02.prototypes.base import BaseLVQ
from sklearn_nnss02.prototypes.docstrings import with_shared_docs
from sklearn_nnss02.prototypes.inputs import INPUT_RULES, label_indices
from sklearn_nnss02.prototypes.metrics.distances import kind_of
from sklearn_nnss02.prototypes.problem import Batch, Codebook
from sklearn_nnss02.prototypes.scaling import dense_rows, standardized
from sklearn_nnss02.prototypes.training.cost import loss_and_gradient
from sklearn_nnss02.prototypes.training.descent import FlatObjective, descend_adam, descend_lbfgs
from sklearn_nnss02.prototypes.training.online import default_epochs, gradient_pass
from sklearn_nnss02.prototypes.training.screening import screen_features

# Above this, Adam gets as far with fewer passes over the rows.
_MAX_LBFGS_ROWS = 10_000
_LBFGS_ITERATIONS = 100


@with_shared_docs
@with_parameters(kw_only=True)
class GLVQ(BaseLVQ):
    """Generalised LVQ: prototypes that minimise a smooth count of the errors.

    The cost is L = mean sigmoid(β·(d₁ − d₂)/(d₁ + d₂)), where d₁ is a row's squared distance to
    the closest prototype of its class and d₂ that to the closest of another.

    Parameters
    ----------
    {prototypes}
    {descent}
    {common}

    Attributes
    ----------
    {attributes}

    References
    ----------
    A. Sato and K. Yamada, "Generalized learning vector quantization", NIPS 1995.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_nnss02 import GLVQ
    >>> GLVQ(prototypes_per_class=[1, 2, 3]).fit(*load_wine(return_X_y=True)).prototype_labels_
    array([0, 1, 1, 2, 2, 2])
    """

    beta: Positive = 20.0
    solver: Literal["auto", "lbfgs", "adam", "sgd"] = "auto"
    tol: NonNegative = 1e-4

    def objective(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Objective:
        """Return L on these rows, R and F = L + αR, weighted as ``fit`` would weight them."""
        check_is_fitted(self)
        X, y = check_fit_input(self, X, y, reset=False, **INPUT_RULES)
        labels, weights = (
            label_indices(y, self.classes_),
            check_sample_weight(sample_weight, len(y)),
        )
        weights *= weights_of_classes(self.class_weight, self.classes_, labels, weights)[labels]
        if self.use_priors:
            weights *= weights_of_classes("balanced", self.classes_, labels, weights)[labels]
        rows = standardized(dense_rows(X), self.mean_, self.scale_)
        codebook = self._codebook()
        batch = Batch(rows, labels, weights / weights.sum())
        loss = loss_and_gradient(batch, codebook, float(self.beta))[0]
        penalty = float(kind_of(codebook.metric).penalty(codebook.metric[..., self._columns])[0])
        return Objective(loss, penalty, loss + self._alpha() * penalty)

    def _train(self, batch: Batch, codebook: Codebook) -> tuple[Codebook, int]:
        solver = self.solver
        if solver == "auto":
            solver = "lbfgs" if len(batch.X) <= _MAX_LBFGS_ROWS else "adam"
        n_epochs = self.max_iter or default_epochs(len(batch.X))
        if solver == "sgd":
            return self._train_online(batch, codebook, n_epochs, self._shuffler()), n_epochs
        steps = self._rates(solver, codebook)
        objective = FlatObjective(codebook, self._alpha(), float(self.beta), *steps)
        if solver == "adam":
            return descend_adam(objective, batch, n_epochs, self._shuffler()), n_epochs
        max_iter, n_spent = self.max_iter or _LBFGS_ITERATIONS, 0
        if objective.metric_step and codebook.metric.ndim == 1:
            codebook, n_spent = screen_features(
                objective, batch, self._class_sizes(), max_iter, self.tol
            )
        objective = objective._replace(start=codebook)
        codebook, n_iter = descend_lbfgs(objective, batch, max_iter - n_spent, self.tol)
        return codebook, max(n_spent + n_iter, 1)

    def _pass(self, batch: Batch, order: np.ndarray, codebook: Codebook, decay: float) -> None:
        rate, metric_rate = self._rates("sgd", codebook)
        rates = decay * rate, decay * metric_rate
        gradient_pass(batch, order, codebook, *rates, self._alpha(), float(self.beta))

    def _rates(self, solver: str, codebook: Codebook) -> tuple[float, float]:
        """Return the step sizes of the prototypes and the metric."""
        spread, n_features = self._spread(), codebook.prototypes.shape[1]
        # The defaults are in the units of the data, as the cost itself has none.
        default = {"lbfgs": 1.0, "adam": 0.06, "sgd": 0.1 * spread * n_features**0.5}[solver]
        given = None if solver == "lbfgs" else self.learning_rate
        return float(given or default * spread), self._metric_rate(solver, n_features)

    def _metric_rate(self, solver: str, n_features: int) -> float:
        return 0.0

    def _alpha(self) -> float:
        return 0.0


@with_shared_docs
@with_parameters(kw_only=True)
class GRLVQ(GLVQ):
    """Generalised relevance LVQ: GLVQ that also learns how much each feature matters.

    The distance is Σ λₗ(xₗ − wₗ)², with λ ≥ 0 and Σλ = 1. Prototypes and relevances minimise
    F = L + αR, where L is the cost of :class:`GLVQ` and R = −mean ln(n·λₗ) over the n features
    that vary.

    Parameters
    ----------
    {prototypes}
    alpha : float, default=0.0
        How strongly the relevances are pulled toward uniform. A large value gives GLVQ.
    {descent}
    {relevance_learning_rate}
    {common}

    Attributes
    ----------
    {attributes}

    References
    ----------
    B. Hammer and T. Villmann, "Generalized relevance learning vector quantization", Neural
    Networks 15(8-9), 2002.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_nnss02 import GRLVQ
    >>> X, y = load_iris(return_X_y=True)
    >>> model = GRLVQ().fit(X, y)
    >>> bool(model.relevances_[2:].sum() > 0.7)  # the petals
    True
    >>> model.predict(X[[0, 60, 120]])
    array([0, 1, 2])
    """

    alpha: NonNegative = 0.0
    relevance_learning_rate: NonNegative | None = None

    def _metric_rate(self, solver: str, n_features: int) -> float:
        given = self.relevance_learning_rate
        if given == 0 or (given is not None and solver != "lbfgs"):
            return float(given)
        return self._default_metric_rate(solver, n_features)

    def _default_metric_rate(self, solver: str, n_features: int) -> float:
        return {"lbfgs": 0.3, "adam": 0.05, "sgd": 0.04 / n_features}[solver]

    def _alpha(self) -> float:
        return float(self.alpha)
