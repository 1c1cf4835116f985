"""What a patch of a model does, as JSON and as the text of a pull request."""

import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from opbench.results.analysis.agreement import Agreement
from opbench.results.records.run import Origin, Run
from opbench.results.records.run_json import Json
from opbench.results.reports.agreement_report import coverage_to_json, percent, why_no_share
from opbench.results.reports.text import counted, markdown_table, markdown_text

_NAMES_SHOWN = 3


@dataclass(frozen=True, kw_only=True)
class Outcome:
    definitions: int
    """How many were mended in place."""
    overrides: int
    """How many InstRWs were added."""
    mended: Sequence[str]
    """The forms that disagreed, and no longer do."""
    worse: Sequence[str]
    left: Mapping[str, str]
    """The forms that still disagree, each with why."""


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
        "shared_with": list(report.sharers),
        "summary": summary(report) if report.diff else None,
    }


def to_text(report: PatchReport, everything: bool) -> str:
    if not report.diff:
        return "\n\n".join(
            ["Nothing can be mended, so no patch was written.", *_left(report.outcome, everything)]
        )
    return (
        f"Wrote {report.file}. It applies to a copy of the checkout, and llvm-tblgen accepts it. "
        f"For the pull request:\n\n{summary(report, everything)}"
    )


def summary(report: PatchReport, everything: bool = False) -> str:
    """In Markdown."""
    outcome, host = report.outcome, report.measured.host
    cpu, version = (report.patched.host.details[name] for name in ("llvm_cpu", "llvm"))
    if report.measured.origin is Origin.MEASURED:
        facts = [
            host.core,
            host.microcode and f"microcode {host.microcode}",
            host.hypervisor and f"under {host.hypervisor}",
        ]
        origin = f"Measured with opbench on {host.cpu} ({', '.join(filter(None, facts))})."
        first = shlex.join(["opbench", "sweep", *report.narrowing])
    else:
        origin = (
            f"The measurements are those of {report.measured.label or 'an imported table'}, of {host.cpu}."
        )
        first = shlex.join(["opbench", "import", "TABLE", "--core", host.core])
    parts = [
        f"[{report.backend}] Update the {cpu} scheduling model from measurements",
        markdown_text(origin)
        + f" This changes {counted(outcome.definitions, 'definition')} of LLVM {version}, "
        + f"and adds {counted(outcome.overrides, 'InstRW')}.",
    ]
    if report.sharers:
        parts.append(f"The model is shared, so this also changes it for: {', '.join(report.sharers)}.")
    rows = [
        [name, f"{side.agreeing:,}", f"{side.judged:,}", "-" if side.share is None else percent(side.share)]
        for name, side in (("before", report.before), ("after", report.after))
    ]
    parts.append(markdown_table(rows, ("", "figures that agree", "compared", "share"), "lrrr"))
    parts += filter(None, [why_no_share(report.after)])
    worse = f": {_names(outcome.worse, everything)}" if outcome.worse else ""
    parts.append(f"Forms mended: {len(outcome.mended):,}. Made worse: {len(outcome.worse):,}{worse}.")
    check = ["opbench", "check", "latest", "--llvm-source", ".", "--llvm-cpu", cpu, *report.narrowing]
    again = f"To measure it again, in the checkout:\n\n    {first}\n    {shlex.join(check)}"
    return "\n\n".join([*parts, *_left(outcome, everything), again])


def _left(outcome: Outcome, everything: bool) -> list[str]:
    reasons = defaultdict(list)
    for form, reason in outcome.left.items():
        reasons[reason].append(form)
    lines = [
        f"- {len(forms):,} as {reason}: {_names(forms, everything)}"
        for reason, forms in sorted(reasons.items(), key=lambda item: -len(item[1]))
    ]
    return [f"Forms that still disagree: {len(outcome.left):,}.", "\n".join(lines)] if lines else []


def _names(forms: Sequence[str], everything: bool) -> str:
    shown = forms if everything else forms[:_NAMES_SHOWN]
    return "; ".join([*map(markdown_text, shown), *["..."] * (len(shown) < len(forms))])
