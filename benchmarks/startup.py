"""What a new process pays."""

import os
import subprocess
import sys
import tempfile
import time

from benchmarks.harness import benchmark

IMPORT = """
import time, sklearn
start = time.perf_counter()
{statement}
print(time.perf_counter() - start)
"""
FIRST_FIT = """
import time
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale
from sklearn_nnss02 import {name}
X, y = load_wine(return_X_y=True)
start = time.perf_counter()
{name}().fit(scale(X), y).predict(X)
print(time.perf_counter() - start)
"""


def python(cache, *arguments):
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, check=True).stdout


@benchmark
def first_call(data):
    """The first call in a new process

    Each row starts with an empty compilation cache. A fit is on wine with the defaults, and
    includes a prediction; the import is what follows that of scikit-learn. Targets: 0.5 s for the
    import; 10 s for a first fit, and 1.5 s with a warm cache.
    """
    names = ["MLPClassifier", "KernelSVC", "GRLVQ", "RegularizedGLM"]
    imports = ["import sklearn_nnss02", "from sklearn_nnss02 import *"]
    scripts = {statement: IMPORT.format(statement=statement) for statement in imports}
    scripts |= {name: FIRST_FIT.format(name=name) for name in names}
    for case, script in scripts.items():
        with tempfile.TemporaryDirectory() as cache:
            cold, *warm = (float(python(cache, "-c", script)) for _ in range(3))
        yield {"case": case, "empty cache (s)": cold, "warm cache (s)": min(warm)}


@benchmark
def main_job(data):
    """The main job

    The whole command python -m sklearn_nnss02. Targets: 60 s at first, then 20 s.
    """
    row = {"case": "breast_cancer"}
    with tempfile.TemporaryDirectory() as cache:
        for column in ("empty cache (s)", "warm cache (s)"):
            start = time.perf_counter()
            python(cache, "-m", "sklearn_nnss02")
            row[column] = time.perf_counter() - start
    yield row
