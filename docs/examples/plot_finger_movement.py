"""
Finger movement: from the raw t-test to edge-preserving maps
============================================================

The lecture's fMRI analysis, on a simulated run of the same size. Because the truth is known, each
map's error can be measured.
"""

# %%
# The data
# --------
# 100 scans of 128 × 128 × 16 voxels, one every 3 s, with blocks of rest and movement. The series
# show the response, a drift, and a first scan that is too bright. That scan is left out below.
import matplotlib.pyplot as plt
import numpy as np
from nilearn.image import get_data
from scipy.stats import ttest_ind

from sklearn_nnss02.datasets import make_finger_movement
from sklearn_nnss02.fmri import FirstLevelGLM

data = make_finger_movement(random_state=0)
scans, truth = get_data(data.img), get_data(data.effects["movement"])
brain = get_data(data.mask_img) > 0
times = np.arange(100) * data.t_r
moving = np.any(
    [(times >= e.onset) & (times < e.onset + e.duration) for e in data.events.itertuples()], axis=0
)
kept = np.arange(1, 100)

fig, ax = plt.subplots(figsize=(8, 3), layout="constrained")
ax.plot(times, scans[truth == truth.max()].mean(axis=0), color="#D55E00", label="motor cortex")
ax.plot(
    times,
    scans[brain & (truth == 0)].mean(axis=0),
    "--",
    color="#0072B2",
    label="rest of the brain",
)
ax.fill_between(
    times, 0, 1, where=moving, color="0.9", transform=ax.get_xaxis_transform(), label="movement"
)
ax.set(xlabel="time (s)", ylabel="mean intensity")
ax.legend(ncols=3, loc="upper center")

# %%
# The raw t-test against the GLM
# ------------------------------
# Comparing the scans during movement with those at rest ignores the delay of the response, and
# takes part of the drift for an effect, with the opposite sign along the back of the brain. The
# GLM's three columns (response, linear drift, constant) model both, and its t values are higher.
SLICE, LINE = 10, 55


def fit(**prior):
    model = FirstLevelGLM(drift_model="polynomial", mask_img=data.mask_img, **prior)
    return model.fit(data.img, data.events, sample_masks=kept)


def show(volumes, limit, label):
    fig, axes = plt.subplots(
        1, len(volumes), figsize=(2.6 * len(volumes) + 1, 3.6), layout="constrained"
    )
    colours = plt.get_cmap("RdBu_r").with_extremes(bad="0.75")
    for ax, (title, volume) in zip(axes, volumes.items(), strict=True):
        section = np.where(brain, volume, np.nan)[24:104, 14:114, SLICE]
        image = ax.imshow(section.T, colours, vmin=-limit, vmax=limit, origin="lower")
        ax.set(title=title, xticks=[], yticks=[])
    fig.colorbar(image, ax=axes, label=label, shrink=0.8)


raw_t = np.zeros(brain.shape)
series = scans[brain][:, kept].astype(float)
raw_t[brain] = ttest_ind(series[:, moving[kept]], series[:, ~moving[kept]], axis=1).statistic
plain = fit(alpha=0, noise_model="ols")
glm_t = get_data(plain.compute_contrast("movement", output_type="stat"))
show({"raw t-test": raw_t, "GLM": glm_t}, 10, "t")

# %%
# Priors
# ------
# The sign prior says that the response is positive. The smooth prior removes noise and blurs the
# borders; the edge-preserving one keeps them. Each α is chosen by cross-validation.
models = {
    "plain GLM": plain,
    "sign and smooth": fit(prior="smooth", sign_scale=2.0),
    "sign and edge-preserving": fit(prior="edge_preserving", sign_scale=2.0),
}
effects = {
    name: get_data(model.compute_contrast("movement", output_type="effect_size"))
    for name, model in models.items()
}
errors = {name: np.sqrt(np.mean((e - truth)[brain] ** 2)) for name, e in effects.items()}
titled = {f"{name}\nRMSE {errors[name]:.2f}": effect for name, effect in effects.items()}
show({"truth": truth, **titled}, 4, "effect (% of baseline)")

# %%
# A profile through the active region
# -----------------------------------
# The sign prior lifts the inactive voxels above zero, which is why it is off by default.
inside = brain[:, LINE, SLICE]
x = (np.arange(128) * data.img.affine[0, 0] + data.img.affine[0, 3])[inside]
fig, ax = plt.subplots(figsize=(8, 3.5), layout="constrained")
ax.fill_between(x, truth[inside, LINE, SLICE], step="mid", color="0.88", label="truth")
styles = [("0.45", ":"), ("#0072B2", "--"), ("#D55E00", "-")]
for (name, effect), (colour, dashes) in zip(effects.items(), styles, strict=True):
    ax.plot(x, effect[inside, LINE, SLICE], dashes, color=colour, label=name)
ax.set(xlabel="x (mm)", ylabel="effect (% of baseline)")
ax.legend()

# %%
# Inference
# ---------
# The default model, with the smooth prior alone, has valid z values. These clusters pass a false
# discovery rate of 5%.
fit().threshold_contrast("movement", cluster_threshold=20).clusters.round(1)
