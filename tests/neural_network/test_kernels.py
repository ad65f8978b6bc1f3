"""Each compiled routine against its NumPy twin."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sklearn_nnss02.neural_network import inference
from sklearn_nnss02.neural_network.activations import ACTIVATIONS, activate, scale_by_slope
from sklearn_nnss02.neural_network.training import noise
from tests.neural_network.helpers import FUNCTIONS, forward

DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@DTYPES
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation_from_tiny_to_huge(name, dtype):
    sizes = np.geomspace(1e-20, 1e20, 801)
    values = np.concatenate([-sizes, [0], sizes]).astype(dtype)
    expected = FUNCTIONS[name](values.astype(float))
    activate(ACTIVATIONS[name], values)
    assert_allclose(values, expected, rtol=1e-5 if dtype == np.float32 else 1e-12, atol=1e-30)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_slope(name):
    z, function, deltas = np.linspace(-3, 3, 20), FUNCTIONS[name], np.full(20, 2.0)
    scale_by_slope(ACTIVATIONS[name], function(z), deltas)
    assert_allclose(deltas, (function(z + 1e-6) - function(z - 1e-6)) / 1e-6, atol=1e-8)


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("density", [0.1, 1])
@pytest.mark.parametrize("n_rows", [1, 65, 3000])
def test_prediction_through_dense_and_sparse_layers(n_rows, density, container):
    rng = np.random.default_rng(0)
    shapes = [(30, 70), (70, 19), (19, 3)]
    coefs = [(rng.normal(size=s) * (rng.random(s) < density)).astype("f") for s in shapes]
    biases = [rng.normal(size=n_out).astype("f") for _, n_out in shapes]
    layers = [inference.store_layer(coef) for coef in coefs]
    X = rng.normal(size=(n_rows, 30)) * (rng.random((n_rows, 30)) < 0.3)
    assert isinstance(layers[0], dict) == (density < 1)
    assert_array_equal(inference.dense_layer(layers[0]), coefs[0])
    actual = inference.raw_outputs(container(X), layers, biases, "tanh")
    assert_allclose(actual, forward(coefs, biases, "tanh", X), atol=2e-4)


@pytest.mark.parametrize("n_rows", [3, 70, 700])
def test_prediction_through_wide_layers(n_rows):
    rng = np.random.default_rng(0)
    coefs = [rng.normal(size=shape).astype("f") / 20 for shape in [(600, 512), (512, 3)]]
    biases, X = [coef[0] for coef in coefs], rng.normal(size=(n_rows, 600))
    actual = inference.raw_outputs(X, coefs, biases, "relu")
    assert_allclose(actual, forward(coefs, biases, "relu", X), atol=2e-4)


def test_every_order_of_rows_is_equally_likely():
    order, orders = np.arange(3), []
    for epoch in range(6000):
        noise.permute(order, 1, epoch)
        orders.append(order.copy())
    distinct, counts = np.unique(orders, axis=0, return_counts=True)
    assert (np.sort(distinct) == [0, 1, 2]).all()
    assert_allclose(counts, np.full(6, 1000), atol=120)


def test_dropout_keeps_the_mean_and_treats_copies_alike():
    outputs = np.ones((3, 20_000))
    noise.drop_units(outputs.ravel(), 0.3, 5, 3)
    assert (outputs == outputs[0]).all()
    assert_allclose([np.mean(outputs == 0), outputs.mean()], [0.3, 1], atol=0.015)


def test_curvature_penalty_of_a_parabola_is_half_its_squared_second_derivative():
    inputs = np.tile([[-1.0], [2.0]], (3, 1))
    noise.add_probes(inputs, np.array([noise.PROBE_SIZE]), 0)
    value = noise.curvature_penalty(3 * inputs**2, np.full(2, 0.5), 1.0, np.zeros((6, 1)))
    assert value == pytest.approx(6**2 / 2)
