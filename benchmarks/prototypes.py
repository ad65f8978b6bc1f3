"""The prototype models against sklvq, sklearn-lvq, MiniSom and CART."""

import math
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
import sklearn_lvq
import sklvq
from joblib import parallel_config
from minisom import MiniSom
from scipy import sparse
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import check_array, validate_data
from sklvq.models import _base as sklvq_base
from sklvq.objectives import GeneralizedLearningObjective
from threadpoolctl import threadpool_limits

from benchmarks.harness import benchmark, best_time
from sklearn_nnss02 import GLVQ, GMLVQ, GRLVQ, LGMLVQ, PrototypeTreeClassifier, SelfOrganizingMap

SETS = ("iris", "wine", "breast_cancer", "digits", "vehicle", "satellite", "spam", "letter")
MAX_ROWS = 5000
CAP_SECONDS = 8.0
deadline = math.inf


def within_deadline(function):
    def checked(*args, **kwargs):
        if time.perf_counter() > deadline:
            raise TimeoutError
        return function(*args, **kwargs)

    return checked


def revive_peers():
    """Restore what the two LVQ packages need from older NumPy, SciPy and scikit-learn."""
    vars(np).update(math=math, int=int)
    sklvq_base.LVQBaseClass._validate_data = lambda self, *data, force_all_finite, **options: (
        validate_data(self, *data, ensure_all_finite=force_all_finite, **options)
    )
    sklvq_base.check_array = lambda X, force_all_finite: check_array(
        X, ensure_all_finite=force_all_finite
    )
    GeneralizedLearningObjective.gradient = within_deadline(GeneralizedLearningObjective.gradient)
    for module in sklearn_lvq.glvq, sklearn_lvq.grlvq, sklearn_lvq.gmlvq, sklearn_lvq.lgmlvq:
        module.minimize = lambda fun, x0, **options: minimize(
            within_deadline(fun), np.ravel(x0), **options
        )


revive_peers()


def capped(work):
    """Time a peer. One that is stopped gives the cap, which is a lower bound, and no result."""

    def run():
        global deadline
        deadline = time.perf_counter() + CAP_SECONDS
        try:
            with warnings.catch_warnings(action="ignore"):
                return work()
        finally:
            deadline = math.inf

    try:
        with threadpool_limits(1):  # their matrices are so small that threads slow them down
            return best_time(run, budget=0.05)
    except TimeoutError:
        return CAP_SECONDS, None


def timed_row(case, ours, peer, score=None):
    ours()  # compiles, or starts the workers
    seconds, result = best_time(ours, budget=0.1)
    peer_seconds, peer_result = capped(peer)
    row = {"case": case, "ours (s)": seconds, "peer (s)": peer_seconds}
    row["speed-up"] = peer_seconds / seconds
    if score is not None:
        row["score"] = score(result)
        row["peer's score"] = "stopped" if peer_result is None else score(peer_result)
    return row


def fit_rows(data, ours, peer):
    for name in SETS:
        X, y, X_test, y_test = data.split(name, MAX_ROWS)
        fits = partial(ours.fit, X, y), partial(peer.fit, X, y)
        yield timed_row(name, *fits, lambda model, X=X_test, y=y_test: model.score(X, y))


def tuned_sklvq(cls):
    return cls(
        activation_type="sigmoid",
        activation_params={"beta": 20},
        solver_type="lbfgs",
        prototype_n_per_class=3,
        random_state=0,
    )


@benchmark
def grlvq(data):
    """GRLVQ fit against sklearn-lvq

    Three prototypes a class, at most 5,000 rows, held-out accuracy. The peer is stopped after
    8 s, which then counts as its time. Target: a geometric mean of 20.
    """
    yield from fit_rows(data, GRLVQ(), sklearn_lvq.GrlvqModel(3, random_state=0))


