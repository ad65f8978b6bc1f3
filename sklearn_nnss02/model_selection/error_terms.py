"""Running sums over many models' predictions, one class per loss.

Each yields the expected error, the error of the main prediction and the noise. Their differences
are variance and bias, so the terms add up for either loss.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from sklearn_nnss02.model_selection.tables import Sample

Truth = Callable[[Any], Any] | None


class SquaredTerms:
    """The main prediction is the mean."""

    def __init__(self, test: Sample, labelled: Sample, truth: Truth) -> None:
        self.noise: float | None = None
        self.target = _numbers(test.y if truth is None else truth(test.X))
        if truth is not None:
            known = labelled if test.y is None else test
            observed, clean = _numbers(known.y), _numbers(truth(known.X))
            if observed.shape != clean.shape:
                raise ValueError(f"truth gave {clean.size} values for {observed.size} targets.")
            self.noise = float(np.mean((observed - clean) ** 2))
        self.count = 0
        self.deviation: Any = 0.0
        self.square: Any = 0.0

    def add(self, predictions: np.ndarray) -> None:
        deviation = predictions.reshape(len(predictions), -1) - self.target
        self.count += 1
        self.deviation += deviation
        self.square += np.mean(deviation**2, axis=1)

    def errors(self) -> tuple[np.ndarray, np.ndarray]:
        main = np.mean((self.deviation / self.count) ** 2, axis=1)
        return self.square / self.count + (self.noise or 0.0), main + (self.noise or 0.0)


class ZeroOneTerms:
    """The main prediction is the most frequent label."""

    def __init__(self, test: Sample, labelled: Sample, truth: Truth) -> None:
        self.noise: float | None = None
        best = None if truth is None else np.asarray(truth(test.X))
        if best is not None and best.ndim == 2:
            classes = np.unique(labelled.y)
            if best.shape[1] != len(classes):
                raise ValueError(
                    f"truth gave {best.shape[1]} probabilities for the classes {classes}."
                )
            self.probability = dict(zip(classes, best.T, strict=True))
            self.noise = float(1 - best.max(axis=1).mean())
        elif test.y is None:
            raise ValueError("Where truth gives labels, y_test is needed to measure the noise.")
        else:
            self.probability = {label: test.y == label for label in np.unique(test.y)}
            if best is not None:
                self.noise = float(np.mean(best != test.y))
        self.votes: dict[Any, Any] = defaultdict(int)

    def add(self, predictions: np.ndarray) -> None:
        if predictions.ndim != 2:
            raise ValueError("The 0-1 decomposition needs one label per row.")
        for label in np.unique(predictions):
            self.votes[label] += predictions == label

    def errors(self) -> tuple[np.ndarray, np.ndarray]:
        labels = sorted(self.votes)
        votes = np.stack([self.votes[label] for label in labels], axis=-1)
        n_rows = votes.shape[1]
        right = np.column_stack([self.probability.get(label, np.zeros(n_rows)) for label in labels])
        accuracy = (votes * right).sum(axis=-1) / votes.sum(axis=-1)
        main_accuracy = right[np.arange(n_rows), votes.argmax(axis=-1)]
        return 1 - accuracy.mean(axis=1), 1 - main_accuracy.mean(axis=1)


def _numbers(values: Any) -> np.ndarray:
    return np.asarray_chkfinite(values, dtype=float).ravel()
