"""Under `ulimit -v`, a job that is too large is refused at once and a small one still runs."""

import subprocess
import sys

import pytest

SCRIPT = """
import resource
import numpy as np
from scipy import sparse
from sklearn_nnss02 import *

rng = np.random.default_rng(0)
X, y = rng.normal(size=(30_000, 2)), np.arange(30_000) % 2
wide = sparse.eye_array(30_000, format="csr")
jobs = [
    (KernelSVC(kernel=lambda A, B: A @ B.T), X, y),
    (MLPClassifier((20_000, 20_000)), X, y),
    (GRLVQ(), wide, y),
    (GMLVQ(n_components=5000), rng.normal(size=(10, 5000)), y[:10]),
    (RegularizedGLM("evidence"), wide, y),
    (RegularizedGLMRegressor(prior="smooth"), rng.normal(size=(10, 15_000)), X[:10]),
]
with open("/proc/self/statm") as file:
    used = int(file.read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**31, resource.getrlimit(resource.RLIMIT_AS)[1]))
for model, *data in jobs:
    try:
        model.fit(*data)
    except MemoryError as error:
        print(error)
print(KernelSVC(solver="cvxopt").fit(X[:2000], X[:2000, 0] > 0).score(X, X[:, 0] > 0))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads and limits the address space")
def test_jobs_beyond_the_cap_are_refused_with_their_size(pytestconfig):
    command = [sys.executable, "-c", SCRIPT]
    printed = subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True, timeout=300)
    *refusals, accuracy = printed.splitlines()
    assert len(refusals) == 6
    assert all(" GB, more than this process can get. " in refusal for refusal in refusals)
    assert float(accuracy) > 0.99
