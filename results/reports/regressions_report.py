"""The regressions as JSON, for a terminal, and as Markdown."""

from collections.abc import Iterator, Sequence

from opbench.results.analysis.events import Event, rank
from opbench.results.analysis.figure_history import Change
from opbench.results.analysis.gate import GateVerdict
from opbench.results.analysis.history import Timeline
from opbench.results.analysis.history_steps import Shape
from opbench.results.analysis.regressions import Findings, coverage_of, gating, verdict_of
from opbench.results.analysis.sources import Source, began
from opbench.results.records.run import FORMAT, LatencyKind
from opbench.results.records.run_json import Json, summary_to_json
from opbench.results.records.text import counted, markdown_text, ratio_text
from opbench.results.reports import gate_report, structure_changes
from opbench.results.reports.gate_report import VERDICTS, Section, judged_text
from opbench.results.reports.terminal import Style

CHANGES_SHOWN = 10


def change_to_json(change: Change) -> Json:
    kind = LatencyKind.AT_MOST if change.at_most else LatencyKind.EXACT
    return {
        "form": change.form,
        "figure": change.figure,
        "before": change.before,
        "after": change.after,
        "kind": kind.value,
        "trapped": change.trapped,
    }


def failures_to_json(event: Event) -> list[Json]:
    return [{"form": failure.form, "reason": failure.reason} for failure in event.failures]


def to_json(findings: Sequence[Findings]) -> Json:
    events = _events(findings)
    return {
        "format": FORMAT,
        "verdict": verdict_of(findings).value,
        "coverage": gate_report.coverage_to_json(coverage_of(findings)),
        "cpus": [
            {**_history_to_json(cpu), "hosts": list(map(_history_to_json, cpu.hosts))} for cpu in findings
        ],
        "regressions": [_event_to_json(event) for event in events if event.slower],
        "improvements": [_event_to_json(event) for event in events if not event.slower],
    }


def _events(findings: Sequence[Findings]) -> list[Event]:
    return sorted((event for cpu in findings for one in cpu.with_hosts for event in one.events), key=rank)


def _owner_to_json(timeline: Timeline) -> Json:
    host = timeline.newest.host
    return {"target": host.target, "cpu": host.cpu, "core": host.core, "host": timeline.host}


def _history_to_json(findings: Findings) -> Json:
    return {
        **_owner_to_json(findings.timeline),
        "runs": len(findings.timeline.runs),
        **gate_report.gate_to_json(findings.gate),
        "verdict": verdict_of([findings]).value,
        "retired": findings.is_retired,
        "accepted": sorted(findings.accepted),
        "unconfirmed": [change_to_json(change) for change in findings.unconfirmed],
        "structure": list(map(structure_changes.to_json, findings.structure)),
    }


def _event_to_json(event: Event) -> Json:
    return {
        **_owner_to_json(event.timeline),
        "shape": event.shape.value,
        "runs": [summary_to_json(event.timeline.runs[at].header) for at in (event.left, event.arrived)],
        "host_changes": [change._asdict() for change in event.host_changes],
        "differences": [change_to_json(change) for change in event.changes],
        "failures": failures_to_json(event),
    }


def to_text(findings: Sequence[Findings], everything: bool = False) -> str:
    blocks = [gate_report.section_text(section, "  ") for section in _sections(findings, everything)]
    blocks += (gate_report.verdict_text(*summary) for summary in _summaries(findings))
    return "\n\n".join([*blocks, gate_report.verdict_text(_headline(findings), verdict_of(findings))])


def to_markdown(findings: Sequence[Findings], everything: bool = False) -> str:
    blocks = ["## opbench regressions", f"**{_headline(findings)}**"]
    for title, _, lines in _summaries(findings):
        blocks.append(f"{markdown_text(title)}\n\n{gate_report.markdown_list(lines)}")
    blocks += map(gate_report.section_markdown, _sections(findings, everything))
    return gate_report.comment(blocks, everything)


def _headline(findings: Sequence[Findings]) -> str:
    histories = len(gating(findings))
    across = f" in {histories} histories" if histories > 1 else ""
    return f"{VERDICTS[verdict_of(findings)]}: {judged_text(coverage_of(findings))}{across}."


