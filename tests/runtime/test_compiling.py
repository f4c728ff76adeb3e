"""Compiling, and the cache of machine code."""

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
    for folder in [package, *filter(Path.is_dir, package.iterdir())]:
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
