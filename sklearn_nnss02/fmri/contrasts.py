"""Contrast definitions, turned into weights on named design columns."""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from sklearn_nnss02.fmri.tables import is_number

_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_MAX_LENGTH = 10_000


def contrast_weights(contrast_def: Any, columns: list[list[str]]) -> list[pd.DataFrame]:
    """Return the weights, one row per row of the contrast and one column per weighted name.

    `columns` are each run's design columns. The list has one table for all runs, or one per run
    if `contrast_def` differs between them.
    """
    is_list = isinstance(contrast_def, list | tuple)
    if not is_list or all(map(is_number, contrast_def)):
        contrast_def = [contrast_def]
    if len(contrast_def) not in (1, len(columns)):
        raise ValueError(
            f"{len(contrast_def)} contrasts were given for {len(columns)} run(s). A list holds one "
            "contrast per run; give the rows of an F contrast as a two-dimensional array."
        )
    if len(contrast_def) == 1 and isinstance(contrast_def[0], str | Mapping | pd.Series):
        columns = [list(dict.fromkeys(name for run in columns for name in run))]
    tables = [_weights(*pair) for pair in zip(contrast_def, columns, strict=False)]
    if all(table.empty for table in tables):
        raise ValueError("All weights of the contrast are zero.")
    first = tables[0].sort_index(axis=1)
    is_shared = all(table.sort_index(axis=1).equals(first) for table in tables)
    return tables[:1] if is_shared else tables


def _weights(definition: Any, names: list[str]) -> pd.DataFrame:
    if isinstance(definition, str):
        definition = parse_expression(definition, names)
    elif isinstance(definition, Mapping | pd.Series):
        by_name = {str(name): weight for name, weight in definition.items()}
        if unknown := [name for name in by_name if name not in names]:
            raise ValueError(f"The contrast names {unknown}, but the columns are {names}.")
        definition = [by_name.get(name, 0.0) for name in names]
    rows = np.atleast_2d(np.asarray(definition, dtype=float))
    if rows.ndim > 2 or rows.shape[1] > len(names):
        raise ValueError(f"A contrast of shape {rows.shape} does not fit the columns {names}.")
    if not np.isfinite(rows).all():
        raise ValueError("The weights of a contrast must be finite numbers.")
    return pd.DataFrame(rows, columns=names[: rows.shape[1]]).loc[:, rows.any(axis=0)]


def parse_expression(expression: str, names: Sequence[str]) -> np.ndarray:
    """Return the weights that a linear expression such as ``left hand - 2-back`` gives `names`.

    The longest name wins where several match, and backticks mark a name explicitly.
    """
    unit = np.eye(len(names))
    if expression not in names:
        expression = normalize("NFC", expression)
    if expression in names:
        return unit[names.index(expression)]
    try:
        if len(expression) > _MAX_LENGTH:
            raise ValueError(f"it is longer than {_MAX_LENGTH} characters")
        tree = ast.parse(_replace_names(expression, names).strip(), mode="eval")
        weights = _evaluate(tree.body, unit)
        if np.ndim(weights) == 0:
            raise ValueError("it names no column")
    except (ValueError, SyntaxError, RecursionError, MemoryError) as error:
        reason = error if type(error) is ValueError else "it is not a well-formed sum"
        raise ValueError(
            f"The contrast {expression[:200]!r} is not valid: {reason}. "
            f"The columns are {list(names)}."
        ) from None
    return weights


def _replace_names(expression: str, names: Sequence[str]) -> str:
    """Spell each name as ``_<position>``, so that Python's parser can read the rest."""
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    token = re.compile(
        rf"`(?P<quoted>{longest_first})`|(?P<bare>{longest_first})(?![\w.])"
        rf"|(?P<number>{_NUMBER})(?![\w.])|[-+*/()\s]|(?P<unknown>[^-+*/()]+)"
    )

    def spell(match: re.Match) -> str:
        if match["unknown"]:
            raise ValueError(f"{match['unknown'].strip()!r} is not a column")
        if match["number"]:
            return f" {float(match['number'])!r} "
        name = match["quoted"] or match["bare"]
        if name is None:
            return match[0].strip()
        before, after = expression[: match.start()].rstrip(), expression[match.end() :].lstrip()
        is_factor = before.endswith(("*", "/")) or after.startswith(("*", "/"))
        if is_factor and re.fullmatch(_NUMBER, match[0]):
            raise ValueError(f"{name} could be a number or a column; write {name}.0 or `{name}`")
        return f" _{names.index(name)} "

    return token.sub(spell, expression)


def _evaluate(node: ast.expr, unit: np.ndarray) -> Any:
    """Return a number, or a vector of weights. Only linear operations are allowed."""
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name) if name.startswith("_"):
            return unit[int(name[1:])]
        case ast.UnaryOp(sign, operand):
            return (-1 if isinstance(sign, ast.USub) else 1) * _evaluate(operand, unit)
        case ast.BinOp(left, operator, right):
            return _combine(_evaluate(left, unit), operator, _evaluate(right, unit))
    raise SyntaxError


def _combine(left: Any, operator: ast.operator, right: Any) -> Any:
    match operator, np.ndim(left), np.ndim(right):
        case (ast.Add(), 0, 0) | (ast.Add(), 1, 1):
            return left + right
        case (ast.Sub(), 0, 0) | (ast.Sub(), 1, 1):
            return left - right
        case (ast.Mult(), 0, _) | (ast.Mult(), _, 0):
            return left * right
        case (ast.Div(), _, 0) if right != 0:
            return left / right
    raise ValueError("columns can only be added, subtracted and scaled by a number")
