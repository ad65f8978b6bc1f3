"""Fitting, as the classifier and the regressor share it."""

import copy
import math
import warnings
from abc import abstractmethod
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.utils import check_random_state

from sklearn_nnss02._core.callbacks import CallbackSupportMixin, Progress, with_callbacks
from sklearn_nnss02._core.fitting import fit_method, forget_fit
from sklearn_nnss02._core.memory import require_memory
from sklearn_nnss02._core.params import (
    Count,
    Fraction,
    NonNegative,
    Positive,
    PositiveCount,
    Range,
    Seed,
    check_params,
    with_parameters,
)
from sklearn_nnss02._core.statistics import hold_out
from sklearn_nnss02._core.threads import serial_blas
from sklearn_nnss02._core.validation import check_fit_input, check_sample_weight
from sklearn_nnss02.neural_network.fitted import FittedNetwork
from sklearn_nnss02.neural_network.network import Network, Samples
from sklearn_nnss02.neural_network.pruners import PruningCallback
from sklearn_nnss02.neural_network.pruning.loop import Judge, prune_and_retrain
from sklearn_nnss02.neural_network.training.evidence import assess, train_by_evidence
from sklearn_nnss02.neural_network.training.loop import Run, Validation, train
from sklearn_nnss02.neural_network.training.solvers import Settings, new_memory

LayerSizes = PositiveCount | Sequence[PositiveCount]
Activation = Literal["identity", "logistic", "tanh", "relu"]
Solver = Literal["adam", "sgd", "lbfgs"]
Schedule = Literal["constant", "invscaling", "adaptive"]
Momentum = Annotated[float, Range(0, 1, "[]")]
Patience = Annotated[float, Range(1, math.inf, "[]")]

_CURVES = {
    "loss_curve_": "losses",
    "validation_loss_curve_": "validation_losses",
    "validation_scores_": "validation_scores",
}


