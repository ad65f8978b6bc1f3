"""KernelSVC and KernelSVR against scikit-learn (libsvm) and scikit-learn-intelex (oneDAL)."""

import multiprocessing
import subprocess
import sys
import time
from functools import cache, partial

import numpy as np
import pandas as pd
import sklearnex.svm
from sklearn import svm
from sklearn.base import is_classifier
from sklearn.datasets import make_blobs, make_classification
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from benchmarks.data import OPENML_IDS, Split, word_counts
from benchmarks.harness import benchmark, best_time, race
from sklearn_nnss02 import KernelSVC, KernelSVR

PATIENCE = 12.0  # seconds
CLASSIFIERS = {"scikit-learn": svm.SVC, "intelex": sklearnex.svm.SVC}
REGRESSORS = {"scikit-learn": svm.SVR, "intelex": sklearnex.svm.SVR}
# libsvm, which uses neither BLAS nor threads, would take most of the run on these.
INTELEX_ONLY = ("fashion", "letter, binary", "letter, regression")


def as_regression(split):
    """Predict the first feature from the others."""
    X, _, X_test, _ = split
    return Split(X[:, 1:].copy(), X[:, 0].copy(), X_test[:, 1:].copy(), X_test[:, 0].copy())


def tasks(data):
    for name in OPENML_IDS:
        split = data.split(name, max_rows=8000 if name == "fashion" else None)
        yield name, split
        if split.y.max() > 1:
            yield f"{name}, binary", split._replace(y=split.y % 2, y_test=split.y_test % 2)
        if name in ("satellite", "letter"):
            yield f"{name}, regression", as_regression(split)


def time_both(estimator, split):
    """Return the seconds to fit and to predict, and the held-out score."""
    fit_seconds, model = best_time(lambda: estimator.fit(split.X, split.y), 0.1)
    predict_seconds, predicted = best_time(lambda: model.predict(split.X_test), 0.03)
    metric = accuracy_score if is_classifier(model) else r2_score
    return fit_seconds, predict_seconds, metric(split.y_test, predicted)


@cache
def fits_and_predictions(data):
    """Time each task once for both tables."""
    results = {}
    for name, split in tasks(data):
        ours, peers = (KernelSVR, REGRESSORS) if "regression" in name else (KernelSVC, CLASSIFIERS)
        if name.startswith(INTELEX_ONLY):
            peers = {"intelex": peers["intelex"]}
        for C in (1, 100):
            ours(C=C).fit(split.X[:8000], split.y[:8000]).predict(split.X_test)  # compiles
            own = time_both(ours(C=C), split)
            timings = {peer: time_both(kind(C=C), split) for peer, kind in peers.items()}
            results[f"{name}, C={C}"] = own, timings
    return results


def stage_rows(data, stage):
    for case, (ours, peers) in fits_and_predictions(data).items():
        peer = min(peers, key=lambda name: peers[name][stage])
        yield {
            "case": case,
            "ours (s)": ours[stage],
            "fastest peer": peer,
            "peer (s)": peers[peer][stage],
            "speed-up": peers[peer][stage] / ours[stage],
            "score": ours[2],
            "peer's score": peers[peer][2],
        }


def race_fits(case, split, weight=None, peers=CLASSIFIERS, ours=KernelSVC, **options):
    def fit(kind):
        return kind(**options).fit(split.X, split.y, weight)

    others = {name: partial(fit, kind) for name, kind in peers.items()}
    return race(case, partial(fit, ours), others, lambda m: m.score(split.X_test, split.y_test))


@benchmark
def fit(data):
    """Fitting with the Gaussian kernel

    Standardised float64 data, the default tol and each library's default threads. fashion has 8,000
    rows. "binary" sets the even classes against the odd, and "regression" predicts the first
    feature. The score is held-out accuracy or R². On fashion, and on letter's binary task and
    regression, only intelex is timed. Target: a geometric mean of 6, and no row under 2.
    """
    yield from stage_rows(data, 0)


@benchmark
def predict(data):
    """Predicting with the Gaussian kernel

    The models of the fitting table, on their held-out rows. Target: a geometric mean of 4, and no
    row under 2.
    """
    yield from stage_rows(data, 1)


@benchmark
def grid_search(data):
    """A plain GridSearchCV

    4 values of C, 3 of gamma and 5 folds, each library at the better of n_jobs=1 and 2 with its
    workers already started. satellite and spam have 2,000 rows. Target: 3.
    """
    for name in ("vehicle", "spam", "satellite"):
        X, y, _, _ = data.split(name, max_rows=2000)
        grid = {"C": [0.1, 1, 10, 100], "gamma": np.array([0.3, 1, 3]) / X.shape[1]}
        timings = {}
        for label, kind in {"ours": KernelSVC, **CLASSIFIERS}.items():
            GridSearchCV(kind(), {"C": [1, 2]}, n_jobs=2).fit(X, y)
            searches = (GridSearchCV(kind(), grid, n_jobs=n_jobs) for n_jobs in (1, 2))
            runs = [best_time(partial(search.fit, X, y), 2.5) for search in searches]
            timings[label] = min(runs, key=lambda run: run[0])
        seconds, search = timings.pop("ours")
        peer = min(timings, key=lambda label: timings[label][0])
        yield {
            "case": name,
            "ours (s)": seconds,
            "fastest peer": peer,
            "peer (s)": timings[peer][0],
            "speed-up": timings[peer][0] / seconds,
            "score": search.best_score_,
            "peer's score": timings[peer][1].best_score_,
        }


