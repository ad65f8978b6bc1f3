"""What the training of all prototype classifiers shares: weights, scaling, seeds, calibration."""

from abc import ABCMeta, abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from sklearn_nnss02._core.fitting import fit_method
from sklearn_nnss02._core.params import ClassWeight, Positive, PositiveCount, Seed, with_parameters
from sklearn_nnss02._core.statistics import merge_moments
from sklearn_nnss02._core.threads import serial_blas
from sklearn_nnss02._core.validation import (
    check_fit_input,
    check_sample_weight,
    encode_classes,
    weights_of_classes,
)
from sklearn_nnss02.prototypes import inputs, scaling, scores
from sklearn_nnss02.prototypes.fitted import PrototypeModel
from sklearn_nnss02.prototypes.problem import Batch, Codebook, deal_folds, visiting_order
from sklearn_nnss02.prototypes.training.seeding import seed_prototypes

# In a stream, the first row of a class would otherwise be repeated for all the rows before it.
_MAX_VISITS = 100
# After this many rows, the learning rates of `partial_fit` have fallen by a factor of √2.
_STREAM_DECAY_ROWS = 200
# One stray label must not stop the learning of all other classes.
_LEAST_RARE_RATE = 0.1
# Many rows get few epochs, so the rates must fall within an epoch too, or the fit ends in noise.
_ROWS_PER_RATE = 10_000
# With fewer rows for each feature, a model fits its own rows far better than new ones.
_ROWS_PER_FEATURE = 10
# Each fold costs a fit, so they stop once this many held-out rows determine the temperature.
_FOLDS, _ENOUGH_HELD_OUT = 3, 300


