"""The multilayer perceptrons and their pruners against scikit-learn and PyTorch."""

import math
import pickle
import time
import warnings
from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import neural_network as reference
from sklearn.base import clone
from sklearn.datasets import load_diabetes, make_classification, make_friedman1
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, scale

from benchmarks.data import Split
from benchmarks.harness import at_best_thread_count, benchmark, best_time, race
from benchmarks.torch_mlp import TorchMLP
from sklearn_nnss02 import (
    MagnitudePruner,
    MLPClassifier,
    MLPRegressor,
    OBDPruner,
    OBSPruner,
    SkeletonizationPruner,
)

warnings.simplefilter("ignore", ConvergenceWarning)

SEEDS = range(5)
ALL_EPOCHS = {"n_iter_no_change": 10**6, "tol": 0}
CLASSIFIERS = {
    "ours": partial(MLPClassifier, **ALL_EPOCHS),
    "scikit-learn": partial(reference.MLPClassifier, **ALL_EPOCHS),
    "PyTorch": TorchMLP,
}
PRUNERS = {
    "magnitude": MagnitudePruner,
    "skeletonization": SkeletonizationPruner,
    "OBD": OBDPruner,
    "OBS": OBSPruner,
}


def single(split):
    return split._replace(X=split.X.astype("f"), X_test=split.X_test.astype("f"))


def accuracy(model, split):
    return model.score(split.X_test, split.y_test)


def fit_row(case, split, **options):
    """Time one seed in each library, and score five in ours and in the fastest peer."""

    def fit(library, seed=0):
        return CLASSIFIERS[library](random_state=seed, **options).fit(split.X, split.y)

    peers = {name: partial(fit, name) for name in ("scikit-learn", "PyTorch")}
    row = race(case, partial(fit, "ours"), peers, partial(accuracy, split=split))
    for column, library in {"score": "ours", "peer's score": row["fastest peer"]}.items():
        others = [accuracy(fit(library, seed), split) for seed in SEEDS[1:]]
        row[column] = np.mean([row[column], *others])
    return row


def tabular_rows(data, batch_size, epochs):
    for name, n in zip(("vehicle", "spam", "satellite", "letter"), epochs, strict=True):
        split = single(data.split(name))
        yield fit_row(f"{name}, {n} epochs", split, batch_size=batch_size, max_iter=n)


@benchmark
def fit_200(data):
    """Fitting at batch 200

    100 ReLU units, Adam, float32 and equal epochs, against scikit-learn and PyTorch (fused Adam).
    The score is the mean held-out accuracy of five seeds. Target: a geometric mean of 7, with
    scores within half a point.
    """
    yield from tabular_rows(data, 200, (200, 50, 50, 20))


@benchmark
def fit_32(data):
    """Fitting at batch 32

    As above. Target: a geometric mean of 15.
    """
    yield from tabular_rows(data, 32, (80, 15, 15, 5))


@benchmark
def fit_fashion(data):
    """Fitting wide layers

    As above, on fashion: four epochs at batch 200, and one at batch 32. Target: 2 in each row.
    """
    split = single(data.split("fashion"))
    for sizes, (batch_size, n_epochs) in product([(100,), (300, 100)], [(200, 4), (32, 1)]):
        options = {"hidden_layer_sizes": sizes, "batch_size": batch_size, "max_iter": n_epochs}
        yield fit_row(f"{sizes}, batch {batch_size}", split, **options)


def race_fits(case, split, kind=MLPClassifier, **options):
    ours, peer = (
        partial(k(**ALL_EPOCHS | options, random_state=0).fit, split.X, split.y)
        for k in (kind, getattr(reference, kind.__name__))
    )
    return race(case, ours, {"scikit-learn": peer}, partial(accuracy, split=split))


def first_feature(split):
    X, _, X_test, _ = split
    return Split(X[:, 1:].copy(), X[:, 0].copy(), X_test[:, 1:].copy(), X_test[:, 0].copy())


def halves(X, y):
    return Split(X[::2].copy(), y[::2], X[1::2].copy(), y[1::2])


def words(n_rows, n_features, density):
    rng = np.random.default_rng(0)
    X = sparse.random_array((2 * n_rows, n_features), density=density, rng=rng, dtype="f").tocsr()
    return halves(X, (X @ rng.normal(size=(n_features, 4))).argmax(axis=1))


