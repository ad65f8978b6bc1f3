import inspect

import numpy as np
import pandas as pd
import pytest
from nibabel import Nifti1Image
from nilearn.glm.first_level import FirstLevelModel, glover_hrf
from nilearn.glm.second_level import SecondLevelModel
from nilearn.maskers import NiftiMasker
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import stats

from sklearn_nnss02.fmri import FirstLevelGLM
from tests.fmri.helpers import (
    AFFINE,
    N_SCANS,
    PLAIN,
    T_R,
    assert_same,
    finger_data,
    fit,
    full_mask,
    make_events,
    make_img,
    make_scans,
    values,
)

pytestmark = pytest.mark.filterwarnings("ignore")
CONFOUNDS = np.random.default_rng(1).normal(size=(N_SCANS, 2))


def both(imgs, *arguments, design_matrices=None, **parameters):
    parameters = {"t_r": T_R, "mask_img": full_mask(), "noise_model": "ols", **parameters}
    models = (
        FirstLevelGLM(alpha=0, **parameters),
        FirstLevelModel(**parameters, minimize_memory=False),
    )
    return [model.fit(imgs, *arguments, design_matrices=design_matrices) for model in models]


def assert_same_maps(ours, theirs, contrast, tolerance=1e-8):
    expected = theirs.compute_contrast(contrast, output_type="all")
    maps = ours.compute_contrast(contrast, output_type="all")
    assert list(maps) == list(expected)
    for name in ["stat", "p_value", "z_score"] if np.ndim(contrast) == 2 else maps:
        assert_same(maps[name], expected[name], tolerance)


@pytest.mark.parametrize("method", ["__init__", "fit", "compute_contrast"])
def test_signatures_begin_with_nilearns(method):
    ours, theirs = (
        list(inspect.signature(getattr(model, method)).parameters)
        for model in (FirstLevelGLM, FirstLevelModel)
    )
    assert ours[: len(theirs)] == theirs


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"slice_time_ref": 0.5, "hrf_model": "SPM + derivative", "high_pass": 0.02},
        {"hrf_model": "fir", "fir_delays": [0, 2], "drift_model": None},
        {"hrf_model": glover_hrf, "drift_model": "polynomial", "drift_order": 3},
        {"hrf_model": None, "signal_scaling": False},
        {"signal_scaling": (0, 1)},
        {"smoothing_fwhm": 5},
        {"target_affine": np.diag([4.0, 4, 4]), "mask_img": full_mask()},
        {"mask_img": NiftiMasker(full_mask(), smoothing_fwhm=5).fit()},
    ],
    ids=lambda parameters: "-".join(parameters),
)
def test_ols_equals_nilearn(parameters):
    events = make_events().assign(modulation=np.arange(1, 8))
    ours, theirs = both(make_img(), events, CONFOUNDS, np.arange(2, 57), **parameters)
    assert_frame_equal(ours.design_matrices_[0], theirs.design_matrices_[0], atol=1e-12)
    assert_same_maps(ours, theirs, np.array([1, -1]))
    assert_same_maps(ours, theirs, np.eye(3))


@pytest.mark.parametrize("dtype", [np.int16, np.uint8, np.float32, np.float64])
def test_files_of_every_type_equal_nilearn(tmp_path, dtype):
    Nifti1Image(make_scans().astype(dtype), AFFINE).to_filename(tmp_path / "bold.nii.gz")
    assert_same_maps(*both(tmp_path / "bold.nii.gz", make_events()), "a - b")


@pytest.mark.parametrize("contrast", ["a - b", "drift_1", np.eye(2)], ids=["t", "nuisance", "F"])
def test_several_runs_equal_nilearns_fixed_effects(contrast):
    imgs = [make_img(0), make_img(1).slicer[..., :55], make_img(2)]
    assert_same_maps(*both(imgs, [make_events(shift=s) for s in (0, 3, 5)]), contrast)


@pytest.mark.parametrize("n_runs", [1, 2])
def test_residuals_predictions_and_r_square_equal_nilearn(n_runs):
    ours, theirs = both([make_img(k) for k in range(n_runs)], [make_events()] * n_runs)
    for name in ("residuals_", "predicted_", "r_square_"):
        for img, expected in zip(getattr(ours, name), getattr(theirs, name), strict=True):
            assert_same(img, expected)
    assert_array_equal(ours.masker_.transform(make_img()), theirs.masker_.transform(make_img()))


def test_design_matrices_from_frames_and_files(tmp_path):
    design = fit(confounds=CONFOUNDS).design_matrices_[0]
    assert_same_maps(*both(make_img(), design_matrices=design), "a - b")
    design.to_csv(tmp_path / "design.csv")
    for source in (design, tmp_path / "design.csv", design[design.columns[::-1]]):
        model = FirstLevelGLM(alpha=1, mask_img=False).fit(make_img(), design_matrices=source)
        assert sorted(model.conditions_) == ["a", "b"]
        assert_same(
            model.compute_contrast("a"), fit(confounds=CONFOUNDS).compute_contrast("a"), 1e-5
        )


def test_the_automatic_mask_is_nilearns():
    runs = [finger_data(seed) for seed in range(2)]
    imgs, events = [run.img for run in runs], [run.events for run in runs]
    ours, theirs = both(imgs, events, mask_img=None, t_r=3)
    assert ours.n_elements_ == theirs.n_elements_ > 1000
    assert_same(ours.mask_img_, theirs.mask_img_)
    assert_same_maps(ours, theirs, "movement")


def test_unregularised_maps_come_from_the_same_fit():
    maps = fit(prior="edge_preserving", noise_model="ols").compute_contrast(
        "a", output_type="all", regularized=False
    )
    for name, expected in fit(**PLAIN).compute_contrast("a", output_type="all").items():
        assert_same(maps[name], expected)


def test_hand_off_to_the_second_level():
    events = make_events()
    subjects = [fit(make_img(k, {"a": 1.0}, events), alpha="cv") for k in range(6)]
    maps = [s.compute_contrast("a", output_type="effect_size", regularized=False) for s in subjects]
    group = SecondLevelModel(mask_img=subjects[0].mask_img_)
    group.fit(maps, design_matrix=pd.DataFrame({"intercept": np.ones(6)}))
    expected = stats.ttest_1samp([values(img) for img in maps], 0).statistic
    assert_allclose(values(group.compute_contrast(output_type="stat")), expected, rtol=1e-5)
    assert values(group.compute_contrast(output_type="effect_size")).mean() == pytest.approx(
        1, abs=0.05
    )
