"""Register the estimators with skl2onnx. Their arithmetic is always float64.

skl2onnx takes three passes over a model. `_parse` declares an estimator's outputs, `_set_shapes`
gives them types and shapes, and `_convert` writes the nodes that compute them.
"""

import numpy as np
from onnx import TensorProto, helper
from skl2onnx import get_model_alias, update_registered_converter
from skl2onnx._parse import _parse_sklearn as parse_sklearn  # its public twin adds outputs
from skl2onnx.common import data_types
from skl2onnx.common._container import ModelComponentContainer
from skl2onnx.common._topology import Operator, Scope, Variable
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from svdd.classifier.estimator import SMOClassifier
from svdd.monitor.estimator import SVDDMonitor
from svdd.monitor.own_model import OwnModel
from svdd.monitor.pipeline.steps import last_step
from svdd.monitor.whitening import Whitener
from svdd.nystroem.estimator import NystroemSVDD
from svdd.onnx.classifiers import class_scores, pair_decisions, probabilities
from svdd.onnx.formulas import plane_decisions, whiten
from svdd.onnx.graph import Graph, Tensor
from svdd.onnx.monitors import monitor_scores
from svdd.onnx.spheres import log_similarities, sphere_decisions
from svdd.sphere.exact import SVDD
from svdd.svm import SVC, SVR, OneClassSVM

OLDEST_OPSET = 13  # the first in which ReduceSum takes its axes as an input
DETECTORS = SVDD, NystroemSVDD, SVDDMonitor, OneClassSVM
CLASSIFIERS = SMOClassifier, SVC
LABEL_TYPES = {  # by NumPy's kind
    "b": data_types.BooleanTensorType,
    "i": data_types.Int64TensorType,
    "f": data_types.DoubleTensorType,
    "U": data_types.StringTensorType,
}


def register() -> None:
    # skl2onnx sets zipmap on any classifier in a pipeline, and raw_scores on a calibrated one.
    classifier_options = {"zipmap": (True, False), "raw_scores": (True, False)}
    for kind in *DETECTORS, *CLASSIFIERS, SVR, Whitener:
        update_registered_converter(
            kind,
            f"Svdd{kind.__name__}",
            _set_shapes,
            _convert,
            parser=_parse,
            options=classifier_options if kind in CLASSIFIERS else None,
        )


def _parse(
    scope: Scope, estimator: BaseEstimator, inputs: list[Variable], custom_parsers: None = None
) -> list[Variable]:
    """Declare the estimator's operator and its outputs, after any steps that it holds."""
    check_is_fitted(estimator)
    for step in _preprocessing_steps(estimator):
        inputs = parse_sklearn(scope, step, inputs, custom_parsers=custom_parsers)
    operator = scope.declare_local_operator(get_model_alias(type(estimator)), estimator)
    operator.inputs = inputs
    for name in _output_names(operator):
        operator.outputs.append(scope.declare_local_variable(name, data_types.DoubleTensorType()))
    return operator.outputs


def _preprocessing_steps(estimator: BaseEstimator) -> list[BaseEstimator]:
    """The steps before the sphere, if the estimator is a monitor that was given a pipeline."""
    if not isinstance(estimator, SVDDMonitor):
        return []
    scorer = estimator.model_.scorer
    if not isinstance(scorer, OwnModel):
        return []
    if scorer.pipeline.missing:
        raise ValueError(
            "A monitor with both an estimator and missing_values cannot be exported. Let the "
            "pipeline's imputer take the codes."
        )
    steps = scorer.pipeline.steps
    return [step.estimator if isinstance(step, FrozenEstimator) else step for step in steps]


def _output_names(operator: Operator) -> list[str]:
    estimator = operator.raw_operator
    if isinstance(estimator, Whitener):
        return ["white"]
    if isinstance(estimator, SVR):
        return ["prediction"]
    if hasattr(estimator, "predict_proba") and not _feeds_a_calibrator(operator):
        return ["label", "scores", "probabilities"]
    return ["label", "scores"]


def _set_shapes(operator: Operator) -> None:
    """Give each output its shape, in which None is the number of rows, and labels their type."""
    estimator = operator.raw_operator
    outputs = operator.outputs
    if isinstance(estimator, Whitener):
        outputs[0].type.shape = [None, estimator.n_features_in_]
    elif isinstance(estimator, SVR):
        outputs[0].type.shape = [None, 1]
    elif isinstance(estimator, DETECTORS):
        outputs[0].set_type(data_types.Int64TensorType([None]))
        outputs[1].type.shape = [None]
    else:
        classes = _classes(estimator)
        outputs[0].set_type(LABEL_TYPES[classes.dtype.kind]([None]))
        outputs[1].type.shape = _shape_of_class_scores(operator)
        if len(outputs) == 3:
            outputs[2].type.shape = [None, len(classes)]