@benchmark
def variants(data):
    """Other solvers, activations and inputs

    100 units and float32, for 30 epochs or 100 iterations of L-BFGS (3 epochs on the synthetic
    sparse data), on satellite unless said otherwise. The score is one seed's accuracy or R².
    Target: 2 in each row.
    """
    split, dna = single(data.split("satellite")), single(data.split("dna", scale=False))
    yield race_fits("sgd", split, solver="sgd", max_iter=30)
    yield race_fits("lbfgs", split, solver="lbfgs", max_iter=100)
    yield race_fits("lbfgs, vehicle", single(data.split("vehicle")), solver="lbfgs", max_iter=100)
    for activation in ("tanh", "logistic"):
        yield race_fits(activation, split, activation=activation, max_iter=30)
    yield race_fits("regression", first_feature(split), MLPRegressor, max_iter=30)
    yield race_fits("sparse, dna", dna._replace(X=sparse.csr_array(dna.X)), max_iter=30)
    yield race_fits("sparse, 20,000 features at 0.3%", words(5000, 20_000, 0.003), max_iter=3)


def race_calls(case, models, method, *arguments):
    ours, peer = (partial(getattr(model, method), *arguments) for model in models)
    return race(case, ours, {"scikit-learn": peer})


def fitted_pair(X, y, kind=MLPClassifier, **options):
    kinds = kind, getattr(reference, kind.__name__)
    return [k(max_iter=3, random_state=0, **options).fit(X, y) for k in kinds]


@benchmark
def predict_row(data):
    """Predicting one row

    100 units, float32. Target: 10.
    """
    for name in ("vehicle", "spam", "letter"):
        X, y, X_test, _ = single(data.split(name))
        yield race_calls(name, fitted_pair(X, y), "predict", X_test[:1])
    X, y, X_test, _ = first_feature(single(data.split("satellite")))
    models = fitted_pair(X, y, MLPRegressor)
    yield race_calls("satellite, regression", models, "predict", X_test[:1])


@benchmark
def pruned_size(data):
    """A network pruned to 95%

    fashion, (300, 100) units, by OBD, beside our own dense network; the prediction is of 5,000
    rows. Targets: twice as fast, and a pickle an eighth of the dense float32 weights.
    """
    split, dense = unpruned(data, "fashion", 0)
    pruned = clone(dense).set_params(pruner=OBDPruner(sparsity=0.95, step=0.3)).fit(*split[:2])
    ours, peer = (partial(model.predict, split.X_test) for model in (pruned, dense))
    row = race("fashion", ours, {"our dense network": peer}, lambda p: np.mean(p == split.y_test))
    yield row | {"weights / pickle": 4 * dense.n_weights_ / len(pickle.dumps(pruned))}


@cache
def unpruned(data, name, seed):
    split = single(data.split(name, seed=seed))
    sizes = (300, 100) if name == "fashion" else (100,)
    return split, MLPClassifier(sizes, early_stopping=True, random_state=seed).fit(*split[:2])


def pruning_outcome(data, name, seed, pruner):
    """Return by what factor the weights fall, the accuracy before and after, and the seconds."""
    split, dense = unpruned(data, name, seed)
    start = time.perf_counter()
    model = clone(dense).set_params(pruner=pruner).fit(split.X, split.y)
    seconds = time.perf_counter() - start
    factor = dense.n_weights_ / model.n_weights_
    return factor, accuracy(dense, split), accuracy(model, split), seconds


@benchmark
def compression(data):
    """Fewer weights within a point

    Each pruner with its defaults, so that the round is chosen by the validation loss, beside the
    early-stopped dense network. 100 units, and five splits: the median factor and the mean test
    accuracy. fashion has (300, 100) units, one split, step=0.25 and scoring="accuracy". Targets,
    within one point: 20 on fashion and spam, and 6 on satellite.
    """
    for name, (label, kind) in product(("spam", "satellite", "fashion"), PRUNERS.items()):
        is_large = name == "fashion"
        pruner = kind(step=0.25, scoring="accuracy") if is_large else kind()
        runs = [pruning_outcome(data, name, seed, pruner) for seed in ([0] if is_large else SEEDS)]
        _, before, after, seconds = np.mean(runs, axis=0)
        yield {
            "case": f"{name}, {label}",
            "times fewer weights": np.median(runs, axis=0)[0],
            "dense score": before,
            "pruned score": after,
            "points lost": 100 * (before - after),
            "fit (s)": seconds,
        }


def torch_outcome(data, name, seed, sparsity):
    """Train for the epochs that early stopping kept in ours, and prune on our schedule."""
    split, dense = unpruned(data, name, seed)
    n_epochs = np.argmin(dense.validation_loss_curve_) + 1
    start = time.perf_counter()
    model = TorchMLP(max_iter=n_epochs, random_state=seed).fit(split.X, split.y)
    model.prune(split.X, split.y, round((1 - sparsity) * dense.n_weights_), 0.3, 12)
    return accuracy(model, split), time.perf_counter() - start


