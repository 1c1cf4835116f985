"""What a form's page loads. Forms share files, so that a site has neither huge ones nor thousands."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Raw

from opbench.results.analysis.events import Event
from opbench.results.analysis.figure_history import Change
from opbench.results.analysis.figure_table import BOUND, INDEPENDENT, STABLE
from opbench.results.analysis.history import History
from opbench.results.analysis.sources import Source, began
from opbench.results.dashboard.columns import Column
from opbench.results.dashboard.newest import Dates
from opbench.results.records.readings import reading_of
from opbench.results.records.run import FormResult, figure_name
from opbench.results.records.run_json import Json, encode, form_to_json
from opbench.results.records.text import measure_command, ports_text
from opbench.results.reports.regressions_report import change_to_json
from opbench.targets.figure_names import case_of

_SHARDS = 128
_MARKS = np.array([ord("0") + (not x & STABLE) + 2 * bool(x & BOUND) for x in range(256)], np.uint8)
"""By a reading's state."""


def shard_of(form: str) -> int:
    return zlib.crc32(form.encode(errors="replace")) % _SHARDS


def compact(data: object) -> str:
    return json.dumps(data, separators=(",", ":"), allow_nan=False)


def run_to_json(run: Source) -> Json:
    created = run.header.created and began(run.header).isoformat(timespec="seconds")
    return {"name": run.name, "label": run.header.label, "created": created, "partial": run.header.partial}


class Shards:
    """Holds each result as text, which takes a small part of the memory that its history did."""

    def __init__(self) -> None:
        self._results: dict[int, list[str]] = defaultdict(list)
        self._snippets: dict[int, dict[str, int]] = defaultdict(dict)
        self._on_hosts: dict[str, list[Json]] = defaultdict(list)

    def add_host(self, history: History, events: Sequence[Event]) -> None:
        """Keep a host's history of the forms that changed on it, for the column that is added next."""
        for name, shifts in _shifts(events).items():
            host = Raw(compact(history.timeline.host))  # It may have bytes that are not UTF-8.
            plot = {"host": host, "history": history_lines(history, name), "shifts": shifts}
            self._on_hosts[name].append(plot)

    def add(self, column: Column, history: History, events: Sequence[Event]) -> None:
        shifts = _shifts(events)
        port_runs = {run: Raw(compact(run_to_json(run))) for run in column.timeline.with_ports}
        for name, form in column.forms.items():
            shard = shard_of(name)
            result = _form(form, column.dates[name], self._snippets[shard]) | {
                "column": column.index,
                "run": column.dates[name].newest,
                "portsRun": port_runs[column.ports_from[name]] if name in column.ports_from else None,
                "history": history_lines(history, name),
                "shifts": shifts.get(name, []),
                "hosts": self._on_hosts.get(name, []),
            }
            # msgspec is the faster by far, and writes a missing value's NaN as null.
            self._results[shard].append(encode(result).decode())
        self._on_hosts.clear()

    def files(self) -> Iterator[tuple[str, str]]:
        for shard, results in sorted(self._results.items()):
            # As the name of a way to time a form, this word would read as an error.
            snippets = compact([text.replace("\n# broken: ", "\n# ") for text in self._snippets[shard]])
            yield f"details-{shard}", f'{{"snippets":{snippets},"results":[{",".join(results)}]}}'


def history_lines(history: History, form: str) -> list[Json]:
    """Each figure's value or NaN in each run, and a digit for each: 1 if unstable, plus 2 if a bound."""
    table = history.table
    columns = slice(table.columns[form].start, table.columns[form].stop)
    states, cycles = table.states[:, columns].T, table.cycles[:, columns].T.round(3)
    # A dependency that came or went shows as a step from or to 0.
    cycles[(states & INDEPENDENT > 0) & (cycles > 0).any(axis=1, keepdims=True)] = 0
    lines = zip(table.names[columns], cycles.tolist(), _MARKS[states], strict=True)
    return [
        {"name": name, "cycles": values, "marks": marks.tobytes().decode()} for name, values, marks in lines
    ]


def _shifts(events: Sequence[Event]) -> dict[str, list[Json]]:
    shifts: dict[str, list[Json]] = defaultdict(list)
    for event in events:
        for change in event.changes:
            shifts[change.form].append(_shift(change))
        for failure in event.failures:
            shifts[failure.form].append(failure._asdict() | {"shape": event.shape.value, "slower": True})
    return shifts


def _form(form: FormResult, dates: Dates, snippets: dict[str, int]) -> Json:
    data = form_to_json(form)
    figures = zip((*form.latency, *form.throughput), (*data["latency"], *data["throughput"]), strict=True)
    for figure, entry in figures:
        entry["name"] = figure_name(figure)
        entry["kind"] = reading_of(figure).kind
        entry["case"] = case_of(figure.variant)
        entry["run"] = dates.of(entry["name"])
        # CPUs mostly ran the same snippets, so each is stored once.
        entry["snippet"] = snippets.setdefault(figure.snippet, len(snippets)) if figure.snippet else None
    return data | {"command": measure_command(form.form), "portsText": ports_text(form.ports)}


def _shift(change: Change) -> Json:
    when = {"left": change.left, "arrived": change.arrived}
    return change_to_json(change) | when | {"shape": change.shape.value, "slower": change.slower}
