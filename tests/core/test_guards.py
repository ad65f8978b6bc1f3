import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.utils.class_weight import compute_class_weight

from sklearn_nnss02._core.extras import require_extra
from sklearn_nnss02._core.memory import require_memory
from sklearn_nnss02._core.validation import check_sample_weight, weights_of_classes


def test_an_impossible_job_is_refused_with_its_size_and_an_alternative():
    require_memory(1e8, "A small job", "")
    with pytest.raises(MemoryError, match=r"The job needs 1,000,000.0 GB.* Try less\."):
        require_memory(1e15, "The job", "Try less.")


def test_a_missing_extra_is_named():
    with pytest.raises(ImportError, match=r"needs no_such_module\. .*\.\[plot\]"):
        require_extra("plot", "numpy", "no_such_module")


@pytest.mark.parametrize(
    ("weight", "message"),
    [([1, np.nan], "NaN"), ([1, -1], "Negative"), ([0, 0], "non-zero"), ([1], "shape")],
)
def test_bad_sample_weights(weight, message):
    with pytest.raises(ValueError, match=message):
        check_sample_weight(weight, 2)


def test_balanced_class_weights_agree_with_scikit_learn():
    labels, weight, classes = np.array([0, 0, 1, 2, 2]), np.arange(1.0, 6), np.arange(3)
    assert_allclose(
        weights_of_classes("balanced", classes, labels, weight),
        compute_class_weight("balanced", classes=classes, y=labels, sample_weight=weight),
    )
