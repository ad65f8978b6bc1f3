"""From 4D images to one array of masked, scaled voxel series."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from nibabel import Nifti1Image
from nibabel.spatialimages import SpatialImage
from nilearn.image import get_data, resample_img, resample_to_img, smooth_img
from nilearn.maskers import NiftiMasker
from nilearn.masking import compute_epi_mask, intersect_masks
from nilearn.signal import clean
from scipy.ndimage import binary_dilation

from sklearn_nnss02._core.memory import require_memory
from sklearn_nnss02._core.threads import raise_if_cancelled, thread_count, thread_map
from sklearn_nnss02.fmri.images import on_same_grid, open_image, read_scans, value_dtype

_MASK_MARGIN = 3  # voxels by which aligned runs' automatic masks rarely differ
_CHUNK_SCANS = 8  # resampled or smoothed at a time, so that Ctrl-C is heard
_AXES = ([0], [1], [0, 1])
_SMALLER = "Use a smaller mask, coarser voxels (target_affine), fewer runs, or n_jobs=1."


class Series(NamedTuple):
    values: np.ndarray  # (all runs' kept scans, fitted voxels in C order)
    mask: np.ndarray  # the mask that was given or computed
    fitted: np.ndarray  # its voxels that are finite and vary in every run
    affine: np.ndarray
    mean: np.ndarray  # the first run's mean image


class _Extract(NamedTuple):
    values: np.ndarray  # (kept scans, voxels of `region`), in the file's type
    region: np.ndarray
    usable: np.ndarray
    mean: np.ndarray
    own_mask: Nifti1Image | None


class SeriesReader(NamedTuple):
    """Resamples, smooths, masks and scales runs, with nilearn's meaning of each parameter."""

    target_affine: Any
    target_shape: Any
    smoothing_fwhm: Any
    signal_scaling: Any
    standardize: Any
    n_jobs: int | None

    def prepare(self, imgs: list[SpatialImage], mask_img: Any) -> tuple[SpatialImage, Any]:
        """Return the maps' grid and the mask on it, if one is given. Refuse what cannot be read."""
        self._check_settings()
        grid = self._grid(imgs)
        given = None if mask_img is None else _mask_on_grid(mask_img, grid)
        self._check_memory(imgs, grid, given)
        return grid, given

    def read(
        self, imgs: list[SpatialImage], scans: list[np.ndarray], grid: SpatialImage, given: Any
    ) -> Series:
        """Return the series of these `scans`, in the `given` mask or else an automatic one."""
        runs = range(len(imgs))
        extracts = thread_map(lambda k: self._extract(imgs[k], scans[k], given), runs, self.n_jobs)
        mask = _common_mask(extracts) if given is None else given
        fitted = _usable_voxels(mask, extracts)
        mean = extracts[0].mean.astype(np.float32)
        dtype = np.result_type(*map(_float_type, extracts))
        ends = np.cumsum([len(kept) for kept in scans])
        values = np.empty((ends[-1], np.count_nonzero(fitted)), dtype)

        def fill(k: int) -> None:
            extract, extracts[k] = extracts[k], None  # type: ignore[call-overload]
            if (fitted & ~extract.region).any():
                extract = self._extract(imgs[k], scans[k], fitted)
            rows, wanted = values[ends[k] - len(scans[k]) : ends[k]], fitted[extract.region]
            rows[:] = extract.values if wanted.all() else extract.values.compress(wanted, axis=1)
            self._scale(rows)

        thread_map(fill, runs, self.n_jobs)
        return Series(values, mask, fitted, grid.affine, mean)

    def _check_settings(self) -> None:
        if self.signal_scaling is True or np.ravel(self.signal_scaling).tolist() not in _AXES:
            raise ValueError("signal_scaling must be False, 0, 1 or (0, 1).")
        if np.size(self.smoothing_fwhm) not in (1, 3):
            raise ValueError("smoothing_fwhm must be one width, or one for each of three axes.")
        affine = np.eye(4) if self.target_affine is None else np.asarray(self.target_affine)
        if affine.shape not in ((3, 3), (4, 4)) or not 0 < abs(np.linalg.det(affine)) < np.inf:
            raise ValueError("target_affine must be an invertible 3 × 3 or 4 × 4 matrix.")

    def _grid(self, imgs: list[SpatialImage]) -> SpatialImage:
        """Return an empty volume on the grid of the maps."""
        self._check_memory(imgs[:1], imgs[0], None)
        volume = Nifti1Image(np.zeros(imgs[0].shape[:3], np.float32), imgs[0].affine)
        if self.target_affine is not None:
            finer = abs(np.linalg.det(volume.affine) / np.linalg.det(self.target_affine))
            shape = volume.shape if self.target_shape is None else self.target_shape
            n_voxels = np.prod(shape, dtype=float) * (finer if self.target_shape is None else 1)
            require_memory(4 * n_voxels * imgs[0].shape[3], "A resampled run", _SMALLER)
        return self._resampled(volume)

    def _check_memory(self, imgs: list[SpatialImage], grid: SpatialImage, mask: Any) -> None:
        n_voxels = np.prod(grid.shape[:3], dtype=float)
        n_masked = n_voxels / 4 if mask is None else mask.sum()  # a brain's share of its box
        itemsize = max(value_dtype(img).itemsize for img in imgs)
        lengths = [img.shape[3] for img in imgs]
        in_flight = min(len(imgs), thread_count(self.n_jobs)) * max(lengths) * n_voxels * itemsize
        # The series as they are read, and again once scaled.
        kept = 2 * sum(lengths) * n_masked * max(4, itemsize)
        require_memory(in_flight + kept, f"Fitting {len(imgs)} run(s) of {imgs[0].shape}", _SMALLER)

    def _resampled(self, img: SpatialImage) -> SpatialImage:
        if self.target_affine is None and self.target_shape is None:
            return img
        affine = None if self.target_affine is None else np.asarray(self.target_affine, float)
        shape = None if self.target_shape is None else tuple(self.target_shape)
        return resample_img(img, affine, shape)

    def _extract(self, img: SpatialImage, scans: np.ndarray, region: Any) -> _Extract:
        data, affine = read_scans(img, scans), img.affine
        if self.target_affine is not None or self.target_shape is not None:
            data, affine = self._by_chunks(self._resampled, data, affine)
        with np.errstate(invalid="ignore"):
            mean = data.mean(axis=3, dtype=float)
        is_finite = np.isfinite(mean)
        mean[~is_finite] = 0
        usable = is_finite & (data.max(axis=3) > data.min(axis=3))
        own_mask = None
        if region is None:
            own_mask = compute_epi_mask(Nifti1Image(mean, affine))
            # Keeping a margin saves reading the file again once all runs have voted on the mask.
            region = binary_dilation(get_data(own_mask), iterations=_MASK_MARGIN)
        if np.any(self.smoothing_fwhm):
            # Blanking only the bad scan of a voxel would put a spike into its neighbours.
            data = data if is_finite.all() else np.where(is_finite[..., None], data, 0)
            data, _ = self._by_chunks(partial(smooth_img, fwhm=self.smoothing_fwhm), data, affine)
        return _Extract(_gather(data, region), region, usable, mean, own_mask)

    def _by_chunks(
        self, change: Callable, data: np.ndarray, affine: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Apply a function of images to a few scans at a time."""
        dtype = np.result_type(np.float32, data.dtype)
        first = change(Nifti1Image(np.zeros(data.shape[:3], dtype), affine))
        result = np.empty((*first.shape, data.shape[3]), dtype, order="F")

        def apply(start: int) -> None:
            raise_if_cancelled()
            chunk = np.s_[..., start : start + _CHUNK_SCANS]
            result[chunk] = get_data(change(Nifti1Image(data[chunk].astype(dtype), affine)))

        thread_map(apply, range(0, data.shape[3], _CHUNK_SCANS), self.n_jobs)
        return result, first.affine

    def _scale(self, series: np.ndarray) -> None:
        """Turn a run into percent of its mean, in place and with nilearn's rounding."""
        if self.signal_scaling is not False:
            axis = tuple(np.ravel(self.signal_scaling))
            mean = series.mean(axis=axis, keepdims=True)
            series /= np.maximum(mean, 1)  # centred data have no percentages
            series -= np.minimum(mean, 1)
            series *= 100
        elif self.standardize:
            method = "zscore_sample" if self.standardize is True else self.standardize
            series[:] = clean(series, detrend=False, standardize=method)


def split_masker(mask_img: Any, reader: SeriesReader) -> tuple[Any, SeriesReader]:
    """Return the mask, and the reader with a masker's spatial settings."""
    if not isinstance(mask_img, NiftiMasker):
        return mask_img, reader
    masker = mask_img
    filters = ("detrend", "low_pass", "high_pass", "high_variance_confounds")
    if active := [name for name in filters if getattr(masker, name)]:
        raise ValueError(
            f"The masker in mask_img has {active} set, but filtered series would give wrong "
            "statistics. Put drifts and confounds in the design instead."
        )
    spatial = ("smoothing_fwhm", "target_affine", "target_shape")
    own = {name: getattr(masker, name) for name in spatial if getattr(masker, name) is not None}
    return getattr(masker, "mask_img_", masker.mask_img), reader._replace(**own)


def _float_type(extract: _Extract) -> np.dtype:
    """Return float32 for integers, as nilearn does, unless they are too large for it."""
    is_small_integer = extract.values.dtype.kind != "f" and np.abs(extract.mean).max() < 2**22
    return np.result_type(np.float32, np.float32 if is_small_integer else extract.values.dtype)


def _gather(data: np.ndarray, region: np.ndarray) -> np.ndarray:
    """Return (scans, voxels in C order), reading memory in the order in which it lies."""
    if not data.flags.f_contiguous:
        return data[region].T
    voxels = np.ravel_multi_index(np.nonzero(region), region.shape, order="F")
    return data.T.reshape(data.shape[3], -1).take(voxels, axis=1)


def _mask_on_grid(mask_img: Any, grid: SpatialImage) -> np.ndarray:
    if mask_img is False:
        return np.ones(grid.shape, bool)
    img = open_image(mask_img, "mask_img")
    if img.ndim < 3 or np.prod(img.shape[3:]) != 1:
        raise ValueError(f"mask_img must be one 3D volume. Its shape is {img.shape}.")
    mask = np.nan_to_num(np.asarray(img.dataobj).reshape(img.shape[:3])) != 0
    if not mask.any():
        raise ValueError("mask_img is empty.")
    if not on_same_grid(img, grid):
        binary = Nifti1Image(mask.astype(np.uint8), img.affine)
        mask = get_data(resample_to_img(binary, grid, interpolation="nearest")) != 0
    if not mask.any():
        raise ValueError("mask_img does not overlap the image. Are they in the same space?")
    return mask


def _common_mask(extracts: list[_Extract]) -> np.ndarray:
    mask = get_data(intersect_masks([extract.own_mask for extract in extracts])) != 0
    if not mask.any():
        raise ValueError(
            "The automatic brain mask is empty, as happens with thin slabs and with data that are "
            "already masked or centred. Pass mask_img, or mask_img=False to use every voxel."
        )
    return mask


def _usable_voxels(mask: np.ndarray, extracts: list[_Extract]) -> np.ndarray:
    fitted = np.logical_and.reduce([mask, *(extract.usable for extract in extracts)])
    if not fitted.any():
        raise ValueError(
            "Every voxel of the mask is constant or not finite in some run. Does mask_img overlap "
            "the brain? A scan that is not finite can be left out with sample_masks."
        )
    if n_left_out := np.count_nonzero(mask & ~fitted):
        warnings.warn(
            f"{n_left_out} voxel(s) of the mask are constant or not finite in some run. They are "
            "left out, and neutral in the maps.",
            stacklevel=2,
        )
    return fitted
