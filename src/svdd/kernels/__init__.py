"""The only code that evaluates a kernel."""

from svdd.kernels.basis import Basis
from svdd.kernels.expansion import Expansion
from svdd.kernels.gram import Gram
from svdd.kernels.kernel import RADIAL, Kernel, KernelFunction
from svdd.kernels.points import Point

__all__ = ["RADIAL", "Basis", "Expansion", "Gram", "Kernel", "KernelFunction", "Point"]
