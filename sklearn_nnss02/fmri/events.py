"""Events: reading them, and checking that they fit their run."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from sklearn_nnss02.fmri.tables import Table, header_above_numbers, is_path, load_table

_COLUMNS = ["onset", "duration", "trial_type", "modulation"]
_UNMODELLED = ("", "n/a")
# Few events last this many seconds, and few stimuli fewer milliseconds.
_LONG_DURATION = 100


def read_events(source: Any) -> pd.DataFrame:
    """Read the events of one run.

    Parameters
    ----------
    source : DataFrame, path, dict or list
        A table with the columns ``onset`` and ``duration`` in seconds, and optionally
        ``trial_type`` and ``modulation``: a DataFrame, a BIDS ``.tsv`` file, or CSV. Or FSL
        three-column files (onset, duration, weight): a dict from condition to path, or paths whose
        stems name the conditions. The items of a list are joined.

    Returns
    -------
    events : DataFrame
        The columns ``onset``, ``duration``, ``trial_type`` (strings) and ``modulation``. Rows
        whose ``trial_type`` is ``n/a`` or blank belong to no condition and are left out.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn_nnss02.fmri import read_events
    >>> read_events(pd.DataFrame({"Onset": [6], "Duration": ["1,5"], "Trial type": ["left hand"]}))
       onset  duration trial_type  modulation
    0    6.0       1.5  left hand         1.0
    """
    if isinstance(source, Mapping) and {"onset", "duration"} <= source.keys():
        parts = [_read_one(pd.DataFrame(source))]
    elif isinstance(source, Mapping):
        parts = [_read_three_columns(path, str(name)) for name, path in source.items()]
    elif isinstance(source, list | tuple):
        parts = [read_events(item) for item in source]
    else:
        parts = [_read_one(source)]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=_COLUMNS)


def may_be_fsl_file(source: Any) -> bool:
    """Rule out spreadsheets, whose third column could as well be a condition's number."""
    return is_path(source) and Path(source).suffix.lower() not in (".csv", ".tsv")


def _read_one(source: Any) -> pd.DataFrame:
    table = load_table(source, "The events table", _find_header)
    if table.has_header:
        return _select_events(table)
    if not may_be_fsl_file(source):
        raise ValueError(f"{table.origin} has no header with the columns 'onset' and 'duration'.")
    return _read_three_columns(source, normalize("NFC", Path(source).stem))


def _column_name(cell: str) -> str:
    return re.sub(r"[ -]", "_", re.sub(r"\s*[(\[](s|sec|seconds)[)\]]$", "", cell.strip().lower()))


def _find_header(cells: pd.DataFrame) -> int | None:
    rows = enumerate(cells.to_numpy())
    return next((position for position, row in rows if "onset" in map(_column_name, row)), None)


def _select_events(table: Table) -> pd.DataFrame:
    cells = table.cells.rename(columns=_column_name)
    for name in _COLUMNS:
        count = list(cells.columns).count(name)
        if count > 1 or (count == 0 and name in ("onset", "duration")):
            raise ValueError(
                f"{table.origin} must have one {name!r} column. It has {list(table.cells.columns)}."
            )
    if "trial_type" not in cells:
        warnings.warn(
            f"{table.origin} has no 'trial_type' column: all events form the condition 'dummy'.",
            stacklevel=2,
        )
        cells = cells.assign(trial_type="dummy")
    names = _condition_names(cells["trial_type"])
    modelled = np.array([name.lower() not in _UNMODELLED for name in names], bool)
    if not modelled.all():
        warnings.warn(
            f"{table.origin}: {np.sum(~modelled)} row(s) without a trial_type are not modelled.",
            stacklevel=2,
        )
    return _checked(replace(table, cells=cells.assign(trial_type=names)[modelled]))


def _condition_names(column: pd.Series) -> list[str]:
    """Return labels as text. pandas holds integer labels as floats if one is missing."""
    if column.dtype.kind == "f":
        column = column.convert_dtypes()
    return ["" if pd.isna(label) else normalize("NFC", str(label).strip()) for label in column]


