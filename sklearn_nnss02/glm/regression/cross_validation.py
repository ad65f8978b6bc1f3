"""Choose the regressor's α by cross-validation, without reading the data again.

The whitened loss is a sum over rows, so each fold is described by its share of that sum. Only
the noise model is fitted once, on all rows.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sklearn_nnss02._core.threads import thread_map
from sklearn_nnss02.glm.prior import Prior
from sklearn_nnss02.glm.regression.maps import MapProblem, solve_maps
from sklearn_nnss02.glm.regression.noise import run_slices
from sklearn_nnss02.objective.penalties import Welsch

# α is tried in half decades. A spatial prior does nothing below 10⁻², and flattens maps at 10³.
_SPATIAL_STEPS, RIDGE_STEPS = range(-4, 7), range(-20, 13)
# In standard errors. The held-out error differs between neighbouring α by far more.
_ERROR = 3e-3
_THREADED_WORK = 3e7  # multiplications


class Search(NamedTuple):
    """The best α, the values tried, and their mean squared standardised errors."""

    alpha: float
    alphas: np.ndarray
    errors: np.ndarray


def make_folds(gaps: np.ndarray, n_folds: int) -> list[np.ndarray]:
    """Return the rows of each fold: whole runs, or contiguous blocks of a single run.

    A fold has two blocks, which are then short enough not to take a condition away entirely.
    """
    rows, runs = np.arange(len(gaps)), run_slices(gaps)
    pieces = [rows[run] for run in runs] if len(runs) > 1 else np.array_split(rows, 2 * n_folds)
    return [np.concatenate(pieces[first::n_folds]) for first in range(min(n_folds, len(pieces)))]


class _Fold:
    """The held-out loss is what the held-out rows add to the training rows' loss."""

    def __init__(self, problem: MapProblem, bases: np.ndarray, coordinates: np.ndarray) -> None:
        grams = problem.roots.mT @ (bases.mT @ bases) @ problem.roots
        self.training = problem.loss_of(grams, coordinates)
        self.held_out = problem.loss_of(
            problem.loss.grams - grams, problem.fit.coordinates - coordinates
        )
        self.start: np.ndarray | None = None
        whole = np.einsum("lkk->", problem.loss.grams)
        self.information = np.einsum("lkk->", grams) / whole if whole else 0.0

    def held_out_loss(self, prior: Prior, max_iter: int) -> float:
        if isinstance(prior.edge, Welsch) and self.information > 1e-6:
            # Which edges survive depends on their height in standard errors, which are larger here.
            edge = Welsch(prior.edge.scale / math.sqrt(self.information))
            prior = replace(prior, alpha=prior.alpha * self.information, edge=edge)
        self.start = solve_maps(
            self.training, prior.convex(), self.start, _ERROR, max_iter, coupled=False
        ).maps
        maps = self.start
        if not prior.is_convex:
            maps = solve_maps(self.training, prior, maps, _ERROR, max_iter).maps
        return self.held_out.evaluate(maps)[0]


def cross_validate(problem: MapProblem, prior: Prior, max_iter: int) -> Search:
    fit = problem.fit
    is_long = fit.fold_bases.size * len(problem.loss.pull) > _THREADED_WORK
    parts = thread_map(
        lambda fold: _Fold(problem, *fold),
        zip(fit.fold_bases, fit.fold_coordinates, strict=True),
        None if is_long else 1,
    )
    n_jobs = None if problem.loss.pull.size + problem.loss.grams.size > 10_000 else 1
    losses: dict[int, float] = {}

    def loss_at(step: int) -> float:
        if step not in losses:
            trial = replace(prior, alpha=10 ** (step / 2))
            losses[step] = sum(
                thread_map(lambda part: part.held_out_loss(trial, max_iter), parts, n_jobs)
            )
        return losses[step]

    if prior.is_ridge:
        for step in RIDGE_STEPS:
            loss_at(step)
    else:
        best = 0
        for direction in 1, -1:
            while best + direction in _SPATIAL_STEPS and loss_at(best) > loss_at(best + direction):
                best += direction
    misfit = problem.misfit(np.zeros(problem.loss.pull.shape))
    return summarize(losses, misfit, len(fit.design.X) * max(int(np.sum(~fit.constant)), 1))


def summarize(losses: dict[int, float], misfit: float, n_values: int) -> Search:
    """Choose from the held-out `losses` by half decade of α, beside the `misfit` of zero maps."""
    steps, best = sorted(losses), min(losses, key=losses.__getitem__)
    errors = (misfit + 2 * np.array([losses[step] for step in steps])) / n_values
    return Search(10 ** (_vertex(losses, best) / 2), 10 ** (np.array(steps) / 2), errors)


def _vertex(losses: dict[int, float], best: int) -> float:
    """Return the lowest point of the parabola through the best step and its neighbours."""
    below, middle, above = (losses.get(best + offset, math.nan) for offset in (-1, 0, 1))
    bend = below - 2 * middle + above
    return best + (below - above) / (2 * bend) if bend > 0 else best
