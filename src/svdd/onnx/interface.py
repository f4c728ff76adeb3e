"""The graph's inputs: what they are called, and how a sample's rows are fed to them."""

from collections.abc import Callable
from string import digits
from typing import NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper
from skl2onnx.common import data_types
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer

from svdd.inputs.containers import Rows
from svdd.inputs.numbers import REAL_KINDS
from svdd.monitor.estimator import SVDDMonitor
from svdd.monitor.pipeline.steps import split
from svdd.runtime.arrays import dense
from svdd.tables.cells import Cells, raw_columns

TYPES = {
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
    is_joined: bool  # whether skl2onnx sees them as one matrix, which it then rounds nowhere

    @classmethod
    def of(cls, model: BaseEstimator, sample: Rows) -> Inputs:
        if not isinstance(sample, nw.DataFrame):
            return cls(["X"], None, False)
        first = first_step(model)
        ignored = first.ignored_columns_ if isinstance(first, SVDDMonitor) else []
        columns = enumerate(zip(sample.columns, sample.schema.values(), strict=True))
        positions = [i for i, (name, dtype) in columns if dtype.is_numeric() or name not in ignored]
        names: list[str] = []
        for name in (str(sample.columns[position]) for position in positions):
            while name in (*OUTPUTS, "", *names):
                name += "_"
            names.append(name)
        return cls(names, positions, not isinstance(first, ColumnTransformer))

    def feed(self, X: Rows) -> dict[str, np.ndarray]:
        if self.positions is None:
            values = dense(X)
            return {"X": values if values.dtype == np.float32 else values.astype(np.float64)}
        columns = raw_columns(X, self.positions)
        return {
            name: self._typed(column)[:, None]
            for name, column in zip(self.names, columns, strict=True)
        }

    def _typed(self, column: np.ndarray) -> np.ndarray:
        if column.dtype.kind not in REAL_KINDS:
            return (
                Cells.of(column).numbers() if self.is_joined else column.astype(str).astype(object)
            )
        if column.dtype.name in TYPES:
            return column
        return column.astype(np.float64 if column.dtype.kind == "f" else np.int64)

    def initial_types(self, sample: Rows) -> list[tuple[str, data_types.TensorType]]:
        if self.is_joined:
            return [("X", data_types.DoubleTensorType([None, sample.shape[1]]))]
        names = list(map(str, sample.columns)) if isinstance(sample, nw.DataFrame) else self.names
        fed = self.feed(sample).values()
        return [
            (name, TYPES[x.dtype.name]([None, x.shape[1]]))
            for name, x in zip(names, fed, strict=True)
        ]

    def attach(self, exported: ModelProto, sample: Rows) -> None:
        """Give the graph the inputs that `feed` fills, under names that nothing inside it has."""
        graph = exported.graph
        if self.positions is None:
            return
        outputs = {output.name for output in graph.output}
        # Where a column has taken an output's name, skl2onnx adds a number to that.
        names = [output.name for output in graph.output]
        names = [bare if (bare := name.rstrip(digits)) in OUTPUTS else name for name in names]
        public = dict(zip((output.name for output in graph.output), names, strict=True))
        if not self.is_joined:
            public |= dict(zip((given.name for given in graph.input), self.names, strict=True))
        prefix = "svdd" + "_" * max(map(len, [*self.names, *outputs]))
        _rename(graph, lambda name: public.get(name, name and prefix + name))
        if not self.is_joined:
            return
        nodes: list[NodeProto] = []
        inputs, joined = [], graph.input.pop().name
        for name, values in self.feed(sample).items():
            kind = helper.np_dtype_to_tensor_dtype(values.dtype)
            inputs.append(helper.make_tensor_value_info(name, kind, [None, 1]))
            nodes.append(
                helper.make_node("Cast", [name], [f"{prefix} {len(nodes)}"], to=TensorProto.DOUBLE)
            )
        # A column without an input is ignored, so any other can stand in its place.
        places = {
            position: node.output[0] for position, node in zip(self.positions, nodes, strict=True)
        }
        parts = [places.get(position, nodes[0].output[0]) for position in range(sample.shape[1])]
        nodes += [helper.make_node("Concat", parts, [joined], axis=1), *graph.node]
        del graph.node[:]
        graph.node.extend(nodes)
        graph.input.extend(inputs)


def with_room_for_gaps(X: Rows) -> Rows:
    """Whole numbers with a gap in any row become floats, since only those can hold one."""
    if not isinstance(X, nw.DataFrame):
        return X
    whole = (X.get_column(name) for name, dtype in X.schema.items() if dtype.is_integer())
    gapped = [column.cast(nw.Float64) for column in whole if column.null_count()]
    return X.with_columns(gapped) if gapped else X


def first_step(model: BaseEstimator) -> BaseEstimator:
    steps, last = split(model)
    if not steps and isinstance(last, SVDDMonitor) and last.estimator_ is not None:
        return first_step(last.estimator_)
    return (*steps, last)[0]


def round_for_zipmap(graph: GraphProto) -> None:
    """skl2onnx hands a calibrator's float64 probabilities to ZipMap, which takes float32 alone."""
    for place, node in enumerate(graph.node):
        if node.op_type == "ZipMap":
            exact, node.input[0] = node.input[0], f"{node.input[0]} as float32"
            cast = helper.make_node("Cast", [exact], [node.input[0]], to=TensorProto.FLOAT)
            graph.node.insert(place, cast)
            chances = graph.output[-1].type.sequence_type.elem_type.map_type.value_type
            chances.tensor_type.elem_type = TensorProto.FLOAT
            return


def _rename(graph: GraphProto, new_name: Callable[[str], str]) -> None:
    for value in (*graph.input, *graph.output, *graph.initializer, *graph.value_info):
        value.name = new_name(value.name)
    for node in graph.node:
        for names in node.input, node.output:
            names[:] = list(map(new_name, names))
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename(attribute.g, new_name)
