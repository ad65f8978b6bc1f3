"""
Hard and soft margins
=====================

A hard margin (α = 0) bends around every row. A larger α tolerates errors, and buys a wider margin
that rests on more support vectors, which are ringed.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons
from sklearn.inspection import DecisionBoundaryDisplay

from sklearn_nnss02 import KernelSVC

X, y = make_moons(120, noise=0.22, random_state=0)

figure, axes = plt.subplots(1, 3, figsize=(11, 3.6), sharey=True, layout="constrained")
for ax, alpha in zip(axes, (0, 0.1, 2), strict=True):
    model = KernelSVC(alpha=alpha, gamma=2).fit(X, y)
    DecisionBoundaryDisplay.from_estimator(
        model,
        X,
        ax=ax,
        eps=0.4,
        grid_resolution=200,
        plot_method="contour",
        levels=[-1, 0, 1],
        colors="black",
        linewidths=[0.7, 1.5, 0.7],
        linestyles=["--", "-", "--"],
    )
    for label, colour, marker in ((0, "#0072B2", "o"), (1, "#E69F00", "^")):
        ax.scatter(*X[y == label].T, s=18, color=colour, marker=marker)
    ax.scatter(*model.support_vectors_.T, s=80, facecolors="none", edgecolors="grey")
    ax.set_title(f"α = {alpha}\nmargin {model.margin_:.3f}, {len(model.support_)} support vectors")
plt.show()
