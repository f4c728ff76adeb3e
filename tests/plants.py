"""Seeded stationary plants, which mix many kinds of column. Nothing is wrong with any of them.

Every cycle recurs many times in a history of 1,000 rows. Two of nearly one length may still slip
out of step more slowly than a history can show.
"""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter


def _smooth(rng, n):
    memory = rng.uniform(0.3, 0.95)
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=n + 200))[200:]


def _phase(rng, n):
    return (np.arange(n) / rng.integers(10, 160) + rng.random()) % 1


def _states(rng, n, n_states):
    """A random walk among some states, which stays in each for 5 to 50 rows on average."""
    visits = np.cumsum(rng.random(n) < 1 / rng.uniform(5, 50))
    return rng.integers(n_states, size=n + 1)[visits]


def _noise(rng, n, low=0.002, high=0.05):
    return np.exp(rng.uniform(np.log(low), np.log(high))) * rng.normal(size=n)


KINDS = {
    "smooth": _smooth,
    "skewed": lambda rng, n: np.exp(rng.uniform(0.5, 1.8) * rng.normal(size=n)),
    "smooth and skewed": lambda rng, n: np.exp(_smooth(rng, n)),
    "heavy-tailed": lambda rng, n: rng.standard_t(rng.uniform(2, 5), n),
    "counted": lambda rng, n: rng.poisson(10 ** rng.uniform(-2, 1.5), n),
    "rare flag": lambda rng, n: rng.random(n) < 10 ** rng.uniform(-3.3, -1.5),
    "switch": lambda rng, n: _states(rng, n, 2),
    "set point": lambda rng, n: rng.normal(size=4)[_states(rng, n, 4)],
    "switching": lambda rng, n: (_phase(rng, n) < rng.uniform(0.1, 0.9)) + _noise(rng, n),
    "pump": lambda rng, n: np.where(_states(rng, n, 2), 1 + _noise(rng, n), _noise(rng, n) / 50),
    "idling": lambda rng, n: np.where(
        _phase(rng, n) < 0.2, 0, rng.uniform(3, 20) + _smooth(rng, n)
    ),
    "saturating": lambda rng, n: np.clip(_smooth(rng, n), rng.uniform(-1.5, 0.5), 1.5),
    "sawtooth": lambda rng, n: _phase(rng, n) + _noise(rng, n),
    "wave": lambda rng, n: np.sin(2 * np.pi * _phase(rng, n)) + _noise(rng, n, high=0.5),
    "wrapped": lambda rng, n: (rng.uniform(10, 90) * _smooth(rng, n)) % 360,
    "coarse": lambda rng, n: np.round(rng.uniform(0.3, 3) * _smooth(rng, n)),
    "held": lambda rng, n: _smooth(rng, n)[np.arange(n) // (k := rng.integers(2, 12)) * k],
    "peaks": lambda rng, n: rng.normal(size=n) + 15 * (rng.random(n) < rng.uniform(0.01, 0.05)),
    "bursts": lambda rng, n: lfilter(
        [1], [1, -0.7], rng.exponential(size=n) * (rng.random(n) < 0.03)
    ),
    "changing noise": lambda rng, n: rng.normal(size=n) * (1 + 4 * _states(rng, n, 2)),
    "constant": lambda rng, n: np.zeros(n),
}


class Plant(NamedTuple):
    """Column 0 is a plain sensor, with a deviation of 1."""

    history: np.ndarray
    later: np.ndarray
    kinds: list[str]


def plant(seed, n_later=4000):
    rng = np.random.default_rng(seed)
    n_history = int(rng.choice([1000, 1500, 2500, 4000]))
    n_rows, kinds = n_history + n_later, rng.choice(list(KINDS), rng.integers(1, 14)).tolist()
    columns = [KINDS[kind](rng, n_rows).astype(float) for kind in kinds]
    if rng.random() < 0.5:  # a sensor that follows two of the others
        first, second = (columns[i] for i in rng.integers(len(columns), size=2))
        columns.append((first + second) * (1 + _noise(rng, n_rows)))
        kinds.append("follower")
    units = 10 ** rng.uniform(-2, 3, len(columns))
    offsets = rng.choice([0, 1, 50], len(columns))
    X = np.c_[rng.normal(size=n_rows), (np.transpose(columns) + offsets) * units]
    return Plant(X[:n_history], X[n_history:], ["plain", *kinds])
