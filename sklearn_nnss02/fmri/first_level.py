"""The first-level estimator."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from sklearn.base import BaseEstimator

from sklearn_nnss02._core.fitting import fit_method
from sklearn_nnss02._core.params import (
    Count,
    Jobs,
    NonNegative,
    Positive,
    PositiveCount,
    Range,
    Seed,
    with_parameters,
)
from sklearn_nnss02.fmri.design import DesignBuilder
from sklearn_nnss02.fmri.images import open_runs
from sklearn_nnss02.fmri.joint_design import JointDesign
from sklearn_nnss02.fmri.maps import MapsMixin
from sklearn_nnss02.fmri.model import fit_subject
from sklearn_nnss02.fmri.series import SeriesReader, split_masker
from sklearn_nnss02.fmri.tables import is_path

Width = Annotated[float, Range(0, 500)]  # mm; no head is as wide
_FORWARDED = ("alpha", "prior", "ridge_ratio", "edge_scale", "sign_scale", "noise_model", "n_jobs")


@with_parameters()
class FirstLevelGLM(MapsMixin, BaseEstimator):
    """Regularised general linear model of one subject's fMRI runs.

    Takes the input of :class:`nilearn.glm.first_level.FirstLevelModel`, and in place of smoothing
    the scans puts a spatial prior on the conditions' maps w. It minimises

        F(w) = Σᵥ ‖yᵥ − X·wᵥ‖² / (2σᵥ²) + α · Σ ρ(wᵤ − wᵥ),

    with the first sum over voxels, after AR(1) whitening, and the second over neighbouring voxels.
    The runs share their conditions, by name, and each has its own unpenalised drifts and
    confounds. :class:`~sklearn_nnss02.RegularizedGLMRegressor` does the mathematics. The model is
    that of Friston et al. (1994), Human Brain Mapping 2:189, with a Markov random field prior.

    Parameters
    ----------
    t_r : float, default=None
        Repetition time in seconds. By default it is read from each run's header.
    slice_time_ref : float, default=0.0
        Time of the reference slice, as a fraction of `t_r`.
    hrf_model : str, callable, list of callables or None, default="glover"
        The haemodynamic response, as in :func:`nilearn.glm.first_level.compute_regressor`.
    drift_model : {"cosine", "polynomial"} or None, default="cosine"
        The slow drifts' basis.
    high_pass : float, default=0.01
        Highest frequency of the cosine drifts, in Hz.
    drift_order : int, default=1
        Degree of the polynomial drifts.
    fir_delays : sequence of int, default=None
        Delays in scans for ``hrf_model="fir"``; None means ``[0]``.
    min_onset : float, default=-24
        Earliest onset that is modelled, in seconds from the first scan.
    mask_img : image, path, NiftiMasker, False or None, default=None
        The voxels to fit. None computes a brain mask, and False takes all. A mask on another grid
        is resampled to that of the runs.
    target_affine : array of shape (3, 3) or (4, 4), default=None
        Resample the runs to this grid.
    target_shape : sequence of three int, default=None
        Shape of that grid.
    smoothing_fwhm : float or sequence of three floats, default=None
        Width in mm of a Gaussian filter on the scans. The prior makes it unnecessary.
    memory, memory_level : default=None, 1
        Accepted for nilearn's sake; nothing is cached.
    standardize : bool, "zscore_sample", "psc" or None, default=False
        How to standardise each series if `signal_scaling` is False.
    signal_scaling : False, 0, 1 or (0, 1), default=0
        Express the data in percent of the mean of each voxel (0), each scan (1) or the run.
    noise_model : {"ar1", "ols"}, default="ar1"
        AR(1) or white noise.
    verbose : int, default=0
        If positive, print each stage of the fit.
    n_jobs : int, default=None
        Number of threads; None means all. The results do not depend on it.
    minimize_memory : bool, default=True
        If the runs are paths, keep no series, and read the files again for residuals, R² and
        permutation tests.
    subject_label : str, default=None
        Shown in the report.
    random_state : int, RandomState or None, default=None
        Seed of permutation tests. The fit is deterministic.
    reports : bool, default=True
        Accepted for nilearn's sake; a report can always be made.
    alpha : float, "cv" or "evidence", default="cv"
        Weight of the prior. ``"cv"`` cross-validates over runs, or over contiguous blocks of a
        single run. 0 gives the ordinary model, which fits each run apart and averages them.
    prior : {"auto", "smooth", "ridge", "huber", "edge_preserving"}, default="auto"
        The function ρ; ``"auto"`` is ``"smooth"``. The last two keep borders sharp, and are tested
        by permutation only.
    ridge_ratio : float, default=0.0
        Share of weight decay that is added to a spatial prior.
    edge_scale : float, default=0.5
        Difference between neighbours, in standard errors, from which on it counts as an edge.
    sign_scale : float, default=None
        Scale, in standard errors, of a prior that favours positive effects; None is off.
    nuisance : sequence of str, default=None
        Further design columns to leave unpenalised and to fit per run. Confounds and drifts always
        are; in `design_matrices` they are known by nilearn's and fMRIPrep's names.

    Attributes
    ----------
    alpha_ : float
        The weight of the prior that was used.
    conditions_ : list of str
        The penalised columns, which come first in ``regressor_.coef_``.
    design_matrices_ : list of DataFrame
        Each run's design, at the scans that were kept.
    masker_ : NiftiMasker
        Converts between images and arrays over the mask.
    mask_img_ : Nifti1Image
        The mask.
    mean_img_ : Nifti1Image
        The first run's mean scan.
    n_elements_ : int
        Number of voxels in the mask.
    predicted_, residuals_ : list of Nifti1Image
        Each run's fitted series, and what they leave of the scaled data.
    r_square_ : list of Nifti1Image
        The share of each run's variance that the whole design explains.
    regressor_ : RegularizedGLMRegressor
        The joint fit of all runs, over the voxels that were not left out.

    Examples
    --------
    >>> from sklearn_nnss02.datasets import make_finger_movement
    >>> from sklearn_nnss02.fmri import FirstLevelGLM
    >>> data = make_finger_movement((32, 32, 8), random_state=0)
    >>> model = FirstLevelGLM(t_r=3, mask_img=data.mask_img)
    >>> model = model.fit(data.img, data.events, sample_masks=range(1, 100))
    >>> model.compute_contrast("movement").shape
    (32, 32, 8)
    >>> peak = model.threshold_contrast("movement").clusters.iloc[0]
    >>> bool(peak["X"] < -20)  # in the left hemisphere
    True
    """

    t_r: Positive | None = None
    slice_time_ref: Annotated[float, Range(0, 1, "[]")] = 0.0
    hrf_model: str | Callable | Sequence[Callable] | None = "glover"
    drift_model: str | None = "cosine"
    high_pass: NonNegative | None = 0.01
    drift_order: Count = 1
    fir_delays: Sequence[Count] | None = None
    min_onset: Annotated[float, Range(-3600, 0, "[]")] = -24
    mask_img: Any = None
    target_affine: np.ndarray | None = None
    target_shape: Sequence[PositiveCount] | None = None
    smoothing_fwhm: Width | Sequence[Width] | None = None
    memory: Any = None
    memory_level: Count = 1
    standardize: bool | Literal["zscore_sample", "psc"] | None = False
    signal_scaling: Literal[0, 1] | Sequence[Literal[0, 1]] = 0
    noise_model: Literal["ar1", "ols"] = "ar1"
    verbose: Count | bool = 0
    n_jobs: Jobs = None
    minimize_memory: bool = True
    subject_label: Any = None
    random_state: Seed = None
    reports: bool = True
    _: KW_ONLY
    alpha: NonNegative | Literal["cv", "evidence"] = "cv"
    prior: Literal["auto", "ridge", "smooth", "huber", "edge_preserving"] = "auto"
    ridge_ratio: NonNegative = 0.0
    edge_scale: Positive = 0.5
    sign_scale: Positive | None = None
    nuisance: Sequence[str] | None = None

    @fit_method
    def fit(
        self,
        run_imgs: Any,
        events: Any = None,
        confounds: Any = None,
        sample_masks: Any = None,
        design_matrices: Any = None,
        bins: int = 100,
    ) -> "FirstLevelGLM":
        """Fit the model. With several runs, each argument is a list with one item per run.

        Parameters
        ----------
        run_imgs : image, path or list
            The runs, as 4D images on one grid.
        events : DataFrame, path, dict or list, default=None
            Anything that :func:`read_events` takes.
        confounds : DataFrame, array, path or list, default=None
            Anything that :func:`read_confounds` takes.
        sample_masks : array or list, default=None
            The scans to keep, as indices or booleans.
        design_matrices : DataFrame, array, path or list, default=None
            Complete designs, in place of `events` and `confounds`.
        bins : int, default=100
            Accepted for nilearn's sake.

        Returns
        -------
        self : FirstLevelGLM
            The fitted model.
        """
        sources = list(run_imgs) if isinstance(run_imgs, list | tuple) else [run_imgs]
        imgs = open_runs(sources)
        reader = SeriesReader(**self._parameters(SeriesReader._fields))
        mask_img, reader = split_masker(self.mask_img, reader)
        grid, mask = reader.prepare(imgs, mask_img)
        builder = DesignBuilder(**self._parameters(DesignBuilder._fields))
        designs = builder.build(imgs, events, confounds, sample_masks, design_matrices)
        self._say(f"Reading {len(imgs)} run(s)")
        series = reader.read(imgs, [design.scans for design in designs], grid, mask)
        paths = None
        if self.minimize_memory and all(map(is_path, sources)):
            paths = [str(Path(source).expanduser().resolve()) for source in sources]
        self._say(f"Fitting {series.fitted.sum()} voxels")
        self._model = fit_subject(designs, series, reader, paths, **self._parameters(_FORWARDED))
        self.regressor_ = self._model.joint_fit
        self.alpha_ = self.regressor_.alpha_
        self.conditions_ = JointDesign(designs).conditions
        self.n_elements_ = int(series.mask.sum())
        # For the report, which must describe this fit even after set_params.
        from_events = builder._asdict() if design_matrices is None else {}
        used = self._parameters(_FORWARDED) | from_events | reader._asdict()
        self._settings = {name: str(value) for name, value in used.items() if value is not None}
        self._say(f"Done, with alpha = {self.alpha_:.3g}")
        return self

    def _parameters(self, names: Sequence[str]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    def _say(self, message: str) -> None:
        if self.verbose:
            print(f"[FirstLevelGLM] {message}")
