"""Delimited text as scanners, scripts and spreadsheets write it, read into checked numbers."""

import io
import os
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes
from numpy.typing import ArrayLike

MAX_FILE_BYTES = 100_000_000  # a hundred times a long run's fMRIPrep confounds
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_MISSING = {"", "n/a", "na", "nan", "#n/a", "<na>", "none"}
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Table:
    """Cells, with what an error message needs: their origin, and row names as the index."""

    cells: pd.DataFrame
    origin: str
    has_header: bool = True
    separator: str = ""

    def numbers(self, column: Any) -> np.ndarray:
        """Return a column as floats, with NaN for missing cells. Anything else is an error."""
        cells = self.cells[column]
        if cells.dtype.kind in "fiub":
            values = cells.to_numpy(float, na_value=np.nan)
        else:
            text = [str(cell).strip().lower().replace("−", "-") for cell in cells.tolist()]
            text = ["nan" if cell in _MISSING else cell for cell in text]
            is_text = [cell != "nan" and not _NUMBER.fullmatch(cell) for cell in text]
            self.refuse(is_text, column, "is not a number")
            self._check_decimal_commas(text, column)
            values = np.array([cell.replace(",", ".") for cell in text], float)
        self.refuse(np.isinf(values), column, "is infinite")
        return values

    def refuse(self, is_bad: ArrayLike, column: Any, fault: str) -> None:
        """Raise ValueError about the first cell of `column` that `is_bad`, if there is one."""
        if np.any(is_bad):
            row = int(np.argmax(is_bad))
            name, cell = self.cells.index[row], str(self.cells[column].iloc[row])
            raise ValueError(f"{self.origin}, row {name}: {column} {cell!r} {fault}.")

    def _check_decimal_commas(self, text: list[str], column: Any) -> None:
        # A spreadsheet separates cells by semicolons because its decimal mark is the comma.
        could_be_thousands = self.separator != ";" and all(
            _THOUSANDS.fullmatch(cell) for cell in text if "," in cell
        )
        if could_be_thousands or any("." in cell for cell in text):
            has_comma = ["," in cell for cell in text]
            self.refuse(has_comma, column, "is ambiguous; write a decimal point and no commas")


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def is_number(item: Any) -> bool:
    return np.isscalar(item) and not isinstance(item, str)


def load_table(source: Any, role: str, find_header: Callable[[pd.DataFrame], int | None]) -> Table:
    """Return a file, data frame or array as a table.

    `find_header` is given a file's text cells, and returns the position of the row of column
    names, if there is one. Rows above it are titles. `role` describes the table in messages.
    """
    if is_path(source):
        table = _read_file(Path(source), find_header)
    elif isinstance(source, pd.DataFrame | pd.Series):
        table = Table(pd.DataFrame(source).rename(columns=str), role)
    elif hasattr(source, "columns"):
        table = Table(
            pd.DataFrame({name: np.asarray(source[name]) for name in source.columns}), role
        )
    elif np.ndim(source) in (1, 2):
        table = Table(pd.DataFrame(source), role, has_header=False)
    else:
        raise TypeError(f"{role} must be a path, a DataFrame or an array. Got {source!r}.")
    return table


def header_above_numbers(cells: pd.DataFrame) -> int | None:
    """Find the header of a numeric table: the fullest row above the first of mostly numbers."""
    for position, row in enumerate(cells.to_numpy()):
        n_numbers = sum(bool(_NUMBER.fullmatch(cell)) or cell == "n/a" for cell in row)
        if 2 * n_numbers > len(row):
            return int((cells[:position] != "").sum(axis=1).argmax()) if position else None
    return None if cells.empty else 0


def _read_file(path: Path, find_header: Callable[[pd.DataFrame], int | None]) -> Table:
    lines = _read_lines(path)
    separator = _find_separator(lines)
    cells = _split(lines, separator, path)
    header = find_header(cells)
    if header is not None:
        cells = cells.iloc[header + 1 :].set_axis(list(cells.iloc[header]), axis=1)
    rows = [f"{row + 1} (line {line + 1})" for row, line in enumerate(cells.index)]
    cells = cells.set_axis(rows)
    if header is not None:
        cells = _drop_unnamed(cells, path)
    return Table(cells, str(path), header is not None, separator)


def _read_lines(path: Path) -> list[str]:
    """Return the file's lines, with comments blanked so that the others keep their numbers."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(
            f"{path} is larger than {MAX_FILE_BYTES // 10**6} MB, the limit for tables."
        )
    text = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=np.inf).best()
    if text is None or "\0" in str(text):
        raise ValueError(f"{path} is not a text table. Save it as CSV or TSV, in UTF-8.")
    lines = re.split(r"\r\n|\r|\n", str(text))
    return ["" if line.startswith("# ") else line for line in lines]


def _find_separator(lines: list[str]) -> str:
    """Return the mark that cuts the most lines into equally many cells."""
    unquoted = [re.sub(r'"[^"]*"', "q", line) for line in lines if line.strip()]
    # FSL and SPM write bare numbers, and mix tabs with spaces.
    if not any(re.search(r"[^-+.\deE\s]", line) for line in unquoted):
        return r"\s+"

    def agreement(mark: str) -> int:
        counts = Counter(line.count(mark) for line in unquoted if mark in line)
        return max(counts.values(), default=0)

    best = max("\t;,|", key=agreement)
    return best if 2 * agreement(best) >= len(unquoted) else r"\s+"


def _split(lines: list[str], separator: str, path: Path) -> pd.DataFrame:
    """Return the text cells, without empty rows and columns, indexed by line."""
    width = max(len(re.findall(separator.replace("|", r"\|"), line)) for line in lines) + 1
    if width * len(lines) > MAX_FILE_BYTES:
        raise ValueError(f"{path} is not a table: its lines differ too much in length.")
    try:
        cells = pd.read_csv(
            io.StringIO("\n".join(lines)),
            sep=separator,
            names=range(width),
            dtype=object,
            na_filter=False,
            skipinitialspace=True,
            skip_blank_lines=False,
        )
    except pd.errors.ParserError as error:
        raise ValueError(f"{path} cannot be read as a table: {error}") from error
    text = np.vectorize(str.strip, otypes=[object])(cells.to_numpy())
    rows, columns = (np.flatnonzero((text != "").any(axis)) for axis in (1, 0))
    return pd.DataFrame(text[np.ix_(rows, columns)], index=rows, dtype=object)


def _drop_unnamed(cells: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Drop a saved index, which comes first. Other cells without a name mean a shifted row."""
    unnamed = cells.columns == ""
    stray = (cells.to_numpy()[:, 1:][:, unnamed[1:]] != "").any(axis=1)
    if stray.any():
        raise ValueError(
            f"{path}, row {cells.index[stray][0]}: there are more cells than column names."
        )
    return cells.loc[:, ~unnamed]
