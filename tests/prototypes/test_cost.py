"""Distances, the cost and its gradients, against naive NumPy and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from sklearn_nnss02 import GLVQ, GMLVQ, GRLVQ, LGMLVQ
from sklearn_nnss02._core.statistics import merge_moments
from sklearn_nnss02.prototypes.metrics.distances import closest, kind_of, squared_distances
from sklearn_nnss02.prototypes.problem import Batch, Codebook, resample
from sklearn_nnss02.prototypes.scaling import column_moments
from sklearn_nnss02.prototypes.training.descent import FlatObjective

LABELS = np.array([0, 1, 2, 0, 1])
METRICS = {
    "diagonal": ((4,), np.zeros(5, np.intp)),
    "full": ((1, 4, 4), np.zeros(5, np.intp)),
    "limited rank": ((1, 2, 4), np.zeros(5, np.intp)),
    "per class": ((3, 3, 4), LABELS),
    "per prototype": ((5, 4, 4), np.arange(5)),
}


@pytest.fixture(params=METRICS)
def codebook(request):
    rng = np.random.default_rng(0)
    shape, owners = METRICS[request.param]
    free = rng.normal(size=shape)
    return Codebook(rng.normal(size=(5, 4)), LABELS, kind_of(free).from_free(free), owners)


@pytest.fixture(params=[0.0, 0.2], ids=["complete", "missing"])
def batch(request):
    rng = np.random.default_rng(1)
    X = np.where(rng.random((60, 4)) < request.param, np.nan, rng.normal(size=(60, 4)))
    return Batch(X, rng.integers(3, size=60), rng.dirichlet(np.ones(60)))


def naive_distances(X, codebook):
    deltas = np.nan_to_num(X - codebook.prototypes[:, None])
    if codebook.metric.ndim == 1:
        return deltas**2 @ codebook.metric
    return ((deltas @ codebook.metric[codebook.owners].mT) ** 2).sum(axis=2)


def naive_losses(distances, prototype_labels, y, beta):
    is_right = prototype_labels[:, None] == y
    right, wrong = (np.where(mask, distances, np.inf).min(axis=0) for mask in (is_right, ~is_right))
    return expit(beta * (right - wrong) / (right + wrong))


def test_distances(batch, codebook):
    expected = naive_distances(batch.X, codebook)
    assert_allclose(squared_distances(batch.X, codebook), expected, atol=1e-13)
    direct = np.empty_like(expected)
    kind_of(codebook.metric).fill_distances(batch.X, codebook, direct)
    assert_allclose(direct, expected, atol=1e-13)


@pytest.mark.parametrize("n_prototypes", [2, 3, 4, 5, 64, 65, 1000])
def test_closest_and_second_closest(n_prototypes):
    distances = np.random.default_rng(0).integers(20, size=(n_prototypes, 37)) / 7
    first, second = np.argsort(distances, axis=0, kind="stable")[:2]
    assert_array_equal(closest(distances), first)
    assert_array_equal(closest(distances, apart_from=first), second)


@pytest.mark.parametrize(("alpha", "metric_step"), [(0, 0), (0, 0.7), (0.3, 0.7)])
def test_value_and_gradient(batch, codebook, alpha, metric_step):
    objective = FlatObjective(codebook, alpha, 3.0, 0.5, metric_step)
    start = objective.flat_start()
    value, gradient = objective(start, batch)
    losses = naive_losses(naive_distances(batch.X, codebook), LABELS, batch.labels, 3.0)
    metric = codebook.metric
    shares = metric if metric.ndim == 1 else np.linalg.svdvals(metric) ** 2
    assert_allclose(
        value, batch.weights @ losses - alpha * np.log(shares.shape[-1] * shares).mean()
    )
    differences = [
        (objective(start + step, batch)[0] - objective(start - step, batch)[0]) / 2e-6
        for step in 1e-6 * np.eye(len(start))
    ]
    assert_allclose(gradient, differences, rtol=1e-5, atol=1e-8)


def test_relaxing_follows_the_penalty_and_ends_at_its_minimum(codebook):
    metric, kind = codebook.metric, kind_of(codebook.metric)
    slope = kind.penalty(metric)[1]
    if metric.ndim == 1:
        stepped = metric - 1e-9 * (slope - slope @ metric)
        stepped /= stepped.sum()
    else:
        stepped = kind.from_free(metric - 1e-9 * slope)
    assert_allclose(kind.relax(metric, 1e-9) - metric, stepped - metric, rtol=1e-3, atol=1e-14)
    assert_allclose(kind.penalty(kind.relax(metric, 1e5))[0], 0, atol=1e-6)


@pytest.mark.parametrize("use_priors", [True, False])
@pytest.mark.parametrize("cls", [GLVQ, GRLVQ, GMLVQ, LGMLVQ])
def test_objective_is_the_stated_formula_and_fitting_lowers_it(cls, use_priors, wine):
    X, _, y, _ = wine
    model = cls(beta=5, use_priors=use_priors, **({} if cls is GLVQ else {"alpha": 0.2})).fit(X, y)
    losses = naive_losses(model.prototype_distances(X).T, model.prototype_labels_, y, 5)
    loss, penalty, total = model.objective(X, y)
    assert_allclose(loss, np.average(losses, weights=1 / np.bincount(y)[y] ** use_priors))
    shares = np.linalg.svdvals(model.omega_) ** 2 if hasattr(model, "omega_") else model.relevances_
    assert_allclose(penalty, -np.log(13 * shares).mean(), atol=1e-8)
    assert_allclose(total, loss + 0.2 * penalty)
    assert total < model.set_params(max_iter=1).fit(X, y).objective(X, y).total


def test_moments_of_batches_merge_to_those_of_the_whole(batch):
    X, _, weights = batch
    masked = np.ma.masked_invalid(X)
    mean = np.ma.average(masked, 0, weights)
    deviation = np.ma.average((masked - mean) ** 2, 0, weights) ** 0.5
    parts = (column_moments(X[rows], weights[rows]) for rows in (slice(1), slice(1, None)))
    assert_allclose(column_moments(X, weights)[1:], [mean, deviation])
    assert_allclose(merge_moments(*parts), column_moments(X, weights))


def test_resampling_is_proportional():
    assert_array_equal(resample(np.full(7, 0.1), 7), np.arange(7))
    assert_array_equal(resample(np.array([1.0, 0, 3]), 8), [0, 0, 2, 2, 2, 2, 2, 2])