@benchmark
def glvq(data):
    """GLVQ fit against sklvq

    Three prototypes a class and β = 20. sklvq with L-BFGS is faster than sklearn-lvq; its waypoint
    solver is faster still, but less accurate. The peer is stopped after 8 s, which then counts as
    its time. Target: a geometric mean of 20, within half a point of the peer's mean accuracy.
    """
    yield from fit_rows(data, GLVQ(), tuned_sklvq(sklvq.GLVQ))


@benchmark
def gmlvq(data):
    """GMLVQ fit against sklvq

    At full rank. The method and the target are those of the GLVQ table.
    """
    yield from fit_rows(data, GMLVQ(), tuned_sklvq(sklvq.GMLVQ))


@benchmark
def lgmlvq(data):
    """LGMLVQ fit against sklvq

    Both with one matrix for each prototype, which is sklvq's default and slower than ours. The
    method and the target are those of the GLVQ table.
    """
    yield from fit_rows(data, LGMLVQ(classwise=False), tuned_sklvq(sklvq.LGMLVQ))


@benchmark
def accuracy(data):
    """GRLVQ's held-out accuracy

    Defaults, unscaled data, at most 5,000 rows, the mean of three splits. Targets: a mean of 0.91,
    and 0.94 on all of letter with ten prototypes a class.
    """

    def mean_score(model, name, max_rows):
        splits = (data.split(name, max_rows, seed, scale=False) for seed in range(3))
        return np.mean([model.fit(X, y).score(*test) for X, y, *test in splits])

    scores = {name: mean_score(GRLVQ(), name, MAX_ROWS) for name in SETS}
    scores["mean"] = np.mean(list(scores.values()))
    scores["all of letter, ten a class"] = mean_score(GRLVQ(10, random_state=0), "letter", None)
    for case, score in scores.items():
        yield {"case": case, "accuracy": score}


@benchmark
def noise(data):
    """GRLVQ on iris with noise columns

    The mean of ten splits. Target: an accuracy of 0.93, and at most 0.10 of the relevance on noise.
    """
    X, y = data.load("iris")
    for n_noise in 6, 50, 200:
        results = []
        for seed in range(10):
            noisy = np.hstack([X, np.random.default_rng(seed).normal(size=(len(X), n_noise))])
            train, test, y_train, y_test = train_test_split(noisy, y, stratify=y, random_state=seed)
            model = GRLVQ().fit(train, y_train)
            results.append((model.score(test, y_test), model.relevances_[4:].sum()))
        score, relevance = np.mean(results, axis=0)
        yield {"case": f"{n_noise} columns", "accuracy": score, "relevance of noise": relevance}


@benchmark
def rules(data):
    """Extracted rules against a CART with as many leaves

    Defaults, held-out, the mean of three splits. Target: within a point of CART on average.
    """
    rows = {}
    for name in SETS:
        results = []
        for seed in range(3):
            X, y, *test = data.split(name, MAX_ROWS, seed, scale=False)
            tree = PrototypeTreeClassifier().fit(X, y)
            cart = DecisionTreeClassifier(max_leaf_nodes=tree.n_leaves_, random_state=0).fit(X, y)
            results.append(
                (tree.n_leaves_, tree.fidelity(test[0]), tree.score(*test), cart.score(*test))
            )
        rows[name] = np.mean(results, axis=0)
    rows["mean"] = np.mean(list(rows.values()), axis=0)
    for case, values in rows.items():
        yield {"case": case} | dict(
            zip(("leaves", "fidelity", "accuracy", "CART"), values, strict=True)
        )


@benchmark
def som(data):
    """A 10 × 10 map against MiniSom

    MiniSom starts from the principal plane and makes 10,000 online steps. The score is the
    quantisation error, so lower is better. Target: 10 times as fast at no higher error.
    """

    def minisom(X):
        peer = MiniSom(10, 10, X.shape[1], random_seed=0)
        peer.pca_weights_init(X)
        peer.train(X, 10_000, random_order=True)
        return peer

    for name in SETS:
        X = data.split(name, MAX_ROWS).X
        fits = partial(SelfOrganizingMap(random_state=0).fit, X), partial(minisom, X)
        fits[0]()  # compiles
        row = timed_row(name, *fits, lambda model, X=X: float(model.quantization_error(X)))
        tears = (float(fit().topographic_error(X)) for fit in fits)
        yield row | dict(zip(("topographic error", "peer's error"), tears, strict=True))


