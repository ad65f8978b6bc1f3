"""The benchmarks' data sets."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

BUNDLED = ("iris", "wine", "breast_cancer", "digits")
OPENML_IDS = {
    "sonar": 40,
    "pima": 37,
    "vehicle": 54,
    "dna": 40670,
    "spam": 44,
    "satellite": 182,
    "letter": 6,
    "fashion": 40996,
}


def word_counts(n_rows, n_classes, n_words=30_000, length=120):
    """Return counts of words drawn from Zipf's law, a tenth of them by topic, and the topics."""
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    words = (n_words ** rng.random((n_rows, length))).astype(np.int32) - 1
    words += (rng.random(words.shape) < 0.1) * 50 * (1 + y[:, None])
    rows = np.repeat(np.arange(n_rows, dtype=np.int32), length)
    return sparse.csr_matrix((np.ones(words.size), (rows, words.ravel() % n_words))), y


class Split(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


@dataclass(frozen=True)
class Data:
    """Where the tabular `.npz` files and the Haxby runs are, if they are on disk."""

    tabular_dir: Path | None = None
    haxby_dir: Path | None = None

    def load(self, name):
        """Return unscaled float64 X (fashion's pixels in [0, 1]) and integer labels."""
        if name in BUNDLED:
            X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        elif self.tabular_dir:
            with np.load(self.tabular_dir / f"{name}.npz") as file:
                X, y = file["X"], file["y"]
        else:
            X, y = datasets.fetch_openml(data_id=OPENML_IDS[name], return_X_y=True, as_frame=False)
        if name == "fashion":
            X, y = X[:25_000] / 255, y[:25_000]
        return np.ascontiguousarray(X, dtype=float), np.unique(y, return_inverse=True)[1]

    def split(self, name, max_rows=None, seed=0, scale=True):
        """Hold out a stratified quarter (fashion: its last 5,000 rows) and standardise the rest."""
        X, y = self.load(name)
        if name == "fashion":
            return Split(X[:20_000][:max_rows], y[:20_000][:max_rows], X[20_000:], y[20_000:])
        X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=seed)
        X, y = X[:max_rows], y[:max_rows]
        if scale:
            scaler = StandardScaler().fit(X)
            X, X_test = scaler.transform(X), scaler.transform(X_test)
        return Split(X, y, X_test, y_test)
