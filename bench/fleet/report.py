"""Progress and trouble, on standard error."""

import sys
import time

from opbench.bench.fleet.group import Group
from opbench.results.reports.progress import Bar, Bars

_LINE_SECONDS = 10.0
"""How often a log, where a bar cannot be redrawn, gets a line for each group."""


class Report:
    def __init__(self) -> None:
        self.has_failure = False
        self._display = Bars(delay=0)
        self._bars: dict[Group, Bar] = {}
        self._lines: dict[Group, tuple[float, int]] = {}

    def note(self, message: str) -> None:
        self._display.print(f"opbench: {message}")

    def fail(self, message: str) -> None:
        """Something that was asked for will not be measured."""
        self.has_failure = True
        self.note(message)

    def progress(self, group: Group) -> None:
        done, total, now = len(group.done), len(group.forms), time.monotonic()
        if sys.stderr.isatty():
            if group not in self._bars:
                self._bars[group] = self._display.add(group.title, total)
            self._bars[group].update(done - self._bars[group].done)
            return
        then, shown = self._lines.get(group, (-_LINE_SECONDS, -1))
        if done != shown and (done == total or shown <= 0 or now > then + _LINE_SECONDS):
            self._lines[group] = now, done
            self.note(f"run {group.id}, {group.title}: {done:,} of {total:,} forms")

    def close(self) -> None:
        self._display.close()
