"""A comparison as JSON, for a terminal, and as Markdown."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from opbench.results.analysis.comparison import Comparison, Difference, Group, Verdict
from opbench.results.analysis.gate import GateVerdict
from opbench.results.records.run import FORMAT, Run
from opbench.results.records.run_json import Json, summary_to_json
from opbench.results.records.text import (
    Code,
    counted,
    cycles_text,
    measure_command,
    ratio_text,
    reading_text,
    run_title,
)
from opbench.results.reports import gate_report, structure_changes
from opbench.results.reports.gate_report import TRAPPED, VERDICTS, Section, judged_text, shortened
from opbench.results.reports.terminal import Style, paint, paragraph

GROUPS_SHOWN = 25
MEMBERS_SHOWN = 10
_DIFFERENCES_A_GROUP = 4
"""With so few, the Markdown stays within the 65,536 characters of a GitHub comment."""
_TRAPPED_GROUPS_SHOWN = 5

_UNLIKE_VERDICTS = VERDICTS | {
    GateVerdict.REGRESSION: "AFTER is slower in places",
    GateVerdict.PASS: "AFTER is nowhere slower",
}


class _Moves(NamedTuple):
    """The differences under one heading."""

    title: str
    style: Style
    shown: list[tuple[Group, Sequence[Difference]]]
    left_out: int
    """The figures of the groups that are not shown."""


def difference_to_json(difference: Difference, group: int, run: Run) -> Json:
    """`run` has the settings with which to measure it again."""
    before, after = difference.before, difference.after
    return {
        "form": difference.form,
        "figure": difference.figure,
        "before": before.cycles,
        "after": after.cycles,
        "before_kind": before.kind,
        "after_kind": after.kind,
        "before_spread": before.spread,
        "after_spread": after.spread,
        "before_also": list(before.also),
        "after_also": list(after.also),
        "change": "slower" if difference.slower else "faster",
        "trapped": difference.trapped,
        "group": group,
        "measure_command": measure_command(difference.form, run),
    }


def counts_to_json(comparison: Comparison) -> Json:
    return {verdict.name.lower(): count for verdict, count in comparison.verdicts.items()}


def to_json(comparison: Comparison) -> Json:
    return {
        "format": FORMAT,
        **gate_report.gate_to_json(comparison.gate),
        "runs": [summary_to_json(comparison.before), summary_to_json(comparison.after)],
        "counts": counts_to_json(comparison),
        "same_cpu": comparison.is_of_one_cpu,
        "extensions": [summary._asdict() for summary in comparison.extensions],
        "host_changes": [change._asdict() for change in comparison.host_changes],
        "differences": [
            difference_to_json(difference, number, comparison.after)
            for number, group in enumerate(comparison.groups, start=1)
            for difference in group.members
        ],
        "failures": [{"form": form, "reason": reason} for form, reason in comparison.failures.items()],
        "structure": list(map(structure_changes.to_json, comparison.structure)),
        "new": list(comparison.new),
        "missing": list(comparison.missing),
    }


def to_text(comparison: Comparison, everything: bool = False) -> str:
    gate = comparison.gate
    style = gate.verdict if comparison.is_of_one_cpu or gate.doubts else None
    verdict = gate_report.verdict_text(_headline(comparison), style, gate_report.explanation(gate))
    return "\n\n".join(
        [
            "\n".join(paragraph(line, hanging=" " * len("before: ")) for line in _runs(comparison)),
            *map(gate_report.section_text, _opening(comparison, everything)),
            *(_moves_text(moves, comparison.after) for moves in _moves(comparison, everything)),
            *map(gate_report.section_text, _closing(comparison, everything)),
            f"{paragraph(_summary(comparison))}\n{verdict}",
        ]
    )


def to_markdown(comparison: Comparison, everything: bool = False) -> str:
    facts = [*gate_report.explanation(comparison.gate), *_runs(comparison)]
    moved = (_moves_section(moves, comparison.after) for moves in _moves(comparison, everything))
    sections = *_opening(comparison, everything), *moved, *_closing(comparison, everything)
    blocks = [
        "## opbench compare",
        f"**{_headline(comparison)}** {_summary(comparison)}",
        gate_report.markdown_list(facts),
        *map(gate_report.section_markdown, sections),
    ]
    return gate_report.comment(blocks, everything)


def verdict_name(comparison: Comparison) -> str:
    """One CPU that is slower than another, or than a table, has not regressed."""
    return (VERDICTS if comparison.is_of_one_cpu else _UNLIKE_VERDICTS)[comparison.gate.verdict]


def _headline(comparison: Comparison) -> str:
    return f"{verdict_name(comparison)}: {judged_text(comparison.gate.coverage)}."


def _summary(comparison: Comparison) -> str:
    verdicts, failures = comparison.verdicts, len(comparison.failures)
    moved = f"{verdicts[Verdict.SLOWER]:,} slower and {verdicts[Verdict.FASTER]:,} faster"
    failed = f" {counted(failures, 'form')} began to fail." if failures else ""
    worse = sum(change.is_worse for change in comparison.structure)
    structure = f" The structure is worse in {counted(worse, 'value')}." if worse else ""
    return f"{moved}, at a threshold of {comparison.threshold * 100:g}%.{failed}{structure}"


def _runs(comparison: Comparison) -> list[str]:
    return [f"before: {run_title(comparison.before)}", f"after:  {run_title(comparison.after)}"]


def _opening(comparison: Comparison, everything: bool) -> list[Section]:
    hosts = [[field, before or "-", after or "-"] for field, before, after in comparison.host_changes]
    sections = [
        _extensions(comparison, everything),
        Section("What differs between the hosts", ("", "before", "after"), "lww", hosts),
        structure_changes.section("The core's structure differs", comparison.structure),
        _listed("Began to fail", "reason", comparison.failures, everything),
    ]
    return [section for section in sections if section.rows]


def _closing(comparison: Comparison, everything: bool) -> list[Section]:
    failures, missing = comparison.failures, comparison.missing
    lost = {form: names for form, names in comparison.gate.coverage.missing.items() if form not in missing}
    sections = [
        _listed("New", "before", comparison.new, everything),
        _listed("Missing", "after", {x: why for x, why in missing.items() if x not in failures}, everything),
        gate_report.missing_section(lost, everything),
    ]
    return [section for section in sections if section.rows]


def _extensions(comparison: Comparison, everything: bool) -> Section:
    shown = comparison.extensions if everything else comparison.extensions[:GROUPS_SHOWN]
    rows = [
        [
            one.extension,
            *(f"{count:,}" for count in (one.slower, one.same, one.faster)),
            *("" if ratio is None else f"{ratio:.2f}×" for ratio in (one.latency, one.throughput)),
        ]
        for one in shown
    ]
    return Section(
        "AFTER against BEFORE, by extension",
        ("extension", "slower", "same", "faster", "latency", "throughput"),
        "lrrrrr",
        rows,
        len(comparison.extensions) - len(shown),
        ["Counts of figures, and the geometric mean of AFTER's cycles over BEFORE's: below 1 is faster."],
    )


def _moves(comparison: Comparison, everything: bool) -> Iterator[_Moves]:
    own = [group for group in comparison.groups if not group.trapped]
    for title, style, most, groups in (
        ("Slower", Style.BAD, GROUPS_SHOWN, [group for group in own if group.slower]),
        ("Faster", Style.GOOD, GROUPS_SHOWN, [group for group in own if not group.slower]),
        (
            TRAPPED,
            Style.DOUBT,
            _TRAPPED_GROUPS_SHOWN,
            [group for group in comparison.groups if group.trapped],
        ),
    ):
        if groups:
            listed = groups if everything else groups[:most]
            total = sum(len(group.members) for group in groups)
            yield _Moves(
                f"{title}: {counted(total, 'figure')} in {counted(len(groups), 'group')}",
                style,
                [(group, group.members[: None if everything else _DIFFERENCES_A_GROUP]) for group in listed],
                total - sum(len(group.members) for group in listed),
            )


def _moves_text(moves: _Moves, run: Run) -> str:
    """A command names each form, which leaves the figures room for their spreads and other speeds."""
    lines = [paragraph(moves.title, style=moves.style)]
    for group, members in moves.shown:
        values = f"{cycles_text(group.before)} -> {cycles_text(group.after)}"
        lines += ["", paragraph(f"{values}, {_change(group)}", "  ", style=Style.STRONG)]
        for form, some in groupby(members, lambda one: one.form):
            lines.append("    " + paint(f"$ {measure_command(form, run)}", Style.COMMAND))
            figures = (f"{x.figure}: {reading_text(x.before)} -> {reading_text(x.after)}" for x in some)
            lines += (paragraph(figure, " " * 6, " " * 8) for figure in figures)
        lines += (f"    {line}" for line in _alike(group, members))
    return "\n".join(lines + [f"\n{paragraph(line)}" for line in gate_report.left_out(moves.left_out)])


def _moves_section(moves: _Moves, run: Run) -> Section:
    rows = []
    for group, members in moves.shown:
        for at, one in enumerate(members):
            values = reading_text(one.before), reading_text(one.after), "" if at else _change(group)
            rows.append([*values, one.form, one.figure, Code(measure_command(one.form, run))])
        rows += (["", "", "", line, "", ""] for line in _alike(group, members))
    headers = "before", "after", "change", "form", "figure", "to measure it again"
    return Section(moves.title, headers, "rrrlll", rows, moves.left_out)


def _alike(group: Group, shown: Sequence[Difference]) -> list[str]:
    rest = len(group.members) - len(shown)
    return [f"... and {rest:,} alike"] if rest else []


def _change(group: Group) -> str:
    ratio = ratio_text(group.before.cycles or 0, group.after.cycles or 0)
    return f"{ratio} {'slower' if group.slower else 'faster'}".lstrip()


def _listed(title: str, column: str, forms: Mapping[str, str], everything: bool) -> Section:
    # A form that was tried and gave nothing says more than one that was never asked for.
    rows = sorted(map(list, forms.items()), key=lambda row: row[1] == "absent")
    return shortened(f"{title}: {counted(len(rows), 'form')}", ("form", column), rows, everything)
