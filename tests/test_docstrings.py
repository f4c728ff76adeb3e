"""Every public docstring lists its parameters and what it returns."""

import inspect

import pytest
from numpydoc.validate import validate

import svdd
import svdd.metrics
import svdd.plotting
import svdd.svm
from svdd.monitor.whitening import Whitener
from svdd.series.stream import Stream

ESTIMATORS = [getattr(svdd, name) for name in svdd.__all__]
ESTIMATORS += [svdd.svm.SVC, svdd.svm.SVR, svdd.svm.OneClassSVM]
DISPLAYS = [getattr(svdd.plotting, name) for name in svdd.plotting.__all__]


def public_names():
    """Each class, and each method under the class that defines it."""
    yield from (f"{kind.__module__}.{kind.__name__}" for kind in [*ESTIMATORS, Whitener])
    for kind in *ESTIMATORS, *DISPLAYS, Whitener, Stream, type(svdd.metrics.f1_scorer):
        for owner in (base for base in kind.__mro__ if base.__module__.startswith("svdd.")):
            for name in vars(owner):
                is_method = callable(getattr(owner, name)) and not name.endswith("_request")
                if is_method and not name.startswith("_"):
                    yield f"{owner.__module__}.{owner.__name__}.{name}"
    yield "svdd.onnx.to_onnx"


@pytest.mark.parametrize("name", sorted(set(public_names())))
def test_parameters_and_returns(name):
    if name.startswith("svdd.onnx"):
        pytest.importorskip("svdd.onnx", exc_type=ImportError)
    faults = validate(name)["errors"]
    assert [text for code, text in faults if code[:2] in ("PR", "RT") or code == "GL08"] == []


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_each_estimator_cites_its_method(kind):
    assert "\nReferences\n" in inspect.getdoc(kind)
