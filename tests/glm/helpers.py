"""Simulated series, and slow, plain references."""

import numpy as np
from scipy import ndimage, signal, sparse


def block_design(n_scans=100, n_conditions=1, n_drifts=3, seed=0):
    """Return smooth block regressors, followed by cosine drifts."""
    order = np.tile(np.arange(n_conditions + 1), n_scans)[: -(-n_scans // 6)]
    blocks = np.repeat(np.random.default_rng(seed).permutation(order), 6)[:n_scans]
    conditions = signal.lfilter([0.4, 0.4, 0.2], 1, np.eye(n_conditions + 1)[blocks, 1:], axis=0)
    phase = np.outer(np.arange(n_scans) + 0.5, np.arange(1, n_drifts + 1))
    return np.column_stack([conditions, np.cos(np.pi * phase / n_scans)])


def noise(rng, n_scans, shape, rho=0.0, blur=0.0):
    """Return unit-variance noise that is correlated in time and space."""
    values = rng.normal(size=(n_scans, *shape))
    if blur:
        values = ndimage.gaussian_filter(values, (0, *[blur] * len(shape)), mode="wrap")
        values /= values.std()
    values = values.reshape(n_scans, -1)
    for t in range(1, n_scans):
        values[t] = rho * values[t - 1] + np.sqrt(1 - rho**2) * values[t]
    return values


def difference_matrix(mask, voxel_size=None):
    """Return the matrix that takes a map to its differences, built cell by cell."""
    size = np.ones(mask.ndim) if voxel_size is None else np.asarray(voxel_size)
    cells = {tuple(cell): number for number, cell in enumerate(np.argwhere(mask))}
    matrix = sparse.lil_array((mask.ndim * len(cells), len(cells)))
    for cell, number in cells.items():
        for axis, step in enumerate(np.eye(mask.ndim, dtype=int)):
            if (other := cells.get(tuple(cell + step))) is not None:
                row = number * mask.ndim + axis
                matrix[row, [number, other]] = np.array([-1, 1]) * size.min() / size[axis]
    return matrix.tocsr()


def correlation_matrix(rho, runs, scans):
    return (runs[:, None] == runs) * rho ** np.abs(scans[:, None] - scans)
