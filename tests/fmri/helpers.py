"""Small simulated runs, and comparisons of images."""

from functools import cache

import numpy as np
import pandas as pd
from nibabel import Nifti1Image
from nilearn.glm.first_level import make_first_level_design_matrix
from numpy.testing import assert_allclose

from sklearn_nnss02.datasets import make_finger_movement
from sklearn_nnss02.fmri import FirstLevelGLM

N_SCANS, T_R = 60, 2.0
AFFINE = np.diag([3.0, 3.0, 4.0, 1.0])
SHAPE = (7, 6, 4)
PLAIN = {"alpha": 0, "noise_model": "ols"}


def values(img):
    return np.asarray(img.dataobj)


def assert_same(img, other, tolerance=1e-8):
    assert_allclose(img.affine, other.affine)
    assert_allclose(values(img), values(other), rtol=tolerance, atol=tolerance)


def make_events(names=("a", "b"), shift=0.0):
    onsets = np.arange(6, 110, 16) + shift
    return pd.DataFrame(
        {"onset": onsets, "duration": 8.0, "trial_type": np.resize(names, len(onsets))}
    )


def make_scans(seed=0, effects=None, events=None):
    """Return white noise round 100, plus the given uniform effect of each condition."""
    scans = 100 + np.random.default_rng(seed).standard_normal((*SHAPE, N_SCANS))
    if effects:
        design = make_first_level_design_matrix(np.arange(N_SCANS) * T_R, events)
        scans += design[list(effects)].to_numpy() @ list(effects.values())
    return scans


def make_img(seed=0, effects=None, events=None):
    return Nifti1Image(make_scans(seed, effects, events), AFFINE)


def full_mask():
    return Nifti1Image(np.ones(SHAPE, np.uint8), AFFINE)


def fit(imgs=None, events=None, confounds=None, sample_masks=None, **parameters):
    imgs = make_img() if imgs is None else imgs
    events = make_events() if events is None else events
    model = FirstLevelGLM(**{"t_r": T_R, "mask_img": False, "alpha": 1.0, **parameters})
    return model.fit(imgs, events, confounds, sample_masks)


@cache
def finger_data(seed=0):
    return make_finger_movement((32, 32, 10), random_state=seed)


def fit_fingers(seed=0, **parameters):
    data = finger_data(seed)
    model = FirstLevelGLM(**{"mask_img": data.mask_img, "random_state": 0, **parameters})
    return model.fit(data.img, data.events, sample_masks=np.arange(1, 100))
