"""Write the manual's benchmark page from the stored results."""

import json
import re
import textwrap
from pathlib import Path
from statistics import geometric_mean

RESULTS = Path(__file__).parent / "results"
PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.rst"
SECTIONS = {
    "neural_network": "Networks",
    "svm": "Support vector machines",
    "prototypes": "Prototypes",
    "glm": "General linear models",
    "fmri": "fMRI",
    "model_selection": "Model selection",
    "startup": "Start-up",
}
INTRODUCTION = """\
.. Written by `python -m benchmarks.report` from benchmarks/results. Do not edit.

Benchmarks
==========

Ours and the peers run in one process on the same data. A time is the best of repeated warm
calls, each library at its best thread count; a peer that takes more than three seconds runs once,
with all threads. The speed-up is against the fastest peer, and one below 1 is a loss. The cost of
the first call is under `Start-up`_. The processor has AVX2 but no AVX-512, and is shared with other
virtual machines, so a single ratio can vary by a third between runs. In most tables, a row under 2
is therefore timed three more times, both sides in turn.

To repeat a table, install the ``bench`` extra and give its name to the runner::

    pip install -e ".[bench]"
    python -m benchmarks svm.fit --data-dir TABULAR --haxby-dir HAXBY

``TABULAR`` holds one ``.npz`` file of ``X`` and ``y`` per data set; without it they are fetched
from OpenML. ``HAXBY`` holds ``mask.nii.gz`` and, for runs 01 to 12, ``run-01_bold.nii.gz``,
``run-01_events.tsv`` and ``run-01_motion.txt``. Where ``OPENBLAS_CORETYPE`` or
``OPENBLAS_L2_SIZE`` is set, unset both, since they hold BLAS to an older kernel.

The data are public: sonar (Gorman and Sejnowski), pima (US National Institute of Diabetes and
Digestive and Kidney Diseases), vehicle (Turing Institute), dna (Towell, Noordewier and Shavlik),
spam (Hopkins, Reeber, Forman and Suermondt), satellite (Srinivasan) and letter (Slate) from the
UCI repository; Fashion-MNIST (Zalando Research); one slice of subject 1 of Haxby et al. 2001, as
prepared by the PyMVPA authors; and the sets that ship with scikit-learn.

.. contents::
   :local:
   :depth: 1
"""


def plain(text):
    return re.sub(r"([*|`_\\])", r"\\\1", text)


def cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return "" if value is None else plain(str(value))


def table_lines(name, table):
    title, rows = plain(table["title"].rstrip(".")), table["rows"]
    yield from (title, "~" * len(title), "", textwrap.fill(plain(table["method"]), 100), "")
    columns = list(dict.fromkeys(column for row in rows for column in row))
    yield from (".. list-table::", "   :header-rows: 1", "")
    for values in [columns, *([row.get(column) for column in columns] for row in rows)]:
        for index, value in enumerate(values):
            yield f"   {' ' if index else '*'} - {cell(value)}".rstrip()
    ratios = [row["speed-up"] for row in rows if row.get("speed-up")]
    if len(ratios) > 1:
        mean = geometric_mean(ratios)
        yield f"\nSpeed-up: geometric mean {mean:.3g}×, lowest {min(ratios):.3g}×."
    yield f"\nTable ``{name}``; {table['machine']}.\n"


def write_page():
    lines = [INTRODUCTION]
    for file, heading in SECTIONS.items():
        lines += [heading, "-" * len(heading), ""]
        for name, table in json.loads((RESULTS / f"{file}.json").read_text()).items():
            lines += table_lines(f"{file}.{name}", table)
    PAGE.write_text("\n".join(lines), encoding="utf-8")


if __name__ == "__main__":
    write_page()
