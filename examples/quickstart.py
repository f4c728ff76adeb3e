"""Learn what benign tumours look like, and flag the rest."""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from svdd import SVDD, SMOClassifier

X, is_benign = load_breast_cancer(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, is_benign, random_state=0)

# The sphere never sees a malignant tumour.
detector = make_pipeline(StandardScaler(), SVDD(novelty=True)).fit(X_train[y_train == 1])
flagged = detector.predict(X_test) == -1
print(f"SVDD flags {np.mean(flagged[y_test == 0]):.0%} of the malignant tumours", end=" ")
print(f"and {np.mean(flagged[y_test == 1]):.0%} of the benign ones.")

classifier = make_pipeline(StandardScaler(), SMOClassifier()).fit(X_train, y_train)
print(f"SMOClassifier, trained on both kinds, gets {classifier.score(X_test, y_test):.0%} right.")
