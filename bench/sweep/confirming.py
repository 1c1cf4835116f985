"""Measures the forms again that differ between two runs, so that only what holds is reported."""

from collections.abc import Callable, Collection
from typing import TypeVar

from msgspec.structs import replace

from opbench.bench.sweep.options import Options
from opbench.bench.sweep.session import MOST_APART, Session
from opbench.bench.sweep.sweeper import host_change
from opbench.results.analysis.comparison import Comparison
from opbench.results.analysis.sources import Source, source_of
from opbench.results.records.run import Figure, FormResult, Origin, Run, Status, figure_name
from opbench.results.records.text import counted

_LOOKS = 3
"""A difference must hold in each. They lie seconds apart, in processes of their own."""
_WAIT = 120.0
_SET = "set "

_Figure = TypeVar("_Figure", bound=Figure)


def confirmed(
    comparison: Comparison, after: Source, compare_with: Callable[[Source], Comparison]
) -> tuple[Comparison, str]:
    """The comparison with AFTER's new figures, and a sentence on what was done. Nothing is stored."""
    if not (first := _count(comparison)):
        return comparison, "nothing differs, so nothing was measured again"
    if after.header.origin is not Origin.MEASURED or after.header.host.emulated:
        return comparison, "nothing was confirmed: AFTER was not measured on real hardware"
    forms, disturbed = {form.form: form for form in after.bare_forms()}, set[str]()
    for _ in range(_LOOKS):
        if not (differing := _differing(comparison)):
            break
        with Session(_options_of(after.header)) as session:
            if change := host_change(after.header.host, session.host):
                return comparison, f"nothing was confirmed, since AFTER is not of this host: {change}"
            again = {
                result.form: result
                for result in session.measure([x for x in differing if session.target.form(x)])
            }
        disturbed = session.disturbed
        for name, result in again.items():
            forms[name] = seen_again(forms[name], result, differing[name], name in disturbed)
        comparison = compare_with(source_of(replace(after.header, forms=tuple(forms.values())), after.name))
    remark = f"measured {counted(first, 'difference')} again, of which {_count(comparison):,} held"
    if unsure := len(disturbed & _differing(comparison).keys()):
        remark += f"; a neighbour kept {counted(unsure, 'form')} among those from being confirmed"
    return comparison, remark


def _differing(comparison: Comparison) -> dict[str, set[str]]:
    """By form, the names of its figures. A form that has begun to fail has none."""
    found = {form: set[str]() for form in comparison.failures}
    for difference in (x for group in comparison.groups for x in group.members):
        found.setdefault(difference.form, set()).add(difference.figure)
    return found


def _count(comparison: Comparison) -> int:
    return sum(len(figures) or 1 for figures in _differing(comparison).values())


def _options_of(run: Run) -> Options:
    settings = tuple((key.removeprefix(_SET), x) for key, x in run.settings.items() if key.startswith(_SET))
    precision, alignment = run.settings.get("precision", Options.precision), "alignment" in run.settings
    return Options(
        precision=precision, alignment=alignment, settings=settings, max_seconds=_WAIT, apart=MOST_APART
    )


def seen_again(old: FormResult, new: FormResult, names: Collection[str], is_disturbed: bool) -> FormResult:
    """`old` with new figures in place of those named. What a neighbour spoilt clears nothing."""
    if old.status is not Status.MEASURED:
        return new
    fresh = {figure_name(x): x for x in (*new.latency, *new.throughput)}

    def latest(figure: _Figure) -> _Figure:
        name = figure_name(figure)
        # A reference's figure may be held against several of ours, under a name of its own.
        other = fresh.get(name) if name in names or not fresh.keys() >= {*names} else None
        if not isinstance(other, type(figure)) or (is_disturbed and not other.stable):
            return figure
        return replace(other, also=tuple(sorted({*figure.also, *other.also})))

    return replace(
        old, latency=tuple(map(latest, old.latency)), throughput=tuple(map(latest, old.throughput))
    )
