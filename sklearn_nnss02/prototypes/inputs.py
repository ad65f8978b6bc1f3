"""Reading the forms in which users give rows, labels and prototypes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import check_array

INPUT_RULES: dict[str, Any] = {"accept_sparse": "csr", "ensure_all_finite": "allow-nan"}


def label_indices(y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return each label's position in the sorted `classes`."""
    is_known = np.isin(y, classes)
    if not is_known.all():
        raise ValueError(
            f"y holds the label {y[~is_known].tolist()[0]!r}, which is not among the classes "
            f"{classes.tolist()}."
        )
    return classes.searchsorted(y)


def prototype_counts(setting: Any, classes: np.ndarray) -> np.ndarray:
    """Return `prototypes_per_class` as one number for each class."""
    if hasattr(setting, "keys"):  # a dict, or a Series by label
        setting = _by_class(setting, classes, "prototypes_per_class")
    counts = np.asarray(setting)
    if counts.ndim and len(counts) != len(classes):
        raise ValueError(
            f"prototypes_per_class has {len(counts)} entries, but y has {len(classes)} classes. "
            "Give a dict by label if a class may be absent."
        )
    if counts.dtype.kind not in "iu" or counts.ndim > 1 or counts.min() < 1:
        raise ValueError(f"prototypes_per_class must hold positive integers. Got {setting!r}.")
    return np.full(len(classes), counts, np.intp)


def given_prototypes(
    setting: Any, per_class: Any, classes: np.ndarray, n_features: int, names: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of `initial_prototypes` and their class numbers."""
    if setting is None:
        return np.empty((0, n_features)), np.empty(0, np.intp)
    if isinstance(setting, Mapping):
        parts = _by_class(setting, classes, "initial_prototypes")
        parts = [rows if np.ndim(rows) == 2 else [rows] for rows in parts]
        counts = np.array([len(part) for part in parts])
    else:
        parts, counts = [setting], prototype_counts(per_class, classes)
    for part in parts:
        if names is not None and list(getattr(part, "columns", names)) != list(names):
            raise ValueError("initial_prototypes must have the columns of X, in the same order.")
    parts = [check_array(part, dtype=float, input_name="initial_prototypes") for part in parts]
    if any(part.shape[1] != n_features for part in parts):
        raise ValueError(f"initial_prototypes must have {n_features} columns, as X has.")
    rows = np.concatenate(parts)
    if len(rows) != counts.sum():
        raise ValueError(
            f"initial_prototypes has {len(rows)} rows, but prototypes_per_class asks for "
            f"{counts.sum()}. Make them agree, or give a dict from each label to its rows."
        )
    return rows, np.repeat(np.arange(len(classes)), counts)


def _by_class(setting: Mapping, classes: np.ndarray, name: str) -> list[Any]:
    """Look up each class. Other keys are allowed, since a fold may lack a class."""
    missing = [label for label in classes.tolist() if label not in setting]
    if missing:
        raise ValueError(f"{name} has no entry for the classes {missing}.")
    return [setting[label] for label in classes.tolist()]
