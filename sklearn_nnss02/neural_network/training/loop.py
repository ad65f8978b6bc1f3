"""The training loop and its stopping rules."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sklearn_nnss02._core.callbacks import Progress
from sklearn_nnss02.neural_network.network import Network, Samples
from sklearn_nnss02.neural_network.training.solvers import Settings, make_solver


class Validation(NamedTuple):
    """Held-out rows. `score` maps their raw outputs to an accuracy or an R²."""

    samples: Samples
    score: Callable[[np.ndarray, Samples], float]
    stops_early: bool


@dataclass
class Run:
    """The curves of one training run. `kept` is the epoch whose weights the network has."""

    losses: list[float] = field(default_factory=list)
    validation_losses: list[float] = field(default_factory=list)
    validation_scores: list[float] = field(default_factory=list)
    kept: int = -1
    has_converged: bool = False


class _Plateau:
    """Counts the epochs since an error last fell by `tol`, as scikit-learn does."""

    def __init__(self, tol: float) -> None:
        self.tol, self.best, self.length = tol, math.inf, 0

    def is_best(self, error: float) -> bool:
        self.length = self.length + 1 if error > self.best - self.tol else 0
        is_best, self.best = error < self.best, min(error, self.best)
        return is_best


def train(
    network: Network,
    samples: Samples,
    settings: Settings,
    memory: dict[str, Any],
    progress: Progress,
    validation: Validation | None = None,
) -> Run:
    """Train `network` in place. Early stopping leaves it at its lowest validation loss."""
    solver = make_solver(network, samples, settings, memory)
    run, plateau, best = Run(), _Plateau(settings.tol), None
    stops_early = validation is not None and validation.stops_early
    patience = settings.n_iter_no_change if stops_early or solver.task == "epoch" else math.inf
    for epoch in range(settings.max_iter):
        progress.begin(solver.task)
        run.losses.append(solver.advance())
        figures = {"loss": _finite(run.losses[-1], settings)}
        if validation is not None:
            figures["validation"] = _validate(network, validation, run)
        if plateau.is_best(figures["validation" if stops_early else "loss"]) and stops_early:
            best, run.kept = network.parameters.copy(), epoch
        progress.end(network, **figures)
        run.has_converged = solver.has_converged or progress.is_stopped
        if plateau.length > patience:
            run.has_converged, plateau.length = run.has_converged or solver.gives_up(), 0
        if run.has_converged or solver.is_spent:
            break
    if best is not None:
        network.parameters[:] = best
    _check_state(network, settings, memory)
    return run


def retrain(
    network: Network,
    samples: Samples,
    settings: Settings,
    memory: dict[str, Any],
    validation: Samples | None,
) -> None:
    """Let a pruned network recover for up to `max_iter` epochs, and keep its best on `validation`.

    The start competes too: a network that is still large would only overfit more in each round.
    """
    solver = make_solver(network, samples, settings, memory)
    plateau, best = _Plateau(0), network.parameters.copy()
    if validation is not None:
        plateau.is_best(network.error(validation))
    # The last third runs slowly, which lets the noise of the minibatches die down.
    third = math.ceil(settings.max_iter / 3)
    for slowdown, n_epochs in ((1.0, settings.max_iter - third), (5.0, third)):
        solver.slowdown, plateau.length = slowdown, 0
        for _ in range(n_epochs):
            _finite(solver.advance(), settings)
            if validation is None or plateau.is_best(network.error(validation)):
                best[:] = network.parameters
            if solver.has_converged or solver.is_spent or plateau.length >= third:
                break
    network.parameters[:] = best
    _check_state(network, settings, memory)


def _validate(network: Network, validation: Validation, run: Run) -> float:
    outputs = network.outputs(validation.samples.X)
    run.validation_losses.append(network.error(validation.samples, outputs))
    run.validation_scores.append(validation.score(outputs, validation.samples))
    return run.validation_losses[-1]


def _check_state(network: Network, settings: Settings, memory: dict[str, Any]) -> None:
    """The last step can overflow unseen, and an infinite moment stalls Adam without a NaN."""
    for array in (network.parameters, memory["moments"]):
        if array is not None:
            _finite(float(array.max()) - float(array.min()), settings)


def _finite(value: float, settings: Settings) -> float:
    if not math.isfinite(value):
        raise ValueError(
            "Training diverged to non-finite values. Lower the learning rate (learning_rate_init="
            f"{settings.learning_rate_init:g}), or scale X, for example with StandardScaler."
        )
    return value
