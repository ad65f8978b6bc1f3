"""Which voxels are neighbours. A stack of maps has the shape (n_maps, n_voxels) throughout."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.threads import pieces, thread_map

_EDGE_COST = 30  # in multiplications


class Graph(NamedTuple):
    """Edges between voxels that share a face. `closeness` is 1 for the shortest of them."""

    n_voxels: int
    heads: np.ndarray
    tails: np.ndarray
    closeness: np.ndarray

    def differences(self, maps: np.ndarray) -> np.ndarray:
        """Return Δ, the change of each map along each edge, per length of the shortest edge."""
        result = np.empty((len(maps), len(self.heads)))
        _differences(self.heads, self.tails, self.closeness, maps, result)
        return result

    def collect(self, values: np.ndarray, head_sign: float) -> np.ndarray:
        """Add the edges' values to their tails and, times `head_sign`, to their heads."""
        result = np.zeros((len(values), self.n_voxels))
        _collect(self.heads, self.tails, values, head_sign, result)
        return result

    def add_laplacian(self, weights: np.ndarray, maps: np.ndarray, result: np.ndarray) -> None:
        """Add Laplacian·maps to `result`. Edge `weights` have one row for all maps, or one each."""

        def add(part: slice) -> None:
            own = weights if len(weights) == 1 else weights[part]
            _add_laplacian(self.heads, self.tails, own, maps[part], result[part])

        parts = pieces(len(maps), _EDGE_COST * len(maps) * len(self.heads), min(len(maps), 8))
        if len(parts) == 1:
            _add_laplacian(self.heads, self.tails, weights, maps, result)
        else:
            thread_map(add, parts)

    def without(self, voxels: np.ndarray) -> "Graph":
        """Cut every edge of the voxels that are marked True."""
        if not voxels.any():
            return self
        kept = ~(voxels[self.heads] | voxels[self.tails])
        return Graph(self.n_voxels, self.heads[kept], self.tails[kept], self.closeness[kept])

    def components(self) -> np.ndarray:
        """Return the number of each voxel's connected part."""
        edges = coo_array((self.closeness, (self.heads, self.tails)), shape=(self.n_voxels,) * 2)
        return connected_components(edges, directed=False)[1]


def grid_graph(mask: np.ndarray, voxel_size: np.ndarray) -> Graph:
    """Connect the true cells of `mask`, numbered in C order."""
    numbers = (np.cumsum(mask, dtype=np.uint32) - np.uint32(1)).reshape(mask.shape)
    heads, tails = [], []
    for axis in range(mask.ndim):
        inside, number = np.moveaxis(mask, axis, 0), np.moveaxis(numbers, axis, 0)
        both = np.moveaxis(inside[:-1] & inside[1:], 0, axis)
        heads.append(np.moveaxis(number[:-1], 0, axis)[both])
        tails.append(np.moveaxis(number[1:], 0, axis)[both])
    lengths = np.repeat(voxel_size, [len(edges) for edges in heads])
    closeness = lengths.min(initial=np.inf) / lengths
    return Graph(int(mask.sum()), np.concatenate(heads), np.concatenate(tails), closeness)


def check_grid(mask: Any, voxel_size: Any, n_voxels: int, what: str) -> tuple[np.ndarray, ...]:
    """Return a boolean mask (a chain, if there is none) and one voxel size for each axis."""
    cells = np.ones(n_voxels, dtype=bool) if mask is None else np.asarray(mask)
    if not 1 <= cells.ndim <= 3:
        raise ValueError(f"mask must have one to three dimensions. Got the shape {cells.shape}.")
    inside = cells.astype(bool)
    if cells.dtype != bool and not np.array_equal(cells, inside):
        raise ValueError("mask must be boolean, or hold only 0 and 1.")
    if inside.sum() != n_voxels:
        raise ValueError(f"mask has {inside.sum()} true cells, but there are {n_voxels} {what}.")
    sizes = np.asarray(1.0 if voxel_size is None else voxel_size, dtype=float)
    if sizes.ndim and len(sizes) != cells.ndim:
        raise ValueError(
            f"voxel_size has {len(sizes)} entries, but the mask has {cells.ndim} dimensions."
        )
    return inside, np.full(cells.ndim, sizes)


@jit
def _differences(
    heads: np.ndarray, tails: np.ndarray, closeness: np.ndarray, maps: np.ndarray, out: np.ndarray
) -> None:
    for m in range(len(maps)):
        for edge in range(len(heads)):
            out[m, edge] = closeness[edge] * (maps[m, tails[edge]] - maps[m, heads[edge]])


@jit
def _collect(
    heads: np.ndarray, tails: np.ndarray, values: np.ndarray, head_sign: float, out: np.ndarray
) -> None:
    for m in range(len(values)):
        for edge in range(len(heads)):
            value = values[m, edge]
            out[m, heads[edge]] += head_sign * value
            out[m, tails[edge]] += value


@jit
def _add_laplacian(
    heads: np.ndarray, tails: np.ndarray, weights: np.ndarray, maps: np.ndarray, out: np.ndarray
) -> None:
    for m in range(len(maps)):
        row = min(m, len(weights) - 1)
        for edge in range(len(heads)):
            head, tail = heads[edge], tails[edge]
            flow = weights[row, edge] * (maps[m, tail] - maps[m, head])
            out[m, head] -= flow
            out[m, tail] += flow
