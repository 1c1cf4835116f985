"""What a form's page loads. Forms share files, so that a site has neither huge ones nor thousands."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from opbench.results.analysis.events import Event
from opbench.results.analysis.figure_history import Change
from opbench.results.analysis.history import History
from opbench.results.dashboard.columns import Column
from opbench.results.dashboard.newest import Dates
from opbench.results.records.readings import Reading, reading_of
from opbench.results.records.run import FormResult, LatencyKind, figure_name
from opbench.results.records.run_json import Json, form_to_json
from opbench.results.records.text import measure_command, ports_text
from opbench.results.reports.regressions_report import change_to_json

_SHARDS = 128


def shard_of(form: str) -> int:
    return zlib.crc32(form.encode(errors="replace")) % _SHARDS


def compact(data: object) -> str:
    return json.dumps(data, separators=(",", ":"), allow_nan=False)


class Shards:
    """Holds each result as text, which takes a small part of the memory that its history did."""

    def __init__(self) -> None:
        self._results: dict[int, list[str]] = defaultdict(list)
        self._snippets: dict[int, dict[str, int]] = defaultdict(dict)
        self._on_hosts: dict[str, list[Json]] = defaultdict(list)

    def add_host(self, history: History, events: Sequence[Event]) -> None:
        """Keep a host's history of the forms that changed on it, for the column that is added next."""
        for name, shifts in _shifts(events).items():
            plot = {"host": history.timeline.host, "history": _lines(history, name), "shifts": shifts}
            self._on_hosts[name].append(plot)

    def add(self, column: Column, history: History, events: Sequence[Event]) -> None:
        shifts = _shifts(events)
        for name, form in column.forms.items():
            shard = shard_of(name)
            result = _form(form, column.dates[name], self._snippets[shard]) | {
                "column": column.index,
                "run": column.dates[name].newest,
                "history": _lines(history, name),
                "shifts": shifts.get(name, []),
                "hosts": self._on_hosts.get(name, []),
            }
            self._results[shard].append(compact(result))
        self._on_hosts.clear()

    def files(self) -> Iterator[tuple[str, str]]:
        for shard, results in sorted(self._results.items()):
            snippets = compact(list(self._snippets[shard]))
            yield f"details-{shard}", f'{{"snippets":{snippets},"results":[{",".join(results)}]}}'


def _lines(history: History, form: str) -> list[Json]:
    lines = (history_line(*figure) for figure in history.figures[form].items())
    return [line for line in lines if any(value is not None for value in line["cycles"])]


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
        entry["run"] = dates.of(entry["name"])
        # CPUs mostly ran the same snippets, so each is stored once.
        entry["snippet"] = snippets.setdefault(figure.snippet, len(snippets)) if figure.snippet else None
    return data | {"command": measure_command(form.form), "portsText": ports_text(form.ports)}


@lru_cache(maxsize=2**16)
def _rounded(cycles: float) -> float:
    """Millions of readings have few values between them, and `round` is slow."""
    return round(cycles, 3)


def history_line(name: str, readings: Sequence[Reading | None]) -> Json:
    """A figure's value in each run, and the runs in which it was unstable or only a bound."""
    cycles = [one and one.cycles and _rounded(one.cycles) for one in readings]
    if any(cycles):
        # A dependency that came or went shows as a step from or to 0.
        independent = LatencyKind.INDEPENDENT.value
        cycles = [
            0 if one and one.kind == independent else value
            for one, value in zip(readings, cycles, strict=True)
        ]
    bound = LatencyKind.AT_MOST.value
    timed = [(run, one) for run, one in enumerate(readings) if one and cycles[run] is not None]
    return {
        "name": name,
        "cycles": cycles,
        "unstable": [run for run, one in timed if not one.stable],
        "bounds": [run for run, one in timed if one.kind == bound],
    }


def _shift(change: Change) -> Json:
    when = {"left": change.left, "arrived": change.arrived}
    return change_to_json(change) | when | {"shape": change.shape.value, "slower": change.slower}
