"""Cutoffs for statistical maps, and the clusters that pass them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from nibabel import Nifti1Image
from nibabel.affines import apply_affine
from nilearn.glm import fdr_threshold
from scipy import ndimage
from scipy.stats import norm

_CLUSTER_COLUMNS = ["Cluster ID", "X", "Y", "Z", "Peak Stat", "Cluster Size (mm3)"]
_SUBPEAKS = "abc"


class ThresholdedMap(NamedTuple):
    """What :meth:`FirstLevelGLM.threshold_contrast` returns.

    Attributes
    ----------
    img : Nifti1Image
        The statistic where it is significant, and zero elsewhere.
    threshold : float
        The cutoff.
    clusters : DataFrame
        Each cluster's peaks in mm and its size, as in :func:`nilearn.reporting.get_clusters_table`.
    """

    img: Nifti1Image
    threshold: float
    clusters: pd.DataFrame


def choose_height_control(height_control: str | None, threshold: float | None, fit: Any) -> str:
    """Resolve "auto" for the regressor `fit`. A given threshold means "fixed"."""
    if threshold is not None and height_control in ("auto", None):
        return "fixed"
    if threshold is not None or height_control is None:
        raise ValueError("Give either a threshold or a height_control.")
    if height_control != "auto":
        return height_control
    keeps_edges = fit.prior in ("huber", "edge_preserving") and fit.alpha_ > 0
    return "permutation" if keeps_edges or fit.sign_scale is not None else "fdr"


def z_cutoff(z: np.ndarray, height_control: str, alpha: float, two_sided: bool) -> float:
    """Return the value above which z, or |z|, is significant."""
    tail = alpha / 2 if two_sided else alpha
    if height_control == "fdr":
        return fdr_threshold(np.abs(z) if two_sided else z, tail)
    return norm.isf(tail / z.size if height_control == "bonferroni" else tail)


def apply_cutoff(
    img: Nifti1Image, cutoff: float, two_sided: bool, min_voxels: int, min_distance: float
) -> ThresholdedMap:
    """Keep the clusters above the cutoff, and list the positive ones first, each by height.

    nilearn's `get_clusters_table` gives this table, but goes through the whole volume for each
    cluster, which takes minutes under a lenient cutoff.
    """
    stat, affine = np.asarray(img.dataobj), img.affine
    kept, voxel_volume = np.zeros_like(stat), np.prod(img.header.get_zooms())
    clusters = []
    for sign in (1, -1) if two_sided else (1,):
        labels, _ = ndimage.label(sign * stat > cutoff)
        for label, box in enumerate(ndimage.find_objects(labels), start=1):
            inside = labels[box] == label
            if inside.sum() >= min_voxels:
                kept[box][inside] = stat[box][inside]
                voxels = _local_maxima(np.where(inside, sign * stat[box], -np.inf))
                voxels += [edge.start for edge in box]
                peaks = np.column_stack([apply_affine(affine, voxels), stat[tuple(voxels.T)]])
                clusters.append((_far_apart(peaks, min_distance), int(inside.sum() * voxel_volume)))
    return ThresholdedMap(Nifti1Image(kept, affine), float(cutoff), _table(clusters))


def _local_maxima(heights: np.ndarray) -> np.ndarray:
    """Return their voxels, the highest first."""
    is_peak = (heights == ndimage.maximum_filter(heights, 3)) & np.isfinite(heights)
    return np.argwhere(is_peak)[np.argsort(-heights[is_peak], kind="stable")]


def _far_apart(peaks: np.ndarray, min_distance: float) -> list[np.ndarray]:
    """Return the highest of the rows (x, y, z, stat) that keep their distance from each other."""
    chosen: list[np.ndarray] = []
    while len(peaks) and len(chosen) <= len(_SUBPEAKS):
        chosen.append(peaks[0])
        peaks = peaks[np.linalg.norm(peaks[:, :3] - peaks[0, :3], axis=1) > min_distance]
    return chosen


def _table(clusters: list[tuple[list[np.ndarray], int]]) -> pd.DataFrame:
    by_height = sorted(clusters, key=lambda cluster: (cluster[0][0][3] < 0, -abs(cluster[0][0][3])))
    rows: list[list[Any]] = []
    for number, ((peak, *subpeaks), size) in enumerate(by_height, start=1):
        rows.append([number, *peak, size])
        rows += [[f"{number}{c}", *row, ""] for c, row in zip(_SUBPEAKS, subpeaks, strict=False)]
    return pd.DataFrame(rows, columns=_CLUSTER_COLUMNS)
