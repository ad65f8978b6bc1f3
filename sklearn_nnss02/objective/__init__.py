"""The two terms of F(w) = L(w) + α·R(w): losses (L) and penalties (R)."""

from typing import NamedTuple


class Objective(NamedTuple):
    """What an estimator's ``objective(X, y)`` returns.

    Attributes
    ----------
    loss : float
        L, the error on the data.
    penalty : float
        R, the regulariser, before it is weighted by α.
    total : float
        F, the value that ``fit`` minimises.
    """

    loss: float
    penalty: float
    total: float
