"""Tables with one row of numbers per scan: confounds and ready-made designs."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sklearn_nnss02.fmri.tables import Table, header_above_numbers, load_table

_DIFFERENCES = re.compile("deriv|diff|dvars|displacement|rmsd", re.IGNORECASE)


def read_confounds(source: Any, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """Read the confounds of one run.

    Parameters
    ----------
    source : DataFrame, array or path
        One row per scan: fMRIPrep's ``.tsv``, SPM's ``rp_*.txt``, FSL's ``.par``, or CSV.
    columns : sequence of str, default=None
        The columns to keep; all by default.

    Returns
    -------
    confounds : DataFrame
        Floats. Columns without names are called ``confound_0``, ``confound_1`` and so on. A
        missing value in the first row, where a difference is undefined, becomes 0 in columns
        whose names mark them as differences, and the column's mean in others.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn_nnss02.fmri import read_confounds
    >>> read_confounds(pd.DataFrame({"dvars": ["n/a", "21.5"], "csf": [1, 2]}), ["dvars"])
       dvars
    0    0.0
    1   21.5
    """
    table = _load_named(source, "The confounds table", "confound_")
    if columns is not None:
        if unknown := [name for name in columns if name not in table.cells]:
            raise ValueError(f"{table.origin} has no columns {unknown}.")
        table = replace(table, cells=table.cells[list(columns)])
    return _to_floats(table, first_row_may_be_missing=True)


def read_design_matrix(source: Any) -> pd.DataFrame:
    """Return a user's design as floats. A DataFrame keeps its index."""
    table = _load_named(source, "The design matrix", "column_")
    design = _to_floats(table, first_row_may_be_missing=False)
    return design.set_axis(source.index) if isinstance(source, pd.DataFrame) else design


def _load_named(source: Any, role: str, prefix: str) -> Table:
    table = load_table(source, role, header_above_numbers)
    names = table.cells.columns
    if names.has_duplicates:
        raise ValueError(f"{table.origin} has two columns named {names[names.duplicated()][0]!r}.")
    if table.has_header:
        return table
    return replace(
        table, cells=table.cells.set_axis([f"{prefix}{k}" for k in range(len(names))], axis=1)
    )


def _to_floats(table: Table, first_row_may_be_missing: bool) -> pd.DataFrame:
    columns = {}
    is_required = np.arange(len(table.cells)) >= int(first_row_may_be_missing)
    for name in table.cells:
        values = table.numbers(name)
        is_missing = np.isnan(values)
        table.refuse(is_missing & is_required, name, "is missing")
        # In a column far from zero, such as a mean signal, 0 would be a spike.
        is_centred = _DIFFERENCES.search(name) or len(values) < 2
        columns[name] = np.where(is_missing, 0 if is_centred else values[1:].mean(), values)
    return pd.DataFrame(columns, index=range(len(table.cells)))
