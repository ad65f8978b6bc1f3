"""Every estimator in threads, in forked workers and under Ctrl-C."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_nnss02 import GRLVQ, KernelSVC, MLPClassifier, RegularizedGLM
from tests.estimators import ESTIMATORS, data_for, output

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning"),
]


def fitted_output(estimator):
    X, y = data_for(estimator, n_rows=1500, n_features=70)
    return output(clone(estimator).fit(X, y), X)


@pytest.fixture(scope="module")
def expected():
    with threadpool_limits(1):
        return [fitted_output(estimator) for estimator in ESTIMATORS]


def test_threads_give_the_serial_models_and_leave_the_process_as_it_was(expected):
    def fit_and_check_denormals(estimator):
        result = fitted_output(estimator)
        assert np.float32(1e-38) / np.float32(16) > 0
        return result

    with threadpool_limits(2):
        before = threadpool_info()
        with ThreadPoolExecutor(3) as pool:
            results = list(pool.map(fit_and_check_denormals, ESTIMATORS))
        assert threadpool_info()[: len(before)] == before
    for estimator, result, serial in zip(ESTIMATORS, results, expected, strict=True):
        assert_array_equal(result, serial, err_msg=str(estimator))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_forked_workers_give_the_serial_models(expected):
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        for result, serial in zip(
            pool.map(fitted_output, ESTIMATORS, timeout=300), expected, strict=True
        ):
            assert_array_equal(result, serial)


@pytest.mark.parametrize(
    "estimator",
    [
        MLPClassifier(max_iter=10**6, n_iter_no_change=10**6),
        KernelSVC(C=1e3),
        GRLVQ(prototypes_per_class=50, max_iter=10**6, tol=0),
        RegularizedGLM(alpha=1e-3, prior="edge_preserving"),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_an_interrupted_fit_leaves_no_model(estimator, expected, interrupt_after):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40_000, 70)), rng.integers(40, size=40_000)
    interrupt_after(0.05)
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(X, y)
    with pytest.raises(NotFittedError):
        estimator.predict(X[:1])
