"""A simulated block-design fMRI experiment."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import numpy as np
from scipy.ndimage import gaussian_filter
from sklearn.utils import Bunch, check_random_state

from sklearn_nnss02._core.extras import require_extra
from sklearn_nnss02._core.memory import require_memory
from sklearn_nnss02._core.params import (
    Finite,
    Fraction,
    NonNegative,
    Positive,
    PositiveCount,
    Range,
    Seed,
    check_arguments,
)

_FIELD_OF_VIEW = np.array([224.0, 224.0, 80.0])  # mm, whatever the number of voxels
_BASELINE = 650.0  # scanner units, about those of the lecture's series
_BLOCK_SCANS = 10
_FIRST_SCAN_GAIN = 1.15  # the magnetisation has not yet settled


def make_finger_movement(
    shape: Sequence[PositiveCount] = (128, 128, 16),
    n_scans: PositiveCount = 100,
    *,
    t_r: Positive = 3.0,
    n_conditions: PositiveCount = 1,
    amplitude: Finite = 3.0,
    noise: Annotated[float, Range(0, 100)] = 2.0,
    autocorrelation: Fraction = 0.3,
    noise_fwhm: NonNegative = 0.0,
    drift: Finite = 3.0,
    random_state: Seed = None,
) -> Bunch:
    """Simulate one run of a finger-movement experiment whose true effects are known.

    Blocks of rest and movement alternate. Each voxel's series is its baseline times
    ``1 + (effect · response + drift + noise) / 100``, where the response is the block function
    convolved with Glover's haemodynamic response. Two regions with sharp borders respond: one in
    the left motor cortex, and one on the midline with 60% of its amplitude. The first scan is 15%
    brighter than the others and should be left out of an analysis. Needs the ``fmri`` extra.

    Parameters
    ----------
    shape : sequence of three int, default=(128, 128, 16)
        Voxels along each axis. The field of view is always 224 × 224 × 80 mm.
    n_scans : int, default=100
        Number of scans.
    t_r : float, default=3.0
        Seconds from one scan to the next.
    n_conditions : int, default=1
        One condition is named ``"movement"``. Several are named ``"finger_1"``, ``"finger_2"``
        and so on; they take turns, and their motor regions lie side by side and overlap.
    amplitude : float, default=3.0
        Effect in the motor cortex, in percent of the baseline. 0 gives null data.
    noise : float, default=2.0
        Standard deviation of the noise, in percent of the brain's typical baseline.
    autocorrelation : float, default=0.3
        The noise's AR(1) coefficient.
    noise_fwhm : float, default=0.0
        Width in mm of the Gaussian filter that correlates the noise in space.
    drift : float, default=3.0
        Linear change over the run, in percent. It is three times as large at the front rim of
        the brain and reversed at the back, as when the head slowly sinks.
    random_state : int, RandomState or None, default=None
        Seed of the noise. The truth does not depend on it, so other seeds give further runs.

    Returns
    -------
    data : :class:`~sklearn.utils.Bunch`
        img : Nifti1Image
            The scans, as 16-bit integers, with `t_r` in the header.
        events : DataFrame
            ``onset``, ``duration`` and ``trial_type`` of each block.
        mask_img : Nifti1Image
            The brain.
        effects : dict of Nifti1Image
            Each condition's true effect, in percent of the baseline.
        t_r : float
            As given.

    Examples
    --------
    >>> from sklearn_nnss02.datasets import make_finger_movement
    >>> data = make_finger_movement((32, 32, 8), random_state=0)
    >>> data.img.shape
    (32, 32, 8, 100)
    >>> float(data.effects["movement"].get_fdata().max())
    3.0
    """
    check_arguments(make_finger_movement, **locals())
    require_extra("fmri", "nilearn")
    from nibabel import Nifti1Image

    if len(shape) != 3:
        raise ValueError(f"shape must have three entries. Got {shape!r}.")
    # Two bytes a value, and some twenty float64 volumes to work in.
    n_bytes = np.prod(shape, dtype=float) * (2 * n_scans + 8 * (20 + n_conditions))
    require_memory(n_bytes, "The simulated run", "Choose a smaller shape or fewer scans.")
    voxel_size = _FIELD_OF_VIEW / shape
    affine = np.diag([*voxel_size, 1.0])
    affine[:3, 3] = (voxel_size - _FIELD_OF_VIEW) / 2
    position = np.moveaxis(np.indices(shape), 0, -1) * voxel_size + affine[:3, 3]

    events = _blocks(n_scans, t_r, n_conditions)
    responses = _responses(events, np.arange(n_scans) * t_r)
    brain, baseline, drift_profile = _anatomy(position)
    effects = amplitude * brain * _active_regions(position, n_conditions)
    sigma = noise_fwhm / np.sqrt(8 * np.log(2)) / voxel_size
    noises = _noise(shape, sigma, autocorrelation, check_random_state(random_state))

    scans = np.empty((*shape, n_scans), dtype=np.int16, order="F")
    for scan, elapsed in enumerate(np.linspace(-0.5, 0.5, n_scans)):
        change = np.tensordot(responses.iloc[scan], effects, 1) + drift * elapsed * drift_profile
        signal = baseline * (1 + change / 100) * (_FIRST_SCAN_GAIN if scan == 0 else 1)
        magnitude = np.abs(signal + _BASELINE * noise / 100 * next(noises))
        scans[..., scan] = np.rint(magnitude).clip(max=np.iinfo(np.int16).max)

    img = Nifti1Image(scans, affine)
    img.header.set_zooms((*voxel_size, t_r))
    img.header.set_xyzt_units("mm", "sec")
    return Bunch(
        img=img,
        events=events,
        mask_img=Nifti1Image(brain.astype(np.uint8), affine),
        effects={name: Nifti1Image(effects[k], affine) for k, name in enumerate(responses)},
        t_r=t_r,
    )


def _blocks(n_scans: int, t_r: float, n_conditions: int) -> Any:
    import pandas as pd

    length = min(_BLOCK_SCANS, n_scans // (2 * n_conditions))
    if length < 2:
        raise ValueError(f"{n_conditions} condition(s) need at least {4 * n_conditions} scans.")
    starts = np.arange(length, n_scans - length + 1, 2 * length)
    names = [f"finger_{k + 1}" for k in range(n_conditions)] if n_conditions > 1 else ["movement"]
    return pd.DataFrame(
        {
            "onset": starts * float(t_r),
            "duration": length * float(t_r),
            "trial_type": np.resize(names, len(starts)),
        }
    )


def _responses(events: Any, frame_times: np.ndarray) -> Any:
    from nilearn.glm.first_level import make_first_level_design_matrix

    design = make_first_level_design_matrix(frame_times, events, "glover", drift_model=None)
    return design[events["trial_type"].unique()]


def _radius(position: np.ndarray, centre: Sequence[float], semi_axes: Sequence[float]) -> Any:
    """Return the distance from an ellipsoid's centre, 1 on its surface."""
    return np.linalg.norm((position - centre) / semi_axes, axis=-1)


