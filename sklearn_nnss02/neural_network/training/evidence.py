"""Weight decay chosen by the evidence, under Laplace's approximation (MacKay 1992).

`optimize.evidence` speaks of a summed loss. A network's α is divided by the batch size, so that
α times the number of batches is the α that is meant there.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal

from sklearn_nnss02._core.callbacks import Progress
from sklearn_nnss02._core.threads import raise_if_cancelled
from sklearn_nnss02.neural_network.network import Network, Samples
from sklearn_nnss02.neural_network.pruning import sensitivity
from sklearn_nnss02.neural_network.training.loop import Run, Validation, train
from sklearn_nnss02.neural_network.training.solvers import Settings
from sklearn_nnss02.objective.losses import ABSOLUTE, LOGISTIC, MULTINOMIAL
from sklearn_nnss02.objective.penalties import Quadratic
from sklearn_nnss02.optimize import evidence

# Training and the update of α take turns, until α moves by less than this factor.
_MAX_TURNS, _SETTLED = 8, 1.2
# Without a hidden layer turns are cheap, and the evidence is exact enough to deserve more of them.
_LINEAR_TURNS, _LINEAR_SETTLED = 40, 1.005
_DAMPING, _MAX_FACTOR = 0.6, 5.0
# A turn trains for this share of `max_iter`.
_TURN_SHARE = 1 / 4
# Up to this many parameters all eigenvalues cost less than their estimate.
_EXACT_LIMIT = 300
_LANCZOS_STEPS = 32


class Evidence(NamedTuple):
    """The evidence for a network's α, and the α that it suggests next."""

    log_evidence: float
    n_effective: float
    next_alpha: float


def train_by_evidence(
    network: Network,
    samples: Samples,
    settings: Settings,
    memory: dict[str, Any],
    progress: Progress,
    validation: Validation | None,
) -> tuple[Settings, Run]:
    """Train `network` with the α of greatest evidence. Return its settings and the last run."""
    n_batches = settings.penalty_scale(samples) * samples.weight.sum()
    # The first prior is N(0, 1), with a tenth of a standardised target's variance as noise.
    alpha = (1 if network.loss.kind in (LOGISTIC, MULTINOMIAL) else 0.1) / n_batches
    is_linear = len(network.coefs) == 1
    n_turns, settled = (_LINEAR_TURNS, _LINEAR_SETTLED) if is_linear else (_MAX_TURNS, _SETTLED)
    for _ in range(n_turns):
        turn = settings._replace(alpha=alpha, max_iter=math.ceil(_TURN_SHARE * settings.max_iter))
        run = train(network, samples, turn, memory, progress)
        if progress.is_stopped:
            return turn, run
        ratio = assess(network, samples, turn).next_alpha / alpha
        # The weights lag behind α, so a full update would overshoot and oscillate.
        alpha *= min(max(ratio**_DAMPING, 1 / _MAX_FACTOR), _MAX_FACTOR)
        if 1 / settled < ratio < settled:
            break
    settings = settings._replace(alpha=alpha)
    return settings, train(network, samples, settings, memory, progress, validation)


def assess(network: Network, samples: Samples, settings: Settings) -> Evidence:
    """Return the evidence of a network that was trained with `settings`."""
    mass, error = float(samples.weight.sum()), network.error(samples)
    n_batches, kind = settings.penalty_scale(samples) * mass, network.loss.kind
    alpha, loss = settings.alpha * n_batches, mass * error
    penalty = sum(Quadratic().value(coef.astype(float)) for coef in network.coefs)
    curvatures, counts = spectrum(network, samples)
    curvatures *= mass
    if kind == ABSOLUTE:  # under Laplace noise its mean curvature is one over the mean error
        curvatures /= max(error / network.sizes[-1], 1e-12)
    n_effective, dispersion = evidence.effective_parameters(curvatures, alpha, counts), 1.0
    if kind not in (LOGISTIC, MULTINOMIAL):
        # The loss over the dispersion is the negative log-likelihood; σ² for the squared error.
        n_values, deviance = mass * network.sizes[-1], loss if kind == ABSOLUTE else 2 * loss
        dispersion = evidence.update_noise_variance(deviance, n_values, n_effective)
        width = 2 * dispersion if kind == ABSOLUTE else math.sqrt(2 * math.pi * dispersion)
        loss = loss / dispersion + n_values * math.log(width)
    return Evidence(
        evidence.log_evidence(loss, penalty, curvatures / dispersion, alpha / dispersion, counts),
        n_effective,
        evidence.update_alpha(n_effective, penalty, dispersion) / n_batches,
    )


def spectrum(network: Network, samples: Samples) -> tuple[np.ndarray, np.ndarray]:
    """Return eigenvalues of H among the weights, and how many of all each one stands for."""
    is_weight = network.is_weight
    if network.mask.sum() <= _EXACT_LIMIT:
        chosen = is_weight[network.mask]
        values = np.linalg.eigvalsh(
            sensitivity.curvature_matrix(network, samples)[chosen][:, chosen]
        )
        return np.maximum(values, 0), np.ones(len(values))
    product = sensitivity.curvature_operator(network, samples)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], len(is_weight))
    values, shares = _lanczos_quadrature(lambda v: product(v) * is_weight, signs * is_weight)
    return np.maximum(values, 0), shares * is_weight.sum()


def _lanczos_quadrature(
    product: Callable[[np.ndarray], np.ndarray], probe: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes and weights of Gauss's rule for the spectrum that `probe` sees.

    Random signs see each eigenvalue equally on average (Ubaru, Chen and Saad 2017).
    """
    vector, previous = probe / np.linalg.norm(probe), np.zeros_like(probe)
    diagonal, beside = [], [0.0]
    for _ in range(_LANCZOS_STEPS):
        raise_if_cancelled()
        image = product(vector) - beside[-1] * previous
        diagonal.append(image @ vector)
        image -= diagonal[-1] * vector
        beside.append(float(np.linalg.norm(image)))
        if beside[-1] <= 1e-12 * diagonal[0]:  # the probe's subspace is exhausted
            break
        previous, vector = vector, image / beside[-1]
    nodes, vectors = eigh_tridiagonal(np.array(diagonal), np.array(beside[1:-1]))
    return nodes, vectors[0] ** 2
