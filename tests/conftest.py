import pytest
from hypothesis import HealthCheck, settings
from logs import log
from sklearn.base import clone

from svdd import SeriesMonitor

QUICK = {"derandomize": True, "deadline": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=25, **QUICK)
settings.register_profile("thorough", max_examples=2500, **QUICK)
settings.load_profile("quick")


@pytest.fixture
def model(request):
    """A fresh copy of each estimator that ``lineup.each`` names."""
    return clone(request.param)


@pytest.fixture
def small_samples(monkeypatch):
    """Make a few thousand rows take the path of millions: many batches, and sampling."""
    monkeypatch.setattr("svdd.nystroem.estimator.SAMPLE_ROWS", 6000)
    monkeypatch.setattr("svdd.inputs.batches.MAX_BATCH_ROWS", 3000)


@pytest.fixture(scope="session")
def series():
    return SeriesMonitor(false_alarm_rate=0.002).fit(log(2000, 0))
