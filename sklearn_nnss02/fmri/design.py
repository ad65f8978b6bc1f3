"""Each run's design matrix, from events and confounds or as given."""

import re
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from nibabel.spatialimages import SpatialImage
from nilearn.glm.first_level import compute_regressor, make_first_level_design_matrix
from sklearn.preprocessing import normalize

from sklearn_nnss02.fmri.confounds import read_confounds, read_design_matrix
from sklearn_nnss02.fmri.events import (
    check_events_fit,
    may_be_fsl_file,
    read_events,
    warn_of_similar_names,
)
from sklearn_nnss02.fmri.images import LONGEST_T_R, SHORTEST_T_R, header_t_r
from sklearn_nnss02.fmri.tables import is_number

# The names that nilearn and fMRIPrep give to drifts and confounds.
_NUISANCE_NAMES = re.compile(
    r"(drift_|reg|confound_|cosine_?|[atcw]_comp_cor_|(motion|non_steady_state)_outlier_?)\d+"
    r"|((trans|rot)_[xyz]|[tr][xyz]|csf|white_matter|csf_wm|global_signal|(std_)?dvars|rmsd"
    r"|framewise_displacement)(_derivative1)?(_power2)?"
)


class Design(NamedTuple):
    """One run's design, at the scans that are kept."""

    X: np.ndarray
    columns: list[str]
    is_condition: np.ndarray  # the prior acts on these columns, and the runs share them
    times: list
    scans: np.ndarray
    weight: float = 1.0  # of its rows in the joint fit

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.X, self.times, self.columns, copy=True)


class DesignBuilder(NamedTuple):
    """Makes each run's design from what `FirstLevelGLM.fit` is given."""

    t_r: float | None
    slice_time_ref: float
    hrf_model: Any
    fir_delays: Any
    min_onset: float
    drift_model: str | None
    high_pass: float | None
    drift_order: int
    nuisance: Sequence[str] | None

    def build(
        self,
        imgs: list[SpatialImage],
        events: Any,
        confounds: Any,
        sample_masks: Any,
        matrices: Any,
    ) -> list[Design]:
        if events is None and matrices is None:
            raise ValueError("Give events or design_matrices.")
        if matrices is not None and (events is not None or confounds is not None):
            warnings.warn(
                "design_matrices is given, so events and confounds are ignored.", stacklevel=2
            )
            events = confounds = None
        runs = zip(
            imgs,
            _per_run(events, "events", len(imgs)),
            _per_run(confounds, "confounds", len(imgs)),
            _per_run(sample_masks, "sample_masks", len(imgs)),
            _per_run(matrices, "design_matrices", len(imgs)),
            strict=True,
        )
        designs = []
        for number, run in enumerate(runs, start=1):
            try:
                designs.append(self._build_one(*run))
            except ValueError as error:
                raise ValueError(f"Run {number}: {error}") from None
        if unknown := set(self._nuisance_names()).difference(*(d.columns for d in designs)):
            raise ValueError(f"nuisance names columns that no design has: {sorted(unknown)}.")
        return designs

    def _nuisance_names(self) -> list[str]:
        return [] if self.nuisance is None else list(self.nuisance)

    def _build_one(
        self, img: SpatialImage, events: Any, confounds: Any, sample_mask: Any, matrix: Any
    ) -> Design:
        scans = _kept_scans(sample_mask, img.shape[3])
        if matrix is None:
            conditions = self._conditions(img, read_events(events), scans)
            matrix = self._with_nuisance(conditions, confounds)
            is_condition = matrix.columns.isin(conditions.columns)
        else:
            matrix = read_design_matrix(matrix)
            _check_row_count(matrix, img.shape[3], "The design matrix has")
            is_known = [bool(_NUISANCE_NAMES.fullmatch(name)) for name in matrix]
            is_condition = (np.ptp(matrix.to_numpy(), axis=0) > 0) & ~np.array(is_known, bool)
        is_condition &= ~matrix.columns.isin(self._nuisance_names())
        X = matrix.to_numpy()[scans]
        _check_degrees_of_freedom(X)
        return Design(X, list(matrix), is_condition, matrix.index[scans].tolist(), scans)

    def _frame_times(self, img: SpatialImage, events: pd.DataFrame) -> np.ndarray:
        n_scans, t_r = img.shape[3], self.t_r or header_t_r(img)
        if t_r > LONGEST_T_R:
            raise ValueError(
                f"t_r={t_r:g} is probably in milliseconds. Give it in seconds: t_r={t_r / 1000:g}."
            )
        if t_r < SHORTEST_T_R:
            raise ValueError(f"t_r={t_r:g} is too short for a scan. Give it in seconds.")
        check_events_fit(events, n_scans, t_r, from_header=self.t_r is None)
        first = self.slice_time_ref
        return np.linspace(first * t_r, (n_scans - 1 + first) * t_r, n_scans)

    def _conditions(
        self, img: SpatialImage, events: pd.DataFrame, scans: np.ndarray
    ) -> pd.DataFrame:
        """Return the conditions' expected responses, in nilearn's order.

        `make_first_level_design_matrix` would perturb a singular design, and so make the
        difference of two equal columns look estimable.
        """
        times = self._frame_times(img, events)
        names = list(events["trial_type"].unique())
        names.sort(key=int if all(re.fullmatch(r"-?\d+", name) for name in names) else None)
        warn_of_similar_names(names)
        hrf_model = self.hrf_model.lower() if isinstance(self.hrf_model, str) else self.hrf_model
        delays = [0] if self.fir_delays is None else self.fir_delays
        if hrf_model == "fir" and not 0 <= max(delays, default=-1) < len(times):
            raise ValueError(f"fir_delays must list delays of less than {len(times)} scans.")
        timing, blocks = events[["onset", "duration", "modulation"]].to_numpy(), []
        for name in names:
            values, columns = compute_regressor(
                timing[events["trial_type"] == name].T,
                hrf_model,
                times,
                name,
                fir_delays=delays,
                min_onset=self.min_onset,
            )
            if not values[scans].any():
                raise ValueError(
                    f"The condition {name!r} evokes no response in any scan that is kept. "
                    "Check its onsets and modulation, or remove it."
                )
            blocks.append(pd.DataFrame(values, times, columns))
        return pd.concat(blocks, axis=1)

    def _with_nuisance(self, conditions: pd.DataFrame, confounds: Any) -> pd.DataFrame:
        times = conditions.index.to_numpy()
        if (self.drift_model or "cosine").lower() not in ("cosine", "polynomial"):
            raise ValueError("drift_model must be 'cosine', 'polynomial' or None.")
        drifts = make_first_level_design_matrix(
            times,
            drift_model=self.drift_model or None,
            high_pass=self.high_pass or 0.0,
            drift_order=min(self.drift_order, len(times)),
        )
        parts = [conditions, drifts]
        if confounds is not None:
            confounds = read_confounds(confounds)
            _check_row_count(confounds, len(times), "The confounds have")
            parts.insert(1, confounds.set_axis(times))
        matrix = pd.concat(parts, axis=1)
        if matrix.columns.has_duplicates:
            name = matrix.columns[matrix.columns.duplicated()][0]
            raise ValueError(f"Two columns of the design would be named {name!r}. Rename one.")
        return matrix


