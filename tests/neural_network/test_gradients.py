"""Backpropagation against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from sklearn_nnss02.neural_network import Network, Samples
from sklearn_nnss02.neural_network.training import job
from sklearn_nnss02.neural_network.training.passes import Passes
from sklearn_nnss02.objective import losses
from sklearn_nnss02.objective.losses import Loss
from tests.neural_network.helpers import FUNCTIONS, central_differences


def make(sizes, activation="tanh", loss=Loss(losses.MULTINOMIAL), density=None):  # noqa: B008
    rng = np.random.RandomState(0)
    X = rng.normal(size=(23, sizes[0]))
    if density is not None:
        X = sparse.csr_array(X * (rng.uniform(size=X.shape) < density))
    target = np.eye(max(2, sizes[-1]))[rng.randint(max(2, sizes[-1]), size=23), : sizes[-1]]
    samples = Samples(X, target, rng.uniform(0.5, 2, 23))
    return Network.random(sizes, activation, loss, np.float64, rng), samples


def check_gradient(network, samples, alpha=0.3, dropout=0.0, curvature=0.0):
    passes = Passes(network, samples, 10, alpha=alpha, dropout=dropout, curvature=curvature)

    def total(gradient):
        return passes.run(job.Rule(job.SUM_GRADIENTS, gradient[None]), np.arange(23), 7, 0)

    gradient = np.zeros_like(network.parameters)
    total(gradient)
    expected = central_differences(lambda: total(np.zeros_like(gradient)), network.parameters)
    assert np.abs(expected).max() > 0.1
    assert_allclose(gradient, expected * network.mask, atol=1e-6, rtol=1e-6)


@pytest.mark.parametrize("activation", FUNCTIONS)
@pytest.mark.parametrize("terms", [{}, {"dropout": 0.3}, {"curvature": 0.5, "dropout": 0.2}])
def test_activations_and_regularisers(activation, terms):
    check_gradient(*make([4, 9, 5, 3], activation), **terms)


@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize(
    "loss",
    [
        *(Loss(kind, 0.4) for kind in range(losses.MULTINOMIAL)),
        Loss(losses.LOGISTIC),
    ],
)
def test_losses(loss, n_outputs):
    check_gradient(*make([4, 5, n_outputs], loss=loss))


@pytest.mark.parametrize("sizes", [[4, 3], [1, 1, 2], [70, 70, 3], [3, 50, 45, 12]])
def test_shapes_from_no_hidden_layer_to_several_blocks(sizes):
    check_gradient(*make(sizes, loss=Loss(losses.MULTINOMIAL, 0.7)))


@pytest.mark.parametrize("density", [0.05, 0.5])
@pytest.mark.parametrize("curvature", [0, 0.5])
def test_sparse_rows(density, curvature):
    check_gradient(*make([40, 6, 3], density=density), curvature=curvature)


def test_pruned_weights_get_no_gradient():
    network, samples = make([4, 9, 3])
    network.mask[::3] = False
    check_gradient(network, samples)
