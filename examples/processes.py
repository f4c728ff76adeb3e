"""Sensor logs for the monitoring example: a generated plant, or the Tennessee Eastman process."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

FAULT_START = 160  # the row of each faulty run at which its fault begins


class Runs(NamedTuple):
    train: pd.DataFrame
    normal: pd.DataFrame
    faults: dict[int, pd.DataFrame]


def generated_plant() -> Runs:
    """Six sensors that follow two slowly wandering causes. In fault 1, the coolant valve drifts."""
    rng = np.random.default_rng(0)

    def run(n_rows):
        causes = pd.DataFrame(rng.normal(size=(n_rows + 50, 2))).ewm(alpha=0.4).mean()
        load, ambient = causes.to_numpy()[50:].T
        sensors = {
            "feed": 50 + 4 * load,
            "pressure": 2700 + 30 * load + 5 * load**2,
            "temperature": 120 + 2 * load + ambient,
            "coolant": 40 + 3 * load + 2 * ambient,
            "level": 75 - 2 * ambient,
            "power": 340 + 9 * load,
        }
        table = pd.DataFrame(sensors)
        return table + rng.normal(size=table.shape) * [0.4, 3, 0.2, 0.3, 0.2, 0.9]

    faulty = run(400)
    faulty["coolant"] += 0.025 * np.maximum(np.arange(400) - FAULT_START, 0)
    return Runs(run(1000), run(1000), {1: faulty})


def tennessee_eastman(folder) -> Runs:
    """Read the ``d00.dat`` to ``d21_te.dat`` of Russell, Chiang and Braatz, or a ``tep.npz``."""
    folder = Path(folder)
    if (folder / "tep.npz").exists():
        with np.load(folder / "tep.npz") as file:
            arrays = [file["train"], file["normal"], *file["faults"]]
    else:
        tests = (np.loadtxt(folder / f"d{number:02}_te.dat") for number in range(22))
        arrays = [np.loadtxt(folder / "d00.dat").T, *tests]
    names = [f"XMEAS{i}" for i in range(1, 42)] + [f"XMV{i}" for i in range(1, 12)]
    train, normal, *faults = (pd.DataFrame(array, columns=names) for array in arrays)
    return Runs(train, normal, dict(enumerate(faults, 1)))
