"""A comparison as JSON, for a terminal, and as Markdown."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from opbench.results.analysis.comparison import Comparison, Difference, Group, Verdict
from opbench.results.records.run import FORMAT
from opbench.results.records.run_json import Json, header_to_json
from opbench.results.reports.text import (
    counted,
    cycles_text,
    markdown_table,
    markdown_text,
    printable,
    run_title,
    table,
)

# With these, the Markdown stays within the 65,536 characters of a GitHub comment.
GROUPS_SHOWN = 25
MEMBERS_SHOWN = 10
FORMS_SHOWN = 20


class _Section(NamedTuple):
    title: str
    headers: Sequence[str]
    align: str
    rows: list[list[str]]
    left_out: int = 0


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
        "runs": [header_to_json(comparison.before), header_to_json(comparison.after)],
        "counts": counts_to_json(comparison),
        "host_changes": [change._asdict() for change in comparison.host_changes],
        "differences": [
            difference_to_json(difference, number)
            for number, group in enumerate(comparison.groups, start=1)
            for difference in group.members
        ],
        "new": list(comparison.new),
        "missing": list(comparison.missing),
    }


def to_text(comparison: Comparison, everything: bool = False) -> str:
    runs = "\n".join(map(printable, _runs(comparison)))
    sections = _render(comparison, everything, "{}", table)
    return "\n\n".join([runs, *sections, summary(comparison)])


def to_markdown(comparison: Comparison, everything: bool = False) -> str:
    runs = "\n".join(f"- {markdown_text(line)}" for line in _runs(comparison))
    sections = _render(comparison, everything, "### {}\n", markdown_table)
    return "\n\n".join(["## opbench compare", summary(comparison), runs, *sections])


def summary(comparison: Comparison) -> str:
    verdicts = comparison.verdicts
    moved = f"{verdicts[Verdict.SLOWER]:,} slower and {verdicts[Verdict.FASTER]:,} faster"
    return f"{moved}, of {extent(comparison)}"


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


def _render(
    comparison: Comparison,
    everything: bool,
    heading: str,
    draw: Callable[[list[list[str]], Sequence[str], str], str],
) -> Iterator[str]:
    hosts = [[field, before or "-", after or "-"] for field, before, after in comparison.host_changes]
    sections = [
        _Section("What differs between the hosts", ("", "before", "after"), "lll", hosts),
        _moved("Slower", [group for group in comparison.groups if group.slower], everything),
        _moved("Faster", [group for group in comparison.groups if not group.slower], everything),
        _listed("New", "before", comparison.new, everything),
        _listed("Missing", "after", comparison.missing, everything),
    ]
    for section in sections:
        if section.rows:
            yield f"{heading.format(section.title)}\n{draw(section.rows, section.headers, section.align)}"
        if section.left_out:
            yield f"... and {section.left_out:,} more; --all lists them."


def _moved(title: str, groups: list[Group], everything: bool) -> _Section:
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
    return _Section(
        f"{title}: {counted(total, 'figure')} in {counted(len(groups), 'group')}",
        ("before", "after", "change", "form", "figure"),
        "rrrll",
        rows,
        total - sum(len(group.members) for group in shown),
    )


def _change(group: Group) -> str:
    before, after = group.before.cycles, group.after.cycles
    return f"{after / before - 1:+.0%}" if before and after is not None else ""


def _listed(title: str, other_run: str, forms: Mapping[str, str], everything: bool) -> _Section:
    # A form that was tried and gave nothing says more than one that was never asked for.
    rows = sorted(map(list, forms.items()), key=lambda row: row[1] == "absent")
    shown = rows if everything else rows[:FORMS_SHOWN]
    return _Section(
        f"{title}: {counted(len(rows), 'form')}", ("form", other_run), "ll", shown, len(rows) - len(shown)
    )