def _anatomy(position: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the brain's mask, its baseline intensity and each voxel's share of the drift."""
    x, y, _ = np.moveaxis(position, -1, 0)
    radius = _radius(position, (0, 0, -10), (72, 90, 62))
    brain = radius < 1
    folds = 0.08 * np.cos(x / 5 + 2 * np.sin(y / 9)) * radius
    ventricles = 0.3 * (_radius(position, (0, 0, -15), (10, 28, 12)) < 1)
    baseline = _BASELINE * brain * (1 + folds + ventricles)
    rim = radius > 0.9
    return brain, baseline, np.where(rim, 3 * y / 90, 1.0)


def _active_regions(position: np.ndarray, n_conditions: int) -> np.ndarray:
    """Return one map per condition, 1 in its motor region."""
    midline = _radius(position, (0, 18, 12), (9, 14, 13)) < 1
    # Neighbouring fingers lie 4 mm apart along the motor strip.
    shifts = 4.0 * (np.arange(n_conditions) - (n_conditions - 1) / 2)
    motor = [_radius(position, (-36, -14 + shift, 12), (15, 12, 15)) < 1 for shift in shifts]
    return np.array(motor) + 0.6 * midline


def _noise(
    shape: Sequence[int], sigma: np.ndarray, autocorrelation: float, rng: np.random.RandomState
) -> Iterator[np.ndarray]:
    """Yield volumes of stationary AR(1) noise with unit variance."""
    impulse = np.zeros(shape)
    impulse.flat[0] = 1
    # Wrapping round gives every voxel the same variance, which the impulse response measures.
    gain = np.linalg.norm(gaussian_filter(impulse, sigma, mode="wrap"))

    def draw() -> np.ndarray:
        return gaussian_filter(rng.standard_normal(shape), sigma, mode="wrap") / gain

    volume = draw()
    while True:
        yield volume
        volume = autocorrelation * volume + np.sqrt(1 - autocorrelation**2) * draw()
