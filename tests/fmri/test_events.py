import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal

from sklearn_nnss02.fmri import read_events, tables
from tests.fmri.helpers import assert_same, fit, make_events

ROWS = [
    ["onset", "duration", "trial_type", "response_time"],
    ["6.5", "8", "left hand", "n/a"],
    ["30.25", "0.5", "Hände", "1.5"],
    ["61", "8", "NA", "n/a"],
]
EXPECTED = pd.DataFrame(
    {
        "onset": [6.5, 30.25, 61],
        "duration": [8, 0.5, 8],
        "trial_type": ["left hand", "Hände", "NA"],
        "modulation": 1.0,
    }
)


def text(separator=",", end="\n", cell=str, rows=ROWS):
    return "".join(separator.join(map(cell, row)) + end for row in rows)


def write(folder, content, name="events.csv", encoding="utf-8"):
    (folder / name).write_bytes(content.encode(encoding))
    return folder / name


FORMS = {
    "bids": text("\t"),
    "csv": text(),
    "windows": text(end="\r\n"),
    "old mac": text(end="\r"),
    "no final newline": text().rstrip(),
    "semicolons and decimal commas": text(";").replace(".", ","),
    "tabs and decimal commas": text("\t").replace(".", ","),
    "quoted decimal commas": text(cell='"{}"'.format).replace(".", ","),
    "spaces after commas": text(", "),
    "padded cells": text("\t", cell=" {} ".format),
    "empty columns and rows": text(end=",,\n") + ",,,,,\n\n",
    "title": "Subject 1, run 2\n\n" + text(),
    "separator hint": "sep=;\n" + text(";"),
    "comment": "# onset, in seconds\n" + text(),
    "saved index": text(rows=[[str(k - 1) if k else "", *row] for k, row in enumerate(ROWS)]),
    "headings": text(rows=[["Onset (s)", "DURATION ", "Trial Type", "RT"], *ROWS[1:]]),
    "column order": text(rows=[row[::-1] for row in ROWS]),
    "decomposed accent": text().replace("ä", "a\u0308"),
    "exponents": text().replace("30.25", "3.025E+01"),
}


@pytest.mark.parametrize("form", FORMS)
def test_saved_forms_give_the_same_events(tmp_path, form):
    assert_frame_equal(read_events(write(tmp_path, FORMS[form])), EXPECTED)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(tmp_path, encoding):
    assert_frame_equal(read_events(write(tmp_path, text("\t"), encoding=encoding)), EXPECTED)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.astype(str),
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.astype({"trial_type": "category"}).set_axis([7, 7, 2]),
        lambda frame: pl.DataFrame(frame.to_dict("list")),
    ],
)
def test_data_frames(convert):
    assert_frame_equal(read_events(convert(EXPECTED)), EXPECTED)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("30.25", "n/a", r"events.csv, row 2 \(line 3\): onset 'n/a' is missing"),
        ("61,8", "61,n/a", r"events.csv, row 3 \(line 4\): duration 'n/a' is missing"),
        ("30.25", "", "row 2 .*onset '' is missing"),
        ("30.25", "0:30", "row 2 .*'0:30' is not a number"),
        ("30.25", "1e999", "row 2 .* is infinite"),
        ("30.25", '"1,030"', "row 2 .*'1,030' is ambiguous"),
        ("30.25", "30,25", "row 2 .*more cells than column names"),
        ("61,8", "61,-8", "row 3 .*is negative"),
        ("duration", "length", "one 'duration' column"),
        ("response_time", "Onset", "one 'onset' column"),
        ("onset", "start", "no header"),
        ("left hand", '"left hand', "cannot be read as a table"),
        ("left", "\0", "not a text table"),
    ],
)
def test_faults_are_named(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=message):
        read_events(write(tmp_path, text().replace(old, new)))


def test_a_file_past_the_size_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_FILE_BYTES", 10)
    with pytest.raises(ValueError, match="the limit for tables"):
        read_events(write(tmp_path, text()))


def test_rows_without_a_condition_need_no_timing(tmp_path):
    with pytest.warns(UserWarning, match=r"1 row\(s\) without a trial_type"):
        events = read_events(write(tmp_path, text() + "70,n/a,n/a,n/a\n"))
    assert_frame_equal(events, EXPECTED)


def test_numeric_conditions_keep_their_spelling_and_order():
    events = make_events([10, 2, np.nan])
    with pytest.warns(UserWarning, match="without a trial_type"):
        assert fit(events=events).conditions_ == ["2", "10"]


def test_missing_trial_type_is_one_condition():
    with pytest.warns(UserWarning, match="no 'trial_type' column"):
        assert fit(events=make_events().drop(columns="trial_type")).conditions_ == ["dummy"]


def test_names_that_differ_only_in_case_are_pointed_out():
    with pytest.warns(UserWarning, match="similar names"):
        fit(events=make_events(["Face", "face"]))


def test_fsl_files_equal_a_table(tmp_path):
    events = make_events().assign(modulation=[1, 2, 3, 1, 2, 3, -1])
    paths = {name: tmp_path / f"{name}.txt" for name in "ab"}
    for name, path in paths.items():
        rows = events[events["trial_type"] == name].drop(columns="trial_type")
        path.write_text("".join(f"  {o} {d}\t{w} \n" for o, d, w in rows.to_numpy()))
    absent = {"c": write(tmp_path, "0 0 0\n", "c.txt"), "d": write(tmp_path, "", "d.txt")}
    expected = fit(events=events).compute_contrast("a - b")
    for source in (paths | absent, list(paths.values()), [list(paths.values())]):
        assert_same(fit(events=source).compute_contrast("a - b"), expected)


def test_a_spreadsheet_without_a_header_is_not_taken_for_fsl(tmp_path):
    with pytest.raises(ValueError, match="no header"):
        read_events(write(tmp_path, "6,8,1\n30,8,2\n"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda e: e.assign(onset=e.onset * 1000), "Onsets .* milliseconds"),
        (lambda e: e.assign(duration=500), "Durations .* milliseconds"),
        (lambda e: e.assign(onset=e.onset + 120 * (e.trial_type == "b")), r"\['b'\] start after"),
        (lambda e: e.assign(onset=np.where(e.trial_type == "b", 119, e.onset)), "'b' evokes no"),
        (lambda e: e.assign(modulation=1.0 * (e.trial_type == "a")), "'b' evokes no response"),
        (lambda e: e[:0], "no events"),
    ],
)
def test_events_that_do_not_fit_the_run(change, message):
    with pytest.raises(ValueError, match=message):
        fit(events=change(make_events()))


def test_some_late_events_are_ignored_with_a_warning():
    late = pd.concat([make_events(), make_events(shift=150)])
    with pytest.warns(UserWarning, match="7 event.* start after the end"):
        model = fit(events=late)
    assert_same(model.compute_contrast("a"), fit().compute_contrast("a"))
