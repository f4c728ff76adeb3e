"""Register the estimators with skl2onnx.

Each becomes one Scan over the rows. Memory then does not grow with the batch, and distances can
come from direct differences, as they do in the library. The arithmetic is always float64.
"""

from typing import Any

import numpy as np
from onnx import TensorProto, helper
from skl2onnx import get_model_alias, update_registered_converter
from skl2onnx._parse import parse_sklearn
from skl2onnx.common import data_types
from sklearn.utils.validation import check_is_fitted

from svdd.classifier.estimator import SMOClassifier
from svdd.monitor import pipelines
from svdd.monitor.estimator import SVDDMonitor
from svdd.monitor.whitening import Whitener
from svdd.nystroem.estimator import NystroemSVDD
from svdd.onnx import formulas
from svdd.onnx.graph import Graph
from svdd.sphere.exact import SVDD

OPSET = 13  # the oldest in which ReduceSum takes its axes as an input
FORMULAS: dict[type, Any] = {
    SVDD: formulas.sphere,
    NystroemSVDD: formulas.sphere,
    SVDDMonitor: formulas.monitor,
    SMOClassifier: formulas.classifier,
    Whitener: formulas.whitener,
}
LABEL_TYPES = {
    "b": (data_types.BooleanTensorType, TensorProto.BOOL),
    "i": (data_types.Int64TensorType, TensorProto.INT64),
    "u": (data_types.Int64TensorType, TensorProto.INT64),
    "f": (data_types.DoubleTensorType, TensorProto.DOUBLE),
    "U": (data_types.StringTensorType, TensorProto.STRING),
}


def register() -> None:
    for kind in FORMULAS:
        # skl2onnx sets zipmap, an option for probabilities, on any classifier in a pipeline.
        options = {"zipmap": [True, False]} if kind is SMOClassifier else None
        alias = f"Svdd{kind.__name__}"
        update_registered_converter(kind, alias, _shapes, _convert, parser=_parse, options=options)


def _classes(model: Any) -> np.ndarray:
    return np.array(model.classes_.tolist() if isinstance(model, SMOClassifier) else [0])


def _parse(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> list[Any]:
    check_is_fitted(model)
    if isinstance(model, SVDDMonitor):
        for step in pipelines.split(model.estimator_)[0]:
            inputs = parse_sklearn(scope, step, inputs, custom_parsers=custom_parsers)
    operator = scope.declare_local_operator(get_model_alias(type(model)), model)
    operator.inputs = inputs
    if isinstance(model, Whitener):
        operator.outputs.append(
            scope.declare_local_variable("white", data_types.DoubleTensorType())
        )
    else:
        label_type = LABEL_TYPES[_classes(model).dtype.kind][0]
        operator.outputs.append(scope.declare_local_variable("label", label_type()))
        operator.outputs.append(
            scope.declare_local_variable("scores", data_types.DoubleTensorType())
        )
    return operator.outputs


def _shapes(operator: Any) -> None:
    model, n_classes = operator.raw_operator, len(_classes(operator.raw_operator))
    for output in operator.outputs:
        output.type.shape = [None]
    if isinstance(model, Whitener):
        operator.outputs[0].type.shape = [None, model.n_features_in_]
    elif n_classes > 2:
        is_ovo = model.decision_function_shape == "ovo"
        operator.outputs[1].type.shape = [None, len(model.intercept_) if is_ovo else n_classes]


def _convert(scope: Any, operator: Any, container: Any) -> None:
    model, name = operator.raw_operator, scope.get_unique_variable_name

    def add(kind: str, inputs: list[str], outputs: list[str], **attributes: Any) -> str:
        node = scope.get_unique_operator_name(kind)
        container.add_node(kind, inputs, outputs, op_version=OPSET, name=node, **attributes)
        return outputs[0]

    columns = [
        add("Cast", [part.full_name], [name("part")], to=TensorProto.DOUBLE)
        for part in operator.inputs
    ]
    X = add("Concat", columns, [name("rows")], axis=1)
    core = pipelines.sphere_of(model.estimator_) if isinstance(model, SVDDMonitor) else model
    graph, outputs = Graph(name("svdd"), core.n_features_in_), list(operator.output_full_names)
    results = FORMULAS[type(model)](model, graph.row)
    if isinstance(model, Whitener):
        body = graph.build([(results, TensorProto.DOUBLE)])
    else:
        label, scores = results
        if isinstance(model, SMOClassifier):
            classes = _classes(model)
            kind = LABEL_TYPES[classes.dtype.kind][1]
            values: list[Any] = [c.encode() if isinstance(c, str) else c for c in classes.tolist()]
            table = helper.make_tensor("classes", kind, classes.shape, values)
            positions = name("position")
            add(
                "Gather",
                [add("Constant", [], [name("classes")], value=table), positions],
                outputs[:1],
            )
            outputs[0] = positions
        body = graph.build([(label, TensorProto.INT64), (scores, TensorProto.DOUBLE)])
    add("Scan", [X], outputs, body=body, num_scan_inputs=1)