@benchmark
def pruners(data):
    """The four pruners beside torch.nn.utils.prune

    Mean test accuracy over three splits at a fixed sparsity. 100 units; every round removes 30% and
    retrains for 12 epochs. PyTorch prunes by global magnitude and trains on all rows, while ours
    hold out a tenth. Skeletonization removes whole units, so it may overshoot the sparsity.
    """
    for name, sparsity in [("spam", 0.97), ("satellite", 0.9), ("dna", 0.98), ("vehicle", 0.8)]:
        schedule = {"sparsity": sparsity, "step": 0.3, "retrain_iter": 12}
        runs = {
            label: [pruning_outcome(data, name, s, kind(**schedule))[2:] for s in range(3)]
            for label, kind in PRUNERS.items()
        }
        runs["PyTorch"] = [torch_outcome(data, name, seed, sparsity) for seed in range(3)]
        dense = np.mean([accuracy(*unpruned(data, name, seed)[::-1]) for seed in range(3)])
        means = {label: np.mean(run, axis=0) for label, run in runs.items()}
        yield (
            {"case": f"{name}, {sparsity:.0%}", "dense": dense}
            | {label: mean[0] for label, mean in means.items()}
            | {f"{label} (s)": means[label][1] for label in ("magnitude", "OBS", "PyTorch")}
        )


def monk_problem(number, seed):
    """Return the training rows, drawn from the 432 robots, and all of them as the test set."""
    robots = np.array(list(product(*(range(1, n + 1) for n in (3, 3, 2, 3, 4, 2)))))
    head, body, _, holding, jacket, _ = robots.T
    y, n_rows = {
        1: ((head == body) | (jacket == 1), 124),
        2: ((robots == 1).sum(axis=1) == 2, 169),
        3: ((jacket == 3) & (holding == 1) | (jacket != 4) & (body != 3), 122),
    }[number]
    X = OneHotEncoder(sparse_output=False).fit_transform(robots)
    rows = np.random.default_rng(seed).permutation(len(y))[:n_rows]
    is_wrong = np.arange(n_rows) < (math.floor(0.05 * n_rows) if number == 3 else 0)
    return Split(X[rows], y[rows] ^ is_wrong, X, y)


@benchmark
def monks(data):
    """The MONK's problems

    Generated from their rules, with 5% wrong labels in the third. 3, 2 and 2 tanh units by L-BFGS,
    then OBS, one parameter a round, judged by training accuracy. α and tol were chosen for each
    problem on these seeds. Medians of ten seeds; parameters include biases. Targets: 14, 15 and 4
    at the unpruned accuracy.
    """
    for number, n_hidden, alpha, tol in [(1, 3, 0.1, 0), (2, 2, 0.3, 0), (3, 2, 3, 0.03)]:
        runs = []
        for seed in range(10):
            split = monk_problem(number, seed)
            options = {"solver": "lbfgs", "alpha": alpha, "max_iter": 500, "dtype": "float64"}
            model = MLPClassifier(n_hidden, "tanh", random_state=seed, **options)
            before = accuracy(model.fit(split.X, split.y), split)
            model.set_params(
                pruner=OBSPruner(step=1, scoring="accuracy", tol=tol), validation_fraction=0
            )
            history = model.fit(split.X, split.y).pruning_history_
            sizes = history["n_parameters"]
            runs.append([sizes[0], *sizes[history["selected"]], before, accuracy(model, split)])
        columns = "parameters before", "parameters after", "score before", "score after"
        medians = dict(zip(columns, np.median(runs, axis=0), strict=True))
        yield {"case": f"MONK {number}, α={alpha}, tol={tol}"} | medians


def evidence_tasks(data):
    for name in ("sonar", "pima", "vehicle", "breast_cancer", "digits", "spam"):
        yield name, data.split(name), MLPClassifier
    regressions = {
        "diabetes": load_diabetes(return_X_y=True),
        "Friedman 1": make_friedman1(1000, noise=1, random_state=0),
    }
    for name, (X, y) in regressions.items():
        yield name, halves(scale(X), y), MLPRegressor


