"""The solvers. Each lowers a network's objective by one epoch or iteration when it is asked to."""

import math
from typing import Any, NamedTuple

import numpy as np

from sklearn_nnss02.neural_network.network import Network, Samples
from sklearn_nnss02.neural_network.training import job
from sklearn_nnss02.neural_network.training.noise import permute
from sklearn_nnss02.neural_network.training.passes import Passes
from sklearn_nnss02.objective import Objective
from sklearn_nnss02.objective.penalties import Quadratic
from sklearn_nnss02.optimize.lbfgs import iterate_lbfgs

# Full-batch passes go in pieces that stay in the cache.
_PIECE = 384
# SciPy's default for L-BFGS-B, which scikit-learn uses.
_RELATIVE_GAIN = 2.2e-9


class Settings(NamedTuple):
    """The estimators' parameters of these names."""

    solver: str
    alpha: float
    dropout: float
    curvature: float
    batch_size: Any
    learning_rate: str
    learning_rate_init: float
    power_t: float
    max_iter: int
    max_fun: int
    shuffle: bool
    tol: float
    n_iter_no_change: float
    momentum: float
    nesterovs_momentum: bool
    beta_1: float
    beta_2: float
    epsilon: float

    def rows_per_step(self, n_rows: int) -> int:
        if self.solver == "lbfgs":
            return n_rows
        return min(200 if self.batch_size == "auto" else int(self.batch_size), n_rows)

    def penalty_scale(self, samples: Samples) -> float:
        """Return the factor between α·½|w|² and the mean loss: one over a mean batch's weight."""
        n_rows = len(samples.weight)
        return -(-n_rows // self.rows_per_step(n_rows)) / float(samples.weight.sum())


def new_memory(seed: int) -> dict[str, Any]:
    """Return what a solver remembers from one warm start to the next, before its first step."""
    return {"seed": seed, "n_epochs": 0, "n_rows": 0, "n_steps": 0, "solver": None, "moments": None}


class Stochastic:
    """Minibatch descent by Adam or momentum. It keeps `memory` up to date."""

    task = "epoch"
    has_converged = is_spent = False

    def __init__(
        self, network: Network, samples: Samples, settings: Settings, memory: dict[str, Any]
    ) -> None:
        self.settings, self.memory, self.slowdown = settings, memory, 1.0
        self.order = np.arange(len(samples.weight))
        batch_size = settings.rows_per_step(len(self.order))
        terms = {name: getattr(settings, name) for name in ("alpha", "dropout", "curvature")}
        self.passes = Passes(network, samples, batch_size, **terms)
        dtype = network.parameters.dtype
        moments = np.zeros((2 if settings.solver == "adam" else 1, len(network.mask)), dtype)
        if memory["solver"] == settings.solver:
            moments[...] = memory["moments"]
        else:
            memory["n_steps"] = 0
        memory |= {"solver": settings.solver, "moments": moments}
        if settings.solver == "adam":
            epsilon = max(float(settings.epsilon), float(np.finfo(dtype).tiny))
            betas = float(settings.beta_1), float(settings.beta_2)
            self.rule = job.Rule(job.ADAM, moments, 0.0, *betas, epsilon)
        else:
            method = job.NESTEROV if settings.nesterovs_momentum else job.MOMENTUM
            self.rule = job.Rule(method, moments, 0.0, float(settings.momentum))

    @property
    def rate(self) -> float:
        rate = float(self.settings.learning_rate_init) / self.slowdown
        if self.settings.solver == "sgd" and self.settings.learning_rate == "invscaling":
            rate /= (self.memory["n_rows"] + 1) ** float(self.settings.power_t)
        return rate

    def advance(self) -> float:
        """Run an epoch, and return the mean of its batches' objectives."""
        memory, n_rows = self.memory, len(self.order)
        if self.settings.shuffle:
            permute(self.order, memory["seed"], memory["n_epochs"])
        if self.rate != self.rule.rate:
            self.rule = self.rule._replace(rate=self.rate)
        total = self.passes.run(self.rule, self.order, memory["seed"], memory["n_steps"])
        memory["n_epochs"] += 1
        memory["n_rows"] += n_rows
        memory["n_steps"] += -(-n_rows // self.passes.plan.batch_size)
        return total / n_rows

    def gives_up(self) -> bool:
        """Answer a stall: scikit-learn's adaptive schedule goes on at a fifth of the rate."""
        is_adaptive = self.settings.solver == "sgd" and self.settings.learning_rate == "adaptive"
        if not is_adaptive or self.rate <= 1e-6:
            return True
        self.slowdown *= 5
        return False


class FullBatch:
    """The objective over all rows at once, with its gradient."""

    def __init__(self, network: Network, samples: Samples, settings: Settings, seed: int) -> None:
        self.network, self.seed, self.alpha = network, seed, float(settings.alpha)
        self.scale = settings.penalty_scale(samples)
        self.order = np.arange(len(samples.weight))
        shares = samples._replace(weight=samples.weight / samples.weight.sum())
        piece = min(_PIECE, len(self.order))
        self.passes = Passes(
            network, shares, piece, alpha=0, dropout=0, curvature=settings.curvature
        )

    def evaluate(self) -> tuple[Objective, np.ndarray]:
        """Return the objective at the network's weights, with any curvature term in the loss."""
        network, decay = self.network, Quadratic()
        gradient = np.zeros_like(network.parameters)
        rule = job.Rule(job.SUM_GRADIENTS, gradient[None])
        loss, penalty = self.passes.run(rule, self.order, self.seed, 0), 0.0
        for coef, slope in zip(network.coefs, network.split(gradient), strict=True):
            penalty += self.scale * decay.value(coef)
            slope[:-1] += self.alpha * self.scale * decay.gradient(coef)
        return Objective(loss, penalty, loss + self.alpha * penalty), gradient

    def __call__(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        self.network.parameters[:] = parameters
        objective, gradient = self.evaluate()
        return objective.total, gradient


class Lbfgs:
    """Full-batch descent by L-BFGS."""

    task = "iteration"
    has_converged = is_spent = False

    def __init__(
        self, network: Network, samples: Samples, settings: Settings, memory: dict[str, Any]
    ) -> None:
        self.network, self.settings, self.slowdown = network, settings, 1.0
        memory |= {"solver": None, "moments": None}
        function = FullBatch(network, samples, settings, memory["seed"])
        self.iterates = iterate_lbfgs(function, network.parameters.copy())
        self.point = next(self.iterates)

    def advance(self) -> float:
        """Run an iteration, and return the objective after it."""
        before, point = self.point.value, next(self.iterates, self.point)
        self.point, self.network.parameters[:] = point, point.x
        # In float32 a single step may gain nothing that the value can show.
        floor = _RELATIVE_GAIN * max(abs(point.value), 1) if point.x.itemsize == 8 else math.ulp(0)
        is_flat = np.abs(point.gradient).max() <= self.settings.tol
        self.has_converged = is_flat or abs(before - point.value) < floor
        self.is_spent = point.n_evaluations >= self.settings.max_fun
        return point.value

    def gives_up(self) -> bool:
        return True


def make_solver(
    network: Network, samples: Samples, settings: Settings, memory: dict[str, Any]
) -> Stochastic | Lbfgs:
    """Return the solver that `settings` name."""
    return (Lbfgs if settings.solver == "lbfgs" else Stochastic)(network, samples, settings, memory)
