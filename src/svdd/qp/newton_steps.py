"""Newton's method on the free coefficients, for where pair steps zigzag.

With the other coefficients held at their bounds, the best move ``d`` with ``sum(d) = 0`` is

    d = u - v * sum(u) / sum(v),    H u = -g,    H v = 1,

for any positive definite ``H`` that agrees with ``K`` on such moves. If a bound stops the move,
that row is held too and the rest go on. A small ridge turns the flat directions of a low-rank
kernel into long moves that end at a bound. Lengths come from ``K`` itself, so every move descends.
"""

import numpy as np

from svdd.qp.cholesky import drop, factorise, substitute, subtract_multiple
from svdd.runtime.arrays import Floats
from svdd.runtime.jit import compiled

RIDGE = 1e-13


def newton_steps(K: Floats, lower: Floats, upper: Floats, b: Floats, g: Floats) -> None:
    """Improve ``b`` and its gradient ``g`` in place."""
    free = np.flatnonzero((b > lower) & (b < upper))
    if len(free) < 2:
        return
    face = K[np.ix_(free, free)]
    anchor = face.diagonal().argmin()
    face = face - face[anchor] - face[:, [anchor]] + face[anchor, anchor]
    R = face + np.median(face.diagonal())
    R[np.diag_indices_from(R)] *= 1.0 + RIDGE * len(free)
    if factorise(R):
        moved = b[free]
        _descend(face, R, lower[free], upper[free], moved, g[free] - g[free].mean())
        g += np.einsum("i,ij->j", moved - b[free], K[free])
        b[free] = moved


@compiled
def _descend(K: Floats, R: Floats, lower: Floats, upper: Floats, b: Floats, g: Floats) -> None:
    n = len(b)
    is_free, d, v, change = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    for i in range(n):
        is_free[i] = 1.0
    for n_free in range(n, 1, -1):
        for i in range(n):
            d[i], v[i], change[i] = -g[i] * is_free[i], is_free[i], 0.0
        substitute(R, d)
        substitute(R, v)
        subtract_multiple(d, d.sum() / v.sum(), v)
        subtract_multiple(d, d.sum() / n_free, is_free)  # what rounding left of the sum

        for i in range(n):
            subtract_multiple(change, -d[i], K[i])
        slope = curvature = 0.0
        for i in range(n):
            slope += g[i] * d[i]
            curvature += change[i] * d[i]
        length, blocked = -slope / curvature if curvature > 0.0 else np.inf, -1
        for i in range(n):
            if d[i] != 0.0:
                room = ((upper[i] if d[i] > 0.0 else lower[i]) - b[i]) / d[i]
                if room < length:
                    length, blocked = room, i
        if not (slope < 0.0 and length < np.inf):
            return

        for i in range(n):
            b[i] = min(max(b[i] + length * d[i], lower[i]), upper[i])
        subtract_multiple(g, -length, change)
        if blocked < 0:
            return
        b[blocked] = upper[blocked] if d[blocked] > 0.0 else lower[blocked]
        is_free[blocked] = 0.0
        drop(R, blocked)
