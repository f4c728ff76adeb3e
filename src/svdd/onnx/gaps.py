"""The linear systems that gaps call for. ONNX has no solver, so they are solved by iterating."""

from collections.abc import Callable

import numpy as np

from svdd.onnx.graph import BOOL, DOUBLE, INT64, Tensor

STEPS_PER_GAP = 4  # conjugate gradients need one in exact arithmetic
TINY = np.finfo(float).tiny


def solve_in_gaps(times_matrix: Callable[[Tensor], Tensor], sides: Tensor, gaps: Tensor) -> Tensor:
    """Each row's ``inv(P[m, m]) @ side[m]`` for its gaps m, by conjugate gradients.

    ``times_matrix`` multiplies each row by its P. ``gaps`` marks them with 1.
    """

    def step(
        _: Tensor, going: Tensor, x: Tensor, residual: Tensor, direction: Tensor, gaps: Tensor
    ) -> list[Tensor]:
        product = (gaps > 0.0).where(times_matrix(direction), 0.0)
        old_square = (residual * residual).reduce("Sum")
        length = old_square / (direction * product).reduce("Sum").at_least(TINY)
        residual = residual - length * product
        new_square = (residual * residual).reduce("Sum")
        new_direction = residual + new_square / old_square.at_least(TINY) * direction
        return [going, x + length * direction, residual, new_direction, gaps]

    graph = sides.graph
    n_gaps = gaps.reduce("Sum", keep=False).then("Concat", [0.0], axis=0)  # there may be no rows
    n_steps = n_gaps.reduce("Max", keep=False).cast(INT64) * STEPS_PER_GAP
    body = graph.body(step, [INT64, BOOL, *[DOUBLE] * 4], [BOOL, *[DOUBLE] * 4])
    return graph.add("Loop", (n_steps, True, gaps - gaps, sides, sides, gaps), 4, body=body)[0]
