"""Tables that mix everything that can spoil a novelty detector's rate."""

from typing import NamedTuple

import numpy as np

# Each has a standard deviation of 1.
SHAPES = {
    "Gaussian": lambda rng, size: rng.normal(size=size),
    "uniform": lambda rng, size: rng.uniform(0, 12**0.5, size),
    "skewed": lambda rng, size: rng.exponential(size=size),
    "heavy tails": lambda rng, size: rng.standard_t(3, size) / 3**0.5,
    "sparse": lambda rng, size: rng.exponential(size=size) * (rng.random(size) < 0.2) / 0.6,
}
WEIGHTS = {
    "lognormal weights": lambda rng, n: rng.lognormal(0, rng.uniform(1, 3), n),
    "whole weights": lambda rng, n: np.ceil(rng.lognormal(1, rng.uniform(0.5, 2), n)),
    "fading weights": lambda rng, n: (1 - 5 / n) ** np.arange(n),
}
N_UNSEEN, N_FAULTS = 4000, 200


class Table(NamedTuple):
    traits: list[str]
    X: np.ndarray
    weights: np.ndarray | None
    unseen: np.ndarray
    faults: np.ndarray  # unseen rows, moved by ten deviations in every column


def generated_table(seed, row_counts=(1000, 2000, 4000)):
    rng = np.random.default_rng(seed)
    n_rows = rng.choice(row_counts)
    n_columns = rng.choice([1, 2, 3, 5, 10, 20, 50])
    shape = str(rng.choice(list(SHAPES)))
    traits = [f"{n_rows} x {n_columns}", shape]

    def has(trait, chance):
        if is_drawn := rng.random() < chance:
            traits.append(trait)
        return is_drawn

    rows = SHAPES[shape](rng, (n_rows + N_UNSEEN, n_columns))
    if has("ties", 0.25):
        step = rng.choice([0.1, 0.25, 0.5])
        rows = step * np.round(rows / step)
    if has("idle", 0.15):
        rows[rng.random(len(rows)) < rng.uniform(0.1, 0.6)] = 0.0
    if has("clusters", 0.3):
        spacing = rng.choice([50, 100, 1000])
        direction = rng.choice([-1, 1], n_columns)
        rows += spacing * rng.integers(rng.integers(2, 9), size=(len(rows), 1)) * direction
    X, unseen = np.split(rows, [n_rows])

    if has("near copies", 0.25):
        n_copies = rng.integers(2, 5)
        X = X.repeat(n_copies, axis=0)
        noise = rng.choice([1e-6, 1e-3, 1e-2])
        X, unseen = (part + noise * rng.normal(size=part.shape) for part in (X, unseen))
    if has("far cells", 0.25):
        cells = rng.integers(X.size, size=rng.integers(1, 4))
        X.flat[cells] = 65535
    weights = None
    if rng.random() < 0.35:
        traits.append(str(rng.choice(list(WEIGHTS))))
        weights = WEIGHTS[traits[-1]](rng, len(X))
    faults = unseen[:N_FAULTS] + 10 * rng.choice([-1, 1], n_columns)
    return Table(traits, X, weights, unseen, faults)
