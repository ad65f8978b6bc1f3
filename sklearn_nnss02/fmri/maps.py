"""What a fitted first-level model gives: contrast maps, thresholds, residuals and the report."""

from collections.abc import Sequence
from math import ceil
from typing import Any, Literal

import numpy as np
import pandas as pd
from nibabel import Nifti1Image
from nilearn.maskers import NiftiMasker
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from sklearn_nnss02._core.params import (
    Count,
    Jobs,
    NonNegative,
    OpenFraction,
    Positive,
    PositiveCount,
    Seed,
    check_arguments,
)
from sklearn_nnss02.fmri.model import SubjectModel
from sklearn_nnss02.fmri.threshold import (
    ThresholdedMap,
    apply_cutoff,
    choose_height_control,
    z_cutoff,
)

OutputType = Literal["z_score", "stat", "p_value", "effect_size", "effect_variance", "all"]
HeightControl = Literal["auto", "fdr", "permutation", "bonferroni", "fpr"] | None

# Each output's name in a Contrast, and its value in a voxel that was left out.
_OUTPUTS = {
    "z_score": ("z_score", 0.0),
    "stat": ("stat", 0.0),
    "p_value": ("p_value", 0.5),
    "effect_size": ("effect", 0.0),
    "effect_variance": ("variance", 0.0),
}