@with_parameters()
class BaseLVQ(PrototypeModel, metaclass=ABCMeta):
    """The parameters and steps common to all seven models, which add their own rule.

    That rule sees only the columns that vary, in standardised units.
    """

    prototypes_per_class: PositiveCount | Sequence[PositiveCount] | Mapping = 3
    _: KW_ONLY
    initial_prototypes: np.ndarray | Mapping | None = None
    learning_rate: Positive | None = None
    max_iter: PositiveCount | None = None
    standardize: bool = True
    use_priors: bool = True
    shuffle: bool = True
    class_weight: ClassWeight = None
    random_state: Seed = None

    @fit_method
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from the rows X, in which NaN marks a missing value, and their classes y."""
        X, y = check_fit_input(self, X, y, **inputs.INPUT_RULES)
        classes, labels = encode_classes(y)
        self._reset(classes)
        batch = self._observe(X, labels, sample_weight)
        if batch is None:
            raise ValueError("class_weight gives zero weight to the class of every row.")
        if np.count_nonzero(self.class_prior_) < 2:
            raise ValueError("Only one class has rows of non-zero weight; two or more are needed.")
        untrained = copy(self)
        with serial_blas():
            scaled, codebook = self._start(batch)
            codebook, self.n_iter_ = self._train(self._balance(scaled), codebook)
            self._finish(scaled, codebook)
            if self._class_sizes().sum() < _ROWS_PER_FEATURE * scaled.X.shape[1]:
                self._calibrate_on_folds(untrained, batch, scaled)
        return self

    @fit_method
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Make one online pass over the rows. The first call must name all the `classes`.

        A class gets its prototypes once its rows arrive. The scaling, the priors and the
        temperature follow the stream. Rows of a class with a `class_weight` of zero are skipped.
        """
        is_first = not hasattr(self, "classes_")
        X, y = check_fit_input(self, X, y, reset=is_first, **inputs.INPUT_RULES)
        if is_first:
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            self._reset(encode_classes(np.asarray(classes))[0])
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes!r} differs from the earlier {self.classes_!r}.")
        decay = (1 + self.n_samples_seen_ / _STREAM_DECAY_ROWS) ** -0.5
        batch = self._observe(X, inputs.label_indices(y, self.classes_), sample_weight)
        if batch is None:
            return self
        with serial_blas():
            batch, codebook = self._start(batch)
            self._finish(batch, self._train_on_stream(self._balance(batch), codebook, decay))
        self.n_iter_ += 1
        return self

    @abstractmethod
    def _train(self, batch: Batch, codebook: Codebook) -> tuple[Codebook, int]:
        """Return the trained codebook and the number of iterations."""

    @abstractmethod
    def _pass(self, batch: Batch, order: np.ndarray, codebook: Codebook, decay: float) -> None:
        """Learn online from the rows in `order`, in place, at `decay` times the full rates."""

    def _train_online(
        self, batch: Batch, codebook: Codebook, n_epochs: int, random: np.random.RandomState | None
    ) -> Codebook:
        for epoch in range(n_epochs):
            order = visiting_order(batch.weights, len(batch.X), epoch, random)
            for start in range(0, len(order), _ROWS_PER_RATE):
                decay = 1 - (epoch + start / len(order)) / n_epochs
                self._pass(batch, order[start : start + _ROWS_PER_RATE], codebook, decay)
        return codebook

    def _train_on_stream(self, batch: Batch, codebook: Codebook, decay: float) -> Codebook:
        visits = np.minimum(batch.weights, _MAX_VISITS)
        if self.use_priors:
            # A rare class's rows come seldom and are repeated, which would jolt the borders.
            priors = self.class_prior_[self.class_prior_ > 0]
            decay *= max(len(priors) * priors.min(), _LEAST_RARE_RATE)
        random = self._shuffler() if len(visits) > 1 else None
        order = visiting_order(visits, visits.sum(), self.n_iter_, random)
        self._pass(batch, order, codebook, decay)
        return codebook

    def _shuffler(self) -> np.random.RandomState | None:
        return check_random_state(self.random_state) if self.shuffle else None

    def _reset(self, classes: np.ndarray) -> None:
        self.classes_, self.class_count_ = classes, np.zeros(len(classes))
        self.n_samples_seen_ = self.n_iter_ = 0
        self.prototypes_, labels = inputs.given_prototypes(
            self.initial_prototypes,
            self.prototypes_per_class,
            classes,
            self.n_features_in_,
            getattr(self, "feature_names_in_", None),
        )
        self.prototype_labels_ = classes[labels]
        self.temperature_ = 1 / scores.PRIOR_SHARPNESS
        self._calibration_precision = 0.0
        self._moments = np.zeros((3, self.n_features_in_))
        self._columns = np.zeros(self.n_features_in_, bool)

    def _observe(self, X: Any, labels: np.ndarray, sample_weight: ArrayLike | None) -> Batch | None:
        """Add the rows to the statistics. Return any that count, with weights of mean 1."""
        weights = check_sample_weight(sample_weight, len(labels))
        n_classes = len(self.classes_)
        self.class_count_ = self.class_count_ + np.bincount(labels, weights, n_classes)
        factors = weights_of_classes(
            self.class_weight, self.classes_, np.arange(n_classes), self.class_count_
        )
        batch = Batch(scaling.dense_rows(X), labels, weights)
        counts = weights * factors[labels] > 0
        if not counts.any():
            return None
        batch = batch if counts.all() else batch.take(counts)
        moments = scaling.column_moments(batch.X, batch.weights)
        self._moments = merge_moments(self._moments, moments)
        self.mean_ = self._moments[1]
        self.scale_ = scaling.choose_scale(self._moments[2], self.standardize)
        self.n_samples_seen_ += len(batch.X)
        total = self.class_count_ @ factors
        self.class_prior_ = self.class_count_ * factors / total
        weights = batch.weights * factors[batch.labels] / total * self.n_samples_seen_
        return batch._replace(weights=weights)

    def _balance(self, batch: Batch) -> Batch:
        """Give every class the same weight, if the priors will be added to the scores."""
        if not self.use_priors:
            return batch
        shares = self.class_prior_ * np.count_nonzero(self.class_prior_)
        return batch._replace(weights=batch.weights / shares[batch.labels])

    def _start(self, batch: Batch) -> tuple[Batch, Codebook]:
        """Return the standardised rows, and the codebook so far with the prototypes it lacks."""
        known = scaling.standardized(self.prototypes_, self.mean_, self.scale_)
        labels = self.classes_.searchsorted(self.prototype_labels_)
        varies = (self._moments[2] > 0) | known.any(axis=0)
        earlier, self._columns = self._columns, varies if varies.any() else ~varies
        X = scaling.standardized(batch.X, self.mean_, self.scale_)
        if not self._columns.all():
            X, known = X.compress(varies, axis=1), known.compress(varies, axis=1)
        batch = batch._replace(X=X)
        if self.initial_prototypes is None:
            wanted = inputs.prototype_counts(self.prototypes_per_class, self.classes_)
            seeds, seed_labels = seed_prototypes(
                batch, wanted - np.bincount(labels, None, len(wanted))
            )
            known, labels = np.concatenate([known, seeds]), np.concatenate([labels, seed_labels])
        owners = self._owners(labels)
        # The kernels update flat views of the metric, which only C order gives.
        metric = np.ascontiguousarray(self._start_metric(batch, owners, earlier))
        return batch, Codebook(known, labels, metric, owners)

    def _start_metric(self, batch: Batch, owners: np.ndarray, earlier: np.ndarray) -> np.ndarray:
        """Return the metric so far, which was learned on the `earlier` columns."""
        relevances = np.ones(self.n_features_in_)
        if earlier.any():
            relevances[earlier] = self.relevances_[earlier] * np.count_nonzero(earlier)
        relevances = relevances[self._columns] + scaling.NEGLIGIBLE
        return relevances / relevances.sum()

    def _store_metric(self, metric: np.ndarray) -> None:
        self.relevances_ = metric

    def _finish(self, batch: Batch, codebook: Codebook) -> None:
        """Store the codebook in the input's units and columns, and calibrate its scores."""
        if not np.abs(codebook.prototypes).max() + codebook.metric.sum() < scaling.LARGEST * 10:
            raise ValueError("Training diverged. Lower the learning rates, or standardise X.")
        self.prototypes_ = self._widen(codebook.prototypes) * self.scale_ + self.mean_
        self.prototype_labels_ = self.classes_[codebook.labels]
        self._store_metric(self._widen(codebook.metric))
        represented = np.bincount(codebook.labels, minlength=len(self.classes_)) > 0
        prior = self.class_prior_ if self.use_priors else represented / represented.sum()
        self.class_log_prior_ = scores.log_prior(prior)
        # Earlier rows were judged by an earlier model, so their evidence fades.
        precision = self._calibration_precision * (1 - len(batch.X) / self.n_samples_seen_)
        sharpness, self._calibration_precision = scores.fit_sharpness(
            self._as_repeats(batch),
            codebook,
            self.class_log_prior_,
            (1 / self.temperature_, precision),
        )
        self.temperature_ = 1 / sharpness

    def _calibrate_on_folds(self, untrained: Self, batch: Batch, scaled: Batch) -> None:
        """Fit the temperature anew, to the margins of rows under models that never saw them."""
        folds, scaled = deal_folds(scaled, _FOLDS), self._as_repeats(scaled)
        margins, is_held = np.empty((len(self.classes_), len(folds))), np.zeros(len(folds), bool)
        for fold in np.unique(folds[folds >= 0]):
            rows = folds == fold
            codebook = untrained._train_copy(batch.take(~rows))
            margins[:, rows] = scores.all_margins(scaled.X[rows], codebook, len(margins))
            is_held |= rows
            if scaled.weights @ is_held > _ENOUGH_HELD_OUT:
                break
        if is_held.any():
            sharpness, self._calibration_precision = scores.sharpness_of_margins(
                margins[:, is_held],
                scaled.take(is_held),
                self.class_log_prior_,
                scores.HELD_OUT_BELIEF,
            )
            self.temperature_ = 1 / sharpness

    def _train_copy(self, part: Batch) -> Codebook:
        """Return what training on a part of the observed rows gives, and stay untrained."""
        twin = copy(self)
        twin.class_count_ = self._class_sizes() * (part.weights.sum() / self.n_samples_seen_)
        twin.n_samples_seen_ = len(part.X)
        part, codebook = twin._start(part)
        return twin._train(twin._balance(part), codebook)[0]

    def _as_repeats(self, batch: Batch) -> Batch:
        """Scale the weights to the number of rows that they stand for."""
        factor = self._class_sizes().sum() / self.n_samples_seen_
        return batch._replace(weights=batch.weights * factor)

    def _widen(self, values: np.ndarray) -> np.ndarray:
        wide = np.zeros((*values.shape[:-1], self.n_features_in_))
        wide[..., self._columns] = values
        return wide

    def _class_sizes(self) -> np.ndarray:
        """Return the rows of each class. Weights count as repeats unless their mean is below 1."""
        return self.class_count_ * max(self.n_samples_seen_ / self.class_count_.sum(), 1)

    def _spread(self) -> float:
        """Return the typical deviation of a column as training sees it: 1 if standardised."""
        deviations = (self._moments[2] / self.scale_)[self._columns]
        return float(np.sqrt(deviations @ deviations / len(deviations))) or 1.0
