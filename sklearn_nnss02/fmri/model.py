"""A subject's fitted runs: the link between named columns, the regressor's arrays and images."""

import warnings
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from nibabel import Nifti1Image
from sklearn.base import clone

from sklearn_nnss02.fmri.contrasts import contrast_weights
from sklearn_nnss02.fmri.design import Design
from sklearn_nnss02.fmri.images import open_runs, unmask
from sklearn_nnss02.fmri.joint_design import JointDesign
from sklearn_nnss02.fmri.series import Series, SeriesReader
from sklearn_nnss02.glm import RegularizedGLMRegressor, fixed_effects

_NOISE_VOXELS = 1000  # enough for the median noise level to within a percent


class SubjectModel(NamedTuple):
    """It holds neither data frames nor images, so that a saved model outlives their classes."""

    joint_fit: RegularizedGLMRegressor
    run_fits: list[RegularizedGLMRegressor]  # only for several runs without a prior
    designs: list[Design]
    mask: np.ndarray
    affine: np.ndarray
    mean: np.ndarray
    reader: SeriesReader
    data: np.ndarray | list[str]  # the weighted series, or the files to read them from
    checksum: int  # of the series, if they are not kept

    @property
    def fitted_voxels(self) -> np.ndarray:
        """The part of `mask` that was not left out."""
        return np.asarray(self.joint_fit.mask)

    def image(self, values: np.ndarray, left_out: float = 0.0) -> Nifti1Image:
        return unmask(values, self.fitted_voxels, self.mask * left_out, self.affine)

    def contrast(self, contrast_def: Any, stat_type: Any, regularized: bool = True) -> Any:
        tables = self._weights(contrast_def)
        if self.run_fits:
            per_run = tables if len(tables) > 1 else tables * len(self.designs)
            runs = zip(per_run, self.designs, self.run_fits, strict=True)
            used = [(table, design.columns, fit) for table, design, fit in runs if not table.empty]
            # Otherwise some run lacks a condition, and only the joint fit can compare them.
            if all(table.columns.isin(columns).all() for table, columns, _ in used):
                return fixed_effects([_contrast_by_name(*run, stat_type) for run in used])
        joint = JointDesign(self.designs)
        weights = joint.weights(tables)
        has_prior = bool(regularized and weights[:, : len(joint.conditions)].any())
        return self.joint_fit.contrast(weights, stat_type, regularized=has_prior)

    def permutation_test(self, contrast_def: Any, **options: Any) -> Any:
        joint = JointDesign(self.designs)
        weights = joint.weights(self._weights(contrast_def))
        return self.joint_fit.permutation_test(
            joint.X, self._series(), weights, runs=joint.runs, scans=joint.scans, **options
        )

    def predicted(self) -> Iterator[np.ndarray]:
        """Yield each run's fitted series."""
        if self.run_fits:
            return (fit.predict(d.X) for fit, d in zip(self.run_fits, self.designs, strict=True))
        joint = JointDesign(self.designs)
        runs = zip(joint.rows, self.designs, strict=True)
        return (self.joint_fit.predict(joint.X[rows] / design.weight) for rows, design in runs)

    def observed_and_predicted(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        runs = zip(_split(self._series(), self.designs), self.designs, strict=True)
        return zip((run / design.weight for run, design in runs), self.predicted(), strict=True)

    def _weights(self, contrast_def: Any) -> list[pd.DataFrame]:
        return contrast_weights(contrast_def, [design.columns for design in self.designs])

    def _series(self) -> np.ndarray:
        if isinstance(self.data, np.ndarray):
            return self.data
        mask_img = Nifti1Image(self.fitted_voxels.astype(np.uint8), self.affine)
        imgs, scans = open_runs(self.data), [design.scans for design in self.designs]
        values = self.reader.read(imgs, scans, *self.reader.prepare(imgs, mask_img)).values
        _apply_weights(values, self.designs)
        if zlib.crc32(values.data) != self.checksum:
            raise ValueError(f"The runs have changed since the fit: {self.data}.")
        return values


def fit_subject(
    designs: list[Design],
    series: Series,
    reader: SeriesReader,
    paths: list[str] | None,
    **parameters: Any,
) -> SubjectModel:
    """Fit all runs jointly. Given `paths`, the model keeps them in place of the series."""
    regressor = RegularizedGLMRegressor(
        mask=series.fitted,
        voxel_size=np.linalg.norm(series.affine[:3, :3], axis=0),
        fit_intercept=False,
        **parameters,
    )
    run_fits = []
    if len(designs) > 1:
        runs = list(zip(designs, _split(series.values, designs), strict=True))
        if regressor.alpha == 0 and regressor.sign_scale is None:
            run_fits = [clone(regressor).fit(d.X, run, scans=d.scans) for d, run in runs]
        designs = _weighted_by_noise(runs)
        _apply_weights(series.values, designs)
    joint = JointDesign(designs)
    if not joint.conditions and regressor.alpha != 0:
        warnings.warn("The design has only nuisance columns, so no prior applies.", stacklevel=2)
    regressor.set_params(nuisance=joint.nuisance)
    regressor.fit(joint.X, series.values, runs=joint.runs, scans=joint.scans)
    grid = series.mask, series.affine, series.mean
    data = (series.values, 0) if paths is None else (paths, zlib.crc32(series.values.data))
    return SubjectModel(regressor, run_fits, designs, *grid, reader, *data)


def _split(series: np.ndarray, designs: list[Design]) -> list[np.ndarray]:
    return np.split(series, np.cumsum([len(design.scans) for design in designs[:-1]], dtype=int))


def _weighted_by_noise(runs: list[tuple[Design, np.ndarray]]) -> list[Design]:
    """Return the designs with weights that make all runs equally noisy.

    The joint fit has one variance per voxel, which would be too small for a noisy run's conditions.
    """
    plain = RegularizedGLMRegressor(alpha=0, fit_intercept=False, noise_model="ols")
    step = max(1, runs[0][1].shape[1] // _NOISE_VOXELS)
    noise = np.sqrt([np.median(plain.fit(d.X, run[:, ::step]).noise_variance_) for d, run in runs])
    weights = np.median(noise) / noise if noise.all() else np.ones(len(runs))
    return [d._replace(weight=float(w)) for (d, _), w in zip(runs, weights, strict=True)]


def _apply_weights(series: np.ndarray, designs: list[Design]) -> None:
    for run, design in zip(_split(series, designs), designs, strict=True):
        if design.weight != 1:
            run *= design.weight


def _contrast_by_name(
    table: pd.DataFrame, columns: list[str], fit: RegularizedGLMRegressor, stat_type: Any
) -> Any:
    return fit.contrast(table.reindex(columns=columns, fill_value=0.0).to_numpy(), stat_type)
