"""Register the estimators with skl2onnx. Their arithmetic is always float64."""

import numpy as np
from onnx import TensorProto, helper
from skl2onnx import get_model_alias, update_registered_converter
from skl2onnx._parse import _parse_sklearn as parse_sklearn  # its public twin adds outputs
from skl2onnx.common import data_types
from skl2onnx.common._container import ModelComponentContainer
from skl2onnx.common._topology import Operator, Scope, Variable
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from svdd.base import KernelMachine
from svdd.classifier.estimator import SMOClassifier
from svdd.classifier.model import PairwiseModel
from svdd.monitor.detectors.lenses import Whitening
from svdd.monitor.estimator import SVDDMonitor
from svdd.monitor.model import MonitorModel
from svdd.monitor.pipeline.scorer import PipelineScorer
from svdd.monitor.pipeline.steps import last_step
from svdd.monitor.whitening import Whitener
from svdd.nystroem.estimator import NystroemSVDD
from svdd.onnx import formulas
from svdd.onnx.graph import Graph, Tensor
from svdd.onnx.kernels import Vectors
from svdd.onnx.monitors import monitor_scores
from svdd.series.estimator import SeriesMonitor
from svdd.sphere.exact import SVDD
from svdd.sphere.model import SphereModel
from svdd.svm import SVC, SVR, OneClassSVM
from svdd.svm.plane import PlaneModel

OLDEST_OPSET = 13  # the first in which ReduceSum takes its axes as an input
DETECTORS, CLASSIFIERS = (SVDD, NystroemSVDD, SVDDMonitor, OneClassSVM), (SMOClassifier, SVC)
LABEL_TYPES = {
    "b": data_types.BooleanTensorType,
    "i": data_types.Int64TensorType,
    "f": data_types.DoubleTensorType,
    "U": data_types.StringTensorType,
}


def register() -> None:
    for kind in (*DETECTORS, *CLASSIFIERS, SVR, Whitener):
        # skl2onnx sets zipmap on any classifier in a pipeline, and raw_scores on a calibrated one.
        options = (
            dict.fromkeys(["zipmap", "raw_scores"], (True, False)) if kind in CLASSIFIERS else None
        )
        alias = f"Svdd{kind.__name__}"
        update_registered_converter(kind, alias, _shapes, _convert, parser=_parse, options=options)


def refuse_unexportable(model: BaseEstimator) -> None:
    """Give the reason before any work is done."""
    check_is_fitted(model)
    last = last_step(model)
    if isinstance(last, SeriesMonitor):
        raise TypeError(
            "A SeriesMonitor cannot be exported: a row's score depends on the rows before it, and "
            "an ONNX graph keeps no past. Deploy its stream(), or export an SVDDMonitor."
        )
    if isinstance(last, CalibratedClassifierCV) and last.method == "isotonic":
        raise ValueError(
            "skl2onnx turns an isotonic calibration into steps, so its graph disagrees with the "
            "model. Calibrate with method='sigmoid'."
        )
    if isinstance(last, KernelMachine):
        Vectors.of(last.model_.basis)


def _classes(estimator: BaseEstimator) -> np.ndarray:
    return np.array(estimator.classes_.tolist() if isinstance(estimator, CLASSIFIERS) else [-1, 1])


def _output_names(estimator: BaseEstimator) -> list[str]:
    if isinstance(estimator, Whitener | SVR):
        return ["prediction" if isinstance(estimator, SVR) else "white"]
    return ["label", "scores", "probabilities"][: 2 + hasattr(estimator, "predict_proba")]


def _parse(
    scope: Scope, estimator: BaseEstimator, inputs: list[Variable], custom_parsers: None = None
) -> list[Variable]:
    check_is_fitted(estimator)
    model = estimator.model_
    if isinstance(model, MonitorModel) and isinstance(model.scorer, PipelineScorer):
        if model.scorer.missing:
            raise ValueError(
                "A monitor with both an estimator and missing_values cannot be exported. Let the "
                "pipeline's imputer take the codes."
            )
        for step in model.scorer.steps:
            step = step.estimator if isinstance(step, FrozenEstimator) else step
            inputs = parse_sklearn(scope, step, inputs, custom_parsers=custom_parsers)
    operator = scope.declare_local_operator(get_model_alias(type(estimator)), estimator)
    operator.inputs = inputs
    for name in _output_names(estimator):
        operator.outputs.append(scope.declare_local_variable(name, data_types.DoubleTensorType()))
    return operator.outputs


