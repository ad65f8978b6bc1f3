"""One design for all runs."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, compress

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from sklearn_nnss02.fmri.design import Design


class JointDesign:
    """All runs' rows: first the conditions, matched by name, then each run's own nuisance."""

    def __init__(self, designs: Sequence[Design]) -> None:
        shared = [list(compress(d.columns, d.is_condition)) for d in designs]
        self.conditions = list(dict.fromkeys(chain(*shared)))
        self.names = [
            *self.conditions,
            *chain(*(compress(d.columns, ~d.is_condition) for d in designs)),
        ]
        self.nuisance = list(range(len(self.conditions), len(self.names)))
        lengths = [len(design.scans) for design in designs]
        self.rows = [
            slice(end - n, end) for end, n in zip(np.cumsum(lengths), lengths, strict=True)
        ]
        self.runs = np.repeat(np.arange(len(designs)), lengths)
        self.scans = np.concatenate([design.scans for design in designs])
        own = block_diag(*(design.X[:, ~design.is_condition] for design in designs))
        self.X = np.pad(own, ((0, 0), (len(self.conditions), 0)))
        for design, rows, names in zip(designs, self.rows, shared, strict=True):
            self.X[rows, list(map(self.conditions.index, names))] = design.X[:, design.is_condition]
            self.X[rows] *= design.weight

    def weights(self, tables: list[pd.DataFrame]) -> np.ndarray:
        """Spread named weights over the columns. A nuisance name means its mean over the runs."""
        if len(tables) > 1:
            raise ValueError(
                "The contrast differs between the runs, but a joint fit has one effect per "
                "condition. Give the condition another name in each run, or use the parametric "
                "statistics of alpha=0."
            )
        counts = Counter(self.names)
        weights = tables[0].reindex(columns=self.names, fill_value=0.0).to_numpy()
        return weights / [counts[name] for name in self.names]
