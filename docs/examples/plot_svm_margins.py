"""
Hard and soft margins
=====================

A hard margin (α = 0) bends around every row. A larger α tolerates errors, and buys a wider margin
that rests on more support vectors, which are ringed.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons

from sklearn_nnss02 import KernelSVC
from sklearn_nnss02.plotting import MarginDisplay

X, y = make_moons(120, noise=0.22, random_state=0)

figure, axes = plt.subplots(1, 3, figsize=(12, 4.2), sharey=True, layout="constrained")
for ax, alpha in zip(axes, (0, 0.1, 2), strict=True):
    model = KernelSVC(alpha=alpha, gamma=2).fit(X, y)
    MarginDisplay.from_estimator(model, X, y, ax=ax)
    ax.set_title(f"α = {alpha}\nmargin {model.margin_:.3f}, {len(model.support_)} support vectors")
plt.show()
