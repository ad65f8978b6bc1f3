"""
The four families in one picture
================================

A pruned network, a support vector machine's margin, prototypes, and a brain map with and without
an edge-preserving prior. To renew the README's picture, run
``python docs/examples/plot_overview.py docs/_static/overview.png``.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from nilearn.image import get_data
from sklearn.datasets import load_iris, load_wine, make_moons
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_nnss02 import GRLVQ, KernelSVC, MLPClassifier, OBDPruner
from sklearn_nnss02.datasets import make_finger_movement
from sklearn_nnss02.fmri import FirstLevelGLM
from sklearn_nnss02.plotting import MarginDisplay, NetworkDisplay, PrototypeDisplay

figure = plt.figure(figsize=(10, 7.4), layout="constrained")
panels = figure.subfigures(2, 2, wspace=0.04, hspace=0.03).ravel()

iris = load_iris()
names = [name.removesuffix(" (cm)") for name in iris.feature_names]
network = MLPClassifier(
    12, learning_rate_init=0.02, pruner=OBDPruner(sparsity=0.75), random_state=0
)
pipeline = make_pipeline(StandardScaler(), network).fit(iris.data, iris.target_names[iris.target])
NetworkDisplay.from_estimator(pipeline, feature_names=names, ax=panels[0].subplots())
panels[0].suptitle("A network after optimal brain damage")

X, y = make_moons(120, noise=0.17, random_state=0)
MarginDisplay.from_estimator(KernelSVC(C=5).fit(X, y), X, y, ax=panels[1].subplots())
panels[1].suptitle("A support vector machine's margin")

X, y = load_wine(return_X_y=True, as_frame=True)
y = [f"cultivar {label + 1}" for label in y]
PrototypeDisplay.from_estimator(GRLVQ(2).fit(X, y), X, y, ax=panels[2].subplots())
panels[2].suptitle("GRLVQ's prototypes on its two most relevant features")

data = make_finger_movement(random_state=0)
brain, axes = get_data(data.mask_img) > 0, panels[3].subplots(ncols=2)
priors = {"plain": {"alpha": 0}, "edge-preserving": {"prior": "edge_preserving"}}
for ax, (title, prior) in zip(axes, priors.items(), strict=True):
    glm = FirstLevelGLM(drift_model="polynomial", mask_img=data.mask_img, **prior)
    glm.fit(data.img, data.events, sample_masks=np.arange(1, 100))
    effect = get_data(glm.compute_contrast("movement", output_type="effect_size"))
    section = np.where(brain, effect, np.nan)[24:104, 14:114, 10]
    colours = plt.get_cmap("RdBu_r").with_extremes(bad="0.75")
    image = ax.imshow(section.T, colours, vmin=-3.5, vmax=3.5, origin="lower", interpolation="none")
    ax.set(xlabel=title, xticks=[], yticks=[])
panels[3].colorbar(image, ax=axes, label="effect (% of baseline)", location="bottom", shrink=0.6)
panels[3].suptitle("A GLM of simulated finger movement")

for path in sys.argv[1:]:
    figure.savefig(path, dpi=100)
