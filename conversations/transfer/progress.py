"""The progress bar of the import, export and sync commands."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress, TaskID


class Bar(Progress):
    """Drawn on standard error, and only when that is a terminal."""

    def __init__(self, description: str, total: int | None = None) -> None:
        console = Console(stderr=True)
        super().__init__(console=console, transient=True, disable=not console.is_terminal)
        self._task: TaskID = self.add_task(escape(description), total=total)

    def show(self, done: int, total: int | None = None) -> None:
        self.update(self._task, completed=done, total=total)

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """So that a line can be written without the bar drawing over it."""
        self.stop()
        yield
        self.start()
