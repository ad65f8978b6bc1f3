import numpy as np
import pytest
from nilearn.glm.first_level import FirstLevelModel
from nilearn.image import get_data
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_nnss02.datasets import make_finger_movement

SHAPE = (24, 24, 8)


def brain_series(data):
    return get_data(data.img)[get_data(data.mask_img) > 0].astype(float)


def test_defaults_are_the_lectures():
    data = make_finger_movement(random_state=0)
    assert data.img.shape == (128, 128, 16, 100)
    assert data.img.header.get_zooms()[3] == data.t_r == 3
    assert data.img.header.get_xyzt_units() == ("mm", "sec")
    assert set(np.round(np.unique(get_data(data.effects["movement"])), 6)) == {0, 1.8, 3}


@pytest.mark.filterwarnings("ignore:.*mask was given")
@pytest.mark.parametrize("n_conditions", [1, 3])
def test_nilearn_recovers_the_truth_without_noise(n_conditions):
    data = make_finger_movement(SHAPE, n_conditions=n_conditions, noise=0.05, random_state=0)
    model = FirstLevelModel(3, drift_model="polynomial", mask_img=data.mask_img, noise_model="ols")
    model.fit(data.img, data.events, sample_masks=np.arange(1, 100))
    assert len(data.effects) == n_conditions
    for name, truth in data.effects.items():
        estimate = model.compute_contrast(name, output_type="effect_size")
        assert get_data(truth).max() == 3
        assert_allclose(get_data(estimate), get_data(truth), atol=0.15)


def test_first_scan_is_bright_and_the_signal_drifts():
    mean = brain_series(make_finger_movement(SHAPE, amplitude=0, random_state=0)).mean(axis=0)
    assert mean[0] / mean[1] == pytest.approx(1.15, abs=0.005)
    assert 1.015 < mean[-1] / mean[1] < 1.03


def test_noise_has_the_stated_size_and_correlations():
    data = make_finger_movement(
        SHAPE, 400, amplitude=0, drift=0, autocorrelation=0.5, noise_fwhm=25, random_state=0
    )
    centre = get_data(data.img)[8:16, 8:16, 2:5, 1:].astype(float)
    centre -= centre.mean(axis=-1, keepdims=True)
    variance = centre.var()
    assert np.sqrt(variance) == pytest.approx(0.02 * 650, rel=0.05)
    assert (centre[..., 1:] * centre[..., :-1]).mean() / variance == pytest.approx(0.5, abs=0.04)
    neighbours = 2 ** (-2 * (224 / 24 / 25) ** 2)  # of Gaussian-filtered white noise
    assert (centre[1:] * centre[:-1]).mean() / variance == pytest.approx(neighbours, abs=0.04)


def test_the_seed_sets_the_noise_only():
    first, again, other = (make_finger_movement(SHAPE, 20, random_state=s) for s in (0, 0, 1))
    assert_array_equal(brain_series(first), brain_series(again))
    assert not np.array_equal(brain_series(first), brain_series(other))
    assert_array_equal(get_data(first.effects["movement"]), get_data(other.effects["movement"]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shape": (8, 8)}, "three entries"),
        ({"t_r": 0}, "'t_r'"),
        ({"autocorrelation": 1}, "'autocorrelation'"),
        ({"n_scans": 20, "n_conditions": 8}, "at least 32 scans"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        make_finger_movement(**{"shape": SHAPE, **arguments})


def test_a_huge_volume_is_refused():
    with pytest.raises(MemoryError, match="GB"):
        make_finger_movement((10_000, 10_000, 1_000))
