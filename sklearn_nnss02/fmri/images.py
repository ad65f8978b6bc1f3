"""Opening NIfTI runs, and reading their headers and scans."""

import zlib
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.openers import ImageOpener
from nibabel.spatialimages import SpatialImage

from sklearn_nnss02._core.threads import raise_if_cancelled
from sklearn_nnss02.fmri.tables import is_path

# In seconds. The fastest sequences and the sparsest designs stay well within these.
SHORTEST_T_R, LONGEST_T_R = 0.01, 60.0
_SECONDS = {"sec": 1.0, "msec": 1e-3, "usec": 1e-6, "unknown": 1.0}
_AFFINE_TOLERANCE = 1e-3  # mm: above the rounding of a float32 header, far below any voxel
_CHUNK_VALUES = 2**20  # nibabel buffers what it decompresses, so whole runs cost double


def open_image(source: Any, role: str) -> SpatialImage:
    """Return a volume image, without reading its voxels."""
    img = nibabel.load(Path(source).expanduser()) if is_path(source) else source
    if not isinstance(img, SpatialImage):
        raise TypeError(
            f"{role} must be a NIfTI image or the path of one; arrays and surfaces are not "
            f"supported. Got {type(img).__name__}."
        )
    affine = img.affine
    if affine is None or not np.isfinite(affine).all() or np.linalg.det(affine) == 0:
        raise ValueError(f"{role} has no usable affine: {affine}.")
    if value_dtype(img).kind not in "fiub":
        raise ValueError(f"{role} must hold real numbers, not {value_dtype(img)}.")
    return img


def open_runs(sources: list[Any]) -> list[SpatialImage]:
    """Return the runs' images, which must be four-dimensional and on one grid."""
    if not sources:
        raise ValueError("run_imgs is empty.")
    imgs = [open_image(source, "Each of run_imgs") for source in sources]
    for number, img in enumerate(imgs, start=1):
        if img.ndim != 4 or img.shape[3] < 2 or 0 in img.shape:
            raise ValueError(
                f"Run {number} has shape {img.shape}, but a run is one 4D image of several scans. "
                "nilearn.image.concat_imgs joins 3D scans."
            )
        if not on_same_grid(img, imgs[0]):
            raise ValueError(
                f"Run {number} differs from run 1 in shape or affine. Align the runs, and "
                "resample them with nilearn.image.resample_to_img."
            )
    return imgs


def on_same_grid(img: SpatialImage, other: SpatialImage) -> bool:
    is_aligned = np.allclose(img.affine, other.affine, rtol=0, atol=_AFFINE_TOLERANCE)
    return is_aligned and img.shape[:3] == other.shape[:3]


def header_t_r(img: SpatialImage) -> float:
    """Return the header's repetition time in seconds."""
    header = img.header
    unit = header.get_xyzt_units()[1] if isinstance(header, nibabel.Nifti1Header) else "unknown"
    step = float(str(header.get_zooms()[3]))  # the decimal that the float32 stands for
    t_r = step * _SECONDS.get(unit, np.nan)
    is_unset = unit == "unknown" and step == 1
    if is_unset or not SHORTEST_T_R <= t_r <= LONGEST_T_R:
        raise ValueError(
            f"The image's header gives no usable repetition time (it has {step:g}, unit {unit}). "
            "Pass t_r, in seconds."
        )
    return t_r


def value_dtype(img: SpatialImage) -> np.dtype:
    """Return the type of the values after the header's slope and intercept are applied."""
    data: Any = img.dataobj
    is_scaled = (getattr(data, "slope", 1), getattr(data, "inter", 0)) != (1, 0)
    return np.promote_types(data.dtype, float) if is_scaled else data.dtype.newbyteorder("=")


def read_scans(img: SpatialImage, scans: np.ndarray) -> np.ndarray:
    """Return the given scans, in one pass over the file. The result may be the user's array."""
    proxy, n_scans = img.dataobj, img.shape[3]
    if type(proxy) is not ArrayProxy:
        return np.asarray(proxy) if len(scans) == n_scans else np.asarray(proxy)[..., scans]
    data = np.empty((*img.shape[:3], len(scans)), value_dtype(img), order="F")
    step = max(1, _CHUNK_VALUES // data[..., 0].size)
    layout = (proxy.shape, proxy.dtype, proxy.offset, proxy.slope, proxy.inter)
    with ImageOpener(proxy.file_like) as file:
        stream = ArrayProxy(file, layout, mmap=False, order=proxy.order)
        try:
            for start in range(0, n_scans, step):
                raise_if_cancelled()
                chunk = stream[..., start : start + step]
                for position in range(*np.searchsorted(scans, [start, start + step])):
                    data[..., position] = chunk[..., scans[position] - start]
            file.read(1)  # gzip verifies its checksum at the end
        except (EOFError, OSError, ValueError, zlib.error) as error:
            raise ValueError(f"{proxy.file_like} is truncated or damaged: {error}") from error
    return data


def unmask(
    values: np.ndarray, voxels: np.ndarray, background: np.ndarray, affine: np.ndarray
) -> nibabel.Nifti1Image:
    """Return an image with `values`, one row per volume, at the true cells of `voxels`."""
    volumes = np.empty((*values.shape[:-1], *voxels.shape[::-1]))
    volumes[:] = background.T
    volumes.T[voxels] = values.T
    return nibabel.Nifti1Image(volumes.T, affine)
