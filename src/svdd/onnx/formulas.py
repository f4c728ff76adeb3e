"""What several kinds of model compute, as ONNX nodes. A score is a column until the last step."""

from svdd.inputs.numbers import LARGEST_VALUE
from svdd.kernels import Expansion
from svdd.kernels.logarithms import Mixture
from svdd.monitor.detectors.transforms import Whitening
from svdd.onnx.graph import Tensor
from svdd.onnx.kernels import Vectors
from svdd.svm.plane import PlaneModel


def kernel_sums(expansion: Expansion, x: Tensor) -> Tensor:
    """As `Expansion.sums`."""
    return Vectors.of(expansion.basis).sums(x, expansion.weights[:, None])


def mixture_logs(mixture: Mixture, x: Tensor) -> Tensor:
    """As `Mixture.logs`."""
    return Vectors.of(mixture.basis).log_sums(x, mixture.weights, mixture.apart)


def plane_decisions(model: PlaneModel, x: Tensor) -> Tensor:
    """As `PlaneModel.decisions`."""
    if len(model.basis) == 0:  # every training row was within a regression's tube
        zeros = (x * 0.0).reduce("Sum")
        return zeros - model.level
    return kernel_sums(model.expansion, x) - model.level


def whiten(model: Whitening, x: Tensor) -> Tensor:
    """Scale each column, and then correct the scale along each principal component."""
    centred = x - model.mean
    white = centred * (model.base_gains / model.scale)
    if len(model.gains) > 0:
        along_components = centred @ (model.components.T * model.gains / model.scale[:, None])
        white = white + along_components @ model.components
    return white.clip(LARGEST_VALUE)
