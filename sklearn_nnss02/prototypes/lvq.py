"""The classifiers that move only the closest prototype: LVQ, DynamicLVQ and RLVQ."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Annotated

import numpy as np
from sklearn.utils import check_random_state

from sklearn_nnss02._core.params import Fraction, NonNegative, PositiveCount, Range, with_parameters
from sklearn_nnss02._core.statistics import hold_out
from sklearn_nnss02.prototypes.base import BaseLVQ
from sklearn_nnss02.prototypes.docstrings import with_shared_docs
from sklearn_nnss02.prototypes.metrics.distances import squared_distances
from sklearn_nnss02.prototypes.problem import Batch, Codebook
from sklearn_nnss02.prototypes.training.growth import error_rate, grow
from sklearn_nnss02.prototypes.training.online import default_epochs, winner_pass

# A step beyond the row itself could only overshoot.
StepSize = Annotated[float, Range(0, 1, "(]")]

_RATE = 0.03
# RLVQ's rule has no fixed point inside the simplex: left to run, it gives one feature all the
# relevance. The default rate lets the relevances travel only so far in a whole fit.
_RELEVANCE_TRAVEL = 2.0
_ROWS_FOR_DISTANCE = 100
_EPOCHS_PER_ROUND = 3
# A stream has no validation rows, so a new prototype needs this many errors to go on.
_STREAM_MIN_ERRORS = 5


@with_shared_docs
@with_parameters(kw_only=True)
class LVQ(BaseLVQ):
    """Learning vector quantisation (Kohonen's LVQ1).

    For each row x, the closest prototype w moves by ε(x − w) if their classes agree, and by
    −ε(x − w) if not.

    Parameters
    ----------
    {prototypes}
    {hebbian}
    {common}

    Attributes
    ----------
    {attributes}

    References
    ----------
    T. Kohonen, "The self-organizing map", Proceedings of the IEEE 78(9), 1990.

    Examples
    --------
    >>> from sklearn_nnss02 import LVQ
    >>> model = LVQ(prototypes_per_class=1).fit([[0], [1], [8], [9]], ["a", "a", "b", "b"])
    >>> model.predict([[2], [7]]).tolist()
    ['a', 'b']
    """

    learning_rate: StepSize | None = None

    def _train(self, batch: Batch, codebook: Codebook) -> tuple[Codebook, int]:
        n_epochs = self._n_epochs()
        return self._train_online(batch, codebook, n_epochs, self._shuffler()), n_epochs

    def _pass(self, batch: Batch, order: np.ndarray, codebook: Codebook, decay: float) -> None:
        rate = self.learning_rate or _RATE
        winner_pass(
            batch, order, codebook, decay * rate, decay * self._metric_rate(batch, codebook)
        )

    def _n_epochs(self) -> int:
        return self.max_iter or default_epochs(self.n_samples_seen_)

    def _metric_rate(self, batch: Batch, codebook: Codebook) -> float:
        return 0.0


@with_shared_docs
@with_parameters(kw_only=True)
class RLVQ(LVQ):
    """Relevance LVQ: LVQ under the distance Σ λₗ(xₗ − wₗ)², with λ ≥ 0 and Σλ = 1.

    Each λₗ falls by ε′(xₗ − wₗ)² after a right answer and rises by as much after a wrong one.
    Then λ is clipped at zero and normalised.

    Parameters
    ----------
    {prototypes}
    {hebbian}
    relevance_learning_rate : float or None, default=None
        ε′, which falls like ε. None scales it to the data and the number of steps.
    {common}

    Attributes
    ----------
    {attributes}

    References
    ----------
    T. Bojer, B. Hammer, D. Schunk and K. Tluk von Toschanowitz, "Relevance determination in
    learning vector quantization", ESANN 2001.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_nnss02 import RLVQ
    >>> model = RLVQ(random_state=0).fit(*load_iris(return_X_y=True))
    >>> bool(model.relevances_[2:].sum() > 0.6)  # the petals
    True
    """

    relevance_learning_rate: NonNegative | None = None

    def _metric_rate(self, batch: Batch, codebook: Codebook) -> float:
        if self.relevance_learning_rate is not None:
            return float(self.relevance_learning_rate)
        sample = np.ascontiguousarray(batch.X[:: 1 + len(batch.X) // _ROWS_FOR_DISTANCE])
        # A stream's first rows are its prototypes, hence the floor.
        distance = max(
            squared_distances(sample, codebook).min(axis=0).mean(), self._spread() ** 2 / 20
        )
        n_steps = self.n_samples_seen_ * self._n_epochs()
        return _RELEVANCE_TRAVEL / (n_steps * len(codebook.metric) * distance)


@with_shared_docs
@with_parameters()
class DynamicLVQ(LVQ):
    """LVQ that adds prototypes where rows are misclassified.

    Each round trains with LVQ's rule, and then gives each class a new prototype at the mean of
    its largest group of rows that one wrong prototype wins. The round with the least validation
    error is kept, and trained on all rows. ``partial_fit`` makes one round per call.

    Parameters
    ----------
    prototypes_per_class : int, list or dict, default=1
        The number to start with: for all classes, in the order of ``classes_``, or by label.
    {initial}
    max_prototypes : int or None, default=None
        The most prototypes to grow to. None means 20 times the number of classes.
    validation_fraction : float, default=0.2
        The share of each class that is held out. With 0, the training error decides.
    n_iter_no_change : int, default=5
        Growth stops after this many rounds without a lower error.
    {hebbian}
    {common}

    Attributes
    ----------
    {attributes}
    validation_errors_ : list of float
        The error rate of each round of ``fit``.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from sklearn_nnss02 import DynamicLVQ
    >>> X, y = make_circles(400, noise=0.05, factor=0.4, random_state=0)
    >>> DynamicLVQ(random_state=0).fit(X, y).score(X, y) > 0.95
    True
    """

    prototypes_per_class: PositiveCount | Sequence[PositiveCount] | Mapping = 1
    _: KW_ONLY
    max_prototypes: PositiveCount | None = None
    validation_fraction: Fraction = 0.2
    n_iter_no_change: PositiveCount = 5

    def _train(self, batch: Batch, codebook: Codebook) -> tuple[Codebook, int]:
        random = check_random_state(self.random_state)
        is_held = hold_out(batch.labels, self.validation_fraction, random.randint(2**31 - 1))
        training, validation = batch.take(~is_held), batch.take(is_held) if is_held.any() else batch
        shuffler = random if self.shuffle else None
        n_epochs = self._n_epochs()
        errors: list[float] = []
        while not errors or len(errors) - np.argmin(errors) <= self.n_iter_no_change:
            self._train_online(training, codebook, min(n_epochs, _EPOCHS_PER_ROUND), shuffler)
            errors.append(error_rate(validation, codebook))
            if errors[-1] < min(errors[:-1], default=math.inf):
                best = codebook
            grown = grow(training, codebook, self._max_prototypes())
            if len(grown.labels) == len(codebook.labels):
                break
            codebook = grown
        self.validation_errors_ = errors
        return self._train_online(batch, best, n_epochs, shuffler), n_epochs

    def _train_on_stream(self, batch: Batch, codebook: Codebook, decay: float) -> Codebook:
        codebook = super()._train_on_stream(batch, codebook, decay)
        return grow(batch, codebook, self._max_prototypes(), _STREAM_MIN_ERRORS)

    def _max_prototypes(self) -> int:
        return self.max_prototypes or 20 * len(self.classes_)