def blobs(n_rows=1000, n_features=20, n_classes=3):
    spread = 2 * math.sqrt(n_features)
    return make_blobs(n_rows, n_features, centers=n_classes, cluster_std=spread, random_state=0)


def stream(model, X, y, size):
    model, classes = clone(model), np.unique(y)
    for start in range(0, len(X), size):
        model.partial_fit(X[start : start + size], y[start : start + size], classes=classes)


def search(model, grid, n_jobs, X, y):
    pipeline = make_pipeline(StandardScaler(), model)
    with parallel_config("loky", initializer=revive_peers):
        GridSearchCV(pipeline, grid, cv=3, n_jobs=n_jobs, error_score="raise").fit(X, y)


@benchmark
def breadth(data):
    """GLVQ through each interface and on unusual shapes, against sklvq

    Overlapping blobs: 1,000 rows, 20 features and 3 classes unless stated. The peer gets dense
    copies of sparse input, and is stopped after 8 s, which then counts as its time. It has no
    partial_fit, so one epoch of its online solver stands against one pass over the stream.
    """
    ours, peer = GLVQ(random_state=0), tuned_sklvq(sklvq.GLVQ)
    X, y = blobs()
    shapes = {
        "50 rows": blobs(50),
        "5,000 features": blobs(200, 5000),
        "200 classes": blobs(4000, n_classes=200),
        "2% minority": blobs([1960, 40], n_classes=None),
        "10,000 rows": blobs(10_000),
        "float32": (X.astype(np.float32), y),
        "DataFrame": (pd.DataFrame(X), y),
    }
    for case, rows in shapes.items():
        yield timed_row(f"fit, {case}", partial(ours.fit, *rows), partial(peer.fit, *rows))
    yield timed_row(
        "fit, sparse", partial(ours.fit, sparse.csr_array(X), y), partial(peer.fit, X, y)
    )
    many = X.repeat(50, axis=0)
    for method in "predict", "predict_proba", "decision_function":
        for case, rows in {"one row": X[:1], "50,000 rows": many}.items():
            calls = (partial(getattr(model, method), rows) for model in (ours, peer))
            yield timed_row(f"{method}, {case}", *calls)
    matrix, peer_matrix = GMLVQ().fit(X, y), tuned_sklvq(sklvq.GMLVQ).fit(X[:200], y[:200])
    for case, rows in {"one row": X[:1], "50,000 rows": many}.items():
        calls = (partial(model.transform, rows) for model in (matrix, peer_matrix))
        yield timed_row(f"GMLVQ transform, {case}", *calls)
    wide, labels = blobs(3000, 200)
    for model in matrix, peer_matrix.set_params(solver_params={"options": {"maxiter": 1}}):
        model.fit(wide[:30], labels[:30])
    calls = (partial(model.transform, wide) for model in (matrix, peer_matrix))
    yield timed_row("GMLVQ transform, 3,000 × 200", *calls)
    one_epoch = clone(peer).set_params(
        solver_type="steepest-gradient-descent", solver_params={"max_runs": 1, "batch_size": 1}
    )
    for size in 1000, 20:
        yield timed_row(
            f"partial_fit, batches of {size:,}",
            partial(stream, ours, X, y, size),
            partial(one_epoch.fit, X, y),
        )
    grids = {"glvq__prototypes_per_class": [1, 2]}, {"glvq__prototype_n_per_class": [1, 2]}
    for n_jobs in 1, 2:
        searches = (
            partial(search, model, grid, n_jobs, X, y)
            for model, grid in zip((ours, peer), grids, strict=True)
        )
        yield timed_row(f"GridSearchCV over a Pipeline, n_jobs={n_jobs}", *searches)
