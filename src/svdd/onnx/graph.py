"""Write an ONNX graph as ordinary arithmetic on tensors."""

from typing import Any

import numpy as np
from onnx import GraphProto, TensorProto, helper, numpy_helper


class Graph:
    """The nodes that act on one row, which is `row`. Names start with ``prefix``."""

    def __init__(self, prefix: str, n_features: int) -> None:
        self.prefix, self.n_features = prefix, n_features
        self.nodes: list[Any] = []
        self.row = Tensor(self, f"{prefix}_row")

    def apply(self, operator: str, *inputs: Any, **attributes: Any) -> "Tensor":
        """Add a node. Inputs that are not tensors become constants."""
        names = [self.tensor(value).name for value in inputs]
        name = f"{self.prefix}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return Tensor(self, name)

    def tensor(self, value: Any) -> "Tensor":
        if isinstance(value, Tensor):
            return value
        return self.apply("Constant", value=numpy_helper.from_array(np.asarray(value)))

    def build(self, outputs: list[tuple["Tensor", int]]) -> GraphProto:
        """The finished graph, with these outputs of these ONNX types."""
        row = helper.make_tensor_value_info(self.row.name, TensorProto.DOUBLE, [self.n_features])
        results = [helper.make_tensor_value_info(out.name, kind, None) for out, kind in outputs]
        return helper.make_graph(self.nodes, self.prefix, [row], results)


def _binary(operator: str, reflected: bool = False) -> Any:
    def method(self: "Tensor", other: Any) -> "Tensor":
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
    __getitem__ = _binary("Gather")

    def then(self, operator: str, *inputs: Any, **attributes: Any) -> "Tensor":
        return self.graph.apply(operator, self, *inputs, **attributes)

    def sum(self) -> "Tensor":
        """Along the last axis."""
        return self.then("ReduceSum", [-1], keepdims=0)

    def dot(self, rows: np.ndarray) -> "Tensor":
        """``rows @ self``. Runtimes fold constants into a MatMul at single precision."""
        return (self * rows).sum()

    def where(self, chosen: Any, otherwise: Any) -> "Tensor":
        return self.then("Where", chosen, otherwise)

    def at_least(self, floor: float) -> "Tensor":
        """Like a maximum, but NaN stays NaN."""
        return (self < floor).where(floor, self)

    def expm1(self) -> "Tensor":
        """``exp(self) - 1`` for negative values, by its series where that would cancel."""
        series = self * (1 / 9) + 1.0
        for term in range(8, 1, -1):
            series = self * (1 / term) * series + 1.0
        return (self > -0.05).where(self * series, self.then("Exp") - 1.0)

    def log_sum_exp(self) -> "Tensor":
        top = self.then("ReduceMax", keepdims=0)
        return (self - top).then("Exp").sum().then("Log") + top
