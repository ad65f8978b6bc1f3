"""Residuals and R² of given coefficients, chunk by chunk."""

import numpy as np

from sklearn_nnss02.glm.regression.design import Design, WhiteDesign, project_out
from sklearn_nnss02.glm.regression.least_squares import (
    ROUNDING,
    for_each_chunk,
    split_by_level,
    sum_of_squares,
)


def _residuals(
    white: WhiteDesign, series: np.ndarray, coef: np.ndarray, voxels: np.ndarray
) -> np.ndarray:
    return white.whitener.whiten(series, voxels) - white.combine(white.factor @ coef[voxels].T)


def residuals(design: Design, series: np.ndarray, coef: np.ndarray) -> np.ndarray:
    result = np.empty(series.shape, np.result_type(series.dtype, np.float32))

    def fill(white: WhiteDesign, voxels: np.ndarray) -> None:
        result[:, voxels[0] : voxels[-1] + 1] = _residuals(white, series, coef, voxels)

    for_each_chunk(fill, *split_by_level(design, np.zeros(len(coef))), len(series))
    return result


def whitened_rss(
    design: Design, series: np.ndarray, coef: np.ndarray, ar1: np.ndarray
) -> np.ndarray:
    result = np.empty(len(coef))

    def fill(white: WhiteDesign, voxels: np.ndarray) -> None:
        result[voxels] = sum_of_squares(_residuals(white, series, coef, voxels))

    for_each_chunk(fill, *split_by_level(design, ar1), len(series))
    return result


def r2(design: Design, series: np.ndarray, coef: np.ndarray, partial: bool) -> np.ndarray:
    """Return the explained share of the variance around the mean, or the nuisance columns' fit."""
    result = np.empty(len(coef))

    def fill(white: WhiteDesign, voxels: np.ndarray) -> None:
        values, errors = (
            white.whitener.whiten(series, voxels),
            _residuals(white, series, coef, voxels),
        )
        size = sum_of_squares(values)
        if partial:
            project_out(white.blocks[:-1], values)
            project_out(white.blocks[:-1], errors)
        else:
            values -= values.mean(axis=0)
        total = sum_of_squares(values)
        varies = total > ROUNDING * size
        result[voxels] = varies * (1 - sum_of_squares(errors) / np.where(varies, total, 1.0))

    for_each_chunk(fill, *split_by_level(design, np.zeros(len(coef))), len(series))
    return result
