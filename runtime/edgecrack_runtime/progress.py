"""Progress bars. They go to standard error, and only if it is a terminal."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from operator import length_hint
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

T = TypeVar("T")


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Keep working when the reader of the output has gone. By default, Rich would exit."""
        self.quiet = True


console = _Console(stderr=True, markup=False, highlight=False, emoji=False)


@contextmanager
def progress_bar(description: str, total: int | None) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each step. The bar is erased at the end."""
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as progress:
        task = progress.add_task(description, total=total)
        yield lambda: progress.advance(task)


def track(items: Iterable[T], description: str, total: int = 0) -> Iterator[T]:
    with progress_bar(description, length_hint(items, total)) as advance:
        for item in items:
            yield item
            advance()