def ill_conditioned_problems(data):
    linear, (X, y), letter = {"kernel": "linear"}, data.load("pima"), data.load("letter")
    square = {"kernel": "poly", "degree": 2, "gamma": 1, "coef0": 1, "C": 100}
    yield "breast cancer, unscaled, linear", *data.load("breast_cancer"), linear
    yield "pima, unscaled, linear", X, y, linear
    yield "spam, unscaled, linear", *data.load("spam"), linear
    yield "letter, unscaled, binary, linear", letter[0], letter[1] % 2, linear
    yield "pima, unscaled, Gaussian, C=1e5", X, y, {"C": 1e5}
    yield "pima, (x·z + 1)², C=100", scale(X), y, square


def timed_fit(peer, options, X, y):
    start = time.perf_counter()
    CLASSIFIERS[peer](**options).fit(X, y)
    return time.perf_counter() - start


def capped_fit(peer, options, X, y):
    """Return a peer's seconds, or PATIENCE. Only a process of its own can be stopped."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(timed_fit, (peer, {}, np.eye(2), [0, 1]))  # imports
        try:
            return pool.apply_async(timed_fit, (peer, options, X, y)).get(PATIENCE)
        except multiprocessing.TimeoutError:
            return PATIENCE


@benchmark
def ill_conditioned(data):
    """Problems on which SMO crawls

    solver="auto" is timed, and the gap is that of solver="cvxopt". Peers are stopped after 12 s;
    where both were, the speed-up is a lower bound. Target: 10, and a relative gap of 1e-6.
    """
    for case, X, y, options in ill_conditioned_problems(data):
        exact = KernelSVC(solver="cvxopt", **options).fit(X, y)
        KernelSVC(**options).fit(X, y)
        seconds, model = best_time(partial(KernelSVC(**options).fit, X, y))
        timings = {peer: capped_fit(peer, options, X, y) for peer in CLASSIFIERS}
        peer = min(timings, key=timings.get)
        yield {
            "case": case,
            "ours (s)": seconds,
            "solver": model.solver_,
            "gap with cvxopt": exact.duality_gap_,
            "fastest peer": peer if timings[peer] < PATIENCE else "both stopped",
            "peer (s)": timings[peer],
            "speed-up": timings[peer] / seconds,
        }


def text_like(n_rows, n_classes):
    counts, y = word_counts(n_rows, n_classes)
    return held_out(TfidfTransformer().fit_transform(counts), y)


def held_out(X, y):
    n = len(y) * 3 // 4
    return Split(X[:n], y[:n], X[n:], y[n:])


@benchmark
def variants(data):
    """Polynomial kernels, sparse text-like data and weighted fits

    The text is generated: 120 words a row from a vocabulary of 30,000. Target: 2.
    """
    for name in ("spam", "satellite", "dna"):
        split = data.split(name)
        yield race_fits(f"{name}, cubic", split, kernel="poly", coef0=1)
        weight = np.random.default_rng(0).uniform(0.2, 3, len(split.y))
        yield race_fits(f"{name}, weighted", split, weight, class_weight="balanced")
    for kernel, n_classes in (("linear", 2), ("rbf", 2), ("linear", 8)):
        case = f"text, {kernel}, {n_classes} classes"
        yield race_fits(case, text_like(2400, n_classes), kernel=kernel)


@benchmark
def agreement(data):
    """The same labels as libsvm

    The share of held-out labels equal to those of ``SVC(break_ties=True)``, at the default tol.
    fashion has 2,000 training rows here. Target: 0.999.
    """
    for name in OPENML_IDS:
        X, y, X_test, _ = data.split(name, max_rows=2000 if name == "fashion" else None)
        for C in (1, 100):
            ours = KernelSVC(C=C).fit(X, y).predict(X_test)
            theirs = svm.SVC(C=C, break_ties=True).fit(X, y).predict(X_test)
            yield {"case": f"{name}, C={C}", "rows": len(ours), "equal": np.mean(ours == theirs)}


_MEMORY_PROBE = """
import re, time
from pathlib import Path
from sklearn.datasets import make_classification
from sklearn_nnss02 import KernelSVC

def megabytes(field):
    return int(re.search(field + r":\\s+(\\d+)", Path("/proc/self/status").read_text())[1]) / 1024