class MapsMixin:
    """The methods and attributes of `FirstLevelGLM` that turn its fit into images."""

    _model: SubjectModel
    _settings: dict[str, str]
    random_state: Seed
    n_jobs: Jobs

    def compute_contrast(
        self,
        contrast_def: Any,
        stat_type: Literal["t", "F"] | None = None,
        output_type: OutputType = "z_score",
        *,
        regularized: bool = True,
    ) -> Any:
        """Return a contrast's map.

        Parameters
        ----------
        contrast_def : str, dict, array or list
            An expression such as ``"left hand - 2-back"``; weights by name; weights on the first
            run's columns, padded with zeros; or a 2D array of such rows, for an F test. A list
            holds one contrast per run, and these may differ only if ``alpha=0``.
        stat_type : {"t", "F"}, default=None
            By default t for one row of weights, and F for several.
        output_type : str, default="z_score"
            ``"z_score"``, ``"stat"``, ``"p_value"`` (one-sided), ``"effect_size"``,
            ``"effect_variance"``, or ``"all"``. The Huber, edge-preserving and sign priors have
            only ``"effect_size"``; test them with :meth:`threshold_contrast`.
        regularized : bool, default=True
            False gives the maps without the prior, under any prior. A group analysis needs these,
            because the prior shrinks each subject's effects by a different amount.

        Returns
        -------
        img : Nifti1Image, or a dict of them for ``"all"``
            Zero outside the mask.
        """
        check_arguments(
            MapsMixin.compute_contrast,
            stat_type=stat_type,
            output_type=output_type,
            regularized=regularized,
        )
        contrast = self._fitted().contrast(contrast_def, stat_type, regularized)
        imgs = {
            name: self._model.image(getattr(contrast, attribute), left_out)
            for name, (attribute, left_out) in _OUTPUTS.items()
            if output_type in (name, "all")
        }
        return imgs if output_type == "all" else imgs[output_type]

    def threshold_contrast(
        self,
        contrast_def: Any,
        stat_type: Literal["t", "F"] | None = None,
        *,
        alpha: OpenFraction = 0.05,
        height_control: HeightControl = "auto",
        threshold: NonNegative | None = None,
        cluster_threshold: Count = 0,
        two_sided: bool = True,
        min_distance: Positive = 8.0,
        n_permutations: PositiveCount = 1000,
    ) -> ThresholdedMap:
        """Return a contrast's significant voxels, their cutoff and a table of their clusters.

        Parameters
        ----------
        contrast_def, stat_type
            As in :meth:`compute_contrast`.
        alpha : float, default=0.05
            The error rate to allow.
        height_control : {"auto", "fdr", "permutation", "bonferroni", "fpr"} or None
            Which rate: false discoveries; the family-wise error, by permutation of the maximum or
            by Bonferroni's bound; or uncorrected false positives. ``"auto"``, the default, is
            ``"fdr"``, or ``"permutation"`` for the priors that have no z. None uses `threshold`.
        threshold : float, default=None
            A fixed cutoff for z.
        cluster_threshold : int, default=0
            Drop clusters of fewer voxels.
        two_sided : bool, default=True
            Whether negative effects count. An F test has one side only.
        min_distance : float, default=8.0
            Least distance in mm between a cluster's peaks in the table.
        n_permutations : int, default=1000
            Each refits the model. They run through joblib, on `n_jobs` workers.

        Returns
        -------
        result : ThresholdedMap
            The tuple ``(img, threshold, clusters)``. The map holds z, or the permutation test's
            statistic. The cutoff is infinite if no value would pass.
        """
        check_arguments(
            MapsMixin.threshold_contrast, **{k: v for k, v in locals().items() if k != "self"}
        )
        model = self._fitted()
        method = choose_height_control(height_control, threshold, model.joint_fit)
        if method == "permutation":
            if alpha * (n_permutations + 1) < 1:
                raise ValueError(
                    f"alpha={alpha:g} needs n_permutations of at least {ceil(1 / alpha) - 1}."
                )
            test = model.permutation_test(
                contrast_def,
                stat_type=stat_type,
                n_permutations=n_permutations,
                two_sided=two_sided,
                random_state=self.random_state,
                n_jobs=self.n_jobs,
            )
            stat, cutoff = test.stat, test.threshold(alpha)
        else:
            contrast = model.contrast(contrast_def, stat_type)
            stat, two_sided = contrast.z_score, two_sided and contrast.stat_type == "t"
            cutoff = z_cutoff(stat, method, alpha, two_sided) if threshold is None else threshold
        return apply_cutoff(model.image(stat), cutoff, two_sided, cluster_threshold, min_distance)

    def generate_report(
        self,
        contrasts: Any = None,
        *,
        title: str | None = None,
        bg_img: Any = None,
        plot_type: Literal["slice", "glass"] = "slice",
        cut_coords: Any = None,
        display_mode: str | None = None,
        report_dims: Sequence[PositiveCount] = (1600, 800),
        **thresholding: Any,
    ) -> Any:
        """Return an HTML page with the settings, mask, designs, thresholded maps and clusters.

        Parameters
        ----------
        contrasts : dict, list, str or array, default=None
            Contrasts as in :meth:`compute_contrast`, by title if a dict.
        title : str, default=None
            The page's heading.
        bg_img : image or path, default=None
            Background of the slices; by default the mean scan.
        plot_type : {"slice", "glass"}, default="slice"
            The glass brain suits only data in MNI space.
        cut_coords, display_mode : default=None
            As in :func:`nilearn.plotting.plot_stat_map`.
        report_dims : (int, int), default=(1600, 800)
            Width and height in a notebook, in pixels.
        **thresholding
            Passed to :meth:`threshold_contrast`.

        Returns
        -------
        report : nilearn.reporting.HTMLReport
            Shows itself in a notebook, and has ``save_as_html`` and ``open_in_browser``.
        """
        from sklearn_nnss02.fmri.report import MapStyle, make_report

        check_is_fitted(self)
        check_arguments(MapsMixin.generate_report, plot_type=plot_type, report_dims=report_dims)
        style = MapStyle(
            self.mean_img_ if bg_img is None else bg_img, plot_type, cut_coords, display_mode
        )
        return make_report(self, self._settings, contrasts, title, style, thresholding).resize(
            *report_dims
        )

    @property
    def design_matrices_(self) -> list[pd.DataFrame]:
        return [design.to_frame() for design in self._fitted().designs]

    @property
    def mask_img_(self) -> Nifti1Image:
        return Nifti1Image(self._fitted().mask.astype(np.uint8), self._model.affine)

    @property
    def mean_img_(self) -> Nifti1Image:
        return Nifti1Image(self._fitted().mean.copy(), self._model.affine)

    @property
    def masker_(self) -> NiftiMasker:
        fwhm = self._fitted().reader.smoothing_fwhm
        return NiftiMasker(self.mask_img_, smoothing_fwhm=fwhm, standardize=None).fit()

    @property
    def predicted_(self) -> list[Nifti1Image]:
        return [self._model.image(series) for series in self._fitted().predicted()]

    @property
    def residuals_(self) -> list[Nifti1Image]:
        runs = self._fitted().observed_and_predicted()
        return [self._model.image(observed - predicted) for observed, predicted in runs]

    @property
    def r_square_(self) -> list[Nifti1Image]:
        runs = self._fitted().observed_and_predicted()
        return [self._model.image(r2_score(*run, multioutput="raw_values")[None]) for run in runs]

    predicted, residuals, r_square = predicted_, residuals_, r_square_

    def _fitted(self) -> SubjectModel:
        check_is_fitted(self)
        return self._model
