"""Tune α for each family on a data set that ships with scikit-learn, and compare the results."""

import argparse

from sklearn import datasets

from sklearn_nnss02.model_selection import compare_models

DATASETS = ("breast_cancer", "wine", "iris", "digits", "diabetes")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m sklearn_nnss02", description=__doc__)
    parser.add_argument(
        "--dataset", choices=DATASETS, default=DATASETS[0], help="default: %(default)s"
    )
    name = parser.parse_args(argv).dataset
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    print(f"{name}: {X.shape[0]:,} rows, {X.shape[1]} features\n", flush=True)
    print(compare_models(X, y, verbose=True))


if __name__ == "__main__":
    main()
