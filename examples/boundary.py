"""Draw the README's picture. Pass a file name to save it."""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

from svdd import SVDD
from svdd.plotting import BoundaryDisplay

normal, unseen = (make_moons(n, noise=0.09, random_state=n)[0] for n in (400, 5000))
faults = np.random.default_rng(0).normal([0.95, -0.1], 0.04, size=(4, 2))
X, y = np.r_[normal, faults], np.repeat([1, -1], [len(normal), len(faults)])

model = SVDD(novelty=True).fit(X, y)
print(f"Asked for 5%, it rejects {np.mean(model.predict(unseen) == -1):.1%} of unseen normal rows.")

figure, ax = plt.subplots(figsize=(7, 3.8), layout="constrained")
BoundaryDisplay.from_estimator(model, X, y, ax=ax)
if len(sys.argv) > 1:
    figure.savefig(sys.argv[1], dpi=110)
else:
    plt.show()
