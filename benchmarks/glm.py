"""The regularised GLMs on arrays, against nilearn and scikit-learn."""

import warnings
from functools import partial
from itertools import product

import nibabel
import numpy as np
import pandas as pd
from nilearn.decoding import SpaceNetClassifier
from nilearn.glm import compute_contrast
from nilearn.glm.first_level import run_glm
from nilearn.masking import unmask
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve
from sklearn import datasets, linear_model, metrics
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.feature_selection import SelectPercentile
from sklearn.kernel_approximation import RBFSampler
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from benchmarks.data import word_counts
from benchmarks.harness import at_best_thread_count, benchmark, best_time, race
from sklearn_nnss02 import RegularizedGLM, RegularizedGLMRegressor
from tests.glm.helpers import block_design, difference_matrix, noise

warnings.simplefilter("ignore")

DESIGN = block_design(100, n_drifts=6)
TASK = np.eye(7)[0]


def volume_model(shape, **params):
    return RegularizedGLMRegressor(mask=np.ones(shape, bool), nuisance=range(1, 7), **params)


def with_constant(X):
    return np.column_stack([X, np.ones(len(X))])


def rmse(estimate, truth):
    return float(np.sqrt(np.mean((estimate.ravel() - truth.ravel()) ** 2)))


def respond(truth, seed):
    """Return series whose true map is `truth`, in standard errors, and that standard error."""
    errors = noise(np.random.default_rng(seed), 100, truth.shape, 0.3)
    unit = volume_model(truth.shape, alpha=0).fit(DESIGN, errors).coef_[:, 0].std()
    return errors + DESIGN[:, :1] * unit * truth.ravel(), unit


def phantom(kind, shape=(48, 48, 12)):
    x, y, z = np.indices(shape)
    if kind == "blobs":
        return sum(np.exp(-((x - c) ** 2 + (y - c) ** 2 + (z - 6) ** 2) / 18) for c in (14, 33))
    box = (abs(x - 13) <= 6) & (abs(y - 15) <= 8) & (abs(z - 6) <= 3)
    return 1.0 * (box | ((x - 34) ** 2 + (y - 32) ** 2 + (z - 6) ** 2 <= 30))


