"""Run scikit-learn's installed SVM tests with this package's SVC and OneClassSVM swapped in.

This module is both a section of the benchmarks, and the pytest plugin that does the swapping.
"""

import subprocess
import sys
import tempfile
from collections import Counter
from functools import wraps
from pathlib import Path

import pytest
import sklearn.svm

import svdd.svm

FILES = "test_svm.py", "test_sparse.py"
DROP = "--drop-probability"
HEADLINE = "Tests that reach our classes"
uses, outcomes = [], {}


def run(source):
    tests = [str(Path(sklearn.svm.__file__).parent / "tests" / name) for name in FILES]
    with tempfile.NamedTemporaryFile(suffix=".ini") as empty:  # leaves out this project's settings
        command = [sys.executable, "-m", "pytest", "-p", __name__, "-p", "no:cacheprovider"]
        command += ["-c", empty.name, "--tb=no", "-rN", *tests]
        for title, flags in ("As they are", []), ("With probability=True dropped", [DROP]):
            report = subprocess.run(command + flags, capture_output=True, text=True).stdout
            summary = report[report.index(HEADLINE) : report.rindex("===== ")]
            print(f"\n{title}. {summary.strip('=')}")


def pytest_addoption(parser):
    parser.addoption(DROP, action="store_true", help="many tests set it and test something else")


def pytest_configure(config):
    for name in svdd.svm.__all__:
        kind = getattr(svdd.svm, name)
        setattr(sklearn.svm, name, kind)
        kind.__getattribute__ = _counted(kind.__getattribute__)
    if config.getoption(DROP):
        fit = svdd.svm.SVC.fit
        svdd.svm.SVC.fit = wraps(fit)(
            lambda self, *a, **k: fit(self.set_params(probability=False), *a, **k)
        )


def _counted(get):
    def counted(estimator, name):
        if name in ("fit", "predict", "decision_function", "coef_"):
            uses.append(name)
        return get(estimator, name)

    return counted


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    uses.clear()
    try:
        result = yield
    except (Exception, pytest.fail.Exception) as error:
        outcomes[item.name] = f"{type(error).__name__}: {' '.join(str(error).split())[:110]}"
        raise
    if uses:
        outcomes[item.name] = None
    return result


def pytest_terminal_summary(terminalreporter):
    failures = {name: cause for name, cause in outcomes.items() if cause}
    n_passed = len(outcomes) - len(failures)
    terminalreporter.line(f"{HEADLINE}: {n_passed} of {len(outcomes)} pass\n")
    tests = Counter((name.split("[")[0], cause[:60]) for name, cause in failures.items())
    for (name, cause), count in tests.items():
        terminalreporter.line(f"- {name} ({count}): {cause}")
