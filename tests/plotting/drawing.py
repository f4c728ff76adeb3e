"""What the displays' tests share."""

import io

import matplotlib
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

matplotlib.use("Agg")
NAMES = [r"cost $\notmaths{$", "_from $1 to $2"]


def drawn_text(display):
    """Render the figure, with text kept as text."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        display.figure_.savefig(out := io.StringIO(), format="svg")
    return out.getvalue()


def searched(model, **options):
    return GridSearchCV(model, {}, cv=2, scoring=lambda model, X, y=None: 0.0, **options)


WRAPPERS = {
    "pipeline": lambda model: make_pipeline(StandardScaler(), model),
    "search over a pipeline": lambda model: searched(make_pipeline(StandardScaler(), model)),
    "search in a pipeline": lambda model: make_pipeline(StandardScaler(), searched(model)),
    "nested": lambda model: make_pipeline(make_pipeline(StandardScaler()), make_pipeline(model)),
}