def classes(n_rows, n_features, n_classes=2, **options):
    informative = min(n_features // 2, 20)
    X, y = datasets.make_classification(
        n_rows,
        n_features,
        n_informative=informative,
        n_classes=n_classes,
        random_state=0,
        **options,
    )
    return scale(X), y


def in_float32(X, y):
    return X.astype(np.float32), y


def spectra(X, y):
    return scale(ndimage.gaussian_filter1d(X, 8)), y


def logistic_peers(X, y, tol=1e-4):
    """Return the fits of those solvers that can compete at this size."""
    is_small = len(set(y)) * X.shape[1] < 700
    solvers = ["lbfgs", "newton-cg", *["newton-cholesky"] * is_small]
    return {
        solver: partial(
            linear_model.LogisticRegression(solver=solver, tol=tol, max_iter=1000).fit, X, y
        )
        for solver in solvers
    }


def ridge_objective(model, X, y):
    loss = metrics.log_loss(y, model.predict_proba(X), normalize=False)
    return loss + 0.5 * np.sum(model.coef_**2)


@benchmark
def exactness(data):
    """Agreement with nilearn's least squares and with a direct solve

    The largest absolute difference over 4,000 voxels and 100 scans. Targets: 1e-8 for least
    squares, 1e-6 for the smooth prior.
    """
    shape = (20, 20, 10)
    y = 100 + noise(np.random.default_rng(0), 100, shape, 0.3) * np.linspace(1, 3, 4000)
    plain = volume_model(shape, alpha=0, noise_model="ols").fit(DESIGN, y)
    results = run_glm(y, with_constant(DESIGN), "ols")
    t, f = (compute_contrast(*results, weights) for weights in (np.eye(8)[0], np.eye(8)[:3]))
    pairs = {
        "effect, against nilearn": (plain.contrast(TASK).effect, t.effect_size()),
        "t, against nilearn": (plain.contrast(TASK).stat, t.stat()),
        "F, against nilearn": (plain.contrast(np.eye(7)[:3]).stat, f.stat()),
    }
    precision, D = 1 / t.effect_variance(), difference_matrix(np.ones(shape, bool))
    for alpha in 1, 100:
        system = sparse.diags_array(precision) + alpha * np.median(precision) * D.T @ D
        smooth = volume_model(shape, alpha=alpha, noise_model="ols").fit(DESIGN, y)
        direct = spsolve(system.tocsc(), precision * t.effect_size())
        pairs[f"smooth prior at α = {alpha}, against spsolve"] = smooth.coef_[:, 0], direct
    for case, (ours, reference) in pairs.items():
        yield {"case": case, "largest difference": float(np.abs(ours - reference).max())}


@benchmark
def sharp_phantom(data):
    """Error of the effect map on a phantom, in standard errors

    48 × 48 × 12 voxels, 100 scans, AR(1) noise; the mean of three data sets. α is cross-validated,
    while the Gaussian kernel's width is the best for the known truth. Target, for sharp regions:
    a ratio of edge-preserving to Gaussian of at most 0.5 at t = 3, and 0.3 at t = 6.
    """
    for kind, height in ("sharp", 3), ("sharp", 6), ("blobs", 3), ("blobs", 6):
        truth, errors = height * phantom(kind), []
        for seed in range(3):
            y, unit = respond(truth, seed)
            row = {}
            for prior in "smooth", "huber", "edge_preserving":
                model = volume_model(truth.shape, alpha="cv", prior=prior).fit(DESIGN, y)
                row[prior] = rmse(model.coef_[:, 0] / unit, truth)
            plain = model.least_squares_coef_[:, 0].reshape(truth.shape) / unit
            widths = np.arange(0.3, 2.5, 0.05)
            best = min(rmse(ndimage.gaussian_filter(plain, width), truth) for width in widths)
            errors.append({"best Gaussian": best, **row})
        mean = pd.DataFrame(errors).mean()
        ratio = mean["edge_preserving"] / mean["best Gaussian"]
        yield {"case": f"{kind}, t = {height}", **mean, "ratio": ratio}


@benchmark
def null_rates(data):
    """Error rates on null data, at a nominal 5%

    500 data sets of 10 × 10 × 5 voxels and 100 scans, with AR(1) noise (ρ = 0.3) that is smoothed
    in space (σ = 0.8 voxels) and has unequal variances. Each is permuted 19 times, the fewest
    for an exact 5% test; the family-wise rate has a standard error of 0.01. Targets: 0.035 to 0.065
    per voxel, and 0.03 to 0.075 family-wise.
    """
    shape = (10, 10, 5)
    cases = {
        "defaults": {},
        "α cross-validated": {"alpha": "cv"},
        "Huber or edge-preserving": {"prior": "huber"},
    }
    for seed, (case, params) in enumerate(cases.items()):
        rng, per_voxel, family_wise = np.random.default_rng(seed), [], []
        for repeat in range(500):
            y = noise(rng, 100, shape, 0.3, 0.8) * rng.uniform(1, 2, np.prod(shape))
            model = volume_model(shape, **params).fit(DESIGN, y)
            if "prior" not in params:
                per_voxel.append(np.mean(model.contrast(TASK).p_value < 0.05))
            test = model.permutation_test(DESIGN, y, TASK, n_permutations=19, random_state=repeat)
            family_wise.append(test.p_value.min() <= 0.05)
        rate = np.mean(per_voxel) if per_voxel else "no parametric test"
        yield {"case": case, "per voxel": rate, "family-wise": np.mean(family_wise)}


def faces_and_houses(folder):
    mask_img = nibabel.load(folder / "mask.nii.gz")
    inside, times, parts = mask_img.get_fdata() > 0, 2.5 * np.arange(121), []
    for run in range(1, 13):
        series = scale(nibabel.load(folder / f"run-{run:02}_bold.nii.gz").get_fdata()[inside].T)
        for event in pd.read_csv(folder / f"run-{run:02}_events.tsv", sep="\t").itertuples():
            if event.trial_type in ("face", "house"):
                scans = series[(times >= event.onset) & (times < event.onset + event.duration)]
                parts.append((scans, [event.trial_type] * len(scans), [run] * len(scans)))
    return mask_img, *map(np.concatenate, zip(*parts, strict=True))


@benchmark
def haxby_classifier(data):
    """Face against house on the Haxby slice, leaving one run out

    nilearn's SpaceNet (graph-net, its defaults) tunes ten values of α on eight inner folds, and so
    do our grid searches. Times are for all twelve outer folds. The fixed settings of the last two
    rows were chosen on this data, so their accuracy is optimistic. Target: an accuracy of 0.95, ten
    times faster.
    """
    if data.haxby_dir is None:
        raise SystemExit("This table needs --haxby-dir.")
    mask_img, X, y, runs = faces_and_houses(data.haxby_dir)

    def accuracy(predict):
        folds = LeaveOneGroupOut().split(X, y, runs)
        return np.mean([np.mean(predict(train, test) == y[test]) for train, test in folds])

    def space_net(train, test):
        model = SpaceNetClassifier(mask=mask_img).fit(unmask(X[train], mask_img), y[train])
        return model.predict(unmask(X[test], mask_img))

    def ours(model, train, test):
        return model.fit(X[train], y[train]).predict(X[test])

    peer_seconds, peer_accuracy = best_time(partial(accuracy, space_net))
    smooth = partial(
        RegularizedGLM,
        "evidence",
        mask=mask_img.get_fdata() > 0,
        voxel_size=mask_img.header.get_zooms(),
    )
    grid = {"alpha": np.logspace(-1, 3, 10)}
    edges = smooth(prior="edge_preserving", edge_scale=0.01)
    for case, model in {
        "ridge prior, evidence": RegularizedGLM("evidence"),
        "smooth prior with ridge_ratio=1, evidence": smooth(ridge_ratio=1.0),
        "smooth prior, evidence": smooth(),
        "ridge prior, grid search": GridSearchCV(RegularizedGLM(), grid, cv=8),
        "smooth prior, grid search": GridSearchCV(smooth(), grid, cv=8),
        "ridge prior on the 5% of voxels with the highest F, evidence": make_pipeline(
            SelectPercentile(percentile=5), RegularizedGLM("evidence")
        ),
        "edge-preserving prior with edge_scale=0.01, α = 100": edges.set_params(alpha=100),
    }.items():
        model.fit(X, y)
        seconds, score = best_time(partial(accuracy, partial(ours, model)))
        yield {
            "case": case,
            "ours (s)": seconds,
            "SpaceNet (s)": peer_seconds,
            "speed-up": peer_seconds / seconds,
            "accuracy": score,
            "SpaceNet's accuracy": peer_accuracy,
        }


@benchmark
def ridge_classifier(data):
    """The ridge classifier against LogisticRegression

    Standardised data, C = 1, and 3,000 rows of fashion. The peer is the fastest of the lbfgs,
    newton-cg and newton-cholesky solvers, at a tolerance of 1e-6, which brings it near our optimum,
    and at its default of 1e-4, which stops it earlier. An excess is the share by which the peer's
    objective lies above ours. Target: the same optimum, no slower.
    """
    names = "sonar breast_cancer vehicle digits dna spam satellite letter fashion"
    for name in names.split():
        X, y, _, _ = data.split(name, max_rows=3000 if name == "fashion" else None)
        fit, objective = partial(RegularizedGLM().fit, X, y), partial(ridge_objective, X=X, y=y)
        tight, loose = (
            race(name, fit, logistic_peers(X, y, tol), objective) for tol in (1e-6, 1e-4)
        )
        excess = [row.pop("peer's score") / row.pop("score") - 1 for row in (tight, loose)]
        yield tight | {
            "excess": excess[0],
            "speed-up over its default": loose["speed-up"],
            "its default's excess": excess[1],
        }


def evidence_row(case, model, X, y, error, scoring=None):
    grid = (
        np.logspace(-6, 2, 20)
        if isinstance(model, RegularizedGLMRegressor) and model.mask is None
        else np.logspace(-2, 3, 20)
    )
    by_evidence = partial(clone(model).set_params(alpha="evidence").fit, X, y)
    by_evidence()
    seconds, chosen = at_best_thread_count(by_evidence)
    search = GridSearchCV(model, {"alpha": grid}, scoring=scoring)
    search_seconds, _ = best_time(partial(search.fit, X, y))
    return {
        "case": case,
        "α by evidence": chosen.alpha_,
        "α by search": search.best_params_["alpha"],
        "error ratio": error(chosen) / error(search),
        "time ratio": seconds / search_seconds,
    }


@benchmark
def evidence(data):
    """α by evidence against α by cross-validation

    The search is GridSearchCV over 20 values and five folds. The error is the held-out squared
    error or log-loss. Targets: an error ratio of at most 1.05, and a time ratio of at most 0.2.
    """

    def squared_error(X, y):
        return lambda model: metrics.mean_squared_error(y, model.predict(X))

    satellite = scale(data.load("satellite")[0])
    for name, (X, y) in {
        "diabetes": datasets.load_diabetes(return_X_y=True),
        "satellite, one feature from the others": (satellite[:, 1:], satellite[:, 0]),
        "200 rows, 120 features": datasets.make_regression(200, 120, noise=150, random_state=0),
    }.items():
        X, X_test, y, y_test = train_test_split(X, y, random_state=0)
        error = squared_error(X_test, y_test)
        yield evidence_row(f"regressor: {name}", RegularizedGLMRegressor(), X, y, error)
    truth = 3 * phantom("blobs")
    y, y_test = (respond(truth, seed)[0] for seed in (0, 1))
    yield evidence_row(
        "regressor: smooth prior on the blobs",
        volume_model(truth.shape),
        DESIGN,
        y,
        lambda model: 1 - model.score(DESIGN, y_test),
    )
    pixels = RegularizedGLM(mask=np.ones((8, 8), bool))
    names = ["sonar", "pima", "breast_cancer", "vehicle", "digits", "dna", "spam", "satellite"]
    for name, model in [*((name, RegularizedGLM()) for name in names), ("digits", pixels)]:
        X, y, X_test, y_test = data.split(name)
        yield evidence_row(
            f"classifier: {name}" + ", smooth prior" * (model is pixels),
            model,
            X,
            y,
            lambda model, X=X_test, y=y_test: metrics.log_loss(y, model.predict_proba(X)),
            "neg_log_loss",
        )


def classifier_breadth():
    X, y = classes(5000, 40)
    counts = sparse.random_array((10_000, 30_000), density=0.002, format="csr", rng=0)
    wide, (words, topics) = classes(500, 5000), word_counts(10_000, 2)
    (few_words, ten_topics), square = word_counts(5000, 10), classes(5000, 5000)
    for case, problem in {
        "5,000 × 40": (X, y),
        "DataFrame": (pd.DataFrame(X).add_prefix("x"), y),
        "float32": in_float32(X, y),
        "sparse, 10,000 × 30,000": (counts, counts @ np.cos(np.arange(30_000)) > 0),
        "50 rows": classes(50, 10),
        "word counts": (words, topics),
        "tf-idf": (TfidfTransformer().fit_transform(words), topics),
        "tf-idf, 10 classes": (TfidfTransformer().fit_transform(few_words), ten_topics),
        "500 × 5,000": wide,
        "500 × 5,000, float32": in_float32(*wide),
        "5,000 × 5,000, float32": in_float32(*square),
        "200 × 10,000, float32": in_float32(*classes(200, 10_000)),
        "1,000 × 1,500, float32": in_float32(*classes(1000, 1500)),
        "400 × 1,000": classes(400, 1000),
        "400 × 1,000, spectra": spectra(*classes(400, 1000)),
        "2,000 × 1,500, spectra": spectra(*classes(2000, 1500)),
        "1,000 × 400": classes(1000, 400),
        "2,000 × 3,000": classes(2000, 3000),
        "10,000 × 200": classes(10_000, 200),
        "200 classes": classes(6000, 50, 200),
        "1% positives": classes(20_000, 40, weights=[0.99]),
        "50,000 × 40": classes(50_000, 40),
    }.items():
        fit = partial(RegularizedGLM().fit, *problem)
        row = race(f"classifier fit, {case}", fit, logistic_peers(*problem))
        tight = race(case, fit, logistic_peers(*problem, tol=1e-6))
        yield row | {"speed-up at tol=1e-6": tight["speed-up"]}
    X, y = classes(10_000, 40, 5)
    models = RegularizedGLM().fit(X, y), linear_model.LogisticRegression().fit(X, y)
    for method in "predict", "predict_proba", "decision_function":
        for rows in X[:1], X:
            ours, peer = (partial(getattr(model, method), rows) for model in models)
            yield race(
                f"classifier {method}, {len(rows):,} × 40", ours, {"LogisticRegression": peer}
            )
    grid = np.logspace(-3, 2, 4)
    for n_jobs in 1, 2:
        ours, peer = (
            partial(
                GridSearchCV(make_pipeline(StandardScaler(), model), values, n_jobs=n_jobs).fit,
                X,
                y,
            )
            for model, values in zip(
                models,
                [{"regularizedglm__alpha": grid}, {"logisticregression__C": grid}],
                strict=True,
            )
        )
        yield race(
            f"classifier in a Pipeline search, n_jobs={n_jobs}", ours, {"LogisticRegression": peer}
        )


def regressor_breadth():
    for n_rows, n_features, n_targets in (
        (50, 10, 1),
        (5000, 40, 1),
        (50_000, 40, 1),
        (1500, 1000, 1),
        (500, 5000, 1),
        (500, 20, 2000),
    ):
        X, y = datasets.make_regression(
            n_rows, n_features, n_targets=n_targets, noise=50, random_state=0
        )
        size = f"{n_rows:,} × {n_features:,}" + f", {n_targets:,} targets" * (n_targets > 1)
        ours, peer = RegularizedGLMRegressor(), linear_model.Ridge()
        yield race(
            f"regressor fit, {size}", partial(ours.fit, X, y), {"Ridge": partial(peer.fit, X, y)}
        )
        if n_targets == 1 and n_features < 100:
            fit = partial(RegularizedGLMRegressor("evidence").fit, X, y)
            yield race(
                f"regressor evidence, {size}",
                fit,
                {"BayesianRidge": partial(linear_model.BayesianRidge().fit, X, y)},
            )
    for rows in X[:1], X:
        yield race(
            f"regressor predict, {len(rows)} × 20, 2,000 targets",
            partial(ours.predict, rows),
            {"Ridge": partial(peer.predict, rows)},
        )
    for n_rows, n_features, n_targets, dtype in (
        (1500, 1000, 1, np.float32),
        (500, 5000, 1, np.float32),
        (5000, 500, 5, np.float64),
        (5000, 500, 5, np.float32),
    ):
        X, y = datasets.make_regression(
            n_rows, n_features, n_targets=n_targets, noise=50, random_state=0
        )
        case = f"regressor fit, {n_rows:,} × {n_features:,}, {n_targets} targets, {dtype.__name__}"
        own, other = (partial(model.fit, X.astype(dtype), y) for model in (ours, peer))
        yield race(case.replace(", 1 targets", ""), own, {"Ridge": other})
    X, y = datasets.make_regression(20_000, 500, noise=50, random_state=0)
    for case, rows in {
        "float64": X,
        "float32": X.astype("f"),
        "DataFrame": pd.DataFrame(X),
    }.items():
        for method, arguments in {"fit": (rows, y), "predict": (rows,)}.items():
            own, other = (partial(getattr(model, method), *arguments) for model in (ours, peer))
            yield race(f"regressor {method}, 20,000 × 500, {case}", own, {"Ridge": other})
    for shape in (10, 10, 5), (64, 64, 20):
        y = noise(np.random.default_rng(0), 100, shape, 0.3).astype(np.float32)
        yield race(
            f"AR(1) z map of {y.shape[1]:,} voxels, ours with the smooth prior",
            lambda y=y, shape=shape: volume_model(shape).fit(DESIGN, y).contrast(TASK).z_score,
            {
                "nilearn": lambda y=y: compute_contrast(
                    *run_glm(y, with_constant(DESIGN)), np.eye(8)[0]
                ).z_score()
            },
        )


@benchmark
def dependent_tables(data):
    """The regressor on dependent columns and rows, and with other choices of α

    Synthetic tables of 10,000 × 300 unless stated. Beside the ridge fit, ours finds the rank, the
    least-squares fit and the noise, for which float32 is often too coarse. RidgeCV tries 13 values,
    by its default leave-one-out formula or in five folds like ours, which tries 33.
    """
    rng = np.random.default_rng(0)
    X, wide = rng.normal(size=(10_000, 300)), rng.normal(size=(300, 2000))
    tables = {
        "one-hot": np.eye(10)[rng.integers(10, size=(10_000, 30))].reshape(X.shape),
        "two redundant columns": np.hstack([X[:, 2:], X[:, 2:12] @ X[:10, :2]]),
        "rank 30": X[:, :30] @ X[:30],
        "one factor": X[:, :1] + 0.01 * X,
        "random Fourier features": RBFSampler(n_components=300, random_state=0).fit_transform(
            X[:, :2]
        ),
        "300 × 2,000, repeated rows": np.vstack([wide[:-5], wide[:5]]),
        "300 × 2,000, spectra": spectra(wide, None)[0],
    }

    def row(case, model, name, peer, X):
        y = X @ rng.normal(size=X.shape[1]) + rng.normal(size=len(X))
        return race(case, partial(model.fit, X, y), {name: partial(peer.fit, X, y)})

    for (case, table), dtype in product(tables.items(), ["float64", "float32"]):
        yield row(
            f"{case}, {dtype}",
            RegularizedGLMRegressor(),
            "Ridge",
            linear_model.Ridge(),
            table.astype(dtype),
        )
    alphas = np.logspace(-3, 3, 13)
    choices = [
        (0, "LinearRegression", linear_model.LinearRegression()),
        ("evidence", "BayesianRidge", linear_model.BayesianRidge()),
        ("cv", "RidgeCV(cv=5)", linear_model.RidgeCV(alphas, cv=5)),
        ("cv", "RidgeCV", linear_model.RidgeCV(alphas)),  # leave-one-out
    ]
    for (alpha, name, peer), case in product(choices, ["one-hot", "300 × 2,000, repeated rows"]):
        yield row(
            f"alpha={alpha!r}, {case}", RegularizedGLMRegressor(alpha), name, peer, tables[case]
        )


@benchmark
def breadth(data):
    """Other sizes, input types and methods

    Synthetic data, with every estimator at its defaults. LogisticRegression then stops short of the
    optimum that ours reaches, hence the last column. Ridge computes none of the statistics that our
    regressor does. In the search with n_jobs=1, most of the peer's time is lost to its own threads.
    """
    yield from classifier_breadth()
    yield from regressor_breadth()
