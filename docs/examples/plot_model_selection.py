"""
Choosing α, and choosing a model
================================

The search along α, the reason why its curve has a minimum, and a comparison of the four families.
"""

# %%
# The search
# ----------
# The walk starts on the right, where every model underfits, and stops soon after the validation
# error has turned. The training error goes on falling.
import numpy as np
from sklearn.datasets import load_wine

from sklearn_nnss02 import KernelSVR
from sklearn_nnss02.model_selection import AlphaSearchCV, compare_models
from sklearn_nnss02.plotting import AlphaSearchDisplay, BiasVarianceDisplay


def truth(X):
    return np.sin(3 * X[:, 0]) * X[:, 1]


def generator(rng):
    X = rng.uniform(-1, 1, size=(80, 2))
    return X, truth(X) + rng.normal(scale=0.2, size=len(X))


model = KernelSVR(gamma=3)
search = AlphaSearchCV(
    model, scoring="neg_mean_squared_error", patience=4, return_train_score=True, random_state=0
)
search.fit(*generator(np.random.default_rng(0)))
display = AlphaSearchDisplay.from_estimator(search)

# %%
# Bias and variance
# -----------------
# The generator gives as many training sets as we like, and the truth separates the noise from the
# bias. A simple model misses the truth in the same way each time. A complex one follows the noise
# of each training set.
display = BiasVarianceDisplay.from_estimator(
    model, generator=generator, truth=truth, alphas=search.alphas_, n_repeats=30, random_state=0
)

# %%
# The families side by side
# -------------------------
# Each is tuned within the training folds, and scored beside two baselines on the held-out ones.
compare_models(*load_wine(return_X_y=True, as_frame=True), cv=3)
