import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import StandardScaler

from sklearn_nnss02.model_selection.columns import choose_preprocessing, read_target

HEIGHTS = [1.0, None, 3.0, 5.0]
COLOURS = ["red", None, "blue", "red"]
# The heights with the median in the gap, the gap's flag, then no colour, blue and red.
EXPECTED = np.column_stack(
    [
        StandardScaler().fit_transform([[1, 0], [3, 1], [3, 0], [5, 0]]),
        [[0, 0, 1], [1, 0, 0], [0, 1, 0], [0, 0, 1]],
    ]
)
DAYS = ["2020-01-01", None, "2020-01-03", "2020-01-05"]


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"h": HEIGHTS, "c": COLOURS}),
        pd.DataFrame({"h": HEIGHTS, "c": COLOURS}).convert_dtypes(),
        pd.DataFrame({"h": HEIGHTS, "c": pd.Categorical([7, None, 2, 7])}).set_axis([9, 3, 4, 1]),
        pd.DataFrame({"h": [" 1", "?", "3.0", "5"], "c": ["red ", "", "blue", "red"]}),
        pd.DataFrame({"h": pd.to_datetime(DAYS, utc=True), "c": COLOURS}),
        pd.DataFrame({"h": pd.to_timedelta(HEIGHTS, "h"), "c": COLOURS}),
        pl.DataFrame({"h": HEIGHTS, "c": COLOURS}),
        pl.DataFrame(
            {"h": pl.Series(DAYS).str.to_date(), "c": pl.Series(COLOURS, dtype=pl.Categorical)}
        ),
        np.array([HEIGHTS, COLOURS], dtype=object).T,
    ],
)
def test_every_form_of_a_table_gives_the_same_numbers(table):
    assert_allclose(choose_preprocessing(table).fit_transform(table), EXPECTED, atol=1e-9)


def test_free_text_becomes_words_and_identifiers_stay_few():
    table = pd.DataFrame(
        {
            "note": [f"{'good' if i % 2 else 'poor'} item {i}" for i in range(400)],
            "id": [f"a{i}" for i in range(400)],
        }
    )
    encoder = choose_preprocessing(table)
    encoded = encoder.fit_transform(table)
    assert encoder.kinds == ["text", "category"]
    assert encoded.shape == (400, 350)
    assert ((encoded > 0) == (np.arange(400) % 2 == 1)[:, None]).all(axis=0).any()


def test_new_rows():
    table = pd.DataFrame({"h": HEIGHTS, "c": COLOURS})
    encoder = choose_preprocessing(table).fit(table)
    assert list(encoder.get_feature_names_out()) == [
        "h",
        "missingindicator_h",
        "c_",
        "c_blue",
        "c_red",
    ]
    assert_allclose(encoder.transform(pd.DataFrame({"h": [3], "c": ["green"]}))[0, 2:], 0)
    with pytest.raises(ValueError, match="Column 'h' must hold numbers"):
        encoder.transform(pd.DataFrame({"h": ["tall"], "c": ["red"]}))


@pytest.mark.parametrize(
    "y", [["a", None], pd.array([1, None]), [1.0, np.nan], pl.Series(["a", None])]
)
def test_a_missing_target_is_refused(y):
    with pytest.raises(ValueError, match="y is missing in 1 of 2 rows"):
        read_target(y)
