"""What two runs should both have had, and so whether their comparison may pass."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from opbench.results.analysis.gate import (
    TOO_UNSTABLE,
    Coverage,
    Doubt,
    Gate,
    Unjudged,
    coverage_doubt,
    stopped_doubt,
)
from opbench.results.analysis.sources import is_narrowed, is_same_run
from opbench.results.analysis.unpaired import with_unpaired_of
from opbench.results.records.readings import Readings
from opbench.results.records.run import FormResult, Origin, Run, Status

_NEW_BASELINE = "If that is as it should be, make AFTER the new baseline."
_DOUBTS = {
    Unjudged.UNSTABLE: TOO_UNSTABLE,
    Unjudged.UNDECIDED: Doubt("Too many figures have only an upper bound, or no value.", _NEW_BASELINE),
    Unjudged.MISSING: Doubt("AFTER lacks too many of BEFORE's figures.", f"Sweep again. {_NEW_BASELINE}"),
    Unjudged.NEW: Doubt("BEFORE lacks too many of AFTER's figures.", _NEW_BASELINE),
}


@dataclass(frozen=True, slots=True)
class Contents:
    """What a run has, and what it tried in vain."""

    name: str
    header: Run
    readings: Readings
    forms: Mapping[str, FormResult]

    def has_measured(self, form: str) -> bool:
        return form in self.forms and self.forms[form].status is Status.MEASURED


def is_same_cpu(one: Run, other: Run) -> bool:
    return (one.host.cpu, one.host.core) == (other.host.cpu, other.host.core)


def failures(before: Contents, after: Contents) -> dict[str, str]:
    """The forms that opbench could measure and no longer can, each with the reason."""
    if not before.header.origin is after.header.origin is Origin.MEASURED:
        return {}
    return {
        name: form.reason or "no reason"
        for name, form in after.forms.items()
        if form.status is Status.FAILED and before.has_measured(name)
    }


def gate_of(before: Contents, after: Contents, regressed: bool, coverage: Coverage, least: float) -> Gate:
    """`coverage` has counted the figures that both runs have, and gains those that one of them lacks."""
    for why, run, other in ((Unjudged.MISSING, after, before), (Unjudged.NEW, before, after)):
        for form, figure in _lacking(run, other):
            coverage.count(form, figure, why)
    if doubt := _meaningless(before, after):
        return Gate(False, Coverage(), (doubt,))
    doubts: list[Doubt] = []
    for run, other in ((before, after), (after, before)):
        if run.header.partial:
            is_counted = not (other.header.partial or is_narrowed(run.header))
            doubts += stopped_doubt(run.name, least, is_counted)
    return Gate(regressed, coverage, (*doubts, *coverage_doubt(coverage, least, _DOUBTS)))


def _meaningless(before: Contents, after: Contents) -> Doubt | None:
    if before.header.host.emulated or after.header.host.emulated:
        return Doubt("An emulator's figures say nothing about any CPU.", "Sweep real hardware.")
    have_figures = any(before.readings.values()) and any(after.readings.values())
    is_alike = before.header.structure == after.header.structure
    if (
        (have_figures or before.header.structure)
        and is_alike
        and is_same_run(before.header, before.readings, after.header, after.readings)
    ):
        return Doubt(
            f"BEFORE and AFTER are the same run, {after.name}, and a run cannot differ from itself.",
            "A label names its newest run, so name the earlier run by its id; `opbench runs` lists them.",
        )
    return None


def _lacking(run: Contents, other: Contents) -> Iterator[tuple[str, str]]:
    """The figures of `other` that `run` should have had too, by form and name."""
    ours, theirs = run.header, other.header
    if ours.origin is not Origin.MEASURED:
        return  # A model or a table never claims to have everything.
    same_cpu = is_same_cpu(ours, theirs)
    same_variants = same_cpu and ours.settings.get("alignment") == theirs.settings.get("alignment")
    # A finished sweep has tried whatever its CPU runs, so what only another CPU has is no loss.
    wanted_all = not is_narrowed(ours) and (same_cpu or ours.partial)
    for form, figures in other.readings.items():
        if form not in run.readings:
            is_due = wanted_all
        else:
            is_due = same_cpu or run.forms[form].status is not Status.SKIPPED
        if is_due:
            present = set(with_unpaired_of(run.readings.get(form, {}), figures))
            if theirs.origin is not Origin.MEASURED:
                # A table has one figure where a sweep may have only cases, such as fast and slow values.
                present |= {name.partition(" (")[0] for name in present}
            for name in figures:
                if name not in present and (same_variants or not name.endswith(")")):
                    yield form, name
