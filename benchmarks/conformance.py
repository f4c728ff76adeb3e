"""Run scikit-learn's installed SVM tests with this package's three classes swapped in.

This module is both a section of the benchmarks, and the pytest plugin that does the swapping.
"""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest
import sklearn.svm

import svdd.svm

FILES = "test_svm.py", "test_sparse.py"
HEADLINE = "Tests that reach our classes"
uses, outcomes = [], {}


def run(source):
    tests = [str(Path(sklearn.svm.__file__).parent / "tests" / name) for name in FILES]
    with tempfile.NamedTemporaryFile(suffix=".ini") as empty:  # leaves out this project's settings
        command = [sys.executable, "-m", "pytest", "-p", __name__, "-p", "no:cacheprovider"]
        command += ["-c", empty.name, "--tb=no", "-rN", *tests]
        report = subprocess.run(command, capture_output=True, text=True).stdout
    print(f"\n{report[report.index(HEADLINE) : report.rindex('===== ')].strip('=')}")


def pytest_configure(config):
    for name in "SVC", "SVR", "OneClassSVM":
        kind = getattr(svdd.svm, name)
        setattr(sklearn.svm, name, kind)
        kind.__getattribute__ = _counted(kind.__getattribute__)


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
