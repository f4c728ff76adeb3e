"""Progress bars, for terminals and notebooks."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Takes the share of the work that is done, and a few words on its state.
type Report = Callable[[float, str], None]


def silent(done: float, state: str) -> None:
    """Report nothing."""


@contextmanager
def progress(title: str, verbose: bool) -> Iterator[Report]:
    """Show a bar while the block runs, if ``verbose``. The bar never moves backwards."""
    if not verbose:
        yield silent
        return
    with warnings.catch_warnings():  # in a notebook without widgets, the text bar is as good
        warnings.filterwarnings("ignore", "IProgress not found")
        from tqdm.auto import tqdm

    layout = "{l_bar}{bar}| {elapsed}{postfix}"
    with tqdm(desc=title, total=100, bar_format=layout, miniters=0) as bar:

        def report(done: float, state: str) -> None:
            bar.set_postfix_str(state, refresh=False)
            percent = min(int(100 * done), 99)  # it is full only once the block has ended
            bar.update(max(percent - bar.n, 0))

        yield report
        bar.update(100 - bar.n)
