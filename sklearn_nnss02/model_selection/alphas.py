"""Where an estimator keeps its α, and in which order the values are tried."""

from collections.abc import Sequence

import numpy as np
from sklearn.base import BaseEstimator


def find_alpha(estimator: BaseEstimator, param_name: str | None) -> str:
    """Return the name that `set_params` knows α by."""
    names = estimator.get_params()
    if param_name is not None:
        if param_name not in names:
            raise ValueError(f"param_name={param_name!r} is not a parameter of {estimator!r}.")
        return param_name
    if "alpha" in names:
        return "alpha"
    nested = [name for name in names if name.endswith("__alpha")]
    if len(nested) != 1:
        found = " and ".join(nested) or "no parameter named alpha"
        raise ValueError(f"{estimator!r} has {found}. Say which one to vary with param_name.")
    return nested[0]


def simple_to_complex(alphas: Sequence[float]) -> list[float]:
    """Return the distinct values from the largest down."""
    if len(alphas) == 0:
        raise ValueError("alphas is empty; give at least one value.")
    return np.unique(np.asarray(alphas, dtype=float))[::-1].tolist()
