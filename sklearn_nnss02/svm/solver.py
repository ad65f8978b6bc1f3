"""Which solver runs, and for how long."""

from typing import NamedTuple

import numpy as np

from sklearn_nnss02.svm.decomposition import Decomposition
from sklearn_nnss02.svm.dual import Dual, Iterate, Quality, assess
from sklearn_nnss02.svm.gram import Gram


class Settings(NamedTuple):
    solver: str
    tol: float
    aim: float
    max_iter: int
    hard: bool
    cache_bytes: float
    n_threads: int


def solve(gram: Gram, dual: Dual, settings: Settings) -> tuple[Iterate, Quality]:
    point = Iterate(np.zeros(len(gram)), dual.target.copy())
    smo = Decomposition(gram, dual, point, settings.cache_bytes, settings.n_threads)
    smo.run(settings.aim, settings.max_iter, 1e10)
    return point, assess(dual, point.beta, point.residual, settings.hard)