def _per_run(value: Any, name: str, n_runs: int) -> list[Any]:
    """Return one item per run. For a single run, a list may also be the item itself."""
    if value is None:
        return [None] * n_runs
    is_list = isinstance(value, list | tuple)
    if is_list and n_runs == 1 and len(value) > 1:
        is_list = not all(map(may_be_fsl_file if name == "events" else is_number, value))
    items = list(value) if is_list else [value]
    if len(items) != n_runs:
        raise ValueError(
            f"{name} needs one item for each of the {n_runs} run(s). Got {len(items)}."
        )
    return items


def _check_row_count(table: pd.DataFrame, n_scans: int, subject: str) -> None:
    if len(table) != n_scans:
        raise ValueError(f"{subject} {len(table)} rows, but the image has {n_scans} scans.")


def _kept_scans(sample_mask: Any, n_scans: int) -> np.ndarray:
    """Return the sorted numbers of the scans that a boolean or index array keeps."""
    if sample_mask is None:
        return np.arange(n_scans)
    try:
        scans = np.arange(n_scans)[np.asarray(sample_mask)]
    except IndexError as error:
        raise ValueError(f"sample_masks does not fit a run of {n_scans} scans: {error}") from None
    if scans.ndim != 1 or not 0 < len(scans) == len(np.unique(scans)):
        raise ValueError("sample_masks must list the scans to keep, each once, or be boolean.")
    return np.sort(scans)


def _check_degrees_of_freedom(X: np.ndarray) -> None:
    n_scans, n_columns = X.shape
    if n_columns >= n_scans and np.linalg.matrix_rank(normalize(X, axis=0)) >= n_scans:
        raise ValueError(
            f"The design has {n_columns} columns for {n_scans} scans, which leaves nothing to "
            "estimate the noise from. Choose fewer confounds, as in read_confounds(path, columns), "
            "and check t_r and high_pass."
        )