def _shapes(operator: Operator) -> None:
    estimator, outputs = operator.raw_operator, operator.outputs
    if isinstance(estimator, Whitener | SVR):
        width = 1 if isinstance(estimator, SVR) else estimator.n_features_in_
        outputs[0].type.shape = [None, width]
        return
    classes = _classes(estimator)
    for probabilities in outputs[2:]:
        probabilities.type.shape = [None, len(classes)]
    outputs[0].set_type(LABEL_TYPES[classes.dtype.kind]([None]))
    if len(classes) > 2:
        is_ovo = estimator.decision_function_shape == "ovo"
        outputs[1].type.shape = [None, len(estimator.intercept_) if is_ovo else len(classes)]
    else:
        outputs[1].type.shape = [None, 2] if _is_calibrated(operator) else [None]


def _is_calibrated(operator: Operator) -> bool:
    """A calibrator wants a score for each of two classes."""
    options = operator.scope_inst.options or {}
    return bool(options.get(id(operator.raw_operator), {}).get("raw_scores"))


def _convert(scope: Scope, operator: Operator, container: ModelComponentContainer) -> None:
    if container.target_opset < OLDEST_OPSET:
        raise ValueError(f"target_opset must be at least {OLDEST_OPSET}.")
    estimator, graph = (
        operator.raw_operator,
        Graph(scope.get_unique_variable_name("svdd"), container.target_opset),
    )
    first, *others = (Tensor(graph, part.full_name).cast() for part in operator.inputs)
    x, model = first.beside(*others), estimator.model_
    if isinstance(model, Whitening):
        results = [formulas.whiten(model, x)]
    elif isinstance(estimator, SVR):
        results = [formulas.plane_decisions(model, x)]
    elif isinstance(model, PairwiseModel):
        results = _classify(estimator, model, x, _is_calibrated(operator))
    else:
        decisions = _detect(model, x).then("Reshape", [-1])
        is_inside = decisions > 0.0  # never for NaN
        if not isinstance(model, PlaneModel):
            is_inside = is_inside.then("Or", decisions.then("Equal", 0.0))
        results = [is_inside.where(1, -1), decisions]
    if isinstance(operator.outputs[-1].type, data_types.FloatTensorType):
        results[-1] = results[-1].cast(TensorProto.FLOAT)
    for result, output in zip(results, operator.outputs, strict=True):
        result.then("Identity")
        graph.nodes[-1].output[0] = output.full_name
    for node in graph.nodes:
        attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        ends = list(node.input), list(node.output)
        container.add_node(
            node.op_type, *ends, op_version=graph.opset, name=node.name, **attributes
        )


def _detect(model: SphereModel | PlaneModel | MonitorModel, x: Tensor) -> Tensor:
    if isinstance(model, PlaneModel):
        return formulas.plane_decisions(model, x)
    if isinstance(model, SphereModel):
        return formulas.sphere_decisions(model, x)
    if isinstance(model.scorer, PipelineScorer):  # ``x`` is already preprocessed
        return formulas.log_similarities(model.scorer.sphere, x) - model.threshold.offset
    return monitor_scores(model.scorer, x) - model.threshold.offset


def _classify(
    estimator: BaseEstimator, model: PairwiseModel, x: Tensor, is_calibrated: bool
) -> list[Tensor]:
    scores = decisions = formulas.pair_decisions(model, x)
    if model.n_classes == 2:
        winners = (scores < 0.0).where(0, 1).then("Reshape", [-1])
        scores = (0.0 - scores).beside(scores) if is_calibrated else scores.then("Reshape", [-1])
    else:
        votes, by_class = formulas.class_scores(scores, model.n_classes)
        winners = (by_class if estimator.break_ties else votes).then("ArgMax", axis=1, keepdims=0)
        scores = scores if estimator.decision_function_shape == "ovo" else by_class
    results = [x.graph.apply("Gather", _classes(estimator), winners), scores]
    if hasattr(estimator, "predict_proba"):
        results.append(formulas.probabilities(estimator.sigmoids_, decisions, model.n_classes))
    return results