@benchmark
def evidence(data):
    """α by evidence against cross-validation

    100 units. The search is our own network in GridSearchCV, over 7 values from 1e-4 to 100 and 5
    folds. The error is the held-out log loss or squared error. Targets: an error ratio of at most
    1.05, in a fifth of the time.
    """
    for name, (X, y, X_test, y_test), kind in evidence_tasks(data):
        scorer = get_scorer("neg_log_loss" if kind is MLPClassifier else "neg_mean_squared_error")
        grid = {"alpha": np.logspace(-4, 2, 7)}
        search = GridSearchCV(kind(random_state=0), grid, scoring=scorer)
        seconds, model = at_best_thread_count(
            partial(kind(alpha="evidence", random_state=0).fit, X, y)
        )
        search_seconds, _ = best_time(partial(search.fit, X, y), 0.01)
        yield {
            "case": name,
            "α by evidence": model.alpha_,
            "α by search": search.best_params_["alpha"],
            "error ratio": scorer(model, X_test, y_test) / scorer(search, X_test, y_test),
            "evidence (s)": seconds,
            "search (s)": search_seconds,
            "speed-up": search_seconds / seconds,
        }


def synthetic(n_rows, n_features=30, **options):
    X, y = make_classification(2 * n_rows, n_features, n_informative=12, random_state=0, **options)
    return halves(scale(X), y)


def shapes():
    yield "50 rows", synthetic(50), {"max_iter": 200}
    yield "5,000 features", synthetic(1000, 5000), {"max_iter": 5}
    yield "200 classes", synthetic(5000, n_classes=200), {"max_iter": 10}
    yield "1% positives", synthetic(5000, weights=[0.99]), {"max_iter": 20}
    yield "200,000 rows", synthetic(200_000), {"max_iter": 2}
    yield "(512, 512) units", synthetic(5000), {"max_iter": 3, "hidden_layer_sizes": (512, 512)}
    yield "batch 5,000", synthetic(5000), {"max_iter": 30, "batch_size": 5000}
    yield "early stopping", synthetic(5000), {"max_iter": 20, "early_stopping": True}
    yield "5,000 features, lbfgs", synthetic(500, 5000), {"max_iter": 10, "solver": "lbfgs"}


def race_searches(case, X, y, n_jobs):
    def search(kind):
        pipeline = make_pipeline(StandardScaler(), kind(max_iter=20, random_state=0))
        grid = {"mlpclassifier__alpha": [1e-4, 1e-2, 1]}
        return partial(GridSearchCV(pipeline, grid, cv=4, n_jobs=n_jobs).fit, X, y)

    peers = {"scikit-learn": search(reference.MLPClassifier)}
    return race(case, search(MLPClassifier), peers, lambda fitted: fitted.best_score_)


@benchmark
def breadth(data):
    """Other shapes and interfaces

    Synthetic data, against scikit-learn at equal epochs. X is float64 unless said otherwise, which
    scikit-learn keeps and we narrow. Target: no row under 1.
    """
    for case, split, options in shapes():
        yield race_fits(f"fit, {case}", split, **options)
        if len(options) == 1 or "units" in case:
            models = [
                kind(**options | {"max_iter": 1}).fit(split.X, split.y)
                for kind in (MLPClassifier, reference.MLPClassifier)
            ]
            yield race_calls(f"predict_proba, {case}", models, "predict_proba", split.X_test)
    X, y, _, _ = single(synthetic(5000, 784))
    models = fitted_pair(X, y, hidden_layer_sizes=(1000, 500))
    for n in (16, 100, 5000):
        case = f"predict_proba, float32, (1000, 500) units, {n:,} rows"
        yield race_calls(case, models, "predict_proba", X[:n])
    X, y, _, _ = synthetic(5000, n_classes=3)
    forms = {
        "float32": X.astype("f"),
        "DataFrame": pd.DataFrame(X).add_prefix("x"),
        "sparse": sparse.csr_array(X * (X > 1.5)),
    }
    for name, form in forms.items():
        yield race_fits(f"fit, {name}", Split(form, y, form, y), max_iter=10)
        models = fitted_pair(form, y)
        for rows, n in {"one row": 1, "5,000 rows": 5000}.items():
            for method in ("predict", "predict_proba"):
                yield race_calls(f"{method}, {name}, {rows}", models, method, form[:n])
    for kind, n in product((MLPClassifier, MLPRegressor), (1, 200, 5000)):
        case = f"{kind.__name__}.partial_fit, batch of {n:,}"
        yield race_calls(case, fitted_pair(X, y, kind), "partial_fit", X[:n], y[:n])
    for n_jobs in (1, 2):
        yield race_searches(f"Pipeline in GridSearchCV, n_jobs={n_jobs}", X, y, n_jobs)
