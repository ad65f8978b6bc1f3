"""The HTML report."""

import base64
import io
from collections.abc import Callable, Mapping
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

import jinja2
import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from nilearn import plotting
from nilearn.image import get_data
from nilearn.reporting import HTMLReport

from sklearn_nnss02.fmri.tables import is_number
from sklearn_nnss02.fmri.threshold import ThresholdedMap, choose_height_control

_PAGE = Template(
    '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">'
    "<title>First-level GLM</title></head><body>$body</body></html>"
)
_CONTROLS = {
    "fdr": "false discovery rate",
    "permutation": "family-wise error by permutation",
    "bonferroni": "family-wise error by Bonferroni's bound",
    "fpr": "uncorrected false positive rate",
}
_MAX_LABEL_LENGTH = 30
_N_SLICES = 5


class MapStyle(NamedTuple):
    bg_img: Any
    plot_type: str
    cut_coords: Any
    display_mode: str | None


def make_report(
    model: Any,
    settings: dict[str, str],
    contrasts: Any,
    title: str | None,
    style: MapStyle,
    thresholding: dict[str, Any],
) -> HTMLReport:
    """Render the page. Its template escapes every name."""
    control = thresholding.get("height_control", "auto")
    method = choose_height_control(control, thresholding.get("threshold"), model.regressor_)
    results = {
        name: model.threshold_contrast(definition, **thresholding)
        for name, definition in _by_title(contrasts).items()
    }
    source = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    body = jinja2.Template(source, autoescape=True).render(
        title=title or "First-level GLM",
        settings=_summary(model, settings),
        mask=_png(_plot_mask, model),
        designs=[_png(_plot_design, design) for design in model.design_matrices_],
        results=results,
        maps={name: _png(_plot_map, r, style) for name, r in results.items() if len(r.clusters)},
        control=_CONTROLS.get(method),
        level=thresholding.get("alpha", 0.05),
        statistic="permutation statistic" if method == "permutation" else "z",
    )
    return HTMLReport(_PAGE, body)


def _by_title(contrasts: Any) -> Mapping[Any, Any]:
    if contrasts is None or isinstance(contrasts, Mapping):
        return contrasts or {}
    is_one = not isinstance(contrasts, list | tuple) or any(map(is_number, contrasts))
    return {str(definition): definition for definition in ([contrasts] if is_one else contrasts)}


def _summary(model: Any, settings: dict[str, str]) -> dict[str, Any]:
    is_chosen = settings["alpha"] in ("cv", "evidence")
    summary = {
        "subject": model.subject_label,
        "voxels fitted": f"{model.regressor_.mask.sum():,} of {model.n_elements_:,}",
        **settings,
        "alpha": f"{model.alpha_:.3g}" + f" (chosen by {settings['alpha']})" * is_chosen,
        "prior": settings["prior"].replace("auto", "smooth"),
        "n_jobs": None,
    }
    return {name: value for name, value in summary.items() if value is not None}


def _png(plot: Callable[..., None], *arguments: Any) -> str:
    """Draw without pyplot, and without reading dollar signs in names as formulas."""
    buffer = io.BytesIO()
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}):
        figure = Figure(figsize=(10, 2.4))
        plot(figure, *arguments)
        figure.savefig(buffer, format="png", dpi=90, bbox_inches="tight")
    return base64.b64encode(buffer.getvalue()).decode()


def _slices(img: Any) -> list[float]:
    """Return the heights in mm of axial slices through the image's non-zero part."""
    voxels = np.argwhere(get_data(img))
    heights = voxels @ img.affine[2, :3] + img.affine[2, 3]
    return list(
        np.unique(np.quantile(heights, np.linspace(0.05, 0.95, _N_SLICES), method="nearest"))
    )


def _plot_mask(figure: Figure, model: Any) -> None:
    mask = model.mask_img_
    plotting.plot_roi(
        mask,
        model.mean_img_,
        _slices(mask),
        display_mode="z",
        figure=figure,
        cmap="winter_r",
        alpha=0.35,
        colorbar=False,
        black_bg=True,
        dim=0,
    )


def _plot_design(figure: Figure, design: pd.DataFrame) -> None:
    figure.set_size_inches(min(2 + 0.25 * design.shape[1], 20), 3.5)
    labels = [name[:_MAX_LABEL_LENGTH] + "…" * (len(name) > _MAX_LABEL_LENGTH) for name in design]
    axes = figure.add_subplot()
    plotting.plot_design_matrix(design.set_axis(labels, axis=1), axes=axes)


def _plot_map(figure: Figure, result: ThresholdedMap, style: MapStyle) -> None:
    shared = {
        "figure": figure,
        "threshold": result.threshold,
        "symmetric_cbar": True,
        "cmap": "RdBu_r",
    }
    if style.plot_type == "glass":
        mode = style.display_mode or "lzry"
        plotting.plot_glass_brain(result.img, display_mode=mode, plot_abs=False, **shared)
        return
    mode, cuts = style.display_mode or "z", style.cut_coords
    if cuts is None and mode == "z":
        strongest = result.clusters.sort_values("Peak Stat", key=abs, ascending=False)
        cuts = sorted(strongest["Z"].drop_duplicates()[:_N_SLICES])
    plotting.plot_stat_map(
        result.img, style.bg_img, cuts, display_mode=mode, black_bg=True, dim=0.7, **shared
    )
