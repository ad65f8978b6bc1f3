"""Displays in scikit-learn's style. Needs the ``plot`` extra."""

from sklearn_nnss02._core.extras import require_extra

require_extra("plot", "matplotlib")

from sklearn_nnss02.plotting._alpha import AlphaSearchDisplay  # noqa: E402
from sklearn_nnss02.plotting._bias_variance import BiasVarianceDisplay  # noqa: E402
from sklearn_nnss02.plotting._margin import MarginDisplay  # noqa: E402
from sklearn_nnss02.plotting._network import NetworkDisplay  # noqa: E402
from sklearn_nnss02.plotting._prototypes import PrototypeDisplay  # noqa: E402
from sklearn_nnss02.plotting._pruning import PruningDisplay  # noqa: E402
from sklearn_nnss02.plotting._relevances import RelevanceDisplay  # noqa: E402
from sklearn_nnss02.plotting._tree import RuleTreeDisplay  # noqa: E402
from sklearn_nnss02.plotting._u_matrix import UMatrixDisplay  # noqa: E402

__all__ = [
    "AlphaSearchDisplay",
    "BiasVarianceDisplay",
    "MarginDisplay",
    "NetworkDisplay",
    "PrototypeDisplay",
    "PruningDisplay",
    "RelevanceDisplay",
    "RuleTreeDisplay",
    "UMatrixDisplay",
]
