"""A gate's verdict, with how much it rests on, and the sections that its report is made of."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from opbench.results.analysis.gate import Coverage, Gate, GateVerdict, Unjudged
from opbench.results.analysis.history_steps import RUNS_NEEDED
from opbench.results.records.run_json import Json
from opbench.results.records.text import counted, markdown_table, markdown_text
from opbench.results.reports.terminal import Style, paragraph, table

FORMS_SHOWN = 20
TRAPPED = "Trapped by a hypervisor or the kernel"
_COMMENT_CHARACTERS = 60_000
"""A GitHub comment holds 65,536."""
_ESCAPED_COMMAND = re.compile(r"\\`((?:opbench |--)[A-Za-z -]+)\\`")

VERDICTS = {
    GateVerdict.PASS: "Pass",
    GateVerdict.REGRESSION: "Regression",
    GateVerdict.INCONCLUSIVE: "Cannot tell",
}
_STYLES = {
    GateVerdict.PASS: Style.GOOD,
    GateVerdict.REGRESSION: Style.BAD,
    GateVerdict.INCONCLUSIVE: Style.DOUBT,
}
_UNJUDGED = {
    Unjudged.UNSTABLE: "unstable",
    Unjudged.UNDECIDED: "with only an upper bound or no value",
    Unjudged.MISSING: "missing",
    Unjudged.NEW: "new",
    Unjudged.NO_HISTORY: f"with fewer than {RUNS_NEEDED} stable readings",
    Unjudged.JUMPY: "too jumpy from run to run",
}


class Section(NamedTuple):
    title: str
    headers: Sequence[str]
    align: str
    rows: list[list[str]]
    left_out: int = 0
    remarks: Sequence[str] = ()
    """Lines between the title and the table."""
    style: Style = Style.STRONG


def shortened(title: str, headers: tuple[str, str], rows: list[list[str]], everything: bool) -> Section:
    shown = rows if everything else rows[:FORMS_SHOWN]
    return Section(title, headers, "lw", shown, len(rows) - len(shown))


def missing_section(missing: Mapping[str, Sequence[str]], everything: bool, owner: str = "") -> Section:
    title = f"{owner}{counted(sum(map(len, missing.values())), 'figure')} of {counted(len(missing), 'form')}"
    rows = [
        [form, ", ".join(names) if everything or len(names) == 1 else f"{names[0]} and {len(names) - 1} more"]
        for form, names in missing.items()
    ]
    return shortened(f"Missing: {title}", ("form", "figures"), rows, everything)


def section_text(section: Section, indent: str = "") -> str:
    lines = [paragraph(section.title, hanging=indent, style=section.style)]
    lines += [paragraph(remark, indent, f"{indent}  ") for remark in section.remarks] + [""] * bool(
        section.remarks
    )
    lines.append(table(section.rows, section.headers, section.align, len(indent)))
    return "\n".join([*lines, *(paragraph(line, indent) for line in left_out(section.left_out))])


def verdict_text(line: str, verdict: GateVerdict | None, explanations: Iterable[str] = ()) -> str:
    lines = (paragraph(explanation, "  ", "    ") for explanation in explanations)
    return "\n".join([paragraph(line, style=_STYLES[verdict] if verdict else Style.STRONG), *lines])


def section_markdown(section: Section) -> str:
    blocks = [
        f"### {markdown_text(section.title)}",
        markdown_list(section.remarks),
        markdown_table(section.rows, section.headers, section.align),
        *left_out(section.left_out),
    ]
    return "\n\n".join(filter(None, blocks))


def markdown_list(lines: Iterable[str]) -> str:
    return "\n".join("- " + _ESCAPED_COMMAND.sub(r"`\1`", markdown_text(line)) for line in lines)


def comment(blocks: Sequence[str], everything: bool) -> str:
    """As many blocks of Markdown as fit a comment."""
    length = 0
    for at, block in enumerate(blocks):
        length += len(block) + 2
        if length > _COMMENT_CHARACTERS and not everything:
            return "\n\n".join([*blocks[:at], "... and more; --all lists it."])
    return "\n\n".join(blocks)


def left_out(count: int) -> list[str]:
    return [f"... and {count:,} more; --all lists them."] if count else []


def judged_text(coverage: Coverage) -> str:
    if not coverage.total:
        return "judged no figure"
    # Rounded down, so that 100% means all.
    percent = 1000 * coverage.judged // coverage.total / 10
    return f"judged {coverage.judged:,} of {counted(coverage.total, 'figure')} ({percent:g}%)"


def unjudged_text(coverage: Coverage) -> str:
    return ", ".join(f"{count:,} {_UNJUDGED[why]}" for why, count in coverage.unjudged.most_common())


def explanation(gate: Gate) -> Iterator[str]:
    """What was not judged, why the gate cannot tell, and what to do."""
    if unjudged := unjudged_text(gate.coverage):
        yield f"Not judged: {unjudged}."
    for doubt in gate.doubts:
        yield from doubt


def coverage_to_json(coverage: Coverage) -> Json:
    unjudged = {why.value: count for why, count in coverage.unjudged.items()}
    return {"judged": coverage.judged, "total": coverage.total, "unjudged": unjudged}


def gate_to_json(gate: Gate) -> Json:
    return {
        "verdict": gate.verdict.value,
        "coverage": coverage_to_json(gate.coverage),
        "doubts": [doubt._asdict() for doubt in gate.doubts],
        "missing_figures": gate.coverage.missing,
    }
