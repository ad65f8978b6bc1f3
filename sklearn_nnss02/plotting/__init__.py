"""Displays in scikit-learn's style. Needs the ``plot`` extra."""

from sklearn_nnss02._core.extras import require_extra

require_extra("plot", "matplotlib")

from sklearn_nnss02.plotting.alpha import AlphaSearchDisplay  # noqa: E402
from sklearn_nnss02.plotting.bias_variance import BiasVarianceDisplay  # noqa: E402
from sklearn_nnss02.plotting.margin import MarginDisplay  # noqa: E402
from sklearn_nnss02.plotting.network import NetworkDisplay  # noqa: E402
from sklearn_nnss02.plotting.prototypes import PrototypeDisplay  # noqa: E402
from sklearn_nnss02.plotting.pruning import PruningDisplay  # noqa: E402
from sklearn_nnss02.plotting.relevances import RelevanceDisplay  # noqa: E402
from sklearn_nnss02.plotting.tree import RuleTreeDisplay  # noqa: E402
from sklearn_nnss02.plotting.u_matrix import UMatrixDisplay  # noqa: E402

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
