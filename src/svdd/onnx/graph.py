"""Write an ONNX graph as ordinary arithmetic on tensors, which hold one row for each input row."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

type Operand = "Tensor | ArrayLike"
DOUBLE, INT64, BOOL = TensorProto.DOUBLE, TensorProto.INT64, TensorProto.BOOL
AXES_AS_INPUT = 18  # the operator set from which every reduction takes its axes as an input


class Graph:
    """A list of nodes, whose names start with ``prefix``."""

    def __init__(self, prefix: str, opset: int) -> None:
        self.prefix, self.opset = prefix, opset
        self.nodes: list[NodeProto] = []

    def add(
        self, operator: str, inputs: Sequence[Operand], n_outputs: int, **attributes: Any
    ) -> list[Tensor]:
        """Add a node. Inputs that are not tensors become constants."""
        names = [self.tensor(value).name for value in inputs]
        name = f"{self.prefix}_{len(self.nodes)}"
        outputs = [f"{name}_out{i}" for i in range(n_outputs)]
        self.nodes.append(helper.make_node(operator, names, outputs, name, **attributes))
        return [Tensor(self, output) for output in outputs]

    def apply(self, operator: str, *inputs: Operand, **attributes: Any) -> Tensor:
        return self.add(operator, inputs, 1, **attributes)[0]

    def tensor(self, value: Operand) -> Tensor:
        if isinstance(value, Tensor):
            return value
        return self.apply("Constant", value=numpy_helper.from_array(np.asarray(value)))

    def body(
        self,
        function: Callable[..., Sequence[Tensor]],
        inputs: Sequence[int],
        outputs: Sequence[int],
    ) -> GraphProto:
        """``function`` as the body of a Scan or Loop, with inputs and outputs of these types."""
        inner = Graph(f"{self.prefix}_body{len(self.nodes)}", self.opset)
        arguments = [Tensor(inner, f"{inner.prefix}_in{i}") for i in range(len(inputs))]
        results = [result.then("Identity") for result in function(*arguments)]
        ins, outs = (
            [_described(tensor, kind) for tensor, kind in zip(tensors, kinds, strict=True)]
            for tensors, kinds in ((arguments, inputs), (results, outputs))
        )
        return helper.make_graph(inner.nodes, inner.prefix, ins, outs)


def _described(tensor: Tensor, kind: int) -> ValueInfoProto:
    """In a body, numbers come as matrices, and counts and conditions as scalars."""
    return helper.make_tensor_value_info(tensor.name, kind, [None, None] if kind == DOUBLE else [])


def _binary(operator: str, reflected: bool = False) -> Callable[[Tensor, Operand], Tensor]:
    def method(self: Tensor, other: Operand) -> Tensor:
        return self.graph.apply(operator, *((other, self) if reflected else (self, other)))

    return method


class Tensor:
    __array_ufunc__ = None  # so that ``array * tensor`` comes here

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph, self.name = graph, name

    __add__ = __radd__ = _binary("Add")
    __mul__ = __rmul__ = _binary("Mul")
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", reflected=True)
    __truediv__ = _binary("Div")
    __lt__, __gt__ = _binary("Less"), _binary("Greater")
    # Runtimes fold a scalar factor next to a MatMul into it at single precision, so put none there.
    __matmul__ = _binary("MatMul")

    def then(self, operator: str, *inputs: Operand, **attributes: Any) -> Tensor:
        return self.graph.apply(operator, self, *inputs, **attributes)

    def columns(self, positions: ArrayLike) -> Tensor:
        return self.then("Gather", np.asarray(positions, np.int64), axis=1)

    def beside(self, *others: Tensor) -> Tensor:
        return self.then("Concat", *others, axis=1) if others else self

    def dot(self, weights: np.ndarray) -> Tensor:
        """Each row's weighted sum, as a column."""
        return self @ weights[:, None]

    def reduce(self, kind: str, axis: int = -1, keep: bool = True) -> Tensor:
        if kind == "Sum" or self.graph.opset >= AXES_AS_INPUT:
            return self.then(f"Reduce{kind}", [axis], keepdims=int(keep))
        return self.then(f"Reduce{kind}", axes=[axis], keepdims=int(keep))

    def cast(self, kind: int = DOUBLE) -> Tensor:
        return self.then("Cast", to=kind)

    def where(self, chosen: Operand, otherwise: Operand) -> Tensor:
        return self.then("Where", chosen, otherwise)

    def at_least(self, floor: Operand) -> Tensor:
        """Like a maximum, but NaN stays NaN."""
        return (self < floor).where(floor, self)

    def clip(self, size: float) -> Tensor:
        return (self > size).where(size, self.at_least(-size))

    def expm1(self) -> Tensor:
        """``exp(self) - 1`` for negative values, by its series where that would cancel."""
        series = self * (1 / 9) + 1.0
        for term in range(8, 1, -1):
            series = self * (1 / term) * series + 1.0
        return (self > -0.05).where(self * series, self.then("Exp") - 1.0)

    def in_chunks(
        self, function: Callable[[Tensor], Tensor], n_rows: int, widths: tuple[int, int]
    ) -> Tensor:
        """``function`` of at most ``n_rows`` rows at a time, so that memory does not grow.

        ``widths`` are those of its input and output. A spare row makes an empty batch work too.
        """
        graph, length = self.graph, self.then("Shape").then("Slice", [0], [1])
        n_chunks = length / n_rows + 1
        size = length / n_chunks + 1
        spare = graph.apply(
            "ConstantOfShape", (n_chunks * size - length).then("Concat", [widths[0]], axis=0)
        )
        padded = self.then("Concat", spare.cast(), axis=0)
        chunks = padded.then("Reshape", n_chunks.then("Concat", size, [widths[0]], axis=0))
        body = graph.body(lambda chunk: [function(chunk)], [DOUBLE], [DOUBLE])
        results = chunks.then("Scan", body=body, num_scan_inputs=1)
        return results.then("Reshape", [-1, widths[1]]).then("Slice", [0], length)
