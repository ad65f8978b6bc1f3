"""Splitting rows, and pooling what batches of rows have shown."""

import numpy as np


def hold_out(strata: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """Mark a random `fraction` of each stratum's rows, but never all of them."""
    order = np.random.default_rng(seed).permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    # Even steps through the sorted rows share out what the strata's sizes leave over.
    is_picked = np.diff(np.floor(fraction * np.arange(len(order) + 1) + 0.5)) > 0
    is_picked[np.unique(strata[order], return_index=True)[1]] = False
    is_held_out = np.zeros(len(order), dtype=bool)
    is_held_out[order[is_picked]] = True
    return is_held_out


def merge_moments(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Join two batches' moments: rows of each column's weight, mean and standard deviation."""
    mass = first[0] + second[0]
    share = np.divide(second[0], mass, out=np.zeros_like(mass), where=mass > 0)
    shift = second[1] - first[1]
    within = np.hypot(np.sqrt(1 - share) * first[2], np.sqrt(share) * second[2])
    deviation = np.hypot(within, np.sqrt(share * (1 - share)) * shift)
    return np.array([mass, first[1] + share * shift, deviation])
