"""What a patch of a model does, as JSON and as the text of a pull request."""

import shlex
import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from opbench.results.analysis.agreement import Agreement
from opbench.results.records.run import Origin, Run
from opbench.results.records.run_json import Json
from opbench.results.records.text import counted, markdown_table, markdown_text, printable
from opbench.results.reports.agreement_report import coverage_to_json, percent, why_no_share
from opbench.results.reports.terminal import Style, paint, paragraph

_NAMES_SHOWN = 3
_COLUMNS = 72
"""LLVM takes a pull request's text for the message of its commit."""


@dataclass(frozen=True, kw_only=True)
class Outcome:
    definitions: int
    """How many were mended in place."""
    overrides: int
    """How many InstRWs were added."""
    mended: Sequence[str]
    """The forms that disagreed, and no longer do."""
    worse: Sequence[str]
    """Of the whole run, while `mended` and `left` have only the forms that were chosen."""
    left: Mapping[str, str]
    """The forms that still disagree, each with why."""
    unmeasured: Sequence[str]
    """The opcodes that the run has no form of, and that change with a definition that they share."""


@dataclass(frozen=True, kw_only=True)
class PatchReport:
    diff: bytes
    """For `git apply`. Empty if nothing can be mended."""
    file: str | None = None
    """Where the diff was written."""
    outcome: Outcome
    before: Agreement
    after: Agreement
    patched: Run
    measured: Run
    backend: str
    sharers: Sequence[str]
    narrowing: Sequence[str] = ()
    """The options that chose the forms, for `sweep` and `check` alike."""


def to_json(report: PatchReport) -> Json:
    outcome = report.outcome
    sides = {"before": report.before, "after": report.after}
    return {
        "file": report.file,
        "run": report.patched.id,
        **{
            name: {"agreeing": side.agreeing, "agreement": side.share, "coverage": coverage_to_json(side)}
            for name, side in sides.items()
        },
        "mended": list(outcome.mended),
        "worse": list(outcome.worse),
        "left": [{"form": form, "reason": reason} for form, reason in outcome.left.items()],
        "unmeasured": list(outcome.unmeasured),
        "shared_with": list(report.sharers),
        "summary": summary(report) if report.diff else None,
    }


def to_text(report: PatchReport, everything: bool) -> str:
    if not report.diff:
        lead, parts = "Nothing can be mended, so no patch was written.", _left(report.outcome, everything)
    else:
        lead = (
            f"{f'Wrote {report.file}. It' if report.file else 'The patch'} applies to a copy of the "
            "checkout, and llvm-tblgen accepts it. For the pull request:"
        )
        parts = [summary(report, everything)]
    lines = (paint(line, Style.PLAIN) for part in parts for line in ("", *part.split("\n")))
    return "\n".join([paragraph(lead, style=Style.STRONG), *lines])


def summary(report: PatchReport, everything: bool = False) -> str:
    """In Markdown."""
    outcome = report.outcome
    cpu, version = (report.patched.host.details[name] for name in ("llvm_cpu", "llvm"))
    origin, commands = _origin(report)
    lead = [
        f"[{report.backend}] Update the {cpu} scheduling model from measurements",
        f"{markdown_text(origin)} This changes {counted(outcome.definitions, 'definition')} of "
        f"LLVM {version}, and adds {counted(outcome.overrides, 'InstRW')}.",
    ]
    if report.sharers:
        lead.append(f"The model is shared, so this also changes it for: {', '.join(report.sharers)}.")
    rows = [
        [name, f"{side.agreeing:,}", f"{side.judged:,}", "-" if side.share is None else percent(side.share)]
        for name, side in (("before", report.before), ("after", report.after))
    ]
    worse = f": {_names(outcome.worse, everything)}" if outcome.worse else ""
    notes = [
        why_no_share(report.after),
        f"Forms mended: {len(outcome.mended):,}. Made worse: {len(outcome.worse):,}{worse}.",
    ]
    if outcome.unmeasured:
        notes.append(
            f"Opcodes that were not measured, and change with their class: {len(outcome.unmeasured):,} "
            f"({_names(outcome.unmeasured, everything)})."
        )
    run = "latest" if report.measured.origin is Origin.MEASURED else "table"
    commands.append(["check", run, "--llvm-source", ".", "--llvm-cpu", cpu, *report.narrowing])
    return "\n\n".join(
        [
            *map(_wrapped, lead),
            markdown_table(rows, ("", "figures that agree", "compared", "share"), "lrrr"),
            *map(_wrapped, filter(None, notes)),
            *_left(outcome, everything),
            "To measure it again, in the checkout:",
            "\n".join(f"    opbench {printable(shlex.join(command))}" for command in commands),
        ]
    )


def _origin(report: PatchReport) -> tuple[str, list[list[str]]]:
    """Where the figures come from, and the commands that get them again."""
    run, host = report.measured, report.measured.host
    if run.origin is not Origin.MEASURED:
        table = f"the table {run.label!r}" if run.label else "a table"
        return f"The figures are those of {table} for {host.cpu}.", [
            ["import", "FILE", "--core", host.core, "--label", "table"]
        ]
    facts = [
        host.core,
        host.microcode and f"microcode {host.microcode}",
        host.hypervisor and f"under {host.hypervisor}",
    ]
    commands = [["ports"] if any(form.ports for form in run.forms) else ["sweep", *report.narrowing]]
    return f"Measured with opbench on {host.cpu} ({', '.join(filter(None, facts))}).", commands


def _wrapped(text: str, hanging: str = "") -> str:
    return textwrap.fill(text, _COLUMNS, subsequent_indent=hanging, break_on_hyphens=False)


def _left(outcome: Outcome, everything: bool) -> list[str]:
    reasons = defaultdict(list)
    for form, reason in outcome.left.items():
        reasons[reason].append(form)
    lines = [
        _wrapped(f"- {len(forms):,} as {reason}: {_names(forms, everything)}", "  ")
        for reason, forms in sorted(reasons.items(), key=lambda item: -len(item[1]))
    ]
    return [f"Forms that still disagree: {len(outcome.left):,}.", "\n".join(lines)] if lines else []


def _names(forms: Sequence[str], everything: bool) -> str:
    shown = forms if everything else forms[:_NAMES_SHOWN]
    return "; ".join([*map(markdown_text, shown), *["..."] * (len(shown) < len(forms))])
