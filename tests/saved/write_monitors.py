"""Pin all that a saved monitor can say: ``python tests/saved/write_monitors.py``.

The rows reach every branch of scoring: far readings, gaps, codes, modes, steps and long runs. A
stream is saved in the middle of an event. Files of a released format are never rewritten.
"""

import gzip
import json
import pickle
import warnings
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from scipy.signal import lfilter
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from svdd import SVDD, SeriesMonitor, SVDDMonitor
from svdd.base import FORMAT_VERSION

METHODS = "predict", "score_samples", "p_values", "feature_contributions"
PAUSE = 70  # the row before which a stream is saved


def plant(rng, n_rows, first):
    """Two related sensors, one that drifts, a pump, a constant and a mode."""
    rows = first + np.arange(n_rows)
    slow, noise = lfilter([0.6], [1, -0.8], rng.normal(size=n_rows)), rng.normal(size=(4, n_rows))
    pump = (rows % 40 < 15) * (15 + noise[3] / 2)
    numbers = [slow + noise[0] / 10, noise[1] / 10 - slow, rows / 30 + noise[2], pump, 0 * rows + 7]
    modes = np.array(["idle", "run", "wash"], object)[rows // 7 % 3]
    return np.c_[np.round(numbers, 3).T.astype(object), modes]


def histories(rng):
    clean, later = plant(rng, 240, 0), plant(rng, 220, 240)
    dirty = clean.copy()
    dirty[::11, 0], dirty[5::17, 3], dirty[[30, 130], 1] = np.nan, -200.0, -999.0
    later[10, 0], later[14, 1], later[18, 2], later[22, 3] = 1e9, -999.0, -40.0, 7.0
    later[26, 4], later[30, 5], later[34, 3] = 7.5, "off", -200.0
    later[38:52:2, 0] = later[38:52:3, 1] = later[44, 5] = later[54] = np.nan
    later[60:85, 0] += 5
    later[100:125, 1], later[130:150, 2] = later[100, 1], np.nan
    later[160:190, 2] += 30
    return clean, dirty, later


def cases(rng):
    clean, dirty, later = histories(rng)
    numbers, y = clean[:, :5].astype(float), np.where(clean[:, 0] > 1.5, -1, 1)
    complete = np.nan_to_num(later[:, :5].astype(float))
    pipeline = make_pipeline(StandardScaler(), SVDD(sigma="narrow"))
    rebaselined = (
        SeriesMonitor(window=200).fit(numbers).rebaseline(numbers[-60:] + np.eye(5)[1], [1])
    )
    is_second = np.arange(len(numbers)) % 2 == 1
    fleet = SVDDMonitor().fit(numbers + 50 * is_second[:, None], groups=is_second)
    return {
        "series cycle": (SeriesMonitor(period=40).fit(numbers[:, [0, 3]]), later[:, [0, 3]]),
        "modes": (SVDDMonitor(missing_values=-200).fit(dirty), later),
        "labelled": (SVDDMonitor().fit(numbers, y), later[:, :5]),
        "constant": (SVDDMonitor().fit(numbers[:, 4:]), later[:, 4:5]),
        "pipeline": (SVDDMonitor(pipeline).fit(numbers, y), complete),
        "series": (SeriesMonitor(missing_values=-200).fit(dirty), later),
        "series labelled": (SeriesMonitor(lags=0, drift=None).fit(numbers, y), later[:, :5]),
        "context": (SVDDMonitor(roles={0: "context"}).fit(numbers), later[:, :5]),
        "series rebaselined": (rebaselined, later[:, :5]),
        "fleet": (fleet, later[:, :5].astype(float) + 50 * (np.arange(220) >= 170)[:, None]),
        "series drifting": (SeriesMonitor(lags=3, drift=[0]).fit(numbers[:, 2:3]), later[:, 2:3]),
    }


def results(monitor, X):
    return {
        **{method: getattr(monitor, method)(X).tolist() for method in METHODS},
        "events": monitor.scores_and_events(X, groups=np.arange(len(X)) >= 170)[1],
        "sensitivity": monitor.sensitivity_.tolist(),
        "score": monitor.score(X),
    }


def pushed(stream, X, rows):
    """What a stream says of these rows, which are a minute apart."""
    readings = [stream.push(X[i], datetime(2024, 3, 1) + timedelta(minutes=i)) for i in rows]
    return json.loads(json.dumps(readings, default=str))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    saved, expected = {}, {}
    for name, (monitor, X) in cases(np.random.default_rng(0)).items():
        saved[name], expected[name] = monitor, {"X": X.tolist(), **results(monitor, X)}
        if isinstance(monitor, SeriesMonitor):
            pushed(stream := monitor.stream(), X, range(PAUSE))
            saved[f"{name} stream"] = pickle.loads(pickle.dumps(stream))
            expected[name]["stream"] = pushed(stream, X, range(PAUSE, len(X)))

    folder = Path(__file__).parent / f"format{FORMAT_VERSION}"
    contents = {"pickle": pickle.dumps(saved), "json": json.dumps(expected).encode()}
    for kind, content in contents.items():
        with gzip.open(folder / f"monitors.{kind}.gz", "xb") as file:
            file.write(content)
