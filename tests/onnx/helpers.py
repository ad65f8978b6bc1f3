import numpy as np
import pytest
from onnxruntime import InferenceSession, SessionOptions
from sklearn.datasets import make_classification

# skl2onnx 1.20 imports a class that scikit-learn 1.10 has removed.
to_onnx = pytest.importorskip("skl2onnx", exc_type=ImportError).to_onnx

import onnx  # noqa: E402

import sklearn_nnss02.onnx  # noqa: E402, F401


def classes(n_classes=3, dtype=np.float32):
    X, y = make_classification(
        150, 6, n_informative=5, n_redundant=0, n_classes=n_classes, random_state=0
    )
    return X.astype(dtype), y


def targets(n_outputs=1, dtype=np.float32):
    X = classes(dtype=dtype)[0]
    y = np.exp(np.sin(X[:, :n_outputs]) + X[:, -1:] / 4)
    return X, y.ravel() if n_outputs == 1 else y


def open_session(graph):
    onnx.checker.check_model(graph, full_check=True)
    settings = SessionOptions()
    settings.intra_op_num_threads = 1
    return InferenceSession(graph.SerializeToString(), settings)


def run(model, X, target_opset=None, **options):
    """Export the model, and return what onnxruntime makes of X, in the declared shapes."""
    session = open_session(
        to_onnx(model, X[:1], options=options or None, target_opset=target_opset)
    )
    outputs = session.run(None, {"X": X})
    for declared, output in zip(session.get_outputs(), outputs, strict=True):
        if isinstance(output, np.ndarray):
            assert list(output.shape[1:]) == declared.shape[1:]
    return outputs


def assert_same_classifier(model, X, atol=1e-6, **options):
    labels, probabilities = run(model, X, zipmap=False, **options)
    assert probabilities.dtype == X.dtype
    np.testing.assert_array_equal(labels, model.predict(X))
    np.testing.assert_allclose(probabilities, model.predict_proba(X), rtol=0, atol=atol)


def assert_same_regressor(model, X, atol=1e-6):
    (predicted,) = run(model, X)
    assert predicted.dtype == X.dtype
    np.testing.assert_allclose(predicted, model.predict(X).reshape(len(X), -1), rtol=0, atol=atol)
