"""Progress bars: on standard error, only in a terminal or notebook, and gone when done."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances the bar by a number of units."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    shown = console.is_terminal or console.is_jupyter
    with Progress(console=console, transient=True, disable=not shown, redirect_stdout=False) as bar:
        task = bar.add_task(escape(description), total=total)
        yield lambda units: bar.advance(task, units)
