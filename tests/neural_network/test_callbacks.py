import inspect

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.callback import FitCallback, ProgressBar, ScoringMonitor
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_nnss02 import MLPClassifier, MLPRegressor, OBDPruner
from tests.neural_network.helpers import ignore_convergence, problem

pytestmark = ignore_convergence


class Recorder(FitCallback):
    """Logs each hook, keeps each task's model, and answers with `verdict(n_finished_tasks)`."""

    def __init__(self, verdict=lambda count: False):
        self.verdict, self.log, self.models = verdict, [], []

    def setup(self, estimator, context):
        self.log.append("setup")

    def on_fit_task_begin(self, estimator, context):
        self.log.append(f"begin {context.task_name}")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.log.append(f"end {context.task_name}")
        self.models.append(fitted_estimator)
        return self.verdict(len(self.models))

    def teardown(self, estimator, context):
        self.log.append("teardown")


@pytest.mark.parametrize(("solver", "task"), [("adam", "epoch"), ("lbfgs", "iteration")])
@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_each_task_is_reported_with_its_model(kind, solver, task):
    (X, y), recorder = problem("multiclass"), Recorder()
    kind(solver=solver, max_iter=3, random_state=0).set_callbacks(recorder).fit(X, y)
    tasks = [f"begin {task}", f"end {task}"] * 3
    assert recorder.log == ["setup", "begin fit", *tasks, "end fit", "teardown"]
    shorter = kind(solver=solver, max_iter=2, random_state=0).fit(X, y)
    assert_array_equal(recorder.models[1].predict(X), shorter.predict(X))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{}, {"pruner": OBDPruner()}, {"alpha": "evidence"}])
def test_a_callback_stops_the_fit(options):
    recorder = Recorder(lambda count: count == 4)
    MLPClassifier(**options).set_callbacks(recorder).fit(*problem("binary"))
    assert recorder.log.count("end epoch") == 4
    assert "begin pruning round" not in recorder.log


def test_pruning_rounds_are_tasks():
    recorder = Recorder()
    model = MLPClassifier(8, max_iter=5, pruner=OBDPruner(sparsity=0.5), random_state=0)
    sizes = model.set_callbacks(recorder).fit(*problem("binary")).pruning_history_["n_weights"]
    assert [seen.n_weights_ for seen in recorder.models[4:-1]] == sizes.tolist()


def test_an_interrupted_fit_leaves_no_model():
    def interrupt(count):
        raise KeyboardInterrupt

    X, y = problem("binary")
    model = MLPClassifier().set_callbacks(Recorder(interrupt))
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_partial_fit_is_reported():
    recorder = Recorder()
    model = MLPRegressor().set_callbacks(recorder)
    model.partial_fit(*problem("regression")).partial_fit(*problem("regression"))
    assert recorder.log.count("end epoch") == recorder.log.count("teardown") == 2


@pytest.mark.parametrize("weight", [None, np.arange(120.0)], ids=["plain", "weighted"])
def test_scikit_learn_s_scoring_monitor(weight):
    is_new = "scoring_train" in inspect.signature(ScoringMonitor).parameters  # from 1.10 on
    monitor = ScoringMonitor(**{"scoring_train" if is_new else "scoring": "accuracy"})
    X, y = problem("multiclass")
    model = MLPClassifier(max_iter=5, random_state=0).set_callbacks(monitor).fit(X, y, weight)
    rows = getattr(monitor.get_logs(), "train_scores" if is_new else "data")
    scores = [row["accuracy"] for row in rows if row["task_name"] == "epoch"]
    assert len(scores) == 5
    assert np.isclose(scores[-1], model.score(X, y, weight))


def test_scikit_learn_s_progress_bar_through_a_pipeline(capsys):
    pytest.importorskip("rich")
    pipeline = make_pipeline(StandardScaler(), MLPClassifier(max_iter=3))
    pipeline.set_callbacks(ProgressBar(max_propagation_depth=None)).fit(*problem("binary"))
    assert "MLPClassifier" in capsys.readouterr().out


def test_verbose_shows_a_bar(capsys):
    MLPClassifier(max_iter=3, verbose=True).fit(*problem("binary"))
    assert "3/3" in capsys.readouterr().err
