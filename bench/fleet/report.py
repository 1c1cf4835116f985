"""Progress and trouble, on standard error."""

import sys
import time
from typing import Any

from tqdm import tqdm

from opbench.bench.fleet.group import Group
from opbench.results.reports.text import printable

_LINE_SECONDS = 10.0
"""How often a log, where a bar cannot be redrawn, gets a line for each group."""


class Report:
    def __init__(self) -> None:
        self.has_failure = False
        self._bars: dict[Group, Any] = {}
        self._lines: dict[Group, tuple[float, int]] = {}
        tqdm.monitor_interval = 0  # Its thread would run beside the measured code.

    def note(self, message: str) -> None:
        tqdm.write(f"opbench: {printable(message)}", file=sys.stderr)

    def fail(self, message: str) -> None:
        """Something that was asked for will not be measured."""
        self.has_failure = True
        self.note(message)

    def progress(self, group: Group) -> None:
        done, total, now = len(group.done), len(group.forms), time.monotonic()
        if sys.stderr.isatty():
            if group not in self._bars:
                self._bars[group] = tqdm(desc=printable(group.title), total=total, unit=" forms", leave=False)
            self._bars[group].update(done - self._bars[group].n)
            return
        then, shown = self._lines.get(group, (-_LINE_SECONDS, -1))
        if done != shown and (done == total or shown <= 0 or now > then + _LINE_SECONDS):
            self._lines[group] = now, done
            self.note(f"run {group.id}, {group.title}: {done:,} of {total:,} forms")

    def close(self) -> None:
        for bar in reversed(self._bars.values()):
            bar.close()
