import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_nnss02.optimize.conjugate_gradient import conjugate_gradient

ROOT = np.random.default_rng(0).normal(size=(40, 12)) * np.logspace(-4, 4, 12)
MATRIX, SOLUTION = ROOT.T @ ROOT, np.ones((3, 12)) / np.logspace(-4, 4, 12)


def solve(rhs, **stopping):
    return conjugate_gradient(
        lambda x: x @ MATRIX, lambda r: r / MATRIX.diagonal(), rhs, 50, **stopping
    )


def test_badly_scaled_unknowns_are_all_solved():
    assert_allclose(solve(SOLUTION @ MATRIX), SOLUTION, rtol=1e-10)


def test_the_floor_is_about_what_is_left_to_gain():
    error = solve(SOLUTION @ MATRIX, floor=1e-2) - SOLUTION
    assert 1e-5 < np.vdot(error, error @ MATRIX) / 2 < 1e-1


def test_a_zero_right_side_gives_zero():
    assert_array_equal(solve(np.zeros(12)), 0)


def test_doubts_buy_three_more_digits_and_no_more():
    doubting = solve(SOLUTION @ MATRIX, reduction=0.1, has_doubts=lambda x, r: True)
    assert_array_equal(doubting, solve(SOLUTION @ MATRIX, reduction=1e-4))
