import numpy as np
import pytest
import sklearn
import sklearn.svm
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import normal, two_classes

from svdd import SVDD, SeriesMonitor, SVDDMonitor
from svdd.metrics import average_precision_scorer, f1_scorer, roc_auc_scorer


@pytest.mark.parametrize("label", [1, 0, "fault"])
@pytest.mark.parametrize(
    "wrap", [lambda sphere: make_pipeline(StandardScaler(), sphere), SVDDMonitor]
)
def test_scorers_know_which_label_is_the_outlier(label, wrap):
    X, signs = two_classes(400, shift=2.0)
    truth = signs == -1
    y = np.where(truth, label, "ok" if label == "fault" else 1 - label)
    model = wrap(SVDD(sigma=3.0, outlier_label=label)).fit(X, y)
    abnormality = -model.decision_function(X)
    assert roc_auc_scorer(model, X, y) == roc_auc_score(truth, abnormality) > 0.9
    assert average_precision_scorer(model, X, y) == average_precision_score(truth, abnormality)
    assert f1_scorer(model, X, y) == f1_score(truth, model.predict(X) == -1)


def test_a_search_with_a_scorer_picks_the_better_model():
    X, signs = two_classes(400, shift=2.0)
    y, folds = (signs == -1).astype(int), StratifiedKFold(3)
    search = GridSearchCV(
        SVDD(outlier_label=1), {"sigma": [0.02, 3.0]}, scoring=roc_auc_scorer, cv=folds
    )
    assert search.fit(X, y).best_params_ == {"sigma": 3.0}
    assert roc_auc_scorer(search, X, y) > 0.9
    with pytest.raises(ValueError, match="outlier_label=-1"):
        roc_auc_scorer(SVDD().fit(X), X, y)


@pytest.mark.parametrize("is_routed", [False, True])
def test_weights_reach_a_dict_of_scorers(is_routed):
    (X, y), weights = two_classes(), 1.0 + 9 * (np.arange(200) % 5 == 0)
    train, test = np.split(np.arange(200), 2)
    scoring = {"area": roc_auc_scorer, "f1": f1_scorer}
    with sklearn.config_context(enable_metadata_routing=is_routed):
        model = SVDD().set_fit_request(sample_weight=True) if is_routed else SVDD()
        search = GridSearchCV(model, {"sigma": [2.0]}, scoring=scoring, cv=[(train, test)])
        results = search.set_params(refit=False).fit(X, y, sample_weight=weights).cv_results_
    scores = SVDD(sigma=2.0).fit(X[train], y[train], weights[train]).decision_function(X[test])
    expected = roc_auc_score(y[test], scores, sample_weight=weights[test])
    assert results["mean_test_area"] == pytest.approx(expected)
    assert expected != pytest.approx(roc_auc_score(y[test], scores))


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_groups_reach_a_series_monitor(in_pipeline):
    groups, y = np.arange(1200) % 4, np.where(np.arange(1200) // 40 == 20, -1, 1)
    X = normal(1200, 3) + 6 * (y == -1)[:, None]
    with sklearn.config_context(enable_metadata_routing=True):
        model = SeriesMonitor().set_fit_request(groups=True)
        model = make_pipeline(StandardScaler(), model) if in_pipeline else model
        options = {"cv": GroupKFold(2), "params": {"groups": groups}, "error_score": "raise"}
        assert (
            cross_validate(model, X, y, scoring=roc_auc_scorer, **options)["test_score"].min() > 0.9
        )
    declining = roc_auc_scorer.set_score_request(groups=False).get_metadata_routing()
    assert declining.score.requests == {"sample_weight": True, "groups": False}
