"""The classifier's loss: the summed log-loss of a linear model."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from sklearn_nnss02.glm.classification import hessian
from sklearn_nnss02.glm.classification.dual import ascend_dual
from sklearn_nnss02.glm.classification.features import Features
from sklearn_nnss02.glm.classification.iterative import IterativeSteps
from sklearn_nnss02.glm.classification.passes import Passes
from sklearn_nnss02.glm.classification.rounding import in_float32
from sklearn_nnss02.glm.classification.sketch import total_curvature
from sklearn_nnss02.glm.linalg import substitute
from sklearn_nnss02.glm.newton import LAST_STEP_GAIN, Solution, minimize
from sklearn_nnss02.glm.prior import Curvature, Prior
from sklearn_nnss02.objective import losses

# An old Hessian serves for as long as each step cuts what is left to gain to this share.
_FAST_ENOUGH = 5e-3
# For less data a new Hessian costs less than the extra step that an old one may cause.
_LEAST_VALUES_TO_REUSE = 20_000
# Where steps this often promise more than the last, they are too rough to tell when to stop.
_MAX_SETBACKS = 2
# Exact steps then take over, if a Hessian takes no more nanoseconds than this. Up to the second
# price, with a factorisation that Ctrl-C can wait for, they do so once a careful step has failed.
_FAIR_PRICE, _MAX_PRICE = 2e8, 2e9
# Where one row's curvature can exceed the prior's by more, L-BFGS strays to where Newton is slow.
_TAME_RATIO = 1e8


def log_loss(raw: np.ndarray, labels: np.ndarray, weight: np.ndarray) -> float:
    """Return the summed loss of logits, which have a row for each class or for class 1 alone."""
    outputs = np.arange(len(raw)) + (len(raw) == 1)
    kernel = losses.multinomial_loss if len(raw) > 1 else losses.logistic_loss
    target = (labels == outputs[:, None]).astype(float)
    return kernel(0.0, np.ascontiguousarray(raw), target, weight, np.empty(raw.shape))


class LogisticLoss:
    """The loss of one map an output, whose last entry is any intercept. Weights are positive.

    Adding one map to every class changes no probability. If the prior `is_symmetric`, the optimum
    has no such part, and the steps are kept clear of it.
    """

    def __init__(
        self,
        features: Features,
        labels: np.ndarray,
        weight: np.ndarray,
        n_outputs: int,
        is_symmetric: bool,
    ) -> None:
        self.features, self.weight, self.is_symmetric = features, weight, is_symmetric
        self.labels = labels
        self.passes = Passes(features.matrix, labels, weight, n_outputs)
        self.expected = self.passes.expected
        self._hessian: np.ndarray | None = None
        self._promise, self._n_setbacks, self._gain = np.inf, 0, 0.0
        self._price = hessian.cost(len(weight), n_outputs * features.width)
        # An iterative step takes a few products, and some setting up.
        self._is_large = self._price > 3 * self.passes.cost + 1.5e5

    def minimize(self, prior: Prior, start: np.ndarray, gain: float, max_iter: int) -> Solution:
        self._promise, self._n_setbacks, self._hessian, self._gain = np.inf, 0, None, gain
        # A step shorter than its reciprocal moves no logit by much more than 1.
        longest_row = (self.features.reach + self.features.squares.sum() ** 0.5) or 1.0
        is_tame = self.weight.mean() * longest_row**2 < _TAME_RATIO * prior.alpha
        if self._is_large and prior.is_ridge and is_tame:
            for maps in self._dual_candidates(prior, start, gain / LAST_STEP_GAIN):
                if self._left_at_most(prior, maps, longest_row) < gain / LAST_STEP_GAIN:
                    return Solution(maps, 1, True)
                start = maps
            start = self._iterative.approach(prior, start, gain)
        return minimize(self, prior, start, gain, max_iter, 1 / longest_row)

    def _dual_candidates(
        self, prior: Prior, start: np.ndarray, gain: float
    ) -> Iterator[np.ndarray]:
        """Yield ever better maps, if the fit is from scratch and suits the dual."""
        features = self.features
        if features.suits_dual and features.suits_float32 and not start[:, prior.voxels].any():
            X, limits = in_float32(features.matrix), self.weight / prior.alpha
            intercept = start[0, -1] if prior.has_intercept else None
            for flat in ascend_dual(X, self.labels, limits, intercept, gain / prior.alpha):
                yield flat[None]

    def _left_at_most(self, prior: Prior, maps: np.ndarray, longest_row: float) -> float:
        """Bound what a Newton step could gain, since the ridge prior alone has the curvature α."""
        gradient = (self.evaluate(maps)[1] + prior.expand(maps)[0])[0]
        of_intercept = abs(gradient[-1]) * prior.has_intercept
        of_weights = np.linalg.norm(gradient[prior.voxels]) + longest_row * of_intercept
        curvature = total_curvature(self.expected, self.weight)[0] + 1e-300
        return float(of_weights**2 / prior.alpha + of_intercept**2 / curvature) / 2

    def evaluate(self, maps: np.ndarray) -> tuple[float, np.ndarray]:
        return self.passes.loss(maps)

    @cached_property
    def _iterative(self) -> IterativeSteps:
        return IterativeSteps(self.features, self.weight, self.passes, self.is_symmetric)

    def newton_step(self, gradient: np.ndarray, curvature: Curvature) -> np.ndarray:
        if self._is_large and self._n_setbacks < _MAX_SETBACKS:
            step = self._iterative.step(gradient, curvature, self._gain)
            self._promise, before = -0.5 * float(np.vdot(gradient, step)), self._promise
            self._n_setbacks += _MAX_SETBACKS if self._promise <= 0 else self._promise > before
            if self._n_setbacks < _MAX_SETBACKS:
                return step
        if self._n_setbacks >= _MAX_SETBACKS and self._price > (
            _MAX_PRICE if self._iterative.has_failed else _FAIR_PRICE
        ):
            self._iterative.take_care(self.passes)
            return self._iterative.step(gradient, curvature, self._gain)
        if self._hessian is not None and self.features.matrix.size >= _LEAST_VALUES_TO_REUSE:
            limit = _FAST_ENOUGH * self._promise
            step = self._direct_step(self._hessian, gradient, curvature)
            if self._promise < limit:
                return step
        self._hessian = hessian.joint_hessian(
            self.features.matrix, self.expected, self.weight, self.features.width
        )
        return self._direct_step(self._hessian, gradient, curvature)

    def _direct_step(
        self, of_loss: np.ndarray, gradient: np.ndarray, curvature: Curvature
    ) -> np.ndarray:
        (n_outputs, width), matrix = gradient.shape, of_loss.copy()
        hessian.own_blocks(matrix, n_outputs)[:] += curvature.matrices(width)
        step = substitute(hessian.cholesky(matrix), -gradient.ravel()).reshape(gradient.shape)
        self._promise = -0.5 * float(np.vdot(gradient, step))
        return step - step.sum(axis=0) / n_outputs if self.is_symmetric and n_outputs > 1 else step
