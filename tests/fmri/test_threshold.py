import numpy as np
import pytest
from nibabel import Nifti1Image
from nilearn.glm import threshold_stats_img
from nilearn.reporting import get_clusters_table
from pandas.testing import assert_frame_equal
from scipy import stats

from tests.fmri.helpers import assert_same, finger_data, fit, fit_fingers, values


@pytest.fixture(scope="module")
def model():
    return fit_fingers()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("two_sided", [True, False])
@pytest.mark.parametrize(("control", "min_voxels"), [("fdr", 0), ("bonferroni", 0), ("fpr", 4)])
def test_map_cutoff_and_clusters_equal_nilearns(model, control, min_voxels, two_sided):
    options = {
        "alpha": 0.05,
        "height_control": control,
        "cluster_threshold": min_voxels,
        "two_sided": two_sided,
    }
    img, cutoff, clusters = model.threshold_contrast("movement", **options)
    z = model.compute_contrast("movement")
    expected_img, expected_cutoff = threshold_stats_img(z, model.mask_img_, **options)
    assert cutoff == pytest.approx(expected_cutoff)
    assert_same(img, expected_img)
    expected = get_clusters_table(z, cutoff, min_voxels, two_sided)
    # nilearn numbers the negative clusters on from the count of rows, not of clusters.
    assert_frame_equal(clusters.iloc[:, 1:], expected.iloc[:, 1:])


def test_negative_effects_are_found(model):
    positive, negative = (model.threshold_contrast(c) for c in ("movement", "-movement"))
    assert values(positive.img).max() > 5
    assert_same(negative.img, Nifti1Image(-values(positive.img), positive.img.affine))


def test_a_small_f_is_not_significant(model):
    result = model.threshold_contrast("movement", "F", height_control="fpr", alpha=0.01)
    assert result.threshold == pytest.approx(stats.norm.isf(0.01))
    assert values(result.img).min() == 0 < values(result.img).max()


def test_nothing_significant_gives_an_empty_map_and_table():
    img, cutoff, clusters = fit().threshold_contrast("a", alpha=1e-6)
    assert not values(img).any()
    assert cutoff == np.inf
    assert clusters.empty


def test_a_fixed_threshold(model):
    img, cutoff, _ = model.threshold_contrast("movement", threshold=4)
    z = values(model.compute_contrast("movement"))
    assert cutoff == 4
    assert np.array_equal(values(img) != 0, np.abs(z) > 4)
    with pytest.raises(ValueError, match="either a threshold or a height_control"):
        model.threshold_contrast("movement", threshold=4, height_control="fdr")


@pytest.mark.parametrize(
    ("prior", "control"), [("smooth", "permutation"), ("edge_preserving", "auto")]
)
def test_permutation_finds_the_active_region(prior, control):
    model = fit_fingers(prior=prior, alpha=1)
    first, again = (
        model.threshold_contrast("movement", height_control=control, n_permutations=39)
        for _ in range(2)
    )
    found, truth = values(first.img) != 0, values(finger_data().effects["movement"])
    assert found[truth == 3].mean() > 0.8
    assert found[truth == 0].mean() < 0.02
    assert first.threshold == again.threshold


def test_fdr_under_a_nonlinear_prior_points_to_permutation():
    with pytest.raises(ValueError, match="permutation"):
        fit(prior="huber").threshold_contrast("a", height_control="fdr")


def test_too_few_permutations_to_reach_the_level_are_refused():
    with pytest.raises(ValueError, match="n_permutations of at least 99"):
        fit().threshold_contrast("a", height_control="permutation", alpha=0.01, n_permutations=50)
