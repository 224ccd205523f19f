"""Progress bars. They go to standard error, and only for the command line."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from simgym import ranks

T = TypeVar("T")

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_display: Progress | None = None


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show bars within this block. Outside it, as in a user's own program, all is silent."""
    global _display
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=24),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[note]}", markup=False),
    )
    _display = Progress(
        *columns,
        console=console,
        transient=True,
        refresh_per_second=2,
        redirect_stdout=sys.stdout.isatty(),
        disable=not console.is_terminal,
    )
    try:
        yield
    finally:
        _display.stop()
        _display = None


@contextmanager
def bar(description: str) -> Iterator[Callable[[float, str], None]]:
    """Show a bar, and yield a function that sets its finished share and the note beside it."""
    if (display := _display) is None or display.disable or not ranks.leads():
        yield lambda share, note: None
        return
    task = display.add_task(description, total=1.0, note="")
    display.start()
    try:
        yield lambda share, note: display.update(task, completed=share, note=note)
    finally:
        display.remove_task(task)
        if not display.tasks:
            display.stop()


def track(items: Sequence[T], description: str) -> Iterator[T]:
    """Iterate under a bar."""
    with bar(description) as update:
        for index, item in enumerate(items):
            update(index / len(items), f"{index}/{len(items)}")
            yield item


def say(message: str) -> None:
    """Print a line about the work under way, if progress is being shown."""
    if _display is not None and ranks.leads():
        console.print(message)
