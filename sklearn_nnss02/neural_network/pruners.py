"""Pruning callbacks: which weights or units a round of pruning removes."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from sklearn_nnss02._core.params import Count, Fraction, NonNegative, OpenFraction, PositiveCount
from sklearn_nnss02.neural_network.network import Network, Samples
from sklearn_nnss02.neural_network.pruning import sensitivity, surgeon
from sklearn_nnss02.objective.losses import LOGISTIC, MULTINOMIAL


class PruningCallback(BaseEstimator):
    """The base class of pruners. A pruner of your own needs only :meth:`saliency`.

    The network is trained with early stopping. Then rounds of :meth:`prune` and retraining follow
    until the validation error has risen severely, and the smallest network within `tol` of the
    unpruned one is kept. A pruner holds settings only; what happened is in the network's
    ``pruning_history_``.

    Parameters
    ----------
    step : float or int, default=0.15
        The fraction of the remaining weights that a round removes, or their number.
    scoring : str, callable or None, default=None
        What judges a round on the validation data: a scikit-learn scorer, or None for the loss.
    tol : float, default=0.01
        How much worse than the unpruned network the result may be. With a scorer it is in the
        score's units, so 0.01 is one point of accuracy. With the loss it is a share of a constant
        prediction's loss, so 0.01 is one point of R² or of explained deviance. The loss must also
        be within five times `tol` of the best round's (less on few validation rows), and the
        training loss counts in it as 25 validation rows.
    sparsity : float or None, default=None
        Remove this share of the weights instead, whatever the error.
    retrain_iter : int or None, default=None
        The epochs (for L-BFGS, iterations) after each round. None picks enough for the network
        to recover: more on small data, whose epochs have few steps.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_nnss02 import PruningCallback
    >>> class LayerwisePruner(PruningCallback):
    ...     def saliency(self, network, samples):
    ...         return [np.abs(coef) / np.abs(coef).max() for coef in network.coefs]
    >>> LayerwisePruner(sparsity=0.9)
    LayerwisePruner(sparsity=0.9)
    """

    def __init__(
        self,
        *,
        step: OpenFraction | PositiveCount = 0.15,
        scoring: str | Callable | None = None,
        tol: NonNegative = 0.01,
        sparsity: Fraction | None = None,
        retrain_iter: Count | None = None,
    ) -> None:
        self.step = step
        self.scoring = scoring
        self.tol = tol
        self.sparsity = sparsity
        self.retrain_iter = retrain_iter

    def saliency(self, network: Network, samples: Samples) -> list[np.ndarray]:
        """Return how much each weight matters.

        Parameters
        ----------
        network : Network
            The network: its ``coefs``, ``intercepts`` and ``masks`` are lists of arrays.
        samples : Samples
            The training data: ``X``, ``target`` and ``weight``.

        Returns
        -------
        list of ndarray
            One array a layer, shaped like ``network.coefs``.
        """
        raise NotImplementedError(f"{type(self).__name__} must define saliency or prune.")

    def prune(self, network: Network, samples: Samples, limit: int) -> None:
        """Remove the weights of lowest saliency, by clearing them in ``network.masks``.

        Parameters
        ----------
        network : Network
            The network, which is changed in place.
        samples : Samples
            The training data.
        limit : int
            The number of weights whose removal reaches `sparsity`.
        """
        saliencies = [np.asarray(layer) for layer in self.saliency(network, samples)]
        shapes = [coef.shape for coef in network.coefs]
        if [layer.shape for layer in saliencies] != shapes:
            raise ValueError(f"{type(self).__name__}.saliency must return the shapes {shapes}.")
        places = network.split(np.arange(len(network.mask)))
        left = _left([place[:-1] for place in places], network.masks)
        order = self._rank(_left(saliencies, network.masks))
        network.mask[left[order[: min(self._round_size(len(left)), limit)]]] = False

    def _round_size(self, n_left: int) -> int:
        return int(self.step if isinstance(self.step, Integral) else max(1, self.step * n_left))

    def _rank(self, saliencies: np.ndarray) -> np.ndarray:
        if np.isnan(saliencies).any():
            raise ValueError(f"{type(self).__name__}.saliency returned NaN.")
        return np.argsort(saliencies, kind="stable")


def _left(layers: list[Any], masks: list[Any]) -> np.ndarray:
    return np.concatenate([layer[mask] for layer, mask in zip(layers, masks, strict=True)])


class MagnitudePruner(PruningCallback):
    """Remove the smallest weights: the saliency is :math:`|w|`.

    It takes the parameters of :class:`PruningCallback`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_nnss02 import MagnitudePruner, MLPClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = MLPClassifier(pruner=MagnitudePruner(sparsity=0.9), random_state=0).fit(X / 16, y)
    >>> model.n_weights_ <= 740
    True
    """

    def saliency(self, network: Network, samples: Samples) -> list[np.ndarray]:
        """Return the size of each weight."""
        return [np.abs(coef) for coef in network.coefs]


class OBDPruner(PruningCallback):
    r"""Optimal Brain Damage: remove the weights that raise the error least.

    The saliency :math:`\frac12 H_{ii} w_i^2` is the rise of the mean loss that the diagonal of its
    Gauss-Newton Hessian predicts (LeCun, Denker and Solla, "Optimal Brain Damage", 1990). It takes
    the parameters of :class:`PruningCallback`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_nnss02 import MLPClassifier, OBDPruner
    >>> X, y = load_digits(return_X_y=True)
    >>> model = MLPClassifier(pruner=OBDPruner(), random_state=0).fit(X / 16, y)
    >>> model.n_weights_ < model.pruning_history_["n_weights"][0].item() / 2
    True
    """

    def saliency(self, network: Network, samples: Samples) -> list[np.ndarray]:
        """Return the predicted rise of the loss if a weight alone is set to zero."""
        curvatures = sensitivity.curvature_diagonal(network, samples)
        return [h * coef**2 / 2 for h, coef in zip(curvatures, network.coefs, strict=True)]


class OBSPruner(PruningCallback):
    r"""Optimal Brain Surgeon: remove a weight, and correct the others for its loss.

    The saliency is :math:`w_i^2 / (2 [H^{-1}]_{ii})`, and the correction is
    :math:`-w_i H^{-1} e_i / [H^{-1}]_{ii}` (Hassibi and Stork, "Second order derivatives for
    network pruning: Optimal Brain Surgeon", 1993). H is the Gauss-Newton Hessian of the mean loss
    plus the weight decay. Up to 1,000 parameters it is whole and biases are pruned too, as in the
    paper. Above, it has a block for each neuron, of at most 128 weights. The pruner takes the
    parameters of :class:`PruningCallback`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.preprocessing import scale
    >>> from sklearn_nnss02 import MLPClassifier, OBSPruner
    >>> X, y = load_wine(return_X_y=True)
    >>> model = MLPClassifier(10, solver="lbfgs", pruner=OBSPruner(sparsity=0.9), random_state=0)
    >>> model.fit(scale(X), y).n_weights_ <= 16
    True
    """

    def saliency(self, network: Network, samples: Samples) -> list[np.ndarray]:
        """Return the predicted rise of F if a weight is removed and the rest are corrected."""
        flat = surgeon.saliencies(network, surgeon.inverse_blocks(network, samples))
        return [layer[:-1] for layer in network.split(flat)]

    def prune(self, network: Network, samples: Samples, limit: int) -> None:
        """Remove weights one at a time, correcting the others after each."""
        surgeon.operate(network, samples, min(self._round_size(network.n_weights), limit))


class SkeletonizationPruner(PruningCallback):
    r"""Skeletonization: remove the hidden neurons and inputs that matter least.

    Each unit's output is thought of as passing a gate g. Its relevance is
    :math:`-\partial E / \partial g` at g = 1, with :math:`E = \sum |target - output|` averaged over
    the rows (Mozer and Smolensky, "Skeletonization: a technique for trimming the fat from a network
    via relevance assessment", 1989). Units go in the order of its absolute value, with the rows of
    rare classes weighted up. It takes the parameters of :class:`PruningCallback`, but `step` counts
    units.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_nnss02 import MLPClassifier, SkeletonizationPruner
    >>> X, y = load_digits(return_X_y=True)
    >>> model = MLPClassifier(pruner=SkeletonizationPruner(sparsity=0.8), random_state=0)
    >>> len(model.fit(X / 16, y).intercepts_[0]) < 100
    True
    """

    def saliency(self, network: Network, samples: Samples) -> list[np.ndarray]:
        """Return the relevances of the units that feed each layer: inputs, then hidden neurons."""
        return sensitivity.gate_relevances(network, samples)

    def prune(self, network: Network, samples: Samples, limit: int) -> None:
        """Cut off the least relevant units, but never the last of a level."""
        masks = network.masks
        alive = [mask.any(axis=1) for mask in masks]
        units = [(level, unit) for level, on in enumerate(alive) for unit in np.flatnonzero(on)]
        n_alive, n_to_cut = [on.sum() for on in alive], self._round_size(len(units))
        relevances = self.saliency(network, _balanced(network, samples))
        for index in self._rank(np.abs(_left(relevances, alive))):
            level, unit = units[index]
            if n_alive[level] > 1 and n_to_cut > 0 and limit > 0:
                links = [masks[level][unit], *([masks[level - 1][:, unit]] if level else [])]
                for link in links:
                    limit -= int(link.sum())
                    link[:] = False
                n_alive[level] -= 1
                n_to_cut -= 1


def _balanced(network: Network, samples: Samples) -> Samples:
    """What a useful unit gains on a rare class would cancel against its cost on the common one."""
    if network.loss.kind not in (LOGISTIC, MULTINOMIAL):
        return samples
    shares = np.average(samples.target, axis=0, weights=samples.weight)
    rarity = np.abs(samples.target - shares).sum(axis=1)
    return samples._replace(weight=samples.weight * rarity) if rarity.any() else samples
