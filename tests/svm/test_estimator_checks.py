import pytest
from sklearn.utils import estimator_checks

from sklearn_nnss02 import KernelSVC, KernelSVR

ESTIMATORS = [
    KernelSVC(),
    KernelSVC(kernel="linear"),
    KernelSVC(kernel="precomputed"),
    KernelSVC(kernel="poly", coef0=1, fit_intercept=False),
    KernelSVC(solver="cvxopt"),
    KernelSVR(),
    KernelSVR(kernel="linear", solver="cvxopt"),
    KernelSVR(kernel="precomputed"),
]


@estimator_checks.parametrize_with_checks(ESTIMATORS)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [KernelSVC(), KernelSVR()], ids=repr)
def test_column_names(estimator):
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)
