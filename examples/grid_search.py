"""Choose parameters in a pipeline, with labels and without."""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from svdd import SVDD, SMOClassifier
from svdd.metrics import f1_scorer

X, is_benign = load_breast_cancer(return_X_y=True)
y = np.where(is_benign, 1, -1)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
sphere, grid = make_pipeline(StandardScaler(), SVDD()), {"svdd__sigma": [2, 4, 8, 16]}

# Without labels, the search uses `score`: balanced accuracy against noisy copies of the rows.
blind = GridSearchCV(sphere, grid).fit(X_train[y_train == 1])
print(f"No labels:  {blind.best_params_}, F1 {f1_scorer(blind, X_test, y_test):.2f}")

# With labels, use a scorer that knows which label marks the outliers. Stratify the folds, so that
# each has some outliers.
guided = GridSearchCV(sphere, grid, scoring=f1_scorer, cv=StratifiedKFold(5), n_jobs=2)
guided.fit(X_train, y_train)
print(f"Labels:     {guided.best_params_}, F1 {guided.score(X_test, y_test):.2f}")

# With this many outliers of one kind, a classifier does better.
classifier = make_pipeline(StandardScaler(), SMOClassifier(class_weight="balanced"))
search = GridSearchCV(classifier, {"smoclassifier__C": [1, 10]}, scoring=f1_scorer)
search.fit(X_train, y_train)
print(f"Classifier: {search.best_params_}, F1 {search.score(X_test, y_test):.2f}")
