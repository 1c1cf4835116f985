"""A comparison as JSON, for a terminal, and as Markdown."""

from collections.abc import Mapping

from opbench.results.analysis.comparison import Comparison, Difference, Group, Verdict
from opbench.results.records.run import FORMAT
from opbench.results.records.run_json import Json, header_to_json
from opbench.results.records.text import counted, cycles_text, run_title
from opbench.results.reports import gate_report
from opbench.results.reports.gate_report import VERDICTS, Section, judged_text, shortened
from opbench.results.reports.terminal import Style, paragraph

# With these, the Markdown stays within the 65,536 characters of a GitHub comment.
GROUPS_SHOWN = 25
MEMBERS_SHOWN = 10


def difference_to_json(difference: Difference, group: int) -> Json:
    return {
        "form": difference.form,
        "figure": difference.figure,
        "before": difference.before.cycles,
        "after": difference.after.cycles,
        "before_kind": difference.before.kind,
        "after_kind": difference.after.kind,
        "change": "slower" if difference.slower else "faster",
        "group": group,
    }


def counts_to_json(comparison: Comparison) -> Json:
    return {verdict.name.lower(): count for verdict, count in comparison.verdicts.items()}


def to_json(comparison: Comparison) -> Json:
    return {
        "format": FORMAT,
        **gate_report.gate_to_json(comparison.gate),
        "runs": [header_to_json(comparison.before), header_to_json(comparison.after)],
        "counts": counts_to_json(comparison),
        "host_changes": [change._asdict() for change in comparison.host_changes],
        "differences": [
            difference_to_json(difference, number)
            for number, group in enumerate(comparison.groups, start=1)
            for difference in group.members
        ],
        "failures": [{"form": form, "reason": reason} for form, reason in comparison.failures.items()],
        "new": list(comparison.new),
        "missing": list(comparison.missing),
    }


def to_text(comparison: Comparison, everything: bool = False) -> str:
    runs = "\n".join(paragraph(line, hanging=" " * len("before: ")) for line in _runs(comparison))
    sections = map(gate_report.section_text, _sections(comparison, everything))
    gate = comparison.gate
    verdict = gate_report.verdict_text(_headline(comparison), gate.verdict, gate_report.explanation(gate))
    return "\n\n".join([runs, *sections, f"{paragraph(_summary(comparison))}\n{verdict}"])


def to_markdown(comparison: Comparison, everything: bool = False) -> str:
    facts = [*gate_report.explanation(comparison.gate), *_runs(comparison)]
    return "\n\n".join(
        [
            "## opbench compare",
            f"**{_headline(comparison)}** {_summary(comparison)}",
            gate_report.markdown_list(facts),
            *map(gate_report.section_markdown, _sections(comparison, everything)),
        ]
    )


def _headline(comparison: Comparison) -> str:
    return f"{VERDICTS[comparison.gate.verdict]}: {judged_text(comparison.gate.coverage)}."


def _summary(comparison: Comparison) -> str:
    verdicts, failures = comparison.verdicts, len(comparison.failures)
    moved = f"{verdicts[Verdict.SLOWER]:,} slower and {verdicts[Verdict.FASTER]:,} faster"
    failed = f" {counted(failures, 'form')} began to fail." if failures else ""
    return f"{moved}, at a threshold of {comparison.threshold * 100:g}%.{failed}"


def extent(comparison: Comparison) -> str:
    """How many figures were compared, and how many were not."""
    text = f"{counted(comparison.compared, 'figure')} at a threshold of {comparison.threshold * 100:g}%."
    reasons = {Verdict.UNSTABLE: "unstable", Verdict.UNDECIDED: "with only an upper bound or no value"}
    parts = [
        f"{count:,} {why}" for verdict, why in reasons.items() if (count := comparison.verdicts[verdict])
    ]
    return f"{text} Not compared: {', '.join(parts)}." if parts else text


def _runs(comparison: Comparison) -> list[str]:
    return [f"before: {run_title(comparison.before)}", f"after:  {run_title(comparison.after)}"]


def _sections(comparison: Comparison, everything: bool) -> list[Section]:
    hosts = [[field, before or "-", after or "-"] for field, before, after in comparison.host_changes]
    failures, missing = comparison.failures, comparison.missing
    lost = {form: names for form, names in comparison.gate.coverage.missing.items() if form not in missing}
    sections = [
        Section("What differs between the hosts", ("", "before", "after"), "lww", hosts),
        _listed("Began to fail", "reason", failures, everything),
        _moved("Slower", [group for group in comparison.groups if group.slower], everything),
        _moved("Faster", [group for group in comparison.groups if not group.slower], everything),
        _listed("New", "before", comparison.new, everything),
        _listed("Missing", "after", {x: why for x, why in missing.items() if x not in failures}, everything),
        gate_report.missing_section(lost, everything),
    ]
    return [section for section in sections if section.rows]


def _moved(title: str, groups: list[Group], everything: bool) -> Section:
    shown = groups if everything else groups[:GROUPS_SHOWN]
    rows = []
    for group in shown:
        members = group.members if everything else group.members[:MEMBERS_SHOWN]
        values = [cycles_text(group.before), cycles_text(group.after), _change(group)]
        for member in members:
            rows.append([*values, member.form, member.figure])
            values = ["", "", ""]
        if rest := len(group.members) - len(members):
            rows.append([*values, f"... and {rest:,} alike", ""])
    total = sum(len(group.members) for group in groups)
    return Section(
        f"{title}: {counted(total, 'figure')} in {counted(len(groups), 'group')}",
        ("before", "after", "change", "form", "figure"),
        "rrrlw",
        rows,
        total - sum(len(group.members) for group in shown),
        style=Style.BAD if groups and groups[0].slower else Style.GOOD,
    )


def _change(group: Group) -> str:
    before, after = group.before.cycles, group.after.cycles
    return f"{after / before - 1:+.0%}" if before and after is not None else ""


def _listed(title: str, column: str, forms: Mapping[str, str], everything: bool) -> Section:
    # A form that was tried and gave nothing says more than one that was never asked for.
    rows = sorted(map(list, forms.items()), key=lambda row: row[1] == "absent")
    return shortened(f"{title}: {counted(len(rows), 'form')}", ("form", column), rows, everything)
