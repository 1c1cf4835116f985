"""What the overview and the regressions page load: each history's verdict, and its events."""

import math
from collections.abc import Iterable

from opbench.results.analysis.events import Event
from opbench.results.analysis.history import History
from opbench.results.analysis.host_changes import HostChange
from opbench.results.analysis.regressions import Findings, verdict_of
from opbench.results.dashboard.form_data import history_lines, run_to_json
from opbench.results.records.run_json import Json
from opbench.results.reports import structure_changes
from opbench.results.reports.gate_report import FORMS_SHOWN, judged_text, unjudged_text
from opbench.results.reports.regressions_report import change_to_json, failures_to_json, regressed_text


def runs_to_json(history: History) -> list[Json]:
    return [
        run_to_json(run) | {"changes": _host_changes(history.host_changes(at - 1, at) if at else ())}
        for at, run in enumerate(history.timeline.runs)
    ]


def _host_changes(changes: Iterable[HostChange]) -> list[Json]:
    return [{"what": field, "before": before, "after": after} for field, before, after in changes]


def verdict_to_json(findings: Findings) -> Json:
    coverage = findings.gate.coverage
    return {
        "host": findings.timeline.host,
        "verdict": verdict_of([findings]).value,
        "judged": judged_text(coverage),
        "unjudged": unjudged_text(coverage),
        "doubts": [doubt._asdict() for doubt in findings.gate.doubts],
        "missing": {"forms": len(coverage.missing), "first": list(coverage.missing.items())[:FORMS_SHOWN]},
        "whatRegressed": regressed_text(findings),
        "structure": [structure_changes.row(change, with_run=True) for change in findings.structure],
        "unconfirmed": len(findings.unconfirmed),
        "accepted": len(findings.accepted),
    }


def event_to_json(event: Event, history: History) -> Json:
    members = members_to_json(event)
    worst = members[0]
    lines = {line["name"]: line for line in history_lines(history, worst["form"])}
    line = lines[worst.get("figure") or max(lines)]  # Of a form that fails, a throughput.
    when = event.timeline.runs[event.arrived].name
    return {
        # With its CPU and host, this names the event in links, whatever else the site gains.
        "key": f"{event.shape.value}-{'slower' if event.slower else 'faster'}-{when}"
        + "-trapped" * event.trapped,
        "host": event.timeline.host,
        "shape": event.shape.value,
        "slower": event.slower,
        "trapped": event.trapped,
        "forms": len(event.forms),
        "left": event.left,
        "arrived": event.arrived,
        "causes": _host_changes(event.host_changes),
        "worst": worst,
        "line": line | {"cycles": [None if math.isnan(cycles) else cycles for cycles in line["cycles"]]},
    }


def members_to_json(event: Event) -> list[Json]:
    return [*map(change_to_json, event.changes), *failures_to_json(event)]
