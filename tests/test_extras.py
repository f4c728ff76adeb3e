"""The package imports without its extras, and a module that needs one names it."""

import pytest
from support import run_python


@pytest.mark.parametrize(
    ("module", "library", "extra"),
    [
        ("svdd.plotting", "matplotlib", "plot"),
        ("svdd.onnx", "skl2onnx", "onnx"),
        ("svdd.onnx", "onnxruntime", "onnx"),
    ],
)
def test_a_missing_extra_is_named(module, library, extra):
    code = f"""
        import sys
        sys.modules[{library!r}] = None
        import svdd
        try:
            import {module}
        except ImportError as error:
            print(error)
    """
    assert f"extra '{extra}'" in run_python(code)
