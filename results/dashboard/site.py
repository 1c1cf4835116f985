"""Puts the site together: its pages, their scripts, and the data that those load."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from string import Template

from opbench.results.analysis.history import History, Timeline, read_history
from opbench.results.analysis.regressions import RUNS_NEEDED, Event, find_regressions, rank
from opbench.results.dashboard import columns, model_data, table_data
from opbench.results.dashboard.columns import Column
from opbench.results.dashboard.form_data import Shards, compact, history_line
from opbench.results.records.run_json import Json
from opbench.results.reports.regressions_report import change_to_json

_ASSETS = Path(__file__).with_name("assets")
_PAGES = {
    "table": "Table",
    "form": "Form",
    "regressions": "Regressions",
    "models": "Models",
    "index": "Overview",
}


class Site:
    """Takes one CPU at a time, so that only one history is ever in memory."""

    def __init__(self, threshold: float, since: datetime | None) -> None:
        self._threshold = threshold
        self._since = since
        self._columns: list[Column] = []
        self._described: list[Json] = []
        self._shards = Shards()
        self._events: list[tuple[Event, Json]] = []
        self._unconfirmed: list[list[Json]] = []

    def add(self, timeline: Timeline) -> None:
        history = read_history(timeline)
        findings = find_regressions(history, self._threshold, self._since)
        column = columns.load_column(len(self._columns), history)
        self._columns.append(column)
        self._described.append(columns.describe(column, history, findings))
        self._shards.add(column, history, findings)
        self._events += [(event, _event(event, column, history)) for event in findings.events]
        self._unconfirmed.append([change_to_json(change) for change in findings.unconfirmed])

    def files(self) -> dict[str, str]:
        """Each file's text by its path. Pages come last, so none is written before what it loads."""
        files = {f"data/{name}.js": _script(name, text) for name, text in self._data()}
        files |= _assets(with_plots=bool(self._columns))
        # In every link to a script, so that a browser never mixes a cached site with a newer one.
        stamp = hashlib.sha256()
        for text in files.values():
            stamp.update(text.encode())
        page = Template((_ASSETS / "page.html").read_text(encoding="utf-8"))
        return files | {
            f"{name}.html": page.substitute(page=name, title=title, stamp=stamp.hexdigest()[:10])
            for name, title in _PAGES.items()
        }

    def _data(self) -> Iterator[tuple[str, str]]:
        yield from self._shards.files()
        yield from _table(self._columns, self._threshold)
        checks = []
        for number, (summary, pairs) in enumerate(model_data.checks(self._columns, self._threshold)):
            checks.append(summary)
            yield f"check-{number}", compact(pairs)
        events = sorted(self._events, key=lambda entry: rank(entry[0]))
        changes = [[change_to_json(change) for change in event.changes] for event, _ in events]
        yield "regressions", compact({"changes": changes, "unconfirmed": self._unconfirmed})
        names = columns.names([column.timeline for column in self._columns])
        site = {
            "version": version("opbench"),
            "threshold": self._threshold,
            "runsNeeded": RUNS_NEEDED,
            "columns": [name | rest for name, rest in zip(names, self._described, strict=True)],
            "events": [described for _, described in events],
            "checks": checks,
        }
        yield "site", compact(site)


def _table(all_columns: Sequence[Column], threshold: float) -> Iterator[tuple[str, str]]:
    forms = table_data.list_forms(all_columns)
    index = {(form["target"], form["name"]): at for at, form in enumerate(forms)}
    yield "forms", compact(forms)
    for column in all_columns:
        yield f"column-{column.index}", compact(table_data.cells(column, index))
        yield (
            f"against-{column.index}",
            compact(table_data.differences(column, all_columns, index, threshold)),
        )


def _event(event: Event, column: Column, history: History) -> Json:
    worst = event.changes[0]
    return {
        "column": column.index,
        "shape": event.shape.value,
        "slower": event.slower,
        "forms": len(event.forms),
        "left": event.left,
        "arrived": event.arrived,
        "host": columns.host_changes_to_json(event.host_changes),
        "worst": change_to_json(worst),
        "history": history_line(worst.figure, history.figures[worst.form][worst.figure]),
    }


def _script(name: str, text: str) -> str:
    """JSON in a string parses faster than the same as code, and cannot be anything but data."""
    literal = text.replace("\\", "\\\\").replace("'", "\\'")
    return f"receive({json.dumps(name)}, '{literal}');\n"


def _assets(with_plots: bool) -> dict[str, str]:
    assets = {
        f"assets/{path.name}": path.read_text(encoding="utf-8")
        for path in sorted(_ASSETS.iterdir())
        if path.suffix in (".js", ".css")
    }
    if with_plots:
        from plotly.offline import get_plotlyjs

        assets["assets/plotly.min.js"] = get_plotlyjs()
    return assets
