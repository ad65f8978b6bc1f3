"""Checks of the regressor's series and nuisance columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils import check_array

from sklearn_nnss02._core.validation import is_finite_number

# The types that scanners and NIfTI readers deliver. Others are converted to the first.
_SERIES_TYPES = (np.float64, np.float32, np.int16, np.uint16, np.int32, np.uint8)


def check_series(y: Any, n_rows: int) -> tuple[np.ndarray, bool]:
    """Return y as a matrix, without a copy if possible, and whether it was a vector."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if type(y) is np.ndarray and y.ndim in (1, 2) and is_finite_number(y):
        series = y if y.dtype in _SERIES_TYPES else y.astype(np.float64)
    else:
        series = check_array(y, dtype=_SERIES_TYPES, ensure_2d=False, input_name="y")
    if len(series) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows} rows and "
            f"y has {len(series)}. y must have a row for each scan and a column for each voxel."
        )
    return series.reshape(n_rows, -1), series.ndim == 1


def nuisance_columns(
    nuisance: Sequence[int | str] | None, n_columns: int, names: np.ndarray | None
) -> np.ndarray:
    """Mark the columns that `nuisance` lists by index or by name."""
    is_nuisance = np.zeros(n_columns, dtype=bool)
    for column in () if nuisance is None else nuisance:
        if not isinstance(column, str):
            if not -n_columns <= column < n_columns:
                raise ValueError(f"nuisance lists column {column}, but X has {n_columns} columns.")
            is_nuisance[column] = True
        elif names is None or column not in names:
            known = "has no column names" if names is None else f"has the columns {list(names)}"
            raise ValueError(f"nuisance lists the column {column!r}, but X {known}.")
        else:
            is_nuisance[names == column] = True
    return is_nuisance
