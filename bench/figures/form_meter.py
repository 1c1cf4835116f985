"""Measures every figure of one form."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from msgspec import structs

from opbench.bench.engine.program import Doubt
from opbench.bench.figures import renamer
from opbench.bench.figures.cases import Earlier, measure_case
from opbench.bench.figures.context import Context, Finding, Measured
from opbench.bench.figures.immediates import immediate_variants
from opbench.results.records.readings import figures_of
from opbench.results.records.run import (
    Example,
    Figure,
    FormResult,
    Gap,
    Latency,
    Status,
    Throughput,
    figure_name,
)
from opbench.snippets.compiled import CaseKey
from opbench.snippets.snippet import NoSnippetError

UNSEARCHED = Gap("variants", Doubt.NEIGHBOUR.value)
"""Idioms and special immediates could not be looked for, so that there are none says nothing."""


class Outcome(NamedTuple):
    result: FormResult
    doubts: frozenset[Doubt] = frozenset()


def open_figures(result: FormResult) -> int:
    return sum(not x.stable for x in (*result.latency, *result.throughput)) + (UNSEARCHED in result.gaps)


def measure_form(
    context: Context, before: FormResult | None = None, suspects: Collection[str] = ()
) -> Outcome:
    """The stable figures of the result `before` are kept, but for the suspects that come out lower."""
    code, each = context.code, context.timer.tasks.each
    outline = code.outline
    blank = FormResult(
        form=code.name, status=Status.FAILED, extension=outline.extension, llvm_opcode=outline.llvm_opcode
    )
    if outline.skipped:
        return Outcome(structs.replace(blank, status=Status.SKIPPED, reason=outline.skipped))
    try:
        text, encoded = code.example()
    except NoSnippetError as error:
        return Outcome(structs.replace(blank, reason=str(error)))
    earlier = Earlier(figures_of(before), suspects) if before else Earlier()
    cases = each(partial(measure_case, context, earlier), map(CaseKey, range(outline.cases)))
    measured = [x for case in cases for x in case if isinstance(x, Measured)]
    gaps = [x for case in cases for x in case if isinstance(x, Gap)]
    if not measured:
        return Outcome(before or structs.replace(blank, reason=gaps[0].reason))
    if outline.no_latency:
        gaps.append(Gap("latency", outline.no_latency))

    plain = [x.figure for x in cases[0] if isinstance(x, Measured)]
    suspect_variants = set(suspects) - {figure_name(x.figure) for x in measured}
    is_searched = before is not None and not open_figures(before) and not suspect_variants
    findings = _findings(context, earlier, plain) if plain and not is_searched else []
    doubts = {doubt for _, doubt in measured if doubt}
    figures = {
        figure_name(x): x for x in (*(x.figure for x in measured), *(x for y in findings for x in y.figures))
    }
    traits = [finding.trait for finding in findings if finding.trait]
    if is_searched or any(finding.is_disturbed for finding in findings):
        if before and UNSEARCHED not in before.gaps:
            figures, traits = {**earlier.figures, **figures}, list(before.traits)
        else:
            gaps.append(UNSEARCHED)
    if UNSEARCHED in gaps:
        doubts.add(Doubt.NEIGHBOUR)
    retired = context.timer.retired(code.parallel(CaseKey())[0]) if plain and context.timer.is_counted else []
    result = structs.replace(
        before or blank,
        status=Status.MEASURED,
        instructions=retired[0] if retired else None,
        uops=retired[1] if retired[1:] else None,
        example=Example(text, encoded.hex()),
        latency=tuple(x for x in figures.values() if isinstance(x, Latency)),
        throughput=tuple(x for x in figures.values() if isinstance(x, Throughput)),
        gaps=tuple(gaps),
        traits=tuple(traits),
    )
    return Outcome(result, frozenset(doubts))


def _findings(context: Context, earlier: Earlier, plain: list[Figure]) -> list[Finding]:
    """`plain` is the first case's throughput, and then its latencies."""
    throughput, latencies = plain[0].cycles or 0, [x for x in plain if isinstance(x, Latency)]
    context = replace(context, timer=context.timer.unhurried())
    searches = (
        renamer.same_register(context, latencies, throughput),
        renamer.false_dependencies(context, throughput),
        immediate_variants(context, earlier, plain),
    )
    return [finding for found in context.timer.tasks.each(list, searches) for finding in found]
