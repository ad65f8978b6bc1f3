import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from sklearn_nnss02.objective import losses
from sklearn_nnss02.objective.losses import Loss, loss_and_gradient


def logistic(raw, target):
    return np.logaddexp(0, raw) - raw * target


def multinomial(raw, target):
    return -(special.log_softmax(raw, axis=0) * target).sum(axis=0)


LIKELIHOODS = {
    Loss(losses.SQUARED): lambda raw, target: (raw - target) ** 2 / 2,
    Loss(losses.POISSON): lambda raw, target: special.kl_div(target, np.exp(raw)),
    Loss(losses.LOGISTIC): logistic,
    Loss(losses.MULTINOMIAL): multinomial,
}
REFERENCES = LIKELIHOODS | {
    Loss(losses.ABSOLUTE): lambda raw, target: abs(raw - target),
    Loss(losses.HUBER, 0.7): lambda raw, target: special.huber(0.7, raw - target),
    Loss(losses.CAUCHY, 2.0): lambda raw, target: 2 * np.log1p((raw - target) ** 2 / 4),
    Loss(losses.LOGISTIC, 0.7): lambda *data: (1 - np.exp(-logistic(*data)) ** 0.7) / 0.7,
    Loss(losses.MULTINOMIAL, 0.7): lambda *data: (1 - np.exp(-multinomial(*data)) ** 0.7) / 0.7,
}


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    target = np.ascontiguousarray(np.eye(3)[:, rng.integers(3, size=41)])
    return 2 * rng.normal(size=(3, 41)), target, rng.random(41), rng.normal(size=(3, 41))


def evaluate(loss, raw, target, weight):
    gradient = np.empty_like(raw)
    return loss_and_gradient(loss, raw, target, weight, gradient), gradient


@pytest.mark.parametrize("loss", REFERENCES, ids=str)
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-13), (np.float32, 1e-5)])
def test_value(loss, dtype, rtol, problem):
    raw, target, weight, _ = problem
    value, _ = evaluate(loss, *(array.astype(dtype) for array in (raw, target, weight)))
    assert_allclose(value, (weight * REFERENCES[loss](raw, target)).sum(), rtol=rtol)


@pytest.mark.parametrize("loss", REFERENCES, ids=str)
def test_gradient_by_finite_differences(loss, problem):
    raw, target, weight, direction = problem
    above, below = (evaluate(loss, raw + h * direction, target, weight)[0] for h in (1e-6, -1e-6))
    slope = (evaluate(loss, raw, target, weight)[1] * direction).sum()
    assert_allclose(slope, (above - below) / 2e-6, rtol=1e-6)


@pytest.mark.parametrize("loss", LIKELIHOODS, ids=str)
def test_curvature_by_finite_differences(loss, problem):
    raw, target, _, direction = problem
    above, below = (
        evaluate(loss, raw + h * direction, target, np.ones(41))[1] for h in (1e-6, -1e-6)
    )
    expected = losses.expected_target(loss, raw)
    product = losses.curvature_product(loss, expected, direction)
    assert_allclose(product, (above - below) / 2e-6, atol=1e-6)
    roots = [losses.curvature_root_product(loss, expected, unit[:, None]) for unit in np.eye(3)]
    assert_allclose(sum(root * (root * direction).sum(axis=0) for root in roots), product)
    assert_allclose(sum(root**2 for root in roots), losses.curvature_diagonal(loss, expected))


@pytest.mark.parametrize("kind", [losses.LOGISTIC, losses.MULTINOMIAL])
def test_huge_scores_stay_exact(kind, problem):
    raw, target, weight, _ = problem
    value, gradient = evaluate(Loss(kind), 1e6 * raw, target, weight)
    assert_allclose(value, (weight * REFERENCES[Loss(kind)](1e6 * raw, target)).sum())
    assert np.isfinite(gradient).all()
