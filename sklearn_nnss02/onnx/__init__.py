"""Importing this package registers the estimators with skl2onnx. Needs the ``onnx`` extra.

:func:`skl2onnx.to_onnx` then exports the networks, the support vector machines, the LVQ models with
one global metric and the GLMs: alone, in a pipeline, or as the result of a search.
"""

from sklearn_nnss02._core.extras import require_extra

require_extra("onnx", "skl2onnx", "onnx")

from sklearn_nnss02.onnx._registry import register_all  # noqa: E402

register_all()
