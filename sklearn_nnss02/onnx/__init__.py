"""Importing this package registers the estimators with skl2onnx. Needs the ``onnx`` extra.

:func:`skl2onnx.to_onnx` then exports the networks, the support vector machines, the LVQ models with
one global metric and the GLMs: alone, in a pipeline, or as the result of a search.
"""

from sklearn_nnss02._core.extras import require_extra

require_extra("onnx", "skl2onnx", "onnx")

try:
    import skl2onnx  # noqa: F401
except ImportError as error:
    raise ImportError(
        "skl2onnx fails to import. Its version 1.20 needs a scikit-learn older than 1.10: upgrade "
        'skl2onnx, or run pip install "scikit-learn<1.10".'
    ) from error

from sklearn_nnss02.onnx.registry import register_all  # noqa: E402

register_all()
