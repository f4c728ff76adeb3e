"""The examples, and the Python blocks in the README and the docs, run as they stand."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import svdd

ROOT = Path(__file__).parent.parent
SCRIPTS = {
    "quickstart.py": r"SVDD flags [789]\d% of the malignant",
    "boundary.py": r"rejects [2-7]\.\d% of",
    "grid_search.py": r"Classifier: .* 0\.9\d",
    "process_monitoring.py": r"second normal run: [01]\.\d%",
    "parquet_to_alarms.py": r"\n7 +1\d\d\n",
}
PRINTED_IN_NOTEBOOKS = {
    "export_to_stream.ipynb": [
        r"Columns that drift: \['temperature'\]",
        r"alarm since 2024-03-05 04:2\d:00, in \['flow'\]",
        r"stuck since 2024-03-05 07:40:00, in \['pressure'\]",
        r"missing since 2024-03-05 10:40:00, in \['current'\]",
    ],
    "turbine_year.ipynb": [
        r"with updates: [01]\.\d%",
        r"Hours 54\d\d to 5899, gradual: TAT reads",
        r"new sensor: (9\d|100)%",
        r"after the rebaseline: [01]\.\d%",
    ],
}
DEPRECATIONS_FAIL = "error::DeprecationWarning,error::FutureWarning"
ENVIRONMENT = {**os.environ, "MPLBACKEND": "Agg", "PYTHONWARNINGS": DEPRECATIONS_FAIL}


def programs_in_the_docs():
    """Each page's blocks as one program. A page that exports to ONNX also runs without that."""
    for page in sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")]):
        blocks = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
        without_onnx = [block for block in blocks if "onnx" not in block]
        if without_onnx:
            yield pytest.param("\n".join(without_onnx), id=page.name)
        if blocks != without_onnx:
            yield pytest.param("\n".join(blocks), id=f"{page.name}-onnx")


@pytest.mark.parametrize("name", SCRIPTS)
def test_script(name):
    command = [sys.executable, ROOT / "examples" / name]
    assert re.search(SCRIPTS[name], subprocess.check_output(command, env=ENVIRONMENT, text=True))


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.ipynb")), ids=lambda path: path.name)
def test_notebook(path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    run = NotebookClient(nbformat.read(path, 4)).execute(cwd=str(path.parent))
    saved, outputs = (
        [output for cell in notebook.cells for output in cell.get("outputs", [])]
        for notebook in (nbformat.read(path, 4), run)
    )
    pictures = [sum("image/png" in o.get("data", {}) for o in some) for some in (saved, outputs)]
    assert pictures[0] == pictures[1] > 0
    printed = "".join(output.get("text", "") for output in outputs)
    for pattern in PRINTED_IN_NOTEBOOKS.get(path.name, []):
        assert re.search(pattern, printed)


@pytest.mark.parametrize("code", list(programs_in_the_docs()))
def test_code_in_the_docs(code, tmp_path):
    if "onnx" in code:
        pytest.importorskip("svdd.onnx", exc_type=ImportError)
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", svdd.__all__)
def test_the_example_in_each_docstring(name):
    results = doctest.testmod(sys.modules[getattr(svdd, name).__module__])
    assert results.attempted > 0
    assert results.failed == 0
