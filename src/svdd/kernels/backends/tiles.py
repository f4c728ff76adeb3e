"""What the compiled sweeps share: costs, scratch space, and a tile's last step."""

import numpy as np

from svdd.kernels.profiles import Profile, apply_profile
from svdd.runtime.arrays import CACHE_LINE, Floats
from svdd.runtime.jit import allocator, subroutine
from svdd.runtime.simd import full, load, store

# |x|^2 + |z|^2 - 2 x.z has lost three digits once it is this small a share of |x|^2 + |z|^2.
CANCELLATION = 1e-3
# The sparse and stored sweeps put rows in the lanes of one long vector, and pass *sources* by it.
LINE_BYTES = 256
TILE_SOURCES = 48


def round_up(count: int, multiple: int) -> int:
    return count + -count % multiple


@allocator
def scratch(size: int, kind: np.ndarray) -> np.ndarray:
    """Space of ``kind``'s dtype that starts on a cache line; numba guarantees half of one."""
    space = np.empty(size + CACHE_LINE, kind.dtype)
    skip = -np.intp(space.ctypes.data) % CACHE_LINE // space.itemsize
    return space[skip : skip + size]


@subroutine
def finish_tile(
    profile: Profile,
    tile: np.ndarray,
    begin: int,
    end: int,
    weights: np.ndarray,
    out: Floats,
    at: int,
) -> None:
    """Turn the measures of sources ``begin .. end`` into the columns of ``out`` from ``at``.

    no weights:  out[s, i]  = k(lane row i, source s)
    weights:     out[0, i] += sum_s weights[s] * k(lane row i, source s)
    """
    lanes = LINE_BYTES // tile.itemsize
    apply_profile(profile, tile, (end - begin) * lanes)
    if len(weights) == 0:
        for s in range(begin, end):
            store(out, (s, at), load(tile, (s - begin) * lanes, LINE_BYTES))
        return
    total = full(tile.dtype.type(0), LINE_BYTES)
    for s in range(begin, end):
        total = total + weights[s] * load(tile, (s - begin) * lanes, LINE_BYTES)
    store(tile, 0, total)
    for lane in range(lanes):
        out[0, np.uintp(at + lane)] += tile[np.uintp(lane)]
