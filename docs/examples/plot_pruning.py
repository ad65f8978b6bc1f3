"""
Pruning a network
=================

A network learns :math:`x_1 + x_2^2` from ten inputs, of which eight are noise. Each pruner removes
weights until the validation loss rises severely, and keeps the smallest good network.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_nnss02 import (
    MagnitudePruner,
    MLPRegressor,
    OBDPruner,
    OBSPruner,
    SkeletonizationPruner,
)
from sklearn_nnss02.plotting import NetworkDisplay, PruningDisplay

rng = np.random.default_rng(0)
X = rng.normal(size=(3000, 10))
y = X[:, 0] + X[:, 1] ** 2 + 0.3 * rng.normal(size=len(X))

networks = [
    MLPRegressor(hidden_layer_sizes=40, learning_rate_init=0.01, pruner=pruner, random_state=0)
    for pruner in (MagnitudePruner(), SkeletonizationPruner(), OBDPruner(), OBSPruner())
]
for network in networks:
    network.fit(X[:2000], y[:2000])
    score = network.score(X[2000:], y[2000:])
    print(f"{network.pruner}: {network.n_weights_} weights, test R² {score:.3f}")

PruningDisplay.from_estimator(networks)

# %%
# What is left
# ------------
# Only the two inputs that matter are still connected.

NetworkDisplay.from_estimator(networks[-1])
plt.show()