X, y = make_classification(100_000, 20, n_informative=8, random_state=0)
model = KernelSVC(**{options})
model.fit(X[:5000], y[:5000])
Path("/proc/self/clear_refs").write_text("5")  # resets the peak
before, start = megabytes("VmRSS"), time.perf_counter()
model.fit(X, y)
print(time.perf_counter() - start, megabytes("VmHWM") - before, X.nbytes / 2**20)
"""


@benchmark
def memory(data):
    """Memory at 100,000 rows

    The rise of a new process's peak resident memory during a fit on 20 generated features (Linux).
    Target: twice the data, plus cache_size (200), plus 200 MB.
    """
    for options in ({}, {"solver": "cvxopt"}, {"kernel": "linear"}):
        command = [sys.executable, "-c", _MEMORY_PROBE.format(options=options)]
        seconds, peak, size = map(float, subprocess.check_output(command).split())
        case = repr(KernelSVC(**options))
        yield {"case": case, "fit (s)": seconds, "peak (MB)": peak, "allowed (MB)": 2 * size + 400}


def generated(n_rows, n_features=20, n_classes=2, **options):
    options = {"n_informative": 10, "n_clusters_per_class": 1, "random_state": 0, **options}
    return held_out(
        *make_classification(n_rows * 4 // 3, n_features, n_classes=n_classes, **options)
    )


def in_float32(split):
    return split._replace(X=split.X.astype(np.float32), X_test=split.X_test.astype(np.float32))


def race_calls(case, split, method, rows, peers=CLASSIFIERS):
    models = {"ours": KernelSVC, **peers}
    calls = {
        name: partial(getattr(kind().fit(split.X, split.y), method), rows)
        for name, kind in models.items()
    }
    return race(case, calls.pop("ours"), calls)


@benchmark
def breadth(data):
    """Other shapes, containers and calls

    Generated data, of 3,000 rows, 20 features and 3 classes unless stated. intelex is left out
    at 200 classes, where it is far slower than libsvm. Target: no row under 1.
    """
    usual, wide = generated(3000, n_classes=3), generated(600, 5000)
    shapes = {
        "50 rows": generated(50),
        "5,000 features, 600 rows": wide,
        "the same in float32": in_float32(wide),
        "1,000 features, 2,000 rows": generated(2000, 1000),
        "far apart, 15,000 rows": held_out(*make_blobs(20_000, 5, centers=2, random_state=0)),
        "200 classes": generated(3000, n_classes=200),
        "1% positives, 10,000 rows": generated(10_000, weights=[0.99]),
        "30,000 rows": generated(30_000, class_sep=1.5),
        "float32": in_float32(usual),
        "DataFrame": usual._replace(X=pd.DataFrame(usual.X), X_test=pd.DataFrame(usual.X_test)),
        "sparse": text_like(1600, 3),
    }
    for case, split in shapes.items():
        peers = {"scikit-learn": svm.SVC} if case == "200 classes" else CLASSIFIERS
        yield race_fits(f"fit, {case}", split, peers=peers)
        yield race_calls(f"predict, {case}", split, "predict", split.X_test, peers)
    yield race_fits("fit, linear", usual, kernel="linear")
    yield race_fits(
        "fit, linear, C = 100, 50 rows",
        generated(50, 10, n_informative=5, flip_y=0.1),
        kernel="linear",
        C=100,
    )
    yield race_fits("fit, sigmoid", usual, kernel="sigmoid")
    for case, split in {"regression": usual, "regression, 50 rows": shapes["50 rows"]}.items():
        yield race_fits(f"fit, {case}", as_regression(split), peers=REGRESSORS, ours=KernelSVR)
    given = usual._replace(X=usual.X @ usual.X.T / 100, X_test=usual.X_test @ usual.X.T / 100)
    yield race_fits("fit, precomputed", given, kernel="precomputed")
    yield race_calls("predict, one row", usual, "predict", usual.X_test[:1])
    yield race_calls("decision_function", usual, "decision_function", usual.X_test)
    single = in_float32(wide)
    case = "decision_function, 5,000 features, float32"
    for rows in single.X_test[:4], single.X_test[:30], single.X_test:
        yield race_calls(f"{case}, {len(rows)} rows", single, "decision_function", rows)
    for n_jobs in (1, 2):

        def search(kind, n_jobs=n_jobs):
            pipeline = make_pipeline(StandardScaler(), kind())
            grid = {f"{pipeline.steps[1][0]}__C": [0.1, 1, 10]}
            return GridSearchCV(pipeline, grid, n_jobs=n_jobs).fit(usual.X, usual.y)

        peers = {name: partial(search, kind) for name, kind in CLASSIFIERS.items()}
        yield race(f"Pipeline in GridSearchCV, n_jobs={n_jobs}", partial(search, KernelSVC), peers)
