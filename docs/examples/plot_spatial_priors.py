"""
Spatial priors on a sharp map
=============================

A rectangle and a disc respond to a task, at about four standard errors. Each prior's α is chosen by
cross-validation. The smooth prior trades noise for blur, while the edge-preserving one removes the
noise and keeps the borders.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_nnss02 import RegularizedGLMRegressor

rows, columns = np.indices((48, 48))
rectangle = (abs(rows - 22) <= 9) & (abs(columns - 12) <= 6)
disc = (rows - 26) ** 2 + (columns - 34) ** 2 <= 64
truth = 0.8 * (rectangle | disc)
task = (np.arange(100) // 5 % 2)[:, None]
series = task * truth.ravel() + np.random.default_rng(0).normal(size=(100, truth.size))

maps = {}
for prior in "smooth", "huber", "edge_preserving":
    model = RegularizedGLMRegressor("cv", prior=prior, mask=np.ones(truth.shape, dtype=bool))
    maps[prior.replace("_", "-")] = model.fit(task, series).coef_.reshape(truth.shape)
maps = {"least squares": model.least_squares_coef_.reshape(truth.shape), **maps}

figure, axes = plt.subplots(
    2, 4, figsize=(11, 5), sharey="row", height_ratios=(3, 2), layout="constrained"
)
for (name, estimate), (top, bottom) in zip(maps.items(), axes.T, strict=True):
    image = top.imshow(estimate, vmin=-0.4, vmax=1.2)
    top.axhline(24, color="white", linestyle=":")
    top.set(
        title=f"{name}\nRMSE {np.sqrt(np.mean((estimate - truth) ** 2)):.3f}", xticks=[], yticks=[]
    )
    bottom.plot(truth[24], color="black", linestyle="--", label="truth")
    bottom.plot(estimate[24], label="estimate")
    bottom.set_xlabel("voxel along the dotted line")
axes[1, 0].set_ylabel("effect")
figure.legend(*bottom.get_legend_handles_labels(), loc="outside lower center", ncols=2)
figure.colorbar(image, ax=axes[0], label="effect")
plt.show()
