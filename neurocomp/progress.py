"""Progress bars, on standard error and only on a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def reporting(
    progress: Callable[[int], None] | bool | None, label: str, total: int
) -> Iterator[Callable[[int], None]]:
    """What to call with each further amount done: `progress` itself, or for True a bar's."""
    if progress is not True:
        yield progress or (lambda _done: None)
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.advance(task, done)
