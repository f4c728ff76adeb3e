"""Pictures of fitted models, in scikit-learn's Display style. Needs the extra ``plot``."""

try:
    from svdd.plotting.events import EventDisplay
    from svdd.plotting.expected import ExpectedDisplay
    from svdd.plotting.models import BoundaryDisplay, TuningDisplay
    from svdd.plotting.monitors import ContributionDisplay, ControlChartDisplay
except ImportError as error:
    raise ImportError(
        "svdd.plotting needs matplotlib: install it, or svdd's extra 'plot'."
    ) from error

__all__ = [
    "BoundaryDisplay",
    "ContributionDisplay",
    "ControlChartDisplay",
    "EventDisplay",
    "ExpectedDisplay",
    "TuningDisplay",
]
