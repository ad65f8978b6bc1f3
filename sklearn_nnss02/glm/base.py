"""What the regressor and the classifier share: the prior's parameters."""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Literal

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from sklearn_nnss02._core.params import NonNegative, Positive, PositiveCount, with_parameters
from sklearn_nnss02.glm.evidence import Evidence
from sklearn_nnss02.glm.graph import Graph, check_grid, grid_graph
from sklearn_nnss02.glm.newton import Solution
from sklearn_nnss02.glm.prior import Prior, make_prior

PriorName = Literal["auto", "ridge", "smooth", "huber", "edge_preserving"]


@with_parameters()
class BaseGLM(BaseEstimator):
    """Turns the parameters into a `Prior`, and stores what the solvers report."""

    alpha: Any
    _: KW_ONLY
    prior: PriorName = "auto"
    ridge_ratio: NonNegative = 0.0
    edge_scale: Positive = 0.5
    sign_scale: Positive | None = None
    mask: np.ndarray | None = None
    voxel_size: Positive | Sequence[Positive] | None = None
    fit_intercept: bool = True
    tol: Positive = 1e-4
    max_iter: PositiveCount

    _voxels_are: ClassVar[str]

    @property
    def _prior_name(self) -> str:
        default = "ridge" if self.mask is None else "smooth"
        return default if self.prior == "auto" else self.prior

    def _make_prior(self, n_voxels: int, alpha: float | str) -> tuple[Prior, Graph | None]:
        """Return the prior (at α = 1, if α is yet to be chosen), and the graph if there is one."""
        name, graph = self._prior_name, None
        if self.mask is not None or name != "ridge":
            graph = grid_graph(*check_grid(self.mask, self.voxel_size, n_voxels, self._voxels_are))
        strength = 1.0 if isinstance(alpha, str) else float(alpha)
        prior = make_prior(
            name, strength, graph, self.ridge_ratio, self.edge_scale, self.sign_scale
        )
        if alpha == "evidence" and not prior.is_gaussian:
            raise ValueError(
                "alpha='evidence' needs a Gaussian prior: 'ridge' or 'smooth', with "
                "sign_scale=None. Choose alpha by cross-validation instead."
            )
        return prior, graph

    def _store_evidence(self, evidence: Evidence) -> None:
        self.alpha_, self.log_evidence_, self.n_effective_params_ = evidence

    def _store_progress(self, solution: Solution) -> None:
        self.n_iter_ = solution.n_iter
        if not np.isfinite(solution.maps).all():
            raise ValueError("The fit overflowed. Scale the data, or use a less extreme alpha.")
        if not solution.converged:
            warnings.warn(
                f"{type(self).__name__} has not converged after {solution.n_iter} Newton steps. "
                "Raise max_iter or alpha, or scale the data.",
                ConvergenceWarning,
                stacklevel=4,
            )
