import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import skops.io
from nibabel import Nifti1Image
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from sklearn_nnss02.datasets import make_finger_movement
from sklearn_nnss02.fmri import FirstLevelGLM
from tests.fmri.helpers import (
    assert_same,
    finger_data,
    fit,
    fit_fingers,
    full_mask,
    make_events,
    make_img,
    values,
)


def test_priors_bring_the_map_closer_to_the_truth():
    truth = values(finger_data().effects["movement"])

    def error(**parameters):
        effect = fit_fingers(**parameters).compute_contrast("movement", output_type="effect_size")
        return np.linalg.norm(values(effect) - truth)

    smooth = error()
    assert smooth < 0.7 * error(alpha=0)
    assert error(prior="edge_preserving") < 0.7 * smooth


def test_false_positives_are_nominal_under_the_defaults():
    rates = []
    for seed in range(40):
        data = make_finger_movement((14, 14, 6), amplitude=0, noise_fwhm=20, random_state=seed)
        model = FirstLevelGLM(mask_img=data.mask_img)
        z = model.fit(data.img, data.events, sample_masks=range(1, 100)).compute_contrast(
            "movement"
        )
        rates.append(np.mean(np.abs(values(z)[values(data.mask_img) > 0]) > 1.96))
    assert 0.025 < np.mean(rates) < 0.08


@pytest.mark.parametrize(
    "parameters", [{"prior": "huber"}, {"prior": "edge_preserving"}, {"sign_scale": 1}]
)
def test_nonlinear_priors_have_effects_but_no_z(parameters):
    model = fit(**parameters)
    assert values(model.compute_contrast("a", output_type="effect_size")).any()
    with pytest.raises(ValueError, match="permutation"):
        model.compute_contrast("a")


def test_a_noisy_run_does_not_inflate_the_statistics_of_its_conditions():
    rng, events = np.random.default_rng(0), [make_events(["a"]), make_events(["b"])]
    scans = [100 + noise * rng.standard_normal((12, 12, 12, 60)) for noise in (1, 3)]
    model = fit([Nifti1Image(run, np.eye(4)) for run in scans], events)
    for name in "ab":
        assert values(model.compute_contrast(name)).std() == pytest.approx(1, abs=0.15)
    restored = values(model.predicted_[1]) + values(model.residuals_[1])
    assert_allclose(
        restored, 100 * (scans[1] / scans[1].mean(axis=3, keepdims=True) - 1), atol=1e-9
    )
    assert values(model.residuals_[1]).std() == pytest.approx(3, rel=0.1)


def test_nuisance_columns_are_left_out_of_the_prior():
    assert fit(nuisance=["b"]).conditions_ == ["a"]
    with pytest.raises(ValueError, match=r"no design has: \['c'\]"):
        fit(nuisance=["c"])
    with pytest.warns(UserWarning, match="only nuisance columns"):
        model = fit(nuisance=["a", "b"], alpha="cv")
    assert_same(model.compute_contrast("a"), fit(alpha=0).compute_contrast("a"))


@pytest.mark.parametrize(
    "parameters",
    [
        {"t_r": 0},
        {"t_r": np.nan},
        {"t_r": 1e-4},
        {"min_onset": -1e9},
        {"fir_delays": [1, 100], "hrf_model": "fir"},
        {"smoothing_fwhm": 1e7},
        {"slice_time_ref": 2},
        {"hrf_model": "boxcar"},
        {"drift_model": "spline"},
        {"high_pass": 128},
        {"noise_model": "ar2"},
        {"signal_scaling": True},
        {"signal_scaling": (0, 0)},
        {"smoothing_fwhm": -1},
        {"smoothing_fwhm": (1, 2)},
        {"target_affine": np.eye(2)},
        {"target_affine": np.zeros((3, 3))},
        {"target_shape": (4, 4, 4)},
        {"alpha": -1},
        {"prior": "flat"},
        {"n_jobs": 0},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:High-pass filter")
def test_invalid_parameters_are_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters)).replace("_", "[_ ]")):
        fit(**parameters)


def test_events_or_designs_are_needed():
    with pytest.raises(ValueError, match="events or design_matrices"):
        FirstLevelGLM(2).fit(make_img())


def test_an_unfitted_model_says_so():
    model = clone(fit())
    for method in (model.compute_contrast, model.threshold_contrast, model.generate_report):
        with pytest.raises(NotFittedError):
            method("a")
    assert not hasattr(model, "masker_")


def test_a_failed_fit_keeps_the_previous_model():
    model = fit()
    with pytest.raises(ValueError, match="milliseconds"):
        model.set_params(t_r=2000).fit(make_img(1), make_events())
    assert_same(model.compute_contrast("a"), fit().compute_contrast("a"))


def test_inputs_and_parameters_are_not_modified():
    img, events, contrasts = make_img(), make_events(), ["a"]
    model = fit(img, events)
    model.compute_contrast(contrasts)
    assert_same(img, make_img(), 0)
    assert_frame_equal(events, make_events())
    assert contrasts == ["a"]
    assert model.mask_img is False


def test_threads_do_not_change_the_result():
    runs = [finger_data(seed) for seed in range(2)]

    def z_map(n_jobs):
        model = FirstLevelGLM(n_jobs=n_jobs).fit([r.img for r in runs], [r.events for r in runs])
        return values(model.compute_contrast("movement"))

    with ThreadPoolExecutor(2) as pool:
        assert_array_equal(*pool.map(z_map, [1, 3]))


def through_joblib(model, path):
    joblib.dump(model, path)
    return joblib.load(path, mmap_mode="r")


def through_skops(model, path):
    skops.io.dump(model, path)
    return skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))


@pytest.mark.parametrize("alpha", [0, "cv"])
@pytest.mark.parametrize(
    "restore",
    [
        lambda m, _: pickle.loads(pickle.dumps(m)),
        lambda m, _: copy.deepcopy(m),
        through_joblib,
        through_skops,
    ],
    ids=["pickle", "deepcopy", "joblib", "skops"],
)
def test_a_saved_model_gives_the_same_maps(tmp_path, restore, alpha):
    model = fit([make_img(0), make_img(1)], [make_events()] * 2, alpha=alpha, mask_img=full_mask())
    restored = restore(model, tmp_path / "model")
    assert_same(restored.compute_contrast("a - b"), model.compute_contrast("a - b"), 0)
    assert_same(restored.residuals_[1], model.residuals_[1], 0)
    assert_frame_equal(restored.design_matrices_[1], model.design_matrices_[1])


def test_minimize_memory_reads_the_files_again_and_notices_changes(tmp_path):
    path = tmp_path / "bold.nii.gz"
    make_img().to_filename(path)
    make_img(2).to_filename(tmp_path / "other.nii")
    runs = [path, tmp_path / "other.nii"], [make_events()] * 2
    lean, full = fit(*runs), fit(*runs, minimize_memory=False)
    assert len(pickle.dumps(full)) - len(pickle.dumps(lean)) > 0.9 * values(make_img()).nbytes
    assert_same(lean.residuals_[0], full.residuals_[0], 0)
    make_img(1).to_filename(path)
    with pytest.raises(ValueError, match="changed since the fit"):
        _ = lean.residuals_
    path.unlink()
    assert_same(lean.compute_contrast("a"), full.compute_contrast("a"), 0)
    assert values(full.r_square_[0]).any()


def test_verbose_prints_the_chosen_alpha(capsys):
    fit(verbose=1, alpha=2)
    assert "alpha = 2" in capsys.readouterr().out
