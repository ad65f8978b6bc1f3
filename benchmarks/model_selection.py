"""The search along α against a full grid."""

import numpy as np
from sklearn.model_selection import GridSearchCV, StratifiedKFold

from benchmarks.harness import benchmark, race
from sklearn_nnss02 import GRLVQ, KernelSVC, MLPClassifier, RegularizedGLM
from sklearn_nnss02.model_selection import AlphaSearchCV

ALPHAS = np.logspace(4, -5.5, 20)


@benchmark
def search(data):
    """AlphaSearchCV against GridSearchCV

    The same estimator, 20 values of α and five folds on both sides; the score is the best
    cross-validated accuracy. Target: the grid's score within one standard error, and a geometric
    mean of 1.5 (two thirds of the time).
    """
    models = [MLPClassifier(random_state=0), KernelSVC(), GRLVQ(random_state=0), RegularizedGLM()]
    for name in ("breast_cancer", "vehicle", "satellite"):
        X, y, *_ = data.split(name, max_rows=2000)
        for model in models:
            yield compare(f"{type(model).__name__}, {name}", model, X, y)


def compare(case, model, X, y):
    cv = StratifiedKFold(5, shuffle=True, random_state=0)
    walk, grid = AlphaSearchCV(model, ALPHAS, cv=cv), GridSearchCV(model, {"alpha": ALPHAS}, cv=cv)
    grid.fit(X, y)  # the values that the walk leaves out may compile more
    row = race(
        case,
        lambda: walk.fit(X, y),
        {"GridSearchCV": lambda: grid.fit(X, y)},
        score=lambda search: search.best_score_,
    )
    error = grid.cv_results_["std_test_score"][grid.best_index_] / np.sqrt(cv.n_splits - 1)
    return row | {"standard error": error, "values tried": len(walk.alphas_)}
