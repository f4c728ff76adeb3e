"""A kernel and its parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from svdd.kernels import profiles
from svdd.kernels.profiles import Profile
from svdd.runtime.arrays import Matrix

type KernelFunction = Callable[[Matrix, Matrix], Matrix]

RADIAL = ("rbf", "laplacian")
SHAPES = {
    "rbf": profiles.GAUSSIAN,
    "laplacian": profiles.LAPLACIAN,
    "linear": profiles.IDENTITY,
    "poly": profiles.POLYNOMIAL,
    "sigmoid": profiles.SIGMOID,
    "precomputed": profiles.IDENTITY,
}


@dataclass(frozen=True)
class Kernel:
    """A kernel function, in the form that this package evaluates.

    ===========  ====================================
    rbf          ``exp(-gamma * d**2) - 1``
    laplacian    ``exp(-sqrt(gamma) * d) - 1``
    linear       ``(x - origin) . (z - origin)``
    poly         ``(gamma * x . z + coef0) ** degree``
    sigmoid      ``tanh(gamma * x . z + coef0)``
    ===========  ====================================

    Neither the shift by 1 nor the origin changes a solution; both keep sums from cancelling.
    ``precomputed`` means that ``X`` holds distances to the training rows, or, for the kernel of
    that name, kernel values.
    """

    function: str | KernelFunction
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0
    origin: Matrix | None = None
    precomputed: bool = False

    @cached_property
    def radial(self) -> bool:
        """Whether it depends on the distance between two rows alone."""
        return self.function in RADIAL

    @property
    def shift(self) -> float:
        """What must be added to this kernel's values to give the textbook ones."""
        return float(self.radial)

    @property
    def profile(self) -> Profile:
        """A named kernel for the compiled loops, in fixed types so that they compile once."""
        assert isinstance(self.function, str)
        shape = SHAPES[self.function]
        return Profile(self.radial, shape, float(self.gamma), float(self.coef0), int(self.degree))

    @property
    def fields(self) -> dict[str, object]:
        """The arguments that make this kernel again."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def headroom(self, level: float) -> tuple[float, float]:
        """How far a mean of radial kernel values is above its least, -1, and below its most, 0."""
        above_least = level + self.shift
        below_most = abs(level)
        return above_least, below_most