def _shape_of_class_scores(operator: Operator) -> list[int | None]:
    classifier = operator.raw_operator
    n_classes = len(classifier.classes_)
    if n_classes == 2 and not _feeds_a_calibrator(operator):
        return [None]
    if n_classes > 2 and classifier.decision_function_shape == "ovo":
        return [None, len(classifier.intercept_)]
    return [None, n_classes]


def _classes(classifier: BaseEstimator) -> np.ndarray:
    """The labels in one of the `LABEL_TYPES`, even if they came as objects or narrow integers."""
    return np.array(classifier.classes_.tolist())


def _feeds_a_calibrator(operator: Operator) -> bool:
    """A calibrator reads labels and scores alone, and wants a score for each of two classes."""
    # It marks the estimator that it holds, which may be a pipeline that ends in this classifier.
    scope = operator.scope_inst
    options = scope.options or {}
    return any(
        options.get(id(other.raw_operator), {}).get("raw_scores")
        for other in scope.operators.values()
        if last_step(other.raw_operator) is operator.raw_operator
    )


def _convert(scope: Scope, operator: Operator, container: ModelComponentContainer) -> None:
    """Write the nodes that lead from the operator's inputs to its outputs."""
    if container.target_opset < OLDEST_OPSET:
        raise ValueError(f"target_opset must be at least {OLDEST_OPSET}.")
    graph = Graph(scope.get_unique_variable_name("svdd"), container.target_opset)
    first, *others = (Tensor(graph, given.full_name).cast() for given in operator.inputs)
    results = _results(operator, first.beside(*others))

    # A calibrator declares the scores that it reads in the type of its own input.
    if isinstance(operator.outputs[-1].type, data_types.FloatTensorType):
        results[-1] = results[-1].cast(TensorProto.FLOAT)
    for result, output in zip(results, operator.outputs, strict=True):
        result.then("Identity")
        graph.nodes[-1].output[0] = output.full_name

    for node in graph.nodes:
        attributes = {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}
        container.add_node(
            node.op_type,
            list(node.input),
            list(node.output),
            op_version=graph.opset,
            name=node.name,
            **attributes,
        )


def _results(operator: Operator, x: Tensor) -> list[Tensor]:
    """One tensor for each of the operator's outputs."""
    estimator = operator.raw_operator
    if isinstance(estimator, Whitener):
        return [whiten(estimator.model_, x)]
    if isinstance(estimator, SVR):
        return [plane_decisions(estimator.model_, x)]
    if isinstance(estimator, DETECTORS):
        return _detect(estimator, x)
    return _classify(estimator, x, _feeds_a_calibrator(operator))


def _detect(detector: BaseEstimator, x: Tensor) -> list[Tensor]:
    """A detector's labels and decisions. A row whose decision is NaN is an outlier."""
    decisions = _detector_decisions(detector, x).then("Reshape", [-1])
    is_normal = decisions > 0.0
    if not isinstance(detector, OneClassSVM):  # which rejects a row on its plane, as LIBSVM does
        is_normal = is_normal.then("Or", decisions.then("Equal", 0.0))
    return [is_normal.where(1, -1), decisions]


def _detector_decisions(detector: BaseEstimator, x: Tensor) -> Tensor:
    model = detector.model_
    if isinstance(detector, OneClassSVM):
        return plane_decisions(model, x)
    if not isinstance(detector, SVDDMonitor):
        return sphere_decisions(model, x)
    if isinstance(model.scorer, OwnModel):  # ``x`` is already preprocessed
        return log_similarities(model.scorer.pipeline.sphere, x) - model.threshold.offset
    return monitor_scores(model.scorer, x) - model.threshold.offset


def _classify(classifier: BaseEstimator, x: Tensor, feeds_a_calibrator: bool) -> list[Tensor]:
    """A classifier's labels and scores, and its probabilities if it has any."""
    model = classifier.model_
    decisions = pair_decisions(model, x)
    if model.n_classes == 2:
        winners = (decisions < 0.0).where(0, 1).then("Reshape", [-1])
        if feeds_a_calibrator:
            scores = (0.0 - decisions).beside(decisions)
        else:
            scores = decisions.then("Reshape", [-1])
    else:
        votes, untied_votes = class_scores(decisions, model.n_classes)
        ranking = untied_votes if classifier.break_ties else votes
        winners = ranking.then("ArgMax", axis=1, keepdims=0)
        scores = decisions if classifier.decision_function_shape == "ovo" else untied_votes

    labels = x.graph.apply("Gather", _classes(classifier), winners)
    if hasattr(classifier, "predict_proba") and not feeds_a_calibrator:
        return [labels, scores, probabilities(classifier.sigmoids_, decisions, model.n_classes)]
    return [labels, scores]
