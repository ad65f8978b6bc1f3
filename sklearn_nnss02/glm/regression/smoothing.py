"""The smooth prior as a linear filter, applied to many images at once.

Over-relaxed Gauss-Seidel sweeps (Young 1954) work in place and vectorise across the images. Their
number is fixed beforehand, so every image gets exactly the same filter. A valid statistic needs
that, and does not need the last digits.
"""

import math

import numpy as np

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.threads import raise_if_cancelled
from sklearn_nnss02.glm.graph import Graph

_ACCURACY = 1e-3
# This already averages over 30 voxels each way, and the sweeps grow with its root.
_MAX_STRENGTH = 1e3


class Smoother:
    """Solves (diag(own) + strength·Laplacian)·x = rhs. `own` should be 1 or more in the median."""

    def __init__(self, graph: Graph, own: np.ndarray, strength: float) -> None:
        # Where most voxels are empty background, the sweeps are set by the head.
        median, high = np.quantile(own, [0.5, 0.9])
        typical = max(median, high / 10)
        weights = min(strength, _MAX_STRENGTH * typical) * graph.closeness**2
        degree = graph.collect(weights[None], 1.0)[0]
        jacobi_rate = degree.mean() / (degree.mean() + typical)
        self.relaxation = 2 / (1 + math.sqrt(1 - jacobi_rate**2))
        self.n_sweeps = 2 + math.ceil(math.log(_ACCURACY) / math.log(self.relaxation - 1 + 1e-9))
        self.step = self.relaxation / (own + degree)
        # A missing neighbour is an extra voxel at the end, which stays zero.
        self.neighbours = np.full((graph.n_voxels, 6), graph.n_voxels, dtype=np.uint32)
        self.shares = np.zeros((graph.n_voxels, 6), dtype=np.float32)
        filled = np.zeros(graph.n_voxels, dtype=np.uint8)
        for ends in (graph.heads, graph.tails), (graph.tails, graph.heads):
            _list_neighbours(*ends, weights, self.step, filled, self.neighbours, self.shares)

    def solve(self, images: np.ndarray, factor: np.ndarray) -> np.ndarray:
        """Return x in float32, for rhs = factor·images. Each column of `images` is one image."""
        rhs = np.multiply(
            images, (factor * self.step).astype(np.float32)[:, None], order="C", dtype=np.float32
        )
        x = np.zeros((len(rhs) + 1, rhs.shape[1]), dtype=np.float32)
        for _ in range(self.n_sweeps):
            raise_if_cancelled()
            _sweep(self.neighbours, self.shares, np.float32(1 - self.relaxation), rhs, x)
        return x[:-1]


@jit
def _list_neighbours(
    voxels: np.ndarray,
    others: np.ndarray,
    weights: np.ndarray,
    step: np.ndarray,
    filled: np.ndarray,
    neighbours: np.ndarray,
    shares: np.ndarray,
) -> None:
    for edge in range(len(voxels)):
        v = voxels[edge]
        neighbours[v, filled[v]] = others[edge]
        shares[v, filled[v]] = weights[edge] * step[v]
        filled[v] += 1


@jit
def _sweep(
    neighbours: np.ndarray, shares: np.ndarray, keep: float, rhs: np.ndarray, x: np.ndarray
) -> None:
    n_images = rhs.shape[1]
    pull = np.empty(n_images, dtype=np.float32)
    for v in range(len(rhs)):
        a, b, c = neighbours[v, 0], neighbours[v, 1], neighbours[v, 2]
        d, e, f = neighbours[v, 3], neighbours[v, 4], neighbours[v, 5]
        sa, sb, sc = shares[v, 0], shares[v, 1], shares[v, 2]
        sd, se, sf = shares[v, 3], shares[v, 4], shares[v, 5]
        for i in range(n_images):
            pull[i] = (
                sa * x[a, i]
                + sb * x[b, i]
                + sc * x[c, i]
                + sd * x[d, i]
                + se * x[e, i]
                + sf * x[f, i]
            )
        for i in range(n_images):
            x[v, i] = keep * x[v, i] + rhs[v, i] + pull[i]
