import pickle

import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import two_classes

from svdd import SVDD, NystroemSVDD, SeriesMonitor, SMOClassifier, SVDDMonitor
from svdd.monitor.whitening import Whitener
from svdd.svm import SVC, SVR, OneClassSVM


def expected_failures(estimator):
    if isinstance(estimator, SeriesMonitor):
        in_order = "A row's score depends on the rows before it."
        return {
            "check_methods_sample_order_invariance": in_order,
            "check_methods_subset_invariance": in_order,
        }
    if isinstance(estimator, SVC | SVR | OneClassSVM):
        reason = "As in scikit-learn, gamma='scale' and class_weight='balanced' ignore weights."
        return {
            f"check_sample_weight_equivalence_on_{kind}_data": reason
            for kind in ("dense", "sparse")
        }
    if getattr(estimator, "novelty", False):
        return {"check_outliers_train": "Its radius is for unseen rows, so it accepts these."}
    return {}


@pytest.mark.filterwarnings("ignore:y has several values")
@pytest.mark.filterwarnings("ignore:.*normal rows can hold")
@parametrize_with_checks(
    [
        SVDD(),
        SVDD(kernel="linear"),
        SVDD(novelty=True),
        NystroemSVDD(),
        NystroemSVDD(n_components=8),
        SVDDMonitor(),
        SVDDMonitor(SVDD(sigma="scale"), false_alarm_rate=0.1),
        SVDD(window=500),
        SeriesMonitor(),
        SeriesMonitor(window=500),
        SVDD(contamination=0.1),
        SVC(),
        SVC(probability=True),
        SVR(),
        SVR(kernel="precomputed"),
        OneClassSVM(),
        Whitener(),
        SMOClassifier(),
        SMOClassifier(kernel="linear"),
        SMOClassifier(kernel="precomputed"),
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("model", "grid"),
    [(SVDD(), {"model__sigma": [0.01, 2.0]}), (SMOClassifier(), {"model__gamma": [1e4, 0.25]})],
)
def test_a_parallel_grid_search_over_a_pipeline_needs_no_scoring(model, grid):
    X, y = two_classes(shift=3.0)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    pipeline = Pipeline(
        [("scale", StandardScaler().set_output(transform="pandas")), ("model", model)]
    )
    search = GridSearchCV(pipeline, grid, cv=StratifiedKFold(3), n_jobs=2).fit(frame, y)
    assert search.best_index_ == 1
    assert search.best_score_ > 0.9
    best = search.best_estimator_
    assert list(best[-1].feature_names_in_) == ["a", "b", "c"]
    for twin in pickle.loads(pickle.dumps(best)), clone(best).fit(frame, y):
        assert_array_equal(twin.decision_function(frame), best.decision_function(frame))


@pytest.mark.parametrize(
    "kind", [SVDD, NystroemSVDD, SMOClassifier, SVDDMonitor, SeriesMonitor, SVC, SVR, OneClassSVM]
)
def test_a_notebook_shows_help_for_every_parameter(kind):
    for name in kind().get_params():
        assert f"\n    {name} : " in kind.__doc__.replace("\n" + name, "\n    " + name)
    if "param-doc-description" in StandardScaler()._repr_html_().split("</style>")[1]:
        shown = kind()._repr_html_().split("</style>")[1]
        assert shown.count('class="param-doc-description"') == len(kind().get_params())