@with_parameters(kw_only=True)
class BaseMLP(FittedNetwork, CallbackSupportMixin):
    """Validates the input, hands plain arrays to the training loops and stores what they return."""

    solver: Solver = "adam"
    alpha: NonNegative | Literal["evidence"] = 0.0001
    batch_size: PositiveCount | Literal["auto"] = "auto"
    learning_rate: Schedule = "constant"
    learning_rate_init: Positive = 0.001
    power_t: NonNegative = 0.5
    max_iter: PositiveCount = 200
    shuffle: bool = True
    random_state: Seed = None
    tol: NonNegative = 1e-4
    verbose: bool | Count = False
    warm_start: bool = False
    momentum: Momentum = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: Fraction = 0.1
    beta_1: Fraction = 0.9
    beta_2: Fraction = 0.999
    epsilon: Positive = 1e-8
    n_iter_no_change: Patience = 10
    max_fun: PositiveCount = 15000
    pruner: PruningCallback | None = None
    dropout: Fraction = 0.0
    curvature: NonNegative = 0.0
    dtype: Any = "float32"

    @abstractmethod
    def _learn_targets(
        self, y: Any, weight: np.ndarray, resumes: bool, is_batch: bool = False, classes: Any = None
    ) -> None:
        """Set `n_outputs_`, `out_activation_` and what `_encode` needs."""

    @abstractmethod
    def _decode(self, target: np.ndarray) -> np.ndarray:
        """Undo `_encode`."""

    @abstractmethod
    def _strata(self, target: np.ndarray) -> np.ndarray:
        """Return the groups that a validation split keeps in proportion."""

    @abstractmethod
    def _score_outputs(self, outputs: np.ndarray, samples: Samples) -> float:
        """Return `score`, from the network's raw outputs."""

    @fit_method
    @with_callbacks
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Train the network, and prune it if it has a `pruner`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The inputs.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.
        X_val, y_val, sample_weight_val : array-like, default=None
            A validation set, in place of a split of X. Early stopping and pruning judge by it;
            without them it only fills ``validation_loss_curve_``.

        Returns
        -------
        self
            The fitted estimator.
        """
        resumes = self.warm_start and self.__sklearn_is_fitted__()
        network, samples = self._start(X, y, sample_weight, resumes)
        samples, validation = self._split(samples, X_val, y_val, sample_weight_val)
        n_tasks = self.max_iter if self.pruner is None and self.alpha != "evidence" else None
        progress = Progress(self, X, y, sample_weight, n_tasks, self._attributes_of)
        with serial_blas(), progress:
            settings = self._settings(self.alpha)
            if self.alpha == "evidence":
                settings, run = train_by_evidence(
                    network, samples, settings, self._memory, progress, validation
                )
            else:
                run = train(network, samples, settings, self._memory, progress, validation)
            self._record(run, settings, resumes)
            if self.alpha == "evidence":
                self.log_evidence_, self.n_effective_params_, _ = assess(network, samples, settings)
            if self.pruner is not None:
                network = self._prune(network, samples, settings, validation, progress)
            self._finish(network, keeps_moments=self.warm_start and self.pruner is None)
        if not run.has_converged and self.pruner is None:
            warnings.warn(
                f"The {self.solver} solver has not converged after {self.n_iter_} iterations. "
                "Raise max_iter, or scale the data.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return self

    def _has_partial_fit(self) -> bool:
        if self.solver == "lbfgs":
            raise AttributeError("partial_fit needs a stochastic solver: 'adam' or 'sgd'.")
        if self.alpha == "evidence":
            raise AttributeError("alpha='evidence' needs all the data. Give partial_fit a number.")
        return True

    @fit_method
    @with_callbacks
    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        resumes = self.__sklearn_is_fitted__()
        network, samples = self._start(X, y, sample_weight, resumes, is_batch=True, classes=classes)
        settings = self._settings(self.alpha)
        with Progress(self, X, y, sample_weight, 1, self._attributes_of) as progress:
            run = train(network, samples, settings._replace(max_iter=1), self._memory, progress)
            self._finish(network, keeps_moments=True)
            self._record(run, settings, resumes, is_batch=True)
        return self

    def _start(
        self, X: Any, y: Any, sample_weight: Any, resumes: bool, **batch: Any
    ) -> tuple[Network, Samples]:
        """Check the input, and return the network to train and all the rows."""
        self._check_combinations()
        if not resumes:
            forget_fit(self)
        options = {"accept_sparse": "csr", "multi_output": True, "reset": not resumes}
        X, y = check_fit_input(self, X, y, **options)
        weight = check_sample_weight(sample_weight, X.shape[0])
        self._learn_targets(y, weight, resumes, **batch)
        network = self._resumed_network() if resumes else self._new_network(X.shape[1])
        return network, self._samples(X, y, weight)

    def _check_combinations(self) -> None:
        if self.dtype not in ("float32", "float64", np.float32, np.float64):
            raise ValueError(
                f"The 'dtype' parameter of {type(self).__name__} must be float32 or float64. "
                f"Got {self.dtype!r} instead."
            )
        if self.dropout and self.solver == "lbfgs":
            raise ValueError("dropout needs a stochastic solver: 'adam' or 'sgd'.")
        if self.pruner is not None:
            check_params(self.pruner)
            get_scorer(self.pruner.scoring)

    def _sizes(self, n_features: int) -> list[int]:
        return [n_features, *np.ravel(self.hidden_layer_sizes).tolist(), self.n_outputs_]

    def _new_network(self, n_features: int) -> Network:
        sizes, rng = self._sizes(n_features), check_random_state(self.random_state)
        # The draw in float64, the weights, their moments or L-BFGS's history, and their copies.
        n_bytes = (
            16 + np.dtype(self.dtype).itemsize * (26 if self.solver == "lbfgs" else 4)
        ) * sum(n_in * n_out for n_in, n_out in pairwise(sizes))
        require_memory(n_bytes, f"A network of sizes {sizes}", "Use fewer units or features.")
        network = Network.random(sizes, self.activation, self._loss(), self.dtype, rng)
        self._memory = new_memory(int(rng.randint(2**31 - 1)))
        return network

    def _resumed_network(self) -> Network:
        network, self._memory = self._network(), self._memory.copy()
        if self.pruning_history_ is None and network.sizes != self._sizes(network.sizes[0]):
            raise ValueError(
                f"The fitted network has hidden layers of {network.sizes[1:-1]} units, and cannot "
                f"go on with hidden_layer_sizes={self.hidden_layer_sizes}."
            )
        stored = self._memory["moments"]
        if stored is not None and stored.shape[1] == np.count_nonzero(network.mask):
            self._memory["moments"] = np.zeros((len(stored), len(network.mask)), stored.dtype)
            self._memory["moments"][:, network.mask if self._is_pruned else slice(None)] = stored
        else:  # none were kept, or the user has replaced the weights
            self._memory |= {"solver": None, "moments": None}
        return network

    def _split(
        self, samples: Samples, X_val: Any, y_val: Any, sample_weight_val: Any
    ) -> tuple[Samples, Validation | None]:
        stops_early = self.early_stopping or self.pruner is not None
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise ValueError("A validation set needs both X_val and y_val.")
        if X_val is not None:
            held_out = self._checked_samples(X_val, y_val, sample_weight_val)
            return samples, Validation(held_out, self._score_outputs, stops_early)
        if not stops_early:
            return samples, None
        strata = self._strata(samples.target)
        is_held_out = hold_out(strata, self.validation_fraction, self._memory["seed"])
        if is_held_out.sum() < 2:  # too few to judge by: the training loss stands in
            return samples, None
        validation = Validation(
            samples.take(np.flatnonzero(is_held_out)), self._score_outputs, True
        )
        return samples.take(np.flatnonzero(~is_held_out)), validation

    def _record(self, run: Run, settings: Settings, resumes: bool, is_batch: bool = False) -> None:
        lowest = vars(self).get("best_loss_")
        for name, field in _CURVES.items():
            curve = (getattr(self, name) or []) if resumes else []
            # Copying its curve in every call would make a stream's time quadratic.
            curve = curve if is_batch else curve.copy()
            curve += getattr(run, field)
            setattr(self, name, curve or None)
        self.alpha_, self.n_iter_ = float(settings.alpha), len(run.losses)
        self.loss_, self.t_ = run.losses[run.kept], self._memory["n_rows"]
        is_validated = bool(run.validation_scores)
        candidates = self.loss_curve_ if lowest is None else [lowest, *run.losses]
        self.best_loss_ = None if is_validated else min(candidates)
        self.best_validation_score_ = run.validation_scores[run.kept] if is_validated else None
        self.pruning_history_ = self.pruning_history_ if resumes else None
        for name in ("log_evidence_", "n_effective_params_"):  # they described other weights
            self.__dict__.pop(name, None)

    def _prune(
        self,
        network: Network,
        samples: Samples,
        settings: Settings,
        validation: Validation | None,
        progress: Progress,
    ) -> Network:
        assert self.pruner is not None
        judged = samples if validation is None else validation.samples
        judge = Judge(judged, validation is not None, self._score_outputs, self._scorer(judged))
        n_dense = sum(n_in * n_out for n_in, n_out in pairwise(self._sizes(network.sizes[0])))
        network, self.pruning_history_ = prune_and_retrain(
            network, samples, settings, self.pruner, judge, n_dense, self._memory["seed"], progress
        )
        return network

    def _scorer(self, samples: Samples) -> Callable[[Network], float] | None:
        """Return the pruner's scorer as a function of a network."""
        if self.pruner is None or self.pruner.scoring is None:
            return None
        scorer, y = get_scorer(self.pruner.scoring), self._decode(samples.target)
        weights = {"sample_weight": samples.weight} if np.ptp(samples.weight) else {}

        def score(network: Network) -> float:
            model = copy.copy(self)
            model.__dict__.update(self._attributes_of(network))
            model.__dict__.pop("feature_names_in_", None)
            return float(scorer(model, samples.X, y, **weights))

        return score

    def _finish(self, network: Network, keeps_moments: bool) -> None:
        """Store the network, and the moments of its remaining weights if more training is due."""
        self.__dict__.update(self._attributes_of(network))
        moments = self._memory["moments"]
        if not keeps_moments:
            self._memory |= {"solver": None, "moments": None}
        elif moments is not None and self._is_pruned:
            self._memory["moments"] = moments[:, network.mask]
