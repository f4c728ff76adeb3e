"""Compiling, and the cache of machine code."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import run_python

import svdd


def test_an_install_with_no_writable_cache_folder(tmp_path):
    # A file in each folder's place stops even root from writing there.
    package = tmp_path / "svdd"
    shutil.copytree(
        Path(svdd.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    for folder in [package, *package.rglob("*/")]:
        (folder / "__pycache__").touch()
    blocked = str(package / "__pycache__" / "cache")
    code = """
        import svdd
        from svdd.kernels.backends.dense_sweep import sweep_dense
        print(svdd.SVDD().fit([[0], [1], [2]]).predict([[1], [9]]), sweep_dense.stats.cache_path)
    """
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], blocked)
    assert run_python(code, PYTHONPATH=str(tmp_path), **places) == "[ 1 -1] None"


def test_an_upgrade_that_changes_one_file_runs_the_new_machine_code(tmp_path):
    package = tmp_path / "svdd"
    shutil.copytree(Path(svdd.__file__).parent, package)
    code = """
        import numpy as np
        from svdd.kernels import Basis, Kernel
        print(Basis(Kernel("rbf"), np.zeros((1, 1))).values(np.ones((1, 1)))[0, 0])
    """
    assert float(run_python(code, PYTHONPATH=str(tmp_path))) == pytest.approx(np.expm1(-1))
    profiles = package / "kernels" / "profiles.py"
    profiles.write_text(profiles.read_text().replace("rate = -gamma *", "rate = -2 * gamma *"))
    assert float(run_python(code, PYTHONPATH=str(tmp_path))) == pytest.approx(np.expm1(-2))


def test_a_disabled_compiler_is_named():
    code = """
        import svdd
        try:
            svdd.SVDD().fit([[0.0], [1.0]])
        except RuntimeError as error:
            print(error)
    """
    assert "NUMBA_DISABLE_JIT" in run_python(code, NUMBA_DISABLE_JIT="1")


LOOP = """
from svdd.runtime.jit import compiled, subroutine
from svdd.runtime import far
from svdd.runtime.near import (
    NEAR,
)

@subroutine
def inner():
    return NEAR + far.FAR

@compiled
def loop():
    return inner()
"""


@pytest.mark.parametrize("zipped", [False, True], ids=["folder", "zip"])
def test_a_change_to_any_module_that_a_loop_imports_compiles_it_again(zipped, tmp_path):
    """A copy of ``runtime`` alone, with a loop whose constants come from plain modules."""
    package = tmp_path / "tree" / "svdd"
    runtime = package / "runtime"
    shutil.copytree(
        Path(svdd.__file__).parent / "runtime",
        runtime,
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    (package / "__init__.py").touch()
    (runtime / "loop.py").write_text(LOOP)
    (runtime / "near.py").write_text("from svdd.runtime.beyond import BEYOND\nNEAR = BEYOND")

    def run_after_writing(**modules):
        for name, text in modules.items():
            (runtime / f"{name}.py").write_text(text)
        path = str(package.parent)
        if zipped:
            path = shutil.make_archive(str(tmp_path / "library"), "zip", path)
        code = "from svdd.runtime.loop import loop; print(loop(), len(loop.stats.cache_hits))"
        places = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(tmp_path / "home"))
        return run_python(code, PYTHONPATH=path, PYTHONDONTWRITEBYTECODE="1", **places)

    assert run_after_writing(beyond="BEYOND = 1", far="FAR = 10") == "11 0"
    assert run_after_writing(unrelated="OTHER = 5") == "11 1"
    assert run_after_writing(beyond="BEYOND = 2") == "12 0"
    assert run_after_writing(far="FAR = 20") == "22 0"


def test_the_package_imports_itself_only_in_the_form_that_the_cache_follows():
    for path in Path(svdd.__file__).parent.rglob("*.py"):
        assert not re.search(r"(?m)^(import svdd|from \.)", path.read_text()), path


def test_importing_changes_nothing_for_other_users_of_numba():
    code = """
        import numba
        import numpy as np
        from numba.core import event
        from numba.experimental import jitclass

        def settings():
            options = {name: value for name, value in vars(numba.config).items() if name.isupper()}
            listeners = {kind: list(found) for kind, found in event._registered.items() if found}
            return options, listeners

        before = settings()
        import svdd, svdd.svm
        assert settings() == before

        @jitclass([("total", numba.float64)])
        class Counter:
            def __init__(self):
                self.total = 0.0

            def add(self, value):
                self.total = self.total + value

        counter = Counter()
        counter.add(2.5)
        space = {}
        exec("def f(x): return (x + 1) * 2 / 4 - x < x", space)
        f = numba.njit(space["f"])
        print(counter.total, f(0), f(np.float32(1)), f(np.arange(2.0)))
    """
    assert run_python(code) == "2.5 False True [False  True]"
