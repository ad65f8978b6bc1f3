import pytest
from sklearn.utils import estimator_checks

from sklearn_nnss02 import (
    MagnitudePruner,
    MLPClassifier,
    MLPRegressor,
    OBDPruner,
    OBSPruner,
    SkeletonizationPruner,
)
from tests.neural_network.helpers import ignore_convergence

pytestmark = ignore_convergence

QUICK = {"hidden_layer_sizes": 12, "learning_rate_init": 0.02, "max_iter": 60}
ROUNDS = {"step": 0.5, "retrain_iter": 10}
ESTIMATORS = [
    MLPClassifier(),
    MLPRegressor(),
    MLPClassifier((), solver="lbfgs", alpha=1.0, dtype="float64", tol=1e-10),
    MLPClassifier(solver="sgd", dropout=0.1, early_stopping=True, **QUICK),
    MLPClassifier(alpha="evidence", **QUICK),
    MLPClassifier(pruner=OBDPruner(**ROUNDS), **QUICK),
    MLPClassifier(pruner=SkeletonizationPruner(**ROUNDS), **QUICK),
    MLPRegressor("huber", (), solver="lbfgs", alpha=1.0, dtype="float64", tol=1e-10),
    MLPRegressor(alpha="evidence", curvature=0.01, **QUICK),
    MLPRegressor(pruner=MagnitudePruner(sparsity=0.5, **ROUNDS), **QUICK),
    MLPRegressor(pruner=OBSPruner(**ROUNDS), **QUICK),
]


def expected_failures(estimator):
    if estimator.early_stopping or estimator.pruner is not None:
        reason = "a row's repeats fall on both sides of the validation split"
    elif estimator.dropout or estimator.curvature:
        reason = "each repeat of a row draws its own noise"
    elif estimator.solver != "lbfgs":
        reason = "float32 sums round differently for a weighted row and for its repeats"
    else:
        return {}
    kinds = ("dense", "sparse")
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in kinds}


@estimator_checks.parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names(estimator):
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)
