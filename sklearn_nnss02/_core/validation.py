"""Checks of X, y and weights, shared by every estimator."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from sklearn_nnss02._core.params import ClassWeight
from sklearn_nnss02._core.threads import serial_blas, thread_map

FLOATS = (np.float64, np.float32)
_THREADED_VALUES = 2**20


def check_fit_input(estimator: Any, X: Any, y: Any, **options: Any) -> tuple[Any, np.ndarray]:
    """Return float X and y, and record X's width and names. `options` go to `validate_data`."""
    options.setdefault("dtype", FLOATS)
    values, target = _plain_values(X, options), y.to_numpy() if hasattr(y, "to_numpy") else y
    if values is not None and _is_plain_target(target) and values.shape[0] == len(target):
        _record_width(estimator, X, options.get("reset", True))
        return values, target
    return validate_data(estimator, X, y, **options)


def check_design(estimator: Any, X: Any) -> np.ndarray:
    """Do `check_fit_input` for a dense X, whose target and `require_finite` are left for later."""
    options: dict[str, Any] = {"dtype": FLOATS, "ensure_all_finite": False}
    if (values := _plain_values(X, options)) is not None:
        _record_width(estimator, X)
        return values
    return validate_data(estimator, X, **options)


def _record_width(estimator: Any, X: Any, reset: bool = True) -> None:
    """Do what `validate_data` does besides checking X."""
    fitted = vars(estimator)
    has_names = hasattr(X, "columns") or "feature_names_in_" in fitted
    if has_names or not (reset or fitted.get("n_features_in_") == X.shape[1]):
        validate_data(estimator, X, skip_check_array=True, reset=reset)
    estimator.n_features_in_ = X.shape[1]


def check_predict_input(estimator: Any, X: Any, **options: Any) -> Any:
    """Return float X of the fitted width and names. `options` go to `validate_data`."""
    options.setdefault("dtype", FLOATS)
    fitted = vars(estimator)
    if "feature_names_in_" in fitted:
        is_known = np.array_equal(getattr(X, "columns", ()), fitted["feature_names_in_"])
    else:
        is_known = not hasattr(X, "columns")
    values = _plain_values(X, options) if is_known else None
    if values is not None and values.shape[1] == fitted.get("n_features_in_"):
        return values
    check_is_fitted(estimator)
    return validate_data(estimator, X, reset=False, **options)


def require_finite(estimator: Any, X: Any, allow_nan: bool = False) -> None:
    """Make the check that ``ensure_all_finite=False`` left out."""
    if not is_finite_number(X if isinstance(X, np.ndarray) else X.data):
        assert_all_finite(
            X, allow_nan=allow_nan, estimator_name=type(estimator).__name__, input_name="X"
        )


def _plain_values(X: Any, options: dict[str, Any]) -> Any:
    """Return X, or a frame's array, if it is valid as it is. Else return None.

    `validate_data` takes 100 µs to find the same of an array, and milliseconds for a frame.
    """
    dtypes = dtype if isinstance(dtype := options["dtype"], tuple | list) else (dtype,)
    if type(X) is np.ndarray:
        entries = X
    elif sparse.issparse(X) and X.format == options.get("accept_sparse") == "csr":
        entries = X.data
    elif _is_float_frame(X, dtypes):
        X = entries = X.to_numpy()
    else:
        return None
    is_plain = X.ndim == 2 and entries.size > 0 and entries.dtype in dtypes
    is_checked_later = options.get("ensure_all_finite") is False
    return X if is_plain and (is_checked_later or is_finite_number(entries)) else None


def _is_float_frame(X: Any, dtypes: Sequence[Any]) -> bool:
    """Guess it from the first row, unless the frame is so short that a wrong guess costs little."""
    if not (hasattr(X, "columns") and hasattr(X, "to_numpy")):
        return False
    return len(X) <= 1000 or (not hasattr(X, "sparse") and X.head(1).to_numpy().dtype in dtypes)


def _is_plain_target(y: Any) -> bool:
    return type(y) is np.ndarray and y.ndim == 1 and is_finite_number(y)


def is_finite_number(array: np.ndarray) -> bool:
    if array.size == 0 or array.dtype.kind not in "fiub":
        return False
    if array.dtype.kind != "f":
        return True
    if not array.flags.forc:
        return bool(np.isfinite(array).all())
    # One pass without a temporary. An overflow only sends the array down the slow path.
    flat = array.ravel(order="K")
    if len(flat) > _THREADED_VALUES:
        pieces = np.array_split(flat, -(-len(flat) // _THREADED_VALUES))
        return all(thread_map(is_finite_number, pieces))
    # BLAS would thread a long product, and its threads then spin on the cores that the job needs.
    with serial_blas() if len(flat) > 10_000 else nullcontext():
        return bool(np.vdot(flat, flat) < np.inf)


def to_dense(X: Any) -> np.ndarray:
    return X.toarray() if sparse.issparse(X) else X


def check_sample_weight(sample_weight: ArrayLike | None, n_samples: int) -> np.ndarray:
    """Return one finite, non-negative float64 weight per row, in an array of our own."""
    if sample_weight is None:
        return np.ones(n_samples)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_samples, sample_weight)
    weight = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, copy=True, input_name="sample_weight"
    )
    if weight.shape != (n_samples,):
        raise ValueError(f"sample_weight has shape {weight.shape}, expected ({n_samples},).")
    if weight.min() < 0:
        raise ValueError("Negative values in data passed to sample_weight are not allowed.")
    if not weight.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weight


def encode_classes(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted labels, of which there must be two or more, and each row's index."""
    if y.dtype.kind not in "iub":
        check_classification_targets(y)
    if y.dtype.kind == "i" and len(y) and 0 <= y.min() <= y.max() < len(y):  # count, not sort
        is_present = np.bincount(y) > 0
        classes, labels = np.flatnonzero(is_present).astype(y.dtype), (is_present.cumsum() - 1)[y]
    else:
        classes, labels = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(
            f"y holds only one class, {classes.tolist()[0]!r}; two or more are needed."
        )
    return classes, labels


def weights_of_classes(
    class_weight: ClassWeight, classes: np.ndarray, labels: np.ndarray, sample_weight: np.ndarray
) -> np.ndarray:
    """Return the factor that `class_weight` gives each class. `labels` index into `classes`."""
    if class_weight is None:
        return np.ones(len(classes))
    if class_weight == "balanced":
        mass = np.bincount(labels, sample_weight, minlength=len(classes))
        share = mass.sum() / np.count_nonzero(mass)
        return np.divide(share, mass, out=np.ones_like(mass), where=mass > 0)
    factors = compute_class_weight(dict(class_weight), classes=classes, y=classes)
    if not (np.isfinite(factors).all() and factors.min() >= 0 and factors.any()):
        raise ValueError(
            f"class_weight must be finite, non-negative and not all zero. Got {class_weight!r}."
        )
    return factors
