"""The descent of a classifier whose Hessian is too large to factorise.

L-BFGS comes close to the optimum, and Newton steps by conjugate gradients finish. Both pass over
rounded rows in float32, which is several times faster and ample for a direction: the float64
gradient alone decides where the descent ends.
"""

from functools import partial

import numpy as np

from sklearn_nnss02.glm.classification.features import Features
from sklearn_nnss02.glm.classification.passes import Passes
from sklearn_nnss02.glm.classification.preconditioner import Preconditioner
from sklearn_nnss02.glm.newton import LAST_STEP_GAIN, MAX_PRODUCTS, ROUGH, reciprocal, rough_step
from sklearn_nnss02.glm.prior import Curvature, Prior
from sklearn_nnss02.optimize.lbfgs import Metric, iterate_lbfgs

# What a careful step leaves of its residual.
_CLOSE = 1e-3
# Shares of the objective: what float32 may hide from its values, and from its slopes.
_VALUE_NOISE, _SLOPE_NOISE = 3e-7, 1e-11
# L-BFGS aims at this share of the goal, so that one Newton step usually confirms its result.
_AIM = 0.15
# A problem that needs more passes is ill-conditioned, and conjugate gradients do as well.
_MAX_APPROACH = 100
_MEMORY = 8


class IterativeSteps:
    """Finds a start for Newton's method, and its steps."""

    def __init__(
        self, features: Features, weight: np.ndarray, passes: Passes, is_symmetric: bool
    ) -> None:
        self.passes = passes.rough(features.squares) if features.suits_float32 else passes
        self.preconditioner = Preconditioner(features, weight, passes.cost, is_symmetric)
        self.reduction, self.n_products = ROUGH, 0

    @property
    def has_failed(self) -> bool:
        """Whether the last step ran out of products."""
        return self.n_products >= MAX_PRODUCTS

    def approach(self, prior: Prior, start: np.ndarray, gain: float) -> np.ndarray:
        """Return maps that seem within `gain` of the optimum, under the ridge prior.

        Where few passes are needed, a quasi-Newton method needs half as many as Newton's.
        """
        shape, curvature = start.shape, prior.expand(start)[1]
        decay = np.broadcast_to(curvature.own, shape).ravel()

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            self.preconditioner.count(1)
            # The prior must see the same rounding as the loss, or their sum would be noisy.
            maps = flat.astype(self.passes.dtype).astype(np.float64)
            value, gradient = self.passes.loss(maps.reshape(shape))
            pull, gradient = decay * maps, gradient.ravel()
            gradient += pull
            return value + 0.5 * float(pull @ maps), gradient

        def precondition(flat: np.ndarray) -> np.ndarray:
            return operator(flat.reshape(shape)).ravel()

        def first_length(direction: np.ndarray, slope: float) -> float:
            maps = direction.reshape(shape)
            return -slope / (np.vdot(maps, self._product(maps, curvature)) or np.inf)

        drops = []
        for point in iterate_lbfgs(
            objective, start.ravel(), _MEMORY, Metric(precondition, first_length, _VALUE_NOISE)
        ):
            drops.append(point.drop)
            if _left_to_gain(drops) < max(_AIM * gain, _SLOPE_NOISE * point.value):
                self.preconditioner.settle()
                break
            if point.n_evaluations >= _MAX_APPROACH:
                break
            if point.n_iter % 8 == 0 or point.n_iter == 2:  # the curvature changes most at first
                operator = self.preconditioner.at(self.passes.expected, curvature)
        return point.x.reshape(shape)

    def take_care(self, passes: Passes) -> None:
        """Solve closely from now on, by these float64 passes."""
        self.passes, self.reduction = passes, _CLOSE

    def step(self, gradient: np.ndarray, curvature: Curvature, gain: float) -> np.ndarray:
        """Return a Newton step, which is the last if it promises less than `gain`."""
        operator = self.preconditioner.at(self.passes.expected, curvature)
        self.preconditioner.count(-1)  # none would save the first product
        product, self.n_products = partial(self._product, curvature=curvature), 0

        def has_doubts(step: np.ndarray, residual: np.ndarray) -> bool:
            """Redundant columns leave directions in which only the prior has any curvature."""
            at_most = np.vdot(residual, residual * reciprocal(curvature.own)) / 2
            return at_most > gain / LAST_STEP_GAIN and -np.vdot(gradient, step) / 2 <= gain

        return rough_step(
            product, operator, gradient, reduction=self.reduction, has_doubts=has_doubts
        )

    def _product(self, maps: np.ndarray, curvature: Curvature) -> np.ndarray:
        self.preconditioner.count(1)
        self.n_products += 1
        return curvature.add_product(maps, self.passes.curvature(maps))


def _left_to_gain(drops: list[float]) -> float:
    """Continue what the last steps gained as a geometric series."""
    if len(drops) < 5:
        return np.inf
    span = max(2, len(drops) // 8)  # a slow descent is also an uneven one
    earlier, recent = sum(drops[-2 * span : -span]), sum(drops[-span:])
    return recent**2 / (earlier - recent) if earlier > recent else 10 * abs(recent)