def _summaries(findings: Sequence[Findings]) -> Iterator[tuple[str, GateVerdict, list[str]]]:
    counting, newest = gating(findings), max(began(cpu.timeline.newest) for cpu in findings)
    for one in (one for cpu in findings for one in cpu.with_hosts):
        runs = counted(len(one.timeline.runs), "run")
        verdict = {
            GateVerdict.PASS: f"no regressions in {runs}",
            GateVerdict.REGRESSION: f"{regressed_text(one)} regressed in {runs}",
            GateVerdict.INCONCLUSIVE: f"cannot tell from {runs}",
        }[verdict_of([one])]
        lines = [f"{judged_text(one.gate.coverage).capitalize()}.", *gate_report.explanation(one.gate)]
        if one not in counting:
            lines.append("It counts as retired, so the verdict does not rest on it.")
        elif one.gate.doubts and began(one.timeline.newest) < newest:
            lines.append("If it is no longer in use, retire it: give `--since` a later run.")
        if one.accepted:
            lines.append(f"Accepted by --since: {counted(len(one.accepted), 'regressed form')}.")
        if one.unconfirmed:
            figures = counted(len(one.unconfirmed), "figure")
            lines.append(f"Slower, but not yet for long enough to tell from noise: {figures}.")
        yield f"{_owner_name(one.timeline)}: {verdict}.", verdict_of([one]), lines


def regressed_text(findings: Findings) -> str:
    values = len({x.name for one in findings.with_hosts for x in one.structure if x.is_confirmed})
    forms = [counted(len(findings.regressed_forms), "form")] * bool(findings.regressed_forms or not values)
    return " and ".join(forms + [f"{counted(values, 'value')} of the structure"] * bool(values))


def _sections(findings: Sequence[Findings], everything: bool) -> Iterator[Section]:
    for one in (one for cpu in findings for one in cpu.with_hosts if one.structure):
        title = f"{_owner_name(one.timeline)}: the core's structure got worse"
        yield structure_changes.section(title, one.structure, with_runs=True)
    for event in _events(findings):
        yield _event_section(event, everything)
    for one in gating(findings):
        if one.gate.coverage.missing:
            owner = f"on {_owner_name(one.timeline)}, "
            yield gate_report.missing_section(one.gate.coverage.missing, everything, owner)


def _event_section(event: Event, everything: bool) -> Section:
    left, arrived = (_run_name(event.timeline.runs[at]) for at in (event.left, event.arrived))
    when = f"at run {arrived}" if event.arrived - event.left == 1 else f"between run {left} and run {arrived}"
    causes = [f"{field}: {old or 'none'} -> {new or 'none'}" for field, old, new in event.host_changes]
    headers: Sequence[str]
    if event.shape is Shape.FAILURE:
        what, headers, align = "began to fail", ("form", "reason"), "lw"
        rows = [[failure.form, failure.reason] for failure in event.failures]
    else:
        what = f"{'got' if event.shape is Shape.STEP else 'drifted'} {'slower' if event.slower else 'faster'}"
        headers, align = ("before", "after", "by", "form", "figure"), "rrrlw"
        rows = list(map(_row, event.changes))
    shown = rows if everything else rows[:CHANGES_SHOWN]
    forms = counted(len(event.forms), "trapped form" if event.trapped else "form")
    return Section(
        f"{_owner_name(event.timeline)}: {forms} {what}",
        headers,
        align,
        shown,
        len(rows) - len(shown),
        [when, *(causes or ["nothing that opbench records changed on the host"])],
        Style.BAD if event.slower else Style.GOOD,
    )


def _row(change: Change) -> list[str]:
    bound = "≤" if change.at_most else ""
    ratio = ratio_text(change.before, change.after)
    return [f"{bound}{change.before:.2f}", f"{bound}{change.after:.2f}", ratio, change.form, change.figure]


def _owner_name(timeline: Timeline) -> str:
    host = timeline.newest.host
    cpu = f"{host.cpu} ({host.core})" if host.cpu and host.core else host.cpu or host.core or host.target
    return f"{cpu}, host {timeline.host}" if timeline.host else cpu


def _run_name(run: Source) -> str:
    about = ", ".join(filter(None, [run.header.label, run.header.created]))
    return f"{run.name} ({about})" if about else run.name
