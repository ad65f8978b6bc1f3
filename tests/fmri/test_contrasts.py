import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_nnss02.fmri.contrasts import parse_expression
from tests.fmri.helpers import PLAIN, assert_same, fit, make_events, make_img, values

NAMES = ["left", "left hand", "2-back", "go (fast)", "7", "a*b"]


@pytest.mark.parametrize(
    ("expression", "weights"),
    [
        ("left hand - left", {"left hand": 1, "left": -1}),
        ("left hand-2-back", {"left hand": 1, "2-back": -1}),
        ("2*2-back - .5 * `left`", {"2-back": 2, "left": -0.5}),
        (" -(left + go (fast)) / 2", {"left": -0.5, "go (fast)": -0.5}),
        ("7 - left", {"7": 1, "left": -1}),
        ("7.0 * `7` + 1e-1*a*b", {"7": 7, "a*b": 0.1}),
        ("(1 + 1/2) * left", {"left": 1.5}),
    ],
)
def test_expressions(expression, weights):
    assert_allclose(parse_expression(expression, NAMES), [weights.get(n, 0) for n in NAMES])


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("left - right", "'right' is not a column.*The columns are"),
        ("lefty", "'lefty' is not a column"),
        ("left * left", "scaled by a number"),
        ("left + 1", "scaled by a number"),
        ("left / 0", "scaled by a number"),
        ("left ** 2", "scaled by a number"),
        ("7 * left", "a number or a column"),
        ("left -", "well-formed"),
        ("", "well-formed"),
        ("3", "names no column"),
        ("print(left)", "'print' is not a column"),
        ("(" * 500 + "left" + ")" * 500, "well-formed"),
    ],
    ids=lambda text: text[:12],
)
def test_invalid_expressions(expression, message):
    with pytest.raises(ValueError, match=message):
        parse_expression(expression, NAMES)


def test_awkward_names_and_padded_vectors_agree():
    model = fit(events=make_events(["2-back", "left hand"]))
    expected = fit().compute_contrast("b - a")
    by_name = {"left hand": 1, "2-back": -1}
    for contrast in (
        "left hand - 2-back",
        by_name,
        pd.Series(by_name),
        np.array([-1, 1]),
        [-1, 1],
        [[-1, 1, 0]],
    ):
        assert_same(model.compute_contrast(contrast), expected)


@pytest.mark.parametrize(
    ("contrast", "message"),
    [
        ("a - a", "are zero"),
        ({"c": 1}, r"names \['c'\]"),
        (np.ones(9), "does not fit the columns"),
        (np.array([1, np.nan]), "finite"),
        (["a", "b"], "2 contrasts were given for 1 run"),
    ],
)
def test_invalid_contrasts(contrast, message):
    with pytest.raises(ValueError, match=message):
        fit().compute_contrast(contrast)


@pytest.mark.parametrize("alpha", [0, "cv"])
def test_identical_columns_have_a_sum_but_no_difference(alpha):
    single = make_events(["a"])
    large = 1e8 + np.random.default_rng(5).normal(size=(60, 1)) * 1e6
    model = fit(events=pd.concat([single, make_events(["b"])]), confounds=large, alpha=alpha)
    expected = fit(events=single, confounds=large, alpha=0).compute_contrast("a")
    assert_same(model.compute_contrast("a + b", regularized=False), expected, 1e-6)
    assert np.isfinite(values(model.compute_contrast("a + b"))).all()
    with pytest.raises(ValueError, match="not estimable"):
        model.compute_contrast("a - b")


@pytest.mark.parametrize("alpha", [0, 1])
def test_runs_with_different_conditions_are_matched_by_name(alpha):
    truth = {"a": 4.0, "b": -2.0, "c": 1.0}
    events = [make_events(["b", "c"]), make_events(["c", "a"])]
    imgs = [make_img(k, {n: truth[n] for n in e.trial_type}, e) for k, e in enumerate(events)]
    model = fit(imgs, events, alpha=alpha)
    for contrast, effect in [("a", 4), ("c", 1), ("a - b", 6), (np.array([1, -1]), -3)]:
        estimate = model.compute_contrast(contrast, output_type="effect_size")
        assert values(estimate).mean() == pytest.approx(effect, abs=0.15)


def test_contrasts_may_differ_between_runs_only_without_a_prior():
    imgs, events = [make_img(0), make_img(1)], [make_events()] * 2
    with pytest.raises(ValueError, match="differs between the runs"):
        fit(imgs, events).compute_contrast(["a", "-a"])
    only_second = fit(imgs, events, **PLAIN).compute_contrast([np.zeros(2), "a"])
    assert_same(only_second, fit(imgs[1], **PLAIN).compute_contrast("a"))


def test_a_contrast_of_nuisance_columns_is_not_regularised():
    model = fit(prior="huber")
    assert_same(model.compute_contrast("drift_1"), fit(alpha=0).compute_contrast("drift_1"))
