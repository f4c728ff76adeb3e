"""The graph's inputs and outputs: what they are called, and how a sample's rows are fed to them.

An array has one input. A frame has one for each column. skl2onnx would round separate columns to
float32, so it is shown one float64 matrix, and nodes that *join* the columns into that matrix are
added afterwards. Only a ``ColumnTransformer`` is shown the columns, since it picks them by name.
"""

from collections.abc import Callable
from string import digits
from typing import NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper
from skl2onnx.common import data_types
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer

from svdd.inputs.containers import Rows
from svdd.inputs.numbers import REAL_KINDS
from svdd.monitor.estimator import SVDDMonitor
from svdd.monitor.pipeline.steps import split
from svdd.runtime.arrays import dense
from svdd.tables.cells import Cells, raw_columns

INPUT_TYPES = {  # by NumPy's name
    "float32": data_types.FloatTensorType,
    "float64": data_types.DoubleTensorType,
    "int32": data_types.Int32TensorType,
    "int64": data_types.Int64TensorType,
    "bool": data_types.BooleanTensorType,
    "object": data_types.StringTensorType,
}
OUTPUTS = "label", "scores", "output_label", "output_probability", "probabilities", "prediction"


class Inputs(NamedTuple):
    """How the caller's columns reach the graph that skl2onnx makes."""

    names: list[str]
    positions: list[int] | None  # the frame's columns that have inputs; None for an array
    is_joined: bool

    @classmethod
    def of(cls, model: BaseEstimator, sample: Rows) -> Inputs:
        if not isinstance(sample, nw.DataFrame):
            return cls(["X"], None, is_joined=False)
        first = _first_step(model)
        ignored = first.ignored_columns_ if isinstance(first, SVDDMonitor) else []
        names: list[str] = []
        positions = []
        for position, (column, dtype) in enumerate(sample.schema.items()):
            if column in ignored and not dtype.is_numeric():
                continue
            name = str(column)
            while name in (*OUTPUTS, "", *names):
                name += "_"
            names.append(name)
            positions.append(position)
        return cls(names, positions, is_joined=not isinstance(first, ColumnTransformer))

    def feed(self, X: Rows) -> dict[str, np.ndarray]:
        """The value of each input, for a runtime."""
        if self.positions is None:
            values = dense(X)
            if values.dtype != np.float32:
                values = values.astype(np.float64)
            return {"X": values}
        columns = map(self._in_an_input_type, raw_columns(X, self.positions))
        return {name: column[:, None] for name, column in zip(self.names, columns, strict=True)}

    def _in_an_input_type(self, column: np.ndarray) -> np.ndarray:
        if column.dtype.kind not in REAL_KINDS:
            if self.is_joined:
                return Cells.of(column).numbers()
            return column.astype(str).astype(object)
        if column.dtype.name in INPUT_TYPES:
            return column
        return column.astype(np.float64 if column.dtype.kind == "f" else np.int64)

    def initial_types(self, sample: Rows) -> list[tuple[str, data_types.TensorType]]:
        """The inputs that skl2onnx is shown."""
        if self.is_joined:
            return [("X", data_types.DoubleTensorType([None, sample.shape[1]]))]
        names = self.names
        if isinstance(sample, nw.DataFrame):  # a ColumnTransformer knows the original names
            names = [str(column) for column in sample.columns]
        return [
            (name, INPUT_TYPES[values.dtype.name]([None, values.shape[1]]))
            for name, values in zip(names, self.feed(sample).values(), strict=True)
        ]

    def attach(self, graph: GraphProto, sample: Rows) -> None:
        """Give the graph the inputs that `feed` fills, under names that nothing inside it has."""
        if self.positions is None:
            return
        public_names = {output.name: _without_number(output.name) for output in graph.output}
        # It is longer than any public name, so no name that starts with it can clash with one.
        prefix = "svdd" + "_" * max(map(len, [*self.names, *public_names]))
        if not self.is_joined:
            shown_names = [shown.name for shown in graph.input]
            public_names.update(zip(shown_names, self.names, strict=True))
        _rename(graph, lambda name: public_names.get(name, prefix + name))
        if self.is_joined:
            self._join_columns(graph, sample, prefix)

    def _join_columns(self, graph: GraphProto, sample: Rows, prefix: str) -> None:
        """Replace the graph's one input with the columns, and with nodes that join them."""
        assert self.positions is not None
        matrix_name = graph.input.pop().name
        casts: list[NodeProto] = []
        for name, values in self.feed(sample).items():
            kind = helper.np_dtype_to_tensor_dtype(values.dtype)
            graph.input.append(helper.make_tensor_value_info(name, kind, [None, 1]))
            cast_name = f"{prefix} {len(casts)}"
            casts.append(helper.make_node("Cast", [name], [cast_name], to=TensorProto.DOUBLE))

        # A column without an input is ignored, so the first can stand in its place.
        parts = [casts[0].output[0]] * sample.shape[1]
        for position, cast in zip(self.positions, casts, strict=True):
            parts[position] = cast.output[0]
        join = helper.make_node("Concat", parts, [matrix_name], axis=1)
        for node in reversed([*casts, join]):
            graph.node.insert(0, node)


def with_room_for_gaps(X: Rows) -> Rows:
    """Whole numbers with a gap in any row become floats, since only those can hold one."""
    if not isinstance(X, nw.DataFrame):
        return X
    for column in X.iter_columns():
        if column.dtype.is_integer() and column.null_count():
            X = X.with_columns(column.cast(nw.Float64))
    return X


def round_for_zipmap(graph: GraphProto) -> None:
    """skl2onnx hands a calibrator's float64 probabilities to ZipMap, which takes float32 alone."""
    operators = [node.op_type for node in graph.node]
    if "ZipMap" not in operators:
        return
    position = operators.index("ZipMap")
    exact = graph.node[position].input[0]
    rounded = f"{exact} as float32"
    graph.node[position].input[0] = rounded
    graph.node.insert(position, helper.make_node("Cast", [exact], [rounded], to=TensorProto.FLOAT))
    probability_type = graph.output[-1].type.sequence_type.elem_type.map_type.value_type
    probability_type.tensor_type.elem_type = TensorProto.FLOAT


def _first_step(model: BaseEstimator) -> BaseEstimator:
    """The estimator that reads the caller's columns."""
    steps, last = split(model)
    if steps:
        return steps[0]
    if isinstance(last, SVDDMonitor) and last.estimator_ is not None:
        return _first_step(last.estimator_)
    return last


def _without_number(output_name: str) -> str:
    """Where a column has taken an output's name, skl2onnx adds a number to the output's."""
    bare = output_name.rstrip(digits)
    return bare if bare in OUTPUTS else output_name


def _rename(graph: GraphProto, new_name: Callable[[str], str]) -> None:
    """Rename every value in a graph, and in the bodies of its loops."""
    for value in *graph.input, *graph.output, *graph.initializer, *graph.value_info:
        value.name = new_name(value.name)
    for node in graph.node:
        for names in node.input, node.output:
            # An empty name marks an optional input that is left out.
            names[:] = [new_name(name) if name else "" for name in names]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename(attribute.g, new_name)
