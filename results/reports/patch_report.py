"""What a patch of a model does, as JSON and as the text of a pull request."""

import shlex
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from opbench.results.analysis.agreement import Agreement
from opbench.results.analysis.model_structure import Part, Standing
from opbench.results.records.run import Origin, Run
from opbench.results.records.run_json import Json
from opbench.results.records.text import counted, markdown_table, markdown_text, printable
from opbench.results.reports import model_structure_report
from opbench.results.reports.agreement_report import coverage_to_json, percent, why_no_share
from opbench.results.reports.terminal import Style, paint, paragraph

_NAMES_SHOWN = 3
_COLUMNS = 72
"""LLVM takes a pull request's text for the message of its commit."""


@dataclass(frozen=True, kw_only=True)
class Outcome:
    definitions: int
    """How many were mended in place; or the classes of a new model."""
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
class NewModel:
    name: str
    file: str
    parent: str
    """The model that it began from."""
    parent_overrides: int
    has_ports: bool
    """Its resources are measured."""
    is_new_cpu: bool
    """LLVM had no processor of that name."""
    replaced: str | None
    """The file of a model that no CPU has any more."""
    synonyms: Sequence[str]
    """The names that were defined along with the CPU's, and keep its old model."""
    unsupported: Sequence[str]
    """The predicates that the parent does not support, and measured forms have."""
    steps: Sequence[str]
    """What is left to do in this back end."""
    structure: Sequence[tuple[Part, Part]] = ()
    """The parent's and its own."""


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
    sharers: Sequence[str] = ()
    narrowing: Sequence[str] = ()
    """The options that chose the forms, for `sweep` and `check` alike."""
    new_model: NewModel | None = None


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
        "new_model": report.new_model and _model_to_json(report, report.new_model),
        "summary": summary(report) if report.diff else None,
    }


def _model_to_json(report: PatchReport, model: NewModel) -> Json:
    return {
        "name": model.name,
        "file": model.file,
        "cpu": report.patched.host.details["llvm_cpu"],
        "parent": model.parent,
        "overrides": report.outcome.overrides,
        "parent_overrides": model.parent_overrides,
        "structure": model_structure_report.to_json([new for _, new in model.structure]),
        "steps": list(_steps(report, model)),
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
    origin, commands = origin_of(report.measured, report.narrowing)
    model = report.new_model
    lead = [
        f"[{report.backend}] Update the {cpu} scheduling model from measurements",
        f"{markdown_text(origin)} This changes {counted(outcome.definitions, 'definition')} of "
        f"LLVM {version}, and adds {counted(outcome.overrides, 'InstRW')}.",
    ]
    if model:
        lead = [
            f"[{report.backend}] Add a scheduling model for {cpu}",
            f"{markdown_text(origin)} This adds {model.name} to LLVM {version}, with "
            f"{outcome.definitions:,} classes and {counted(outcome.overrides, 'InstRW')}. What was "
            f"not measured is inherited from {model.parent}, which has {model.parent_overrides:,} InstRWs; "
            "each value's comment says which. No other CPU changes.",
        ]
    if report.sharers:
        lead.append(f"The model is shared, so this also changes it for: {', '.join(report.sharers)}.")
    sides = (model.parent, model.name) if model else ("before", "after")
    rows = [
        [name, f"{side.agreeing:,}", f"{side.judged:,}", "-" if side.share is None else percent(side.share)]
        for name, side in zip(sides, (report.before, report.after), strict=True)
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
            *(_model_parts(report, model) if model else ()),
            "To measure it again, in the checkout:",
            "\n".join(f"    opbench {printable(shlex.join(command))}" for command in commands),
        ]
    )


def _model_parts(report: PatchReport, model: NewModel) -> Iterator[str]:
    number = model_structure_report.number
    rows = [
        [new.name, number(old.model), number(new.model), number(new.measured, new.bound)]
        for old, new in model.structure
        if old.model != new.model
    ]
    if rows:
        yield markdown_table(rows, ("", model.parent, model.name, "measured"), "lrrr")
    yield "Steps that remain:"
    yield "\n".join(_wrapped(f"- {step}", "  ") for step in _steps(report, model))


def _steps(report: PatchReport, model: NewModel) -> Iterator[str]:
    cpu, backend = report.patched.host.details["llvm_cpu"], report.backend
    if model.is_new_cpu:
        yield (
            f"LLVM did not know {cpu}, whose features and tuning are now a copy of those of the CPU that it "
            "began from. Correct them, and add it to llvm/lib/TargetParser and to Clang."
        )
    if model.replaced:
        yield f"Delete {model.replaced}, which no CPU uses any more."
    if model.synonyms:
        yield f"Give {', '.join(model.synonyms)} the new model too, if the core is the same."
    if model.unsupported:
        yield f"Take {', '.join(model.unsupported)} out of UnsupportedFeatures, and cover the rest of them."
    yield from model.steps
    yield (
        f"Add tests of {cpu} to llvm/test/tools/llvm-mca/{backend}, as a copy of those of its predecessor, "
        "and fill them in with llvm/utils/update_mca_test_checks.py."
    )
    yield f"Regenerate the tests in llvm/test/CodeGen/{backend} that name {cpu}, whose schedules change."
    parts = [new for _, new in model.structure]
    if differing := [part.name for part in parts if part.standing is Standing.DIFFERS]:
        yield f"See to what still differs from the run, and `check` lists: {', '.join(differing)}."
    if commands := sorted({part.command for part in parts if part.command}):
        yield f"Measure what is only inherited, with {' and '.join(f'`{x}`' for x in commands)}."
    yield "Review the predicates of the variants, and the branches that no form takes. They are inherited."


def origin_of(run: Run, narrowing: Sequence[str] = ()) -> tuple[str, list[list[str]]]:
    """Where the figures come from, and the commands that get them again."""
    host = run.host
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
    commands = [["ports"] if any(form.ports for form in run.forms) else ["sweep", *narrowing]]
    commands += [["probe"]] * bool(run.structure)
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
