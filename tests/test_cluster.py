"""Work that goes through joblib gives the serial result on a real Dask cluster."""

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_array_equal
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_nnss02 import GRLVQ, KernelSVC, MLPClassifier, RegularizedGLM, RegularizedGLMRegressor
from sklearn_nnss02.model_selection import (
    AlphaSearchCV,
    bias_variance_decomposition,
    compare_models,
)

X, y = load_iris(return_X_y=True)


def grid_search(n_jobs):
    models = [MLPClassifier(random_state=0), KernelSVC(), GRLVQ(random_state=0), RegularizedGLM()]
    pipeline = Pipeline([("scale", StandardScaler()), ("model", GRLVQ())])
    search = GridSearchCV(pipeline, {"model": models, "model__alpha": [0.1, 10]}, n_jobs=n_jobs)
    return search.fit(X, y).cv_results_["mean_test_score"]


def alpha_search(n_jobs):
    search = AlphaSearchCV(KernelSVC(), cv=3, n_jobs=n_jobs).fit(X, y)
    return search.cv_results_["mean_test_score"]


def comparison(n_jobs):
    return compare_models(X, y, cv=2, n_jobs=n_jobs).to_frame()[
        ["alpha", "accuracy", "roc_auc", "size"]
    ]


def decomposition(n_jobs):
    result = bias_variance_decomposition(
        KernelSVC(), X, y, n_repeats=8, random_state=0, n_jobs=n_jobs
    )
    return [result.bias, result.variance]


def permutation_test(n_jobs):
    rng = np.random.default_rng(0)
    design, series = rng.normal(size=(60, 1)), rng.normal(size=(60, 36))
    model = RegularizedGLMRegressor(mask=np.ones((6, 6), bool)).fit(design, series)
    result = model.permutation_test(
        design, series, [1], n_permutations=100, random_state=0, n_jobs=n_jobs
    )
    return result.null_maxima


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "work", [grid_search, alpha_search, comparison, decomposition, permutation_test]
)
def test_cluster_equals_serial(client, work):
    serial = work(1)
    with joblib.parallel_config(backend="dask"), get_task_stream(client) as tasks:
        assert_array_equal(work(-1), serial)
    assert tasks.data
