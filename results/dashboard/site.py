"""Puts the site together: its pages, their scripts, and the data that those load."""

import base64
import hashlib
import json
import zlib
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from string import Template

from opbench.results.analysis.events import Event, rank
from opbench.results.analysis.history import History, Timeline, read_history
from opbench.results.analysis.regressions import Findings, Rules, gating, judge_history
from opbench.results.dashboard import columns, gate_data, model_data, structure_data, table_data
from opbench.results.dashboard.columns import Column
from opbench.results.dashboard.form_data import Shards, compact, run_to_json
from opbench.results.dashboard.notation_data import notations
from opbench.results.records.run_json import Json
from opbench.results.reports.regressions_report import change_to_json

_ASSETS = Path(__file__).with_name("assets")
_QUICK_COMPRESSION = 3
_PAGES = {
    "table": "Table",
    "form": "Form",
    "regressions": "Regressions",
    "structure": "Structure",
    "models": "Models",
    "index": "Overview",
}


class Site:
    """Takes one CPU at a time, so that only one history is ever in memory."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._columns: list[Column] = []
        self._described: list[Json] = []
        self._shards = Shards()
        self._events: list[tuple[Event, Json]] = []
        self._findings: list[Findings] = []
        self._verdicts: dict[Findings, Json] = {}

    def add(self, timeline: Timeline) -> None:
        hosts = [self._add_host(host) for host in timeline.hosts if timeline.tracked]
        history = read_history(timeline)
        findings = self._judge(history, hosts) if timeline.tracked else None
        column = columns.load_column(len(self._columns), history)
        verdicts = [self._verdicts[one] for one in findings.with_hosts] if findings else []
        runs = gate_data.runs_to_json(history)
        self._shards.add(column, history, findings.events if findings else ())
        self._columns.append(column)
        self._described.append(columns.describe(column) | {"runs": runs, "histories": verdicts})
        self._findings += [findings] if findings else []

    def _add_host(self, timeline: Timeline) -> Findings:
        history = read_history(timeline)
        findings = self._judge(history, ())
        self._verdicts[findings]["runs"] = gate_data.runs_to_json(history)
        self._shards.add_host(history, findings.events)
        return findings

    def _judge(self, history: History, hosts: Sequence[Findings]) -> Findings:
        findings = judge_history(history, self._rules, hosts)
        self._verdicts[findings] = gate_data.verdict_to_json(findings) | {"index": len(self._verdicts)}
        column = {"column": len(self._columns)}
        self._events += [(one, gate_data.event_to_json(one, history) | column) for one in findings.events]
        return findings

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
        yield from _table(self._columns, self._rules.threshold)
        yield "structure", compact([structure_data.newest(column.timeline) for column in self._columns])
        checks = []
        for number, (summary, pairs) in enumerate(model_data.checks(self._columns, self._rules.threshold)):
            checks.append(summary)
            yield f"check-{number}", compact(pairs)
        events = sorted(self._events, key=lambda entry: rank(entry[0]))
        members = [gate_data.members_to_json(event) for event, _ in events]
        unconfirmed = [list(map(change_to_json, one.unconfirmed)) for one in self._verdicts]
        yield "regressions", compact({"members": members, "unconfirmed": unconfirmed})
        counting = set(gating(self._findings))
        for findings, verdict in self._verdicts.items():
            verdict["retired"] = findings not in counting
        names = columns.names([column.timeline for column in self._columns])
        site = {
            "version": version("opbench"),
            "threshold": self._rules.threshold,
            "since": self._rules.since and run_to_json(self._rules.since),
            "columns": [name | rest for name, rest in zip(names, self._described, strict=True)],
            "events": [described for _, described in events],
            "checks": checks,
        }
        yield "site", compact(site)


def _table(all_columns: Sequence[Column], threshold: float) -> Iterator[tuple[str, str]]:
    forms = table_data.list_forms(all_columns)
    index = {(form["target"], form["name"]): at for at, form in enumerate(forms)}
    yield "forms", compact(forms)
    yield "notations", compact(notations((column.run.host.target for column in all_columns), forms))
    for column in all_columns:
        yield f"column-{column.index}", compact(table_data.cells(column, index))
        yield (
            f"against-{column.index}",
            compact(table_data.differences(column, all_columns, index, threshold)),
        )


def _script(name: str, text: str) -> str:
    """Compressed here, since a folder opened from the disk has no server to do it."""
    packed = base64.b64encode(zlib.compress(text.encode(), _QUICK_COMPRESSION)).decode()
    return f'receive({json.dumps(name)}, "{packed}");\n'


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
