"""Run benchmarks, store their tables in benchmarks/results, and rewrite the manual's page."""

import argparse
import importlib
import inspect
import json
import platform
from importlib.metadata import version
from pathlib import Path

import joblib
import llvmlite.binding
from threadpoolctl import threadpool_info

from benchmarks.data import Data
from benchmarks.harness import BENCHMARKS
from benchmarks.report import RESULTS, write_page


def machine():
    kernels = {lib.get("architecture") for lib in threadpool_info() if lib["user_api"] == "blas"}
    return (
        f"{joblib.cpu_count()} cores ({llvmlite.binding.get_host_cpu_name()}), "
        f"BLAS kernel {' and '.join(sorted(filter(None, kernels)))}, "
        f"Python {platform.python_version()}, scikit-learn {version('scikit-learn')}"
    )


def run(file, name, data):
    function = BENCHMARKS[file][name]
    title, _, method = inspect.getdoc(function).partition("\n\n")
    print(f"\n{file}.{name}: {title}")
    rows = []
    for row in function(data):
        cells = (f"{k}: {v:.4g}" if isinstance(v, float) else f"{k}: {v}" for k, v in row.items())
        print(" | ".join(cells), flush=True)
        rows.append(row)
    path = RESULTS / f"{file}.json"
    tables = json.loads(path.read_text()) if path.exists() else {}
    tables[name] = {"title": title, "method": method, "machine": machine(), "rows": rows}
    current = {key: tables[key] for key in BENCHMARKS[file] if key in tables}
    path.write_text(json.dumps(current, indent=1, default=float) + "\n")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("targets", nargs="+", help="a file (svm) or one of its tables (svm.fit)")
    parser.add_argument("--data-dir", type=Path, help="the .npz files; without it, OpenML is used")
    parser.add_argument("--haxby-dir", type=Path, help="the twelve runs of the Haxby slice")
    arguments = parser.parse_args()
    data = Data(arguments.data_dir, arguments.haxby_dir)
    for target in arguments.targets:
        file, _, table = target.partition(".")
        importlib.import_module(f"benchmarks.{file}")
        for name in [table] if table else BENCHMARKS[file]:
            run(file, name, data)
    write_page()


if __name__ == "__main__":
    main()