def _read_three_columns(source: Any, name: str) -> pd.DataFrame:
    table = load_table(source, f"The events of {name!r}", header_above_numbers)
    if table.cells.empty:
        return _checked(replace(table, cells=pd.DataFrame(columns=_COLUMNS)))
    if table.cells.shape[1] != 3:
        raise ValueError(
            f"{table.origin} has neither a header with 'onset' and 'duration' nor FSL's three "
            "columns (onset, duration, weight)."
        )
    if table.has_header and list(map(_column_name, table.cells))[:2] != ["onset", "duration"]:
        raise ValueError(
            f"{table.origin} has the columns {list(table.cells)}. Expected 'onset' and 'duration', "
            "in seconds, or FSL's three columns without a header."
        )
    cells = table.cells.set_axis(["onset", "duration", "modulation"], axis=1)
    events = _checked(replace(table, cells=cells.assign(trial_type=name)))
    # FSL writes "0 0 0" for a condition that does not occur in the run.
    return events if events["modulation"].any() else events[:0]


def _checked(table: Table) -> pd.DataFrame:
    events = {"trial_type": table.cells["trial_type"].to_numpy(str), "modulation": 1.0}
    for column in ("onset", "duration", "modulation"):
        if column in table.cells:
            events[column] = table.numbers(column)
            table.refuse(
                np.isnan(events[column]), column, "is missing; give it, or remove the event"
            )
    table.refuse(events["duration"] < 0, "duration", "is negative")
    return pd.DataFrame({column: events[column] for column in _COLUMNS})


def warn_of_similar_names(names: Iterable[str]) -> None:
    """Point out conditions that may be one, typed in two ways."""
    spellings = defaultdict(list)
    for name in sorted(set(names)):
        spellings[normalize("NFKC", name).casefold().rstrip(".")].append(name)
    if similar := [group for group in spellings.values() if len(group) > 1]:
        warnings.warn(f"These similar names are separate conditions: {similar}.", stacklevel=2)


def check_events_fit(events: pd.DataFrame, n_scans: int, t_r: float, from_header: bool) -> None:
    """Raise ValueError if the events cannot belong to a run of this length."""
    if events.empty:
        raise ValueError("There are no events of any condition.")
    length, onsets = n_scans * t_r, events["onset"]
    run = f"the run lasts {length:g} s ({n_scans} scans of {t_r:g} s)"
    late = onsets >= length
    if onsets.max() > 20 * length:  # no aborted run is this much shorter than its plan
        cause = "milliseconds" if onsets.max() < 1000 * length else "milliseconds or clock times"
        raise ValueError(
            f"Onsets reach {onsets.max():g}, but {run}. They are probably in {cause}; "
            "give them in seconds from the first scan, or pass t_r if it is wrong."
        )
    if _durations_are_milliseconds(events, length):
        raise ValueError(
            f"Durations reach {events['duration'].max():g}, which the onsets leave no room for. "
            "They are probably in milliseconds; give them in seconds."
        )
    end = (onsets + events["duration"]).max()
    if from_header and (late.any() or end < length / 2):
        raise ValueError(
            f"The events end at {end:g} s, but by the image's header {run}. "
            "The header's repetition time may be wrong: pass t_r."
        )
    if missed := sorted(set(events["trial_type"]) - set(events["trial_type"][~late])):
        raise ValueError(
            f"All events of {missed} start after the run ends: {run}. Check t_r and the onsets."
        )
    if late.any():
        warnings.warn(f"{late.sum()} event(s) start after the end: {run}.", stacklevel=2)


def _durations_are_milliseconds(events: pd.DataFrame, length: float) -> bool:
    """Tell whether a long event outlasts the run, or runs into the next of its condition."""
    if events["duration"].max() < _LONG_DURATION:
        return False
    events = events.drop_duplicates(["trial_type", "onset"]).sort_values("onset")
    next_onset = events.groupby("trial_type")["onset"].shift(-1)
    room = (next_onset - events["onset"]).fillna(length)
    return bool(((events["duration"] >= _LONG_DURATION) & (events["duration"] > 2 * room)).any())
