import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.preprocessing import scale

from sklearn_nnss02 import (
    MagnitudePruner,
    MLPClassifier,
    MLPRegressor,
    OBDPruner,
    OBSPruner,
    PruningCallback,
    SkeletonizationPruner,
)
from sklearn_nnss02.neural_network import Network
from sklearn_nnss02.objective.losses import SQUARED, Loss
from tests.neural_network.helpers import FUNCTIONS, forward, ignore_convergence, problem, rare_class

pytestmark = ignore_convergence

PRUNERS = [MagnitudePruner, OBDPruner, OBSPruner, SkeletonizationPruner]
QUICK = {"learning_rate_init": 0.01, "max_iter": 60, "random_state": 0}


@pytest.fixture(scope="module")
def pruned():
    X, y = problem("multiclass", 600, 60)
    pruner = OBDPruner(sparsity=0.95, step=0.4)
    return MLPClassifier((80, 40), pruner=pruner, **QUICK).fit(X, y), X, y


@pytest.mark.parametrize("kind", PRUNERS)
def test_rare_class_keeps_its_auc_with_a_tenth_of_the_weights(kind):
    dense = MLPClassifier(early_stopping=True, random_state=0).fit(*rare_class(0))
    small = MLPClassifier(pruner=kind(), random_state=0).fit(*rare_class(0))
    X, y = rare_class(1)
    dense_auc, small_auc = (roc_auc_score(y, m.predict_proba(X)[:, 1]) for m in (dense, small))
    assert small_auc > dense_auc - 0.03
    assert small.n_weights_ <= dense.n_weights_ / 10


def test_the_wobble_of_a_faint_signal_does_not_end_the_rounds():
    X, y = rare_class(3)
    model = MLPClassifier(pruner=MagnitudePruner(), random_state=3).fit(X[:6000], y[:6000])
    assert model.pruning_history_["n_weights"][-1] < 20


@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_a_tiny_validation_set_does_not_cost_accuracy(load):
    X, y = load(return_X_y=True)
    dense = MLPClassifier(50, alpha=0.1, early_stopping=True, random_state=0)
    small = clone(dense).set_params(pruner=OBDPruner())
    dense_score, small_score = (cross_val_score(m, scale(X), y).mean() for m in (dense, small))
    assert small_score > dense_score - 0.025


@pytest.mark.parametrize("kind", PRUNERS)
@pytest.mark.parametrize("target", ["multilabel", "multioutput", "counts"])
def test_sparsity_is_reached_and_the_history_describes_the_result(kind, target):
    X, y = problem(target, 400)
    model = MLPClassifier() if target == "multilabel" else MLPRegressor()
    model.set_params(**QUICK, **({"loss": "poisson"} if target == "counts" else {}))
    model.set_params(hidden_layer_sizes=30, pruner=kind(sparsity=0.7, step=0.3))
    history = model.fit(X, y, X_val=X[:99], y_val=y[:99]).pruning_history_
    assert 0.2 < model.n_weights_ / history["n_weights"][0] <= 0.302
    assert model.n_weights_ == sum(map(np.count_nonzero, model.coefs_))
    (kept,) = np.flatnonzero(history["selected"])
    assert history["n_weights"][kept] == model.n_weights_
    assert history["validation_score"][kept] == pytest.approx(model.score(X[:99], y[:99]), abs=1e-5)
    assert history["validation_loss"][kept] == pytest.approx(model.objective(X[:99], y[:99]).loss)


def test_the_smallest_round_within_tol_is_kept():
    model = MLPClassifier(20, pruner=OBDPruner(scoring="accuracy", tol=0.03), **QUICK)
    (X, y), (X_val, y_val) = problem("multiclass", 2000), problem("multiclass", 2000, seed=1)
    history = model.fit(X, y, X_val=X_val, y_val=y_val).pruning_history_
    is_good = history["validation_score"] >= history["validation_score"][0] - 0.03
    assert model.n_weights_ == history["n_weights"][is_good].min() > history["n_weights"][-1]


def test_skeletonization_drops_the_inputs_that_carry_nothing():
    X, y = problem("regression", 2000, 12)
    model = MLPRegressor(hidden_layer_sizes=20, pruner=SkeletonizationPruner(), **QUICK).fit(X, y)
    assert np.flatnonzero(model.coefs_[0].any(axis=1)).tolist() == [0, 1]


@pytest.mark.parametrize("activation", FUNCTIONS)
def test_removing_dead_neurons_keeps_the_function(activation):
    rng = np.random.RandomState(0)
    network = Network.random([5, 30, 30, 2], activation, Loss(SQUARED), np.float64, rng)
    for mask in network.masks:
        mask[:] = rng.uniform(size=mask.shape) < 0.2
    coefs = [coef * mask for coef, mask in zip(network.coefs, network.masks, strict=True)]
    X, small = rng.normal(size=(9, 5)), network.compacted()
    assert_allclose(small.outputs(X).T, forward(coefs, network.intercepts, activation, X))
    assert max(small.sizes) < 25
    for into, out in zip(small.masks, small.masks[1:], strict=False):
        assert into.any(axis=0).all()
        assert out.any(axis=1).all()


def test_copies_predict_alike_and_the_pickle_shrinks(pruned):
    model, X, y = pruned
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model)), clone(model).fit(X, y)):
        assert_array_equal(twin.predict_proba(X), model.predict_proba(X))
    dense = clone(model).set_params(pruner=None, max_iter=1).fit(X, y)
    assert len(pickle.dumps(dense)) < 1.1 * 4 * dense.n_weights_  # no optimiser state
    assert len(pickle.dumps(model)) < len(pickle.dumps(dense)) / 4


def test_partial_fit_continues_and_pruned_weights_stay_zero(pruned):
    model, X, y = pruned
    later = copy.deepcopy(model).partial_fit(X, y).partial_fit(X, y)
    for before, after in zip(model.coefs_, later.coefs_, strict=True):
        assert_array_equal(after == 0, before == 0)
        assert (after != before).any()
    assert later.score(X, y) > model.score(X, y) - 0.05


def test_settings_are_tunable_in_a_grid():
    model = MLPClassifier(10, pruner=MagnitudePruner(step=0.4), **QUICK)
    search = GridSearchCV(
        model, {"pruner__tol": [0, 0.5]}, scoring=lambda m, X, y: m.n_weights_, cv=2
    )
    strict, lax = search.fit(*problem("multiclass", 600)).cv_results_["mean_test_score"]
    assert lax < strict


class Given(PruningCallback):
    def saliency(self, network, samples):
        return [self.of(coef) for coef in network.coefs]


@pytest.mark.parametrize(("of", "message"), [(np.ravel, "shapes"), (lambda w: w * np.nan, "NaN")])
def test_a_user_s_faulty_saliency_is_named(of, message, monkeypatch):
    monkeypatch.setattr(Given, "of", staticmethod(of), raising=False)
    with pytest.raises(ValueError, match=f"Given.saliency.*{message}"):
        MLPClassifier(5, pruner=Given(), **QUICK).fit(*problem("binary"))


def test_an_unreachable_sparsity_warns():
    model = MLPClassifier(3, pruner=MagnitudePruner(sparsity=0.99), **QUICK)
    with pytest.warns(ConvergenceWarning, match="short of"):
        model.fit(*problem("binary"))
