import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_nnss02.fmri import read_confounds
from tests.fmri.helpers import N_SCANS, assert_same, fit

MOTION = np.random.default_rng(5).normal(size=(N_SCANS, 3)).round(6)
NAMED = pd.DataFrame(MOTION, columns=["trans_x", "trans_y", "rot z"])
WRITERS = {
    "spm": lambda path: np.savetxt(path, MOTION, fmt="%16.7e", delimiter=""),
    "fsl": lambda path: np.savetxt(path, MOTION, fmt="%.7g", delimiter="  ", newline="  \n"),
    "numpy": lambda path: np.savetxt(path, MOTION, delimiter=",", header="x, y, z"),
    "tsv": lambda path: NAMED.to_csv(path, sep="\t", index=False),
    "with index": lambda path: NAMED.to_csv(path),
    "european": lambda path: NAMED.to_csv(path, sep=";", decimal=",", index=False),
    "european, bare": lambda path: NAMED.to_csv(
        path, sep=";", decimal=",", index=False, header=False
    ),
    "titled": lambda path: path.write_text("Motion\n\n" + NAMED.to_csv(index=False)),
}


@pytest.mark.parametrize("form", WRITERS)
def test_saved_forms_give_the_same_numbers(tmp_path, form):
    WRITERS[form](tmp_path / "motion.txt")
    assert_allclose(read_confounds(tmp_path / "motion.txt"), MOTION, rtol=1e-12)


def test_fmriprep_table_fits_with_its_undefined_first_derivatives(tmp_path):
    table = NAMED.assign(
        trans_x_derivative1=NAMED["trans_x"].diff(),
        global_signal_power2=(13_000 + MOTION[::-1, 0]) ** 2,
        motion_outlier00=0.0,
    )
    table.to_csv(tmp_path / "confounds.tsv", sep="\t", na_rep="n/a", index=False)
    model = fit(confounds=tmp_path / "confounds.tsv")
    assert list(model.design_matrices_[0])[2:8] == list(table)
    expected = fit(confounds=table.fillna(0).to_numpy()[:, :-1])
    assert_same(model.compute_contrast("a"), expected.compute_contrast("a"), 1e-5)


def test_a_missing_first_value_makes_no_spike():
    assert read_confounds(pd.DataFrame({"csf": [np.nan, 900, 1100]}))["csf"][0] == 1000


def test_columns_are_chosen_before_they_are_checked():
    table = NAMED.assign(remark="moved")
    assert list(read_confounds(table, ["trans_y"])) == ["trans_y"]
    with pytest.raises(ValueError, match="remark 'moved' is not a number"):
        read_confounds(table)
    with pytest.raises(ValueError, match=r"no columns \['csf'\]"):
        read_confounds(table, ["csf"])


@pytest.mark.parametrize(
    ("confounds", "message"),
    [
        (NAMED.mask(MOTION[5, 1] == NAMED), "row 5: trans_y 'nan' is missing"),
        (NAMED[1:], "59 rows, but the image has 60 scans"),
        (NAMED.set_axis(["x", "x", "y"], axis=1), "two columns named 'x'"),
        (NAMED.rename(columns={"trans_x": "a"}), "named 'a'"),
        (np.random.default_rng(5).normal(size=(N_SCANS, 70)), "fewer confounds"),
        ([NAMED, NAMED], "one item for each of the 1 run"),
    ],
)
def test_faults_are_named(confounds, message):
    with pytest.raises(ValueError, match=message):
        fit(confounds=confounds)
