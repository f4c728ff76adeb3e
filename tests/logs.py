"""Logs and checks that the monitors' tests share."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from support import normal

NAMES = ["flow", "pressure", "heat", "level"]
SENSORS = NAMES[:3]


def slow(n_rows, seed, memory=0.9, n_columns=4):
    """An AR(1) process of unit variance."""
    noise = normal(n_rows + 200, n_columns, seed) * np.sqrt(1 - memory**2)
    return lfilter([1], [1, -memory], noise, axis=0)[200:]


def log(n_rows, seed, first=0):
    """A row a minute. The heat climbs steadily."""
    minutes = first + np.arange(n_rows)
    times = pd.Timestamp("2024-03-01", tz="Europe/Oslo") + pd.to_timedelta(minutes, "min")
    table = pd.DataFrame(slow(n_rows, seed, 0.7), columns=NAMES, index=times)
    return table.assign(heat=table["heat"] + minutes / 100)


def eventful():
    X = log(900, 1, first=2000)
    X.iloc[100:160, 0] += 8
    X.iloc[300:380, 1] = X.iloc[300, 1]
    X.iloc[500:540, 3] = np.nan
    X.iloc[700:, 2] += 15
    return X


def alarm_rate(monitor, X, **options):
    return np.mean(monitor.predict(X, **options) == -1)


def clean(n_rows, seed):
    table = pd.DataFrame(normal(n_rows, 3, seed) + np.array([50, 3, 120]), columns=SENSORS)
    table = table.round(6)  # pandas does not read all 17 digits back exactly
    return table.assign(
        shift=np.resize(["day", "day", "night"], n_rows), pump=np.arange(n_rows) % 5 == 0
    )


def assert_sees(monitor, new, columns=range(5), shift=8.0):
    assert alarm_rate(monitor, new) <= 0.025
    for column in columns:
        for sign in 1, -1:
            faulty = new[:400].copy()
            faulty[:, column] += sign * shift
            assert alarm_rate(monitor, faulty) >= 0.95
