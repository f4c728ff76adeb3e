"""The only code that evaluates a kernel."""

from svdd.kernels.gram import Gram
from svdd.kernels.kernel import RADIAL, Kernel

__all__ = ["RADIAL", "Gram", "Kernel"]
