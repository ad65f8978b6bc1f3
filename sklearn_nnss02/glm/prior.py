"""The prior on a stack of maps, for the regressor and the classifier alike."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sklearn_nnss02.glm.graph import Graph
from sklearn_nnss02.objective.penalties import Huber, Penalty, Quadratic, Sign, Welsch


class Curvature(NamedTuple):
    """The matrix diag(own) + Laplacian(edges). Each has one row for all maps, or one for each."""

    graph: Graph | None
    edges: np.ndarray
    own: np.ndarray

    def add_product(self, maps: np.ndarray, result: np.ndarray) -> np.ndarray:
        if self.own.size > 1 or self.own.any():
            result += self.own * maps
        if self.graph is not None:
            self.graph.add_laplacian(self.edges, maps, result)
        return result

    def diagonal(self) -> np.ndarray:
        """Return the diagonal, averaged over the maps."""
        own = self.own.sum(axis=0) / len(self.own)
        if self.graph is None:
            return own
        return own + self.graph.collect(self.edges.mean(axis=0, keepdims=True), 1.0)[0]

    def matrices(self, size: int) -> np.ndarray:
        """Return the dense matrix: one for all maps, or one for each."""
        matrices = np.zeros((max(len(self.own), len(self.edges)), size, size))
        diagonals = matrices.reshape(len(matrices), -1)[:, :: size + 1]
        diagonals += self.own
        if self.graph is not None:
            heads, tails = self.graph.heads, self.graph.tails
            matrices[:, heads, tails] = matrices[:, tails, heads] = -self.edges
            diagonals += self.graph.collect(self.edges, 1.0)
        return matrices


@dataclass(frozen=True)
class Prior:
    """−ln P(w) = α·R(w) + Σ sign(w), with R(w) = Σ edge(Δw) + decay·½|w|².

    Without a graph there are no edges, and this is the ridge prior.
    """

    alpha: float
    graph: Graph | None
    edge: Penalty
    decay: float
    sign: Sign | None
    has_intercept: bool = False

    @property
    def voxels(self) -> slice:
        """The entries of a map that the prior acts on: all but a last one for the intercept."""
        return slice(-1 if self.has_intercept else None)

    @property
    def is_gaussian(self) -> bool:
        return self.sign is None and isinstance(self.edge, Quadratic)

    @property
    def is_ridge(self) -> bool:
        return self.graph is None and self.sign is None

    @property
    def is_convex(self) -> bool:
        return not isinstance(self.edge, Welsch)

    def convex(self) -> "Prior":
        """Return the prior itself, or the Huber prior in place of the edge-preserving one."""
        return replace(self, edge=Huber(self.edge.scale)) if isinstance(self.edge, Welsch) else self

    def without(self, voxels: np.ndarray) -> "Prior":
        """Return the prior under which the marked voxels have no neighbours."""
        return replace(self, graph=self.graph.without(voxels)) if self.graph else self

    def for_maps_of(self, size: int, has_intercept: bool) -> "Prior":
        """Return the prior for maps of this `size`, whose last entry may be a free intercept."""
        graph = self.graph._replace(n_voxels=size) if self.graph else None
        return replace(self, graph=graph, has_intercept=has_intercept)

    def penalty(self, maps: np.ndarray) -> float:
        """Return R."""
        decay = self.decay * Quadratic().value(maps[:, self.voxels]) if self.decay else 0.0
        return decay + (self.edge.value(self.graph.differences(maps)) if self.graph else 0.0)

    def value(self, maps: np.ndarray) -> float:
        sign = self.sign.value(maps[:, self.voxels]) if self.sign else 0.0
        return self.alpha * self.penalty(maps) + sign

    def expand(self, maps: np.ndarray, caution: float = 0.0) -> tuple[np.ndarray, Curvature]:
        """Return the gradient and a curvature that is never negative.

        At a `caution` of 0 that is Newton's; at 1 it is the upper bound, which cannot overshoot.
        """
        gradient = self.alpha * self.decay * maps
        own, edges = np.full((1, 1), self.alpha * self.decay), np.empty((1, 0))
        if self.sign:
            slope, bend = self.sign.derivatives(maps, caution)
            gradient += slope
            own = own + bend
        if self.has_intercept:
            own = own * np.ones(maps.shape[1])
            gradient[:, -1] = own[:, -1] = 0.0
        if self.graph:
            slope, bend = self.edge.derivatives(self.graph.differences(maps), caution)
            pull = self.alpha * self.graph.closeness[None]
            slope *= pull
            bend *= pull * self.graph.closeness
            gradient += self.graph.collect(slope, -1.0)
            edges = np.asarray(bend)
        return gradient, Curvature(self.graph, edges, own)

    def refined(
        self,
        curvature: Curvature,
        maps: np.ndarray,
        last_maps: np.ndarray,
        last: Curvature,
        step: np.ndarray,
    ) -> Curvature:
        """Return a `curvature` at `maps` that has learnt from the Newton step from `last_maps`.

        Only the Huber prior learns: each of its edges overshoots when it crosses the kink.
        """
        if not (self.graph and isinstance(self.edge, Huber)):
            return curvature
        stiffness, differences = self.alpha * self.graph.closeness**2, self.graph.differences
        predicted = self.edge.derivatives(differences(last_maps), 0.0).gradient
        predicted += differences(step) * last.edges / np.where(stiffness > 0, stiffness, 1.0)
        return curvature._replace(
            edges=stiffness * self.edge.curvature_given(differences(maps), predicted)
        )


def make_prior(
    name: str,
    alpha: float,
    graph: Graph | None,
    ridge_ratio: float,
    edge_scale: float,
    sign_scale: float | None,
) -> Prior:
    """Return the named prior."""
    sign = None if sign_scale is None else Sign(float(sign_scale))
    if name == "ridge" or alpha == 0:
        return Prior(alpha, None, Quadratic(), 1.0, sign)
    scale = float(edge_scale)
    edges: dict[str, Penalty] = {
        "smooth": Quadratic(),
        "huber": Huber(scale),
        "edge_preserving": Welsch(scale),
    }
    return Prior(alpha, graph, edges[name], float(ridge_ratio), sign)
