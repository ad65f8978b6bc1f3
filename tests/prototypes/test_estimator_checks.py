import pytest
from sklearn.utils import estimator_checks

from sklearn_nnss02 import (
    GLVQ,
    GMLVQ,
    GRLVQ,
    LGMLVQ,
    LVQ,
    RLVQ,
    DynamicLVQ,
    PrototypeTreeClassifier,
    SelfOrganizingMap,
)

ESTIMATORS = [
    LVQ(),
    RLVQ(),
    DynamicLVQ(),
    GLVQ(),
    GRLVQ(),
    GRLVQ(solver="adam", alpha=0.1, max_iter=10),
    GRLVQ(solver="sgd", standardize=False),
    GMLVQ(),
    GMLVQ(n_components=2),
    LGMLVQ(),
    PrototypeTreeClassifier(),
    SelfOrganizingMap((3, 4), topology="hexagonal"),
]


def expected_failures(estimator):
    if (
        not isinstance(estimator, LVQ | SelfOrganizingMap)
        and getattr(estimator, "solver", "auto") == "auto"
    ):
        return {}
    reason = "a weighted row and its repeats are shuffled into different places"
    kinds = ("dense", "sparse")
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in kinds}


@estimator_checks.parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
    ],
)
def test_names_and_output_containers(estimator, check):
    if hasattr(estimator, "transform") or "column_names" in check.__name__:
        check(type(estimator).__name__, estimator)
