"""The regressions as JSON and for a terminal."""

from collections.abc import Iterator, Sequence

from opbench.results.analysis.history import Source, Timeline
from opbench.results.analysis.history_steps import Shape
from opbench.results.analysis.regressions import RUNS_NEEDED, Change, Event, Findings, rank
from opbench.results.records.run import FORMAT, LatencyKind
from opbench.results.records.run_json import Json, header_to_json
from opbench.results.reports.text import counted, printable, table

CHANGES_SHOWN = 10


def change_to_json(change: Change) -> Json:
    kind = LatencyKind.AT_MOST if change.at_most else LatencyKind.EXACT
    return {
        "form": change.form,
        "figure": change.figure,
        "before": change.before,
        "after": change.after,
        "kind": kind.value,
    }


def to_json(findings: Sequence[Findings]) -> Json:
    events = sorted((event for one in findings for event in one.events), key=rank)
    return {
        "format": FORMAT,
        "cpus": [
            {
                **_cpu_to_json(one.timeline),
                "runs": len(one.timeline.runs),
                "unconfirmed": [change_to_json(change) for change in one.unconfirmed],
            }
            for one in findings
        ],
        "regressions": [_event_to_json(event) for event in events if event.slower],
        "improvements": [_event_to_json(event) for event in events if not event.slower],
    }


def _cpu_to_json(timeline: Timeline) -> Json:
    host = timeline.newest.host
    return {"target": host.target, "cpu": host.cpu, "core": host.core}


def _event_to_json(event: Event) -> Json:
    return {
        **_cpu_to_json(event.timeline),
        "shape": event.shape.value,
        "runs": [header_to_json(event.timeline.runs[at].header) for at in (event.left, event.arrived)],
        "host_changes": [change._asdict() for change in event.host_changes],
        "differences": [change_to_json(change) for change in event.changes],
    }


def to_text(findings: Sequence[Findings], everything: bool = False) -> str:
    events = sorted((event for one in findings for event in one.events), key=rank)
    blocks = ["\n".join(_event_lines(event, everything)) for event in events]
    return "\n\n".join([*blocks, "\n".join(printable(_summary(one)) for one in findings)])


def _event_lines(event: Event, everything: bool) -> Iterator[str]:
    verb = "got" if event.shape is Shape.STEP else "drifted"
    moved = f"{counted(len(event.forms), 'form')} {verb} {'slower' if event.slower else 'faster'}"
    yield printable(f"{_cpu_name(event.timeline)}: {moved}")
    left, arrived = (_run_name(event.timeline.runs[at]) for at in (event.left, event.arrived))
    at_once = event.arrived - event.left == 1
    yield printable(f"  at run {arrived}" if at_once else f"  between run {left} and run {arrived}")
    for field, before, after in event.host_changes:
        yield printable(f"  {field}: {before or 'none'} -> {after or 'none'}")
    if not event.host_changes:
        yield "  nothing that opbench records changed on the host"
    shown = event.changes if everything else event.changes[:CHANGES_SHOWN]
    yield ""
    for line in table(map(_row, shown), ("before", "after", "change", "form", "figure"), "rrrll").split("\n"):
        yield f"  {line}"
    if rest := len(event.changes) - len(shown):
        yield f"  ... and {rest:,} more; --all lists them."


def _row(change: Change) -> list[str]:
    bound = "≤" if change.at_most else ""
    ratio = f"{change.after / change.before - 1:+.0%}" if change.before else ""
    return [f"{bound}{change.before:.2f}", f"{bound}{change.after:.2f}", ratio, change.form, change.figure]


def _summary(findings: Findings) -> str:
    runs = len(findings.timeline.runs)
    if regressed := findings.regressed_forms:
        verdict = f"{counted(len(regressed), 'form')} regressed in {runs} runs."
    elif runs < RUNS_NEEDED:
        verdict = f"only {counted(runs, 'run')}, and telling a change from noise takes {RUNS_NEEDED}."
    else:
        verdict = f"no regressions in {runs} runs."
    if findings.unconfirmed:
        figures = counted(len(findings.unconfirmed), "figure")
        verdict += f" Slower in the last run only, which may be noise: {figures}."
    return f"{_cpu_name(findings.timeline)}: {verdict}"


def _cpu_name(timeline: Timeline) -> str:
    host = timeline.newest.host
    return f"{host.cpu} ({host.core})" if host.cpu and host.core else host.cpu or host.core or host.target


def _run_name(run: Source) -> str:
    about = ", ".join(filter(None, [run.header.label, run.header.created]))
    return f"{run.name} ({about})" if about else run.name
