"""Turning a table as users have it into standardised numbers."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, StandardScaler
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from sklearn_nnss02.model_selection.tables import as_table, is_frame

Kind = Literal["number", "category", "text"]

# How people mark a gap in a column of numbers.
_GAPS = {"", "?", "-", "na", "n/a", "null", "none"}
# These keep an identifier or a long text from outweighing all other columns.
_MAX_CATEGORIES = 50
_MAX_WORDS = 300


def choose_preprocessing(X: Any) -> BaseEstimator:
    """Return an unfitted transformer for X. Only the columns' types are looked at."""
    if sparse.issparse(X):
        return MaxAbsScaler()
    kinds = [_kind(column) for column in _columns(X)]
    values = np.asarray(X)
    if set(kinds) == {"number"} and values.dtype.kind in "fiub" and np.isfinite(values).all():
        return StandardScaler()
    return TableEncoder(kinds)


def read_target(y: Any) -> np.ndarray:
    """Return y as a plain vector, whatever nullable or categorical type it came in."""
    labels = column_or_1d(np.asarray(y, dtype=object), input_name="y").tolist()
    n_gaps = sum(
        str(label) in ("None", "nan", "<NA>") and not isinstance(label, str) for label in labels
    )
    if n_gaps:
        raise ValueError(f"y is missing in {n_gaps} of {len(labels)} rows. Drop those rows.")
    return np.array(labels)


class TableEncoder(TransformerMixin, BaseEstimator):
    """Standardise numbers and dates and flag their gaps, one-hot encode categories, weigh words.

    Parameters
    ----------
    kinds : sequence of {"number", "category", "text"}
        What each column holds.
    """

    def __init__(self, kinds: Sequence[Kind]) -> None:
        self.kinds = kinds

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the scales, categories and words."""
        kinds = np.array(self.kinds)
        imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
        categories = OneHotEncoder(
            handle_unknown="infrequent_if_exist",
            max_categories=_MAX_CATEGORIES,
            sparse_output=False,
        )
        words = TfidfVectorizer(max_features=_MAX_WORDS, token_pattern=r"\w+")
        self.columns_ = ColumnTransformer(
            [
                ("number", make_pipeline(imputer, StandardScaler()), kinds == "number"),
                ("category", categories, kinds == "category"),
                *((f"text{i}", words, int(i)) for i in np.flatnonzero(kinds == "text")),
            ],
            sparse_threshold=0,
            verbose_feature_names_out=_output_name,
        ).fit(self._cells(X, reset=True))
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the table as a float array."""
        check_is_fitted(self)
        return self.columns_.transform(self._cells(X, reset=False))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name each output after its column, and its category or word."""
        check_is_fitted(self)
        if input_features is None:
            input_features = getattr(self, "feature_names_in_", None)
        return self.columns_.get_feature_names_out(input_features)

    def _cells(self, X: Any, reset: bool) -> np.ndarray:
        X = validate_data(self, as_table(X), skip_check_array=True, reset=reset)
        cells = np.empty(X.shape, dtype=float if set(self.kinds) == {"number"} else object)
        for index, (column, kind) in enumerate(zip(_columns(X), self.kinds, strict=True)):
            try:
                cells[:, index] = _numbers(column) if kind == "number" else _strings(column)
            except (TypeError, ValueError) as error:
                name = X.columns[index] if is_frame(X) else index
                raise ValueError(f"Column {name!r} must hold numbers: {error}") from error
        return cells


def _output_name(part: str, name: str) -> str:
    return f"{part}_{name}" if part.startswith("text") else name


def _columns(X: Any) -> list[Any]:
    if len(X.shape) != 2:
        raise ValueError(f"X must be a table of rows and columns. Got the shape {X.shape}.")
    return [getattr(X, "iloc", X)[:, index] for index in range(X.shape[1])]


def _kind(column: Any) -> Kind:
    if str(column.dtype).lower().startswith(("categor", "enum")):
        return "category"
    try:
        _numbers(column)
    except (TypeError, ValueError):
        distinct = set(_strings(column))
        has_phrases = np.mean([len(value.split()) for value in distinct]) >= 2
        return "text" if len(distinct) > _MAX_CATEGORIES and has_phrases else "category"
    return "number"


def _numbers(column: Any) -> np.ndarray:
    values = _values(column)
    if values.dtype.kind in "Mm":
        offsets = values - np.datetime64(0, "s") if values.dtype.kind == "M" else values
        return offsets / np.timedelta64(1, "s")
    if values.dtype.kind in "OUS":
        return np.array([np.nan if str(v).strip().lower() in _GAPS else float(v) for v in values])
    return values.astype(float)


def _strings(column: Any) -> list[str]:
    return [_string(value) for value in _values(column)]


def _string(value: Any) -> str:
    if isinstance(value, float):  # a gap turns a column of integer codes into floats
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    return "" if value is None else str(value).strip()


def _values(column: Any) -> np.ndarray:
    """Return a NumPy array in which a gap is None, NaN or NaT."""
    if not hasattr(column, "isna") or column.dtype.kind == "m":
        return np.asarray(column)
    if column.dtype.kind == "M":
        return column.to_numpy("datetime64[us]")
    if column.dtype.kind in "fiub":
        return column.to_numpy(float, na_value=np.nan)
    return column.to_numpy(object, na_value=None)
