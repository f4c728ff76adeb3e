"""Seeded machines, whose sensors follow a load and the weather with lags, bends and saturation."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from logs import slow
from scipy.signal import lfilter


def _lagged(x, n_rows):
    """The response of a first-order system with this time constant."""
    kept = np.exp(-1 / n_rows)
    return lfilter([1 - kept], [1, -kept], x - x[0]) + x[0]


def _load(rng, n):
    """From 0.15 to 1. It roams, holds set points, or follows the day."""
    roaming = slow(n, rng.integers(2**31), rng.uniform(0.95, 0.995), 1)[:, 0]
    visits = np.cumsum(rng.random(n) < 1 / rng.uniform(30, 150))
    set_points = _lagged(rng.normal(size=n + 1)[visits], rng.uniform(1, 6))
    daily = np.sin(2 * np.pi * np.arange(n) / rng.choice([96, 144, 288])) + 0.4 * roaming
    return np.clip(0.6 + 0.17 * [roaming, set_points, daily][rng.integers(3)], 0.15, 1.0)


def _pump(rng, load, weather):
    speed = np.minimum(load, rng.uniform(0.8, 1.1))
    return {
        "speed": 3000 * speed,
        "flow": 80 * _lagged(speed, rng.uniform(0.5, 2)),
        "head": 45 * speed**2,
        "power": 2 + 30 * speed**3,
        "bearing": weather + 35 * _lagged(speed**2, rng.uniform(3, 8)),
        "casing": weather + 12 * _lagged(speed, rng.uniform(2, 6)),
    }


def _exchanger(rng, load, weather):
    hot_in = 90 + 4 * slow(len(load), rng.integers(2**31), 0.97, 1)[:, 0]
    passed = (1 - np.exp(-rng.uniform(0.4, 0.9) / load)) * (hot_in - weather)
    return {
        "flow": 40 * load,
        "drop": 1.5 * load**1.8,
        "hot_in": hot_in,
        "hot_out": _lagged(hot_in - passed, rng.uniform(1, 4)),
        "cold_out": _lagged(weather + 0.8 * passed * load, rng.uniform(1, 4)),
        "duty": 160 * passed * load,
    }


def _motor(rng, load, weather):
    volts = 400 + 5 * slow(len(load), rng.integers(2**31), 0.9, 1)[:, 0]
    amps = np.hypot(10, 50 * load) * 400 / volts
    return {
        "volts": volts,
        "amps": amps,
        "power": 32 * load,
        "speed": 1500 - 40 * load,
        "winding": weather + 0.025 * _lagged(amps**2, rng.uniform(3, 8)),
        "fan": 100 * np.clip(2 * load - 0.6, 0.2, 1.0),
    }


class Machine(NamedTuple):
    history: pd.DataFrame
    later: pd.DataFrame
    noise: pd.Series  # each sensor's standard deviation


def machine(seed, n_history=4000, n_later=2000):
    rng = np.random.default_rng(seed)
    n = n_history + n_later
    weather = 15 + 5 * slow(n, rng.integers(2**31), 0.99, 1)[:, 0]
    kind = [_pump, _exchanger, _motor][seed % 3]
    exact = pd.DataFrame({"weather": weather, **kind(rng, _load(rng, n), weather)})
    noise = exact.std() * rng.uniform(0.01, 0.05, exact.shape[1])
    log = exact + rng.normal(size=exact.shape) * noise.to_numpy()
    return Machine(log[:n_history], log[n_history:], noise)


def with_fault(X, column, size, start, n_rising=0):
    """A fault that builds up over so many rows, and then stays."""
    share = np.clip((np.arange(len(X)) - start + 1) / (n_rising + 1), 0, 1)
    return X.assign(**{column: X[column] + size * share})
