"""Each saliency against the change of error that it predicts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import softmax

from sklearn_nnss02 import (
    MagnitudePruner,
    MLPClassifier,
    MLPRegressor,
    OBDPruner,
    OBSPruner,
    SkeletonizationPruner,
)
from sklearn_nnss02.neural_network import Network, Samples
from sklearn_nnss02.neural_network.pruning import sensitivity, surgeon
from sklearn_nnss02.objective import losses
from sklearn_nnss02.objective.losses import Loss
from tests.neural_network.helpers import central_differences, forward, ignore_convergence, problem

pytestmark = ignore_convergence

KINDS = [losses.SQUARED, losses.POISSON, losses.LOGISTIC, losses.MULTINOMIAL]


def at_minimum(kind, n_rows=200):
    """Return a network with its own predictions as targets, where Gauss-Newton is exact."""
    rng = np.random.RandomState(0)
    network = Network.random([4, 5, 3, 3], "tanh", Loss(kind), np.float64, rng)
    X = rng.normal(size=(n_rows, 4))
    target = losses.expected_target(network.loss, network.outputs(X)).T.copy()
    return network, Samples(X, target, rng.uniform(0.5, 2, n_rows))


def least_squares(n_features, n_outputs):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, n_features)) + rng.normal(size=(300, 1))
    y = X @ rng.normal(size=(n_features, n_outputs)) + 9 + rng.normal(size=(300, n_outputs))
    design = np.column_stack([X, np.ones(300)])
    w = np.linalg.lstsq(design, y)[0]
    network = Network([w[:-1]], [w[-1]], "relu", Loss(losses.SQUARED), np.float64)
    return network, Samples(X, y, np.ones(300)), design


@pytest.mark.parametrize("kind", KINDS)
def test_obd_predicts_the_rise_of_the_loss_as_a_weight_shrinks(kind):
    network, samples = at_minimum(kind)
    before, share = network.error(samples), 1e-3
    for coef, saliency in zip(network.coefs, OBDPruner().saliency(network, samples), strict=True):
        for place, weight in np.ndenumerate(coef.copy()):
            coef[place] = weight * (1 - share)
            rise = network.error(samples) - before
            coef[place] = weight
            assert rise / share**2 == pytest.approx(saliency[place], rel=0.02, abs=1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_matrix_operator_and_blocks_give_the_loss_s_second_derivative(kind):
    network, samples = at_minimum(kind)
    direction = np.random.default_rng(0).normal(size=len(network.mask))
    matrix = sensitivity.curvature_matrix(network, samples)
    assert_allclose(sensitivity.curvature_operator(network, samples)(direction), matrix @ direction)
    for places, block in sensitivity.curvature_blocks(network, samples, 4):
        assert_allclose(block, matrix[np.ix_(places, places)], atol=1e-12)
    before = network.error(samples)
    network.parameters += 1e-4 * direction
    rise = network.error(samples) - before
    assert rise == pytest.approx(1e-8 * direction @ matrix @ direction / 2, rel=0.01)


def test_sampled_curvature_is_close_to_the_exact_one():
    network, samples = at_minimum(losses.MULTINOMIAL)
    exact = sensitivity.curvature_diagonal(network, samples)
    sampled = sensitivity.curvature_diagonal(network, samples.take(np.arange(20_000) % 200))
    for pair in zip(sampled, exact, strict=True):
        assert_allclose(*pair, rtol=0.1)


@pytest.mark.parametrize("shape", [(6, 1), (30, 40)], ids=["full", "blocks"])
def test_obs_predicts_and_performs_the_refit_without_a_weight(shape, monkeypatch):
    monkeypatch.setattr(surgeon, "DAMPING", 0)
    network, samples, design = least_squares(*shape)
    (saliency,) = OBSPruner().saliency(network, samples)
    before, (source, unit) = network.error(samples), np.unravel_index(saliency.argmin(), shape)
    OBSPruner(step=1).prune(network, samples, 1)
    assert np.argwhere(~network.masks[0]).tolist() == [[source, unit]]
    assert network.error(samples) - before == pytest.approx(saliency.min(), rel=1e-4)
    OBSPruner(step=0.5).prune(network, samples, 10**6)
    left = network.split(network.mask)[0][:, unit]
    refit = np.linalg.lstsq(design[:, left], samples.target[:, unit])[0]
    assert_allclose(network.split(network.parameters)[0][left, unit], refit, atol=1e-7)


def test_obs_predicts_the_rise_of_a_penalised_objective(monkeypatch):
    monkeypatch.setattr(surgeon, "DAMPING", 0)
    X, y = problem("regression")
    options = {"solver": "lbfgs", "alpha": 50, "tol": 1e-12, "dtype": "float64"}
    model = MLPRegressor(hidden_layer_sizes=(), **options).fit(X, y)
    predicted, before = model.saliencies(X, y, pruner=OBSPruner())[0][0, 0], model.objective(X, y)
    after = model.fit(X[:, 1:], y).objective(X[:, 1:], y)
    assert after.total - before.total == pytest.approx(predicted, rel=1e-3)


def test_relevance_is_minus_the_absolute_error_s_derivative_by_a_gate():
    X, y = problem("multiclass")
    model = MLPClassifier((5, 4), "tanh", max_iter=30, dtype="float64", random_state=0).fit(X, y)
    gates = [np.ones(len(coef)) for coef in model.coefs_]

    def error():
        coefs = [gate[:, None] * coef for gate, coef in zip(gates, model.coefs_, strict=True)]
        outputs = softmax(forward(coefs, model.intercepts_, "tanh", X), axis=1)
        return np.abs(np.eye(3)[y] - outputs).sum(axis=1).mean()

    relevances = model.saliencies(X, y, pruner=SkeletonizationPruner())
    for gate, relevance in zip(gates, relevances, strict=True):
        assert_allclose(relevance, -central_differences(error, gate), atol=1e-8)


@pytest.mark.parametrize("kind", [MagnitudePruner, OBDPruner, OBSPruner, SkeletonizationPruner])
@pytest.mark.parametrize("n_hidden", [5, 120])
def test_sparse_rows_give_the_same_saliencies(kind, n_hidden):
    X, y = problem("multiclass")
    model = MLPClassifier(n_hidden, max_iter=10, dtype="float64", random_state=0).fit(X, y)
    dense, thin = (model.saliencies(form, y, pruner=kind()) for form in (X, sparse.csr_array(X)))
    for pair in zip(dense, thin, strict=True):
        assert_allclose(*pair, rtol=1e-6, atol=1e-14)
