"""Progress bars on standard error, if it is a terminal. Rich draws them."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from opbench.results.records.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_REDRAW_SECONDS = 0.25


class Bars:
    """Bars that appear once the work has taken `delay` seconds, and are gone when it ends."""

    def __init__(self, delay: float = 1.0) -> None:
        self._bars: list[Bar] = []
        self._display: Progress | None = None
        self._next_drawing = time.monotonic() + delay if sys.stderr.isatty() else float("inf")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def add(self, title: str, total: int, unit: str = "forms") -> "Bar":
        self._bars.append(Bar(self, title, total, unit))
        return self._bars[-1]

    def print(self, line: str) -> None:
        """Writes a line on standard error, above the bars."""
        if self._display:
            self._display.console.out(printable(line), highlight=False)
        else:
            print(printable(line), file=sys.stderr)

    def draw(self) -> None:
        if time.monotonic() < self._next_drawing:
            return
        display = self._display = self._display or _display()
        for bar in self._bars:
            if bar.task is None:
                bar.task = display.add_task(printable(bar.title), total=bar.total, count="", remark="")
            count = f"{bar.done:,}/{bar.total:,} {bar.unit}"
            display.update(bar.task, completed=bar.done, count=count, remark=printable(bar.remark))
        display.refresh()
        self._next_drawing = time.monotonic() + _REDRAW_SECONDS

    def close(self) -> None:
        if self._display:
            self._display.stop()
        self._display, self._next_drawing = None, float("inf")


@dataclass(eq=False)
class Bar:
    bars: Bars
    title: str
    total: int
    unit: str
    done: int = 0
    remark: str = ""
    task: "TaskID | None" = None

    def update(self, count: int = 1) -> None:
        self.done += count
        self.bars.draw()


@contextmanager
def progress_bar(title: str, total: int, unit: str = "forms", delay: float = 1.0) -> Iterator[Bar]:
    with Bars(delay) as bars:
        bar = bars.add(title, total, unit)
        bars.draw()
        yield bar


def _display() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    display = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(24),
        TextColumn("{task.fields[count]}", markup=False),
        TimeElapsedColumn(),
        TextColumn("{task.fields[remark]}", style="dim", markup=False),
        console=Console(stderr=True),
        auto_refresh=False,  # Its thread would run beside the measured code.
        transient=True,
        redirect_stdout=False,  # Rich would send results to standard error.
    )
    display.start()
    display.console.show_cursor()  # Ctrl-Z or a kill would leave it hidden.
    return display
