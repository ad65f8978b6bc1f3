"""Which operator exports which estimator, and how searches and pipelines reach them."""

from typing import Any, NoReturn

from skl2onnx import update_registered_converter, update_registered_parser
from skl2onnx._parse import _parse_sklearn, sklearn_parsers_map
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils.validation import check_is_fitted

from sklearn_nnss02 import glm, neural_network, prototypes, svm
from sklearn_nnss02.model_selection import AlphaSearchCV
from sklearn_nnss02.onnx.dense import linear_outputs, network_outputs
from sklearn_nnss02.onnx.operators import (
    Classifier,
    MetricLearner,
    Regressor,
    VotingMachines,
    alias_of,
)
from sklearn_nnss02.onnx.prototypes import prototype_scores
from sklearn_nnss02.onnx.svm import machine_values

_GLOBAL_METRIC = (
    prototypes.LVQ,
    prototypes.DynamicLVQ,
    prototypes.RLVQ,
    prototypes.GLVQ,
    prototypes.GRLVQ,
    prototypes.GMLVQ,
)
_OPERATORS: dict[type, Regressor] = {
    neural_network.MLPClassifier: Classifier(network_outputs),
    neural_network.MLPRegressor: Regressor(network_outputs),
    svm.KernelSVC: VotingMachines(machine_values),
    svm.KernelSVR: Regressor(machine_values),
    glm.RegularizedGLM: Classifier(linear_outputs),
    glm.RegularizedGLMRegressor: Regressor(linear_outputs),
    **dict.fromkeys(_GLOBAL_METRIC, MetricLearner(prototype_scores)),
}
_REFUSED = (prototypes.LGMLVQ, prototypes.PrototypeTreeClassifier, prototypes.SelfOrganizingMap)
_COMPOSITE_PARSERS = {
    kind: sklearn_parsers_map[kind] for kind in (Pipeline, FeatureUnion, ColumnTransformer)
}


def register_all() -> None:
    for kind, operator in _OPERATORS.items():
        update_registered_converter(
            kind,
            alias_of(kind),
            operator.shape,
            operator.convert,
            parser=operator.parse,
            options=operator.options,
        )
    # Parsing refuses these or replaces them. Only ensembles declare a member without parsing it.
    for kind in (*_REFUSED, AlphaSearchCV):
        update_registered_converter(
            kind,
            alias_of(kind),
            lambda operator: _refuse(None, operator.raw_operator, []),
            lambda scope, operator, container: _refuse(scope, operator.raw_operator, []),
            parser=_parse_search if kind is AlphaSearchCV else _refuse,
            options="passthrough",
        )
    for kind in _COMPOSITE_PARSERS:
        update_registered_parser(kind, _parse_composite)


def _parse_search(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> list:
    check_is_fitted(model, "best_estimator_", msg="Fit %(name)s with refit=True to export it.")
    best, options = model.best_estimator_, scope.get_options(model)
    if options:
        scope.add_options(id(best), options)
    return _parse_sklearn(scope, best, inputs, custom_parsers=custom_parsers)


def _parse_composite(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> list:
    """Tell the LVQ models among its transformers to transform. skl2onnx would take their labels."""
    for transformer in _transformers(model):
        if isinstance(last := _last_step(transformer), _GLOBAL_METRIC):
            scope.add_options(id(last), {"transform": True})
    parse = next(parse for kind, parse in _COMPOSITE_PARSERS.items() if isinstance(model, kind))
    return parse(scope, model, inputs, custom_parsers=custom_parsers)


def _transformers(model: Any) -> list[Any]:
    if isinstance(model, Pipeline):
        return [step for _, step in model.steps[:-1]]
    parts = model.transformer_list if isinstance(model, FeatureUnion) else model.transformers_
    return [part[1] for part in parts]


def _last_step(step: Any) -> Any:
    if isinstance(step, Pipeline):
        return _last_step(step[-1])
    return _last_step(step.best_estimator_) if hasattr(step, "best_estimator_") else step


def _refuse(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> NoReturn:
    names = ", ".join(kind.__name__ for kind in _OPERATORS)
    raise ValueError(f"{type(model).__name__} cannot be exported to ONNX here. These can: {names}.")
