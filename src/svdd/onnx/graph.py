"""Write an ONNX graph as ordinary arithmetic on tensors, which hold one row for each input row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

type Operand = Tensor | ArrayLike

DOUBLE = TensorProto.DOUBLE
INT64 = TensorProto.INT64
BOOL = TensorProto.BOOL
AXES_AS_INPUT = 18  # the operator set from which every reduction takes its axes as an input


class Graph:
    """A list of nodes, whose names start with ``prefix``."""

    def __init__(self, prefix: str, opset: int) -> None:
        self.prefix = prefix
        self.opset = opset
        self.nodes: list[NodeProto] = []

    def add(
        self, operator: str, inputs: Sequence[Operand], n_outputs: int, **attributes: Any
    ) -> list[Tensor]:
        """Add a node. Inputs that are not tensors become constants."""
        input_names = [self.tensor(value).name for value in inputs]
        name = f"{self.prefix}_{len(self.nodes)}"
        output_names = [f"{name}_out{i}" for i in range(n_outputs)]
        self.nodes.append(helper.make_node(operator, input_names, output_names, name, **attributes))
        return [Tensor(self, output) for output in output_names]

    def apply(self, operator: str, *inputs: Operand, **attributes: Any) -> Tensor:
        """Add a node that has one output."""
        return self.add(operator, inputs, 1, **attributes)[0]

    def tensor(self, value: Operand) -> Tensor:
        """``value`` itself if it is a tensor, and otherwise a constant that holds it."""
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
        # An output needs a node of its own, even where it only passes an argument on.
        results = [result.then("Identity") for result in function(*arguments)]
        return helper.make_graph(
            inner.nodes,
            inner.prefix,
            inputs=list(map(_declaration, arguments, inputs, strict=True)),
            outputs=list(map(_declaration, results, outputs, strict=True)),
        )


def _declaration(tensor: Tensor, kind: int) -> ValueInfoProto:
    """In a body, numbers come as matrices, and counts and conditions as scalars."""
    shape = [None, None] if kind == DOUBLE else []
    return helper.make_tensor_value_info(tensor.name, kind, shape)


def _binary(operator: str) -> Callable[[Tensor, Operand], Tensor]:
    return lambda self, other: self.graph.apply(operator, self, other)


@dataclass(frozen=True, eq=False)
class Tensor:
    """A named value in a graph. Each operation on it adds nodes to that graph."""

    graph: Graph
    name: str

    __array_ufunc__ = None  # so that ``array * tensor`` comes here

    __add__ = __radd__ = _binary("Add")
    __mul__ = __rmul__ = _binary("Mul")
    __sub__ = _binary("Sub")
    __truediv__ = _binary("Div")
    __lt__ = _binary("Less")
    __gt__ = _binary("Greater")
    # Runtimes fold a scalar factor next to a MatMul into it at single precision, so put none there.
    __matmul__ = _binary("MatMul")

    def __rsub__(self, other: Operand) -> Tensor:
        return self.graph.apply("Sub", other, self)

    def then(self, operator: str, *inputs: Operand, **attributes: Any) -> Tensor:
        """Any ONNX operator, with this tensor as its first input."""
        return self.graph.apply(operator, self, *inputs, **attributes)

    def columns(self, positions: ArrayLike) -> Tensor:
        return self.then("Gather", np.asarray(positions, np.int64), axis=1)

    def beside(self, *others: Tensor) -> Tensor:
        """This tensor's columns, and then the others'."""
        if not others:
            return self
        return self.then("Concat", *others, axis=1)

    def dot(self, weights: np.ndarray) -> Tensor:
        """Each row's weighted sum, as a column."""
        return self @ weights[:, None]

    def reduce(self, kind: str, axis: int = -1, keep: bool = True) -> Tensor:
        """The "Sum", "Max" or "Min" along an axis. With ``keep``, that axis stays, of length 1."""
        if kind == "Sum" or self.graph.opset >= AXES_AS_INPUT:
            return self.then(f"Reduce{kind}", [axis], keepdims=int(keep))
        return self.then(f"Reduce{kind}", axes=[axis], keepdims=int(keep))

    def cast(self, kind: int = DOUBLE) -> Tensor:
        return self.then("Cast", to=kind)

    def where(self, chosen: Operand, otherwise: Operand) -> Tensor:
        """As ``np.where(self, chosen, otherwise)``."""
        return self.then("Where", chosen, otherwise)

    def at_least(self, floor: Operand) -> Tensor:
        """Like a maximum, but NaN stays NaN."""
        return (self < floor).where(floor, self)

    def clip(self, size: float) -> Tensor:
        """Limit the values to the range from ``-size`` to ``size``."""
        return (self > size).where(size, self.at_least(-size))

    def expm1(self) -> Tensor:
        """``exp(self) - 1`` for negative values, by its series where that would cancel."""
        # Nine terms, by Horner's rule. Above -0.05, the tenth is less than float64's rounding.
        series = self * (1 / 9) + 1.0
        for term in range(8, 1, -1):
            series = self * (1 / term) * series + 1.0
        return (self > -0.05).where(self * series, self.then("Exp") - 1.0)

    def in_chunks(
        self, function: Callable[[Tensor], Tensor], n_rows: int, widths: tuple[int, int]
    ) -> Tensor:
        """``function`` of at most ``n_rows`` rows at a time, so that memory does not grow.

        ``widths`` are those of its input and output.
        """
        input_width, output_width = widths
        length = self.then("Shape").then("Slice", [0], [1])
        # These divisions round down. Adding 1 gives even an empty batch a chunk with a row in it.
        n_chunks = length / n_rows + 1
        chunk_rows = length / n_chunks + 1

        # A Scan takes chunks of one size, so rows of zeros fill them up.
        padding_shape = (n_chunks * chunk_rows - length).then("Concat", [input_width], axis=0)
        padded = self.then("Concat", padding_shape.then("ConstantOfShape").cast(), axis=0)
        chunks = padded.then("Reshape", n_chunks.then("Concat", chunk_rows, [input_width], axis=0))

        body = self.graph.body(lambda chunk: [function(chunk)], [DOUBLE], [DOUBLE])
        results = chunks.then("Scan", body=body, num_scan_inputs=1)
        return results.then("Reshape", [-1, output_width]).then("Slice", [0], length)
