from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
import pytest

from sklearn_nnss02._core.params import (
    Fraction,
    Jobs,
    NonNegative,
    PositiveCount,
    Seed,
    _rule,
    check_params,
)
from sklearn_nnss02.model_selection import AlphaSearchCV


@pytest.mark.parametrize(
    ("hint", "good", "bad"),
    [
        (NonNegative, [0, 1.5, np.float32(2)], [-1, np.nan, np.inf, True, "1", None, np.ones(2)]),
        (Fraction, [0, 0.99], [1, -0.1]),
        (PositiveCount, [1, np.int8(3)], [0, 1.0, True]),
        (Jobs, [None, -1, 2], [0, 1.5]),
        (Seed, [None, 0, np.random.RandomState(0)], [-1, 2**32, "0"]),
        (bool, [True, np.False_], [0, "yes", None]),
        (Literal["rbf"] | Callable, ["rbf", np.str_("rbf"), abs], ["RBF", np.array(["rbf"] * 2)]),
        (Sequence[PositiveCount], [(), [1, 2], np.array([3])], [[0], "12", 3, [1.5]]),
    ],
)
def test_annotations_are_rules(hint, good, bad):
    accepts = _rule(hint).accepts
    assert all(map(accepts, good))
    assert not any(map(accepts, bad))


def test_a_subclass_keeps_our_rules_and_its_own_annotations_are_left_alone():
    class Mine(AlphaSearchCV):
        def __init__(self, patience: "Unknown" = 3, extra: int = 0.5):  # noqa: F821
            super().__init__(None, patience=patience)
            self.extra = extra

    check_params(Mine())
    with pytest.raises(
        ValueError, match=r"'patience' parameter of Mine must be an integer in \[1, inf\)"
    ):
        check_params(Mine(patience=0))
