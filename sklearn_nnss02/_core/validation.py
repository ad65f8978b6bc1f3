"""Checks of X, y and weights, shared by every estimator."""

from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from sklearn_nnss02._core.params import ClassWeight
from sklearn_nnss02._core.threads import serial_blas

FLOATS = (np.float64, np.float32)


def check_fit_input(estimator: Any, X: Any, y: Any, **options: Any) -> tuple[Any, np.ndarray]:
    """Return float X and y, and record X's width and names. `options` go to `validate_data`."""
    options.setdefault("dtype", FLOATS)
    is_plain = _is_plain(X, options["dtype"]) or _is_plain_csr(X, options)
    if is_plain and _is_plain_target(y) and X.shape[0] == len(y):
        _record_width(estimator, X, options.get("reset", True))
        return X, y
    return validate_data(estimator, X, y, **options)


def check_design(estimator: Any, X: Any) -> np.ndarray:
    """Do `check_fit_input` for a dense, C-ordered float64 X whose target is checked elsewhere."""
    if _is_plain(X, np.float64):
        _record_width(estimator, X)
        return np.ascontiguousarray(X)
    return validate_data(estimator, X, dtype=np.float64, order="C")


def _record_width(estimator: Any, X: Any, reset: bool = True) -> None:
    """Do what `validate_data` does besides checking X, for an X without column names."""
    fitted = vars(estimator)
    if "feature_names_in_" in fitted or not (reset or fitted.get("n_features_in_") == X.shape[1]):
        validate_data(estimator, X, skip_check_array=True, reset=reset)
    estimator.n_features_in_ = X.shape[1]


def check_predict_input(estimator: Any, X: Any, **options: Any) -> Any:
    """Return float X of the fitted width and names. `options` go to `validate_data`."""
    options.setdefault("dtype", FLOATS)
    fitted = vars(estimator)
    is_plain = _is_plain(X, options["dtype"]) or _is_plain_csr(X, options)
    if "feature_names_in_" in fitted:
        values = _small_frame_values(X, fitted["feature_names_in_"])
        if _is_plain(values, options["dtype"]):
            return values
    elif is_plain and X.shape[1] == fitted.get("n_features_in_"):
        return X
    check_is_fitted(estimator)
    return validate_data(estimator, X, reset=False, **options)


def _small_frame_values(X: Any, names: np.ndarray) -> np.ndarray | None:
    """Return the values of a frame with these columns, if converting it in vain costs little."""
    is_frame = hasattr(X, "columns") and hasattr(X, "to_numpy")
    return X.to_numpy() if is_frame and len(X) <= 1000 and list(X.columns) == list(names) else None


def _is_plain_target(y: Any) -> bool:
    return type(y) is np.ndarray and y.ndim == 1 and is_finite_number(y)


def _is_plain_csr(X: Any, options: dict[str, Any]) -> bool:
    is_wanted = sparse.issparse(X) and X.format == options.get("accept_sparse") == "csr"
    return is_wanted and X.ndim == 2 and _is_plain(X.data[None], options["dtype"])


def _is_plain(X: Any, dtype: Any) -> bool:
    """Tell whether X needs no conversion. `validate_data` takes 100 µs to find the same."""
    dtypes = dtype if isinstance(dtype, tuple | list) else (dtype,)
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype in dtypes and is_finite_number(X)


def is_finite_number(array: np.ndarray) -> bool:
    if array.size == 0 or array.dtype.kind not in "fiub":
        return False
    if array.dtype.kind != "f":
        return True
    if not array.flags.forc:
        return bool(np.isfinite(array).all())
    # One pass without a temporary. An overflow only sends the array down the slow path.
    flat = array.ravel(order="K")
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
