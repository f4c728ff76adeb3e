"""From a folder of Parquet files to alarms, on a Dask cluster, without loading the whole table."""

import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

from svdd import NystroemSVDD

SENSORS = ["flow", "pressure", "heat"]


def write_logs(folder, n_days=8, n_rows=50_000):
    """One file a day. On the last day, the pressure jumps for a hundred rows."""
    rng = np.random.default_rng(0)
    for day in range(n_days):
        values = rng.normal(size=(n_rows, 1)) + 0.5 * rng.normal(size=(n_rows, 3))
        log = pd.DataFrame(values, columns=SENSORS).assign(day=day)
        log.loc[:99, "pressure"] += 6 * (day == n_days - 1)
        log.to_parquet(folder / f"day{day}.parquet")


if __name__ == "__main__":
    # Give Client a scheduler's address to run the same code on many machines.
    local = {"n_workers": 2, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with tempfile.TemporaryDirectory() as folder, Client(**local):
        write_logs(Path(folder))
        logs = dd.read_parquet(folder)
        model = NystroemSVDD(0.001, sigma="scale").fit(logs[logs["day"] < 7][SENSORS])
        alarms = model.predict(logs[SENSORS]) == -1  # a Dask array; nothing is computed yet
        print(logs["day"].compute()[alarms.compute()].value_counts().sort_index().rename("alarms"))
