import subprocess
import sys

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_nnss02 import GRLVQ, KernelSVC, MLPClassifier, OBDPruner, RegularizedGLM

WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["pandas", "matplotlib", "nilearn", "skl2onnx", "onnx"]))
from sklearn_nnss02 import *
import sklearn_nnss02.model_selection
for module in ("plotting", "fmri", "onnx"):
    try:
        __import__(f"sklearn_nnss02.{module}")
    except ImportError as error:
        print(error)
"""


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_one_grid_tunes_all_four_families():
    search = GridSearchCV(
        Pipeline([("scale", StandardScaler()), ("model", GRLVQ())]),
        {
            "model": [MLPClassifier(pruner=OBDPruner()), KernelSVC(), GRLVQ(), RegularizedGLM()],
            "model__alpha": np.logspace(-4, 1, 6),
        },
        n_jobs=2,
        error_score="raise",
    ).fit(*load_iris(return_X_y=True))
    assert search.cv_results_["mean_test_score"].reshape(4, 6).max(axis=1).min() > 0.9


def test_the_package_imports_without_extras_and_names_them(pytestconfig):
    command = [sys.executable, "-c", WITHOUT_EXTRAS]
    printed = subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True)
    assert all(f".[{extra}]" in printed for extra in ("plot", "fmri", "onnx"))
