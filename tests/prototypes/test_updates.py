"""Single online steps, worked out from the update rules."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from sklearn_nnss02 import GLVQ, GMLVQ, GRLVQ, LGMLVQ, LVQ, RLVQ

START = np.array([[0.0, 0.0], [4.0, 2.0]])
ROW = np.array([1.0, 0.5])


def one_step(cls, label, row=ROW, **params):
    model = cls(1, initial_prototypes=START, standardize=False, use_priors=False, **params)
    return model.set_params(learning_rate=0.1).partial_fit([row], [label], classes=[0, 1])


@pytest.mark.parametrize(("label", "moved"), [(0, [0.1, 0.05]), (1, [-0.1, -0.05])])
def test_lvq_attracts_or_repels_the_winner(label, moved):
    assert_allclose(one_step(LVQ, label).prototypes_, [moved, [4, 2]])


def test_a_missing_value_moves_nothing():
    assert_allclose(one_step(LVQ, 0, [1.0, np.nan]).prototypes_, [[0.1, 0], [4, 2]])


@pytest.mark.parametrize(
    ("label", "rate", "relevances"),
    [
        (0, 0.2, np.array([0.3, 0.45]) / 0.75),
        (1, 0.2, np.array([0.7, 0.55]) / 1.25),
        (0, 0.6, [0, 1]),
        (0, 9.0, [0.5, 0.5]),
    ],
    ids=["right", "wrong", "clipped", "all would be clipped"],
)
def test_rlvq(label, rate, relevances):
    model = one_step(RLVQ, label, relevance_learning_rate=rate)
    assert_allclose(model.relevances_, relevances)
    assert_allclose(model.prototypes_, one_step(LVQ, label).prototypes_)


def slopes(right, wrong, beta):
    sigmoid = expit(beta * (right - wrong) / (right + wrong))
    return beta * sigmoid * (1 - sigmoid) * 2 * np.array([wrong, -right]) / (right + wrong) ** 2


def test_glvq_and_grlvq():
    deltas = ROW - START
    by_distance = slopes(0.625, 5.625, beta=2)
    prototypes = START + 0.1 * by_distance[:, None] * 2 * 0.5 * deltas
    assert_allclose(one_step(GLVQ, 0, beta=2).prototypes_, prototypes)
    row = np.array([1.0, 1.5])  # off the line between the prototypes, so that λ changes
    deltas = row - START
    by_distance = slopes(1.625, 4.625, beta=2)
    relevances = 0.5 - 0.3 * by_distance @ deltas**2
    model = one_step(GRLVQ, 0, row, beta=2, relevance_learning_rate=0.3)
    assert_allclose(model.prototypes_, START + 0.1 * by_distance[:, None] * deltas)
    assert_allclose(model.relevances_, relevances / relevances.sum())
    assert model.relevances_[0] > 0.55


@pytest.mark.parametrize("cls", [GMLVQ, LGMLVQ])
def test_matrix_models(cls):
    row, omega = np.array([1.0, 1.5]), np.eye(2) / np.sqrt(2)
    deltas, by_distance = row - START, slopes(1.625, 4.625, beta=2)
    by_omega = 2 * omega @ np.einsum("p,pi,pj->pij", by_distance, deltas, deltas)
    stepped = omega - 0.3 * (by_omega.sum(axis=0) if cls is GMLVQ else by_omega)
    model = one_step(cls, 0, row, beta=2, alpha=0, relevance_learning_rate=0.3)
    assert_allclose(model.prototypes_, START + 0.1 * by_distance[:, None] * deltas)
    assert_allclose(model.omega_, stepped / np.linalg.norm(stepped, axis=(-2, -1), keepdims=True))


def test_an_unshuffled_epoch_visits_the_rows_in_order(iris):
    X, y = iris
    expected = X[[0, 50, 100]].copy()
    model = LVQ(1, initial_prototypes=expected, learning_rate=0.05, max_iter=1, shuffle=False)
    model.set_params(standardize=False).fit(X, y)
    for row, label in zip(X, y, strict=True):
        winner = ((row - expected) ** 2).sum(axis=1).argmin()
        expected[winner] += (0.05 if winner == label else -0.05) * (row - expected[winner])
    assert_allclose(model.prototypes_, expected)
