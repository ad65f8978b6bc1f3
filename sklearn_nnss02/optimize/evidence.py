"""MacKay's evidence framework: choose α by the marginal likelihood of the training data.

The loss L is summed over rows. `curvatures` are the eigenvalues λ of its Hessian, in coordinates
where the penalty is R = ½|w|²; `counts` says how often each occurs.
"""

import numpy as np

# Without signal the evidence rises for ever with α, and without noise for ever as α falls.
ALPHA_RANGE = (1e-12, 1e12)


def effective_parameters(
    curvatures: np.ndarray, alpha: float, counts: np.ndarray | float = 1.0
) -> float:
    """Return γ = Σ λ/(λ + α), the number of weights that the data determine."""
    return float((counts * curvatures / (curvatures + alpha)).sum())


def update_alpha(n_effective: float, penalty: float, noise_variance: float = 1.0) -> float:
    """Return γσ²/(2R), whose fixed point is a maximum of the evidence."""
    if penalty <= 0:
        return ALPHA_RANGE[1]
    lowest, highest = ALPHA_RANGE
    return float(min(max(n_effective * noise_variance / (2 * penalty), lowest), highest))


def update_noise_variance(rss: float, n_observations: float, n_effective: float) -> float:
    """Return RSS/(n − γ), kept positive where the model interpolates."""
    return max(rss / max(n_observations - n_effective, 1e-12), float(np.finfo(float).tiny))


def log_evidence(
    loss: float,
    penalty: float,
    curvatures: np.ndarray,
    alpha: float,
    counts: np.ndarray | float = 1.0,
) -> float:
    """Return −L − αR − ½ Σ ln(1 + λ/α) at the optimum.

    L is the negative log-likelihood. This is Laplace's approximation, exact if L is quadratic.
    """
    return float(-loss - alpha * penalty - 0.5 * np.sum(counts * np.log1p(curvatures / alpha)))
