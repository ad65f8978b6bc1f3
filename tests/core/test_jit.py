import os
import subprocess
import sys

import numpy as np
import pytest
from numba.core.caching import _CacheLocator

from sklearn_nnss02._core.jit import jit, readonly

CALLEE = "from sklearn_nnss02._core.jit import jit\n@jit\ndef factor():\n    return {}\n"
CALLER = """
import sys
import numpy as np
from callee import factor, jit

@jit
def scale(x):
    return x[0] * factor()

values = [scale(np.full(1, 5, dtype)) for dtype in sys.argv[1:]]
print(*map(int, values), "compiled" if scale.stats.cache_misses else "loaded")
"""


@pytest.fixture
def start(tmp_path, pytestconfig):
    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "callee.py").write_text(CALLEE.format(2))
    environment = os.environ | {
        "PYTHONPATH": str(pytestconfig.rootpath),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    return lambda *dtypes: subprocess.Popen(
        [sys.executable, tmp_path / "caller.py", *dtypes],
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
    )


def output(process):
    return process.communicate()[0].strip()


def test_a_changed_callee_in_another_file_is_noticed(start, tmp_path):
    assert output(start("f8")) == "10 compiled"
    assert output(start("f8")) == "10 loaded"
    (tmp_path / "callee.py").write_text(CALLEE.format(3))
    assert output(start("f8")) == "15 compiled"


def test_workers_that_fill_an_empty_cache_together_leave_it_whole(start):
    dtypes = ["f8", "f4", "i8"]
    assert [output(worker) for worker in [start(dtype) for dtype in dtypes]] == ["10 compiled"] * 3
    assert output(start(*dtypes)) == "10 10 10 loaded"


def test_compiles_where_no_folder_is_writable(monkeypatch):
    def refuse(self):
        raise PermissionError

    monkeypatch.setattr(_CacheLocator, "ensure_cache_path", refuse)

    @jit
    def double(x):
        return 2 * x

    assert double(4) == 8


def test_readonly_leaves_its_input_writable():
    array = np.ones((3, 2))
    for layout in (array, array.T, array[::2]):
        view = readonly(layout)
        assert view.flags.c_contiguous
        assert not view.flags.writeable
        assert layout.flags.writeable
