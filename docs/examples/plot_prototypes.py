"""
Prototypes, relevances and rules
================================

Four iris measurements are mixed with eight columns of noise. GRLVQ finds the features that matter,
and places its prototypes in their units. Three rules then say nearly all that it has learned.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_iris
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import train_test_split

from sklearn_nnss02 import GRLVQ, PrototypeTreeClassifier
from sklearn_nnss02.plotting import PrototypeDisplay, RelevanceDisplay, RuleTreeDisplay

iris = load_iris(as_frame=True)
noise = np.random.default_rng(0).normal(size=(8, 150))
X = iris.data.assign(**{f"noise {k}": column for k, column in enumerate(noise, 1)})
y = iris.target_names[iris.target]
X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=0)

model = GRLVQ(prototypes_per_class=2).fit(X, y)
print(f"Held-out accuracy: {model.score(X_test, y_test):.1%}")

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
RelevanceDisplay.from_estimator(model, ax=left)
PrototypeDisplay.from_estimator(model, X, y, ax=right)
plt.show()

# %%
# Freezing the model makes the tree explain it, rather than fit one of its own.

tree = PrototypeTreeClassifier(FrozenEstimator(model), max_leaf_nodes=3).fit(X, y)
print(tree.export_text())
print(f"Agrees with the model on {tree.fidelity(X_test):.1%} of the held-out rows.")

RuleTreeDisplay.from_estimator(tree)
plt.show()
