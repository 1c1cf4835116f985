"""Measures every figure of one form. A figure that cannot be had costs only itself."""

from collections.abc import Iterator
from contextlib import suppress

from opbench.bench import renamer
from opbench.bench.confirmation import Again, Claim, Measured
from opbench.bench.latency import measure_latency
from opbench.bench.runner import FaultError
from opbench.bench.snippet_timer import SnippetTimer
from opbench.bench.throughput import measure_throughput
from opbench.results.records import Example, FormResult, Gap, Latency, Status, Throughput
from opbench.snippets.plan import CasePlan, Plan
from opbench.snippets.snippet import NoSnippetError
from opbench.targets.figure_names import name_of
from opbench.targets.model import Form
from opbench.targets.target import Target


def unmeasured(target: Target, form: Form, status: Status, reason: str) -> FormResult:
    opcode = target.llvm_opcode(form)
    return FormResult(
        form=form.name, status=status, reason=reason, extension=form.extension, llvm_opcode=opcode
    )


def measure_form(timer: SnippetTimer, plan: Plan) -> Measured:
    target, form = timer.target, plan.form
    try:
        example = Example(target.spell(plan.example), timer.assembler.assemble([plan.example]).hex())
    except NoSnippetError as error:
        return Measured(unmeasured(target, form, Status.FAILED, str(error)))
    throughputs: list[Throughput] = []
    latencies: list[Latency] = []
    gaps: list[Gap] = []
    claims = []
    for case in plan.cases:
        for found in _measure_case(timer, case):
            if isinstance(found, Gap):
                gaps.append(found)
                continue
            figure, again = found
            claims.append(Claim(again, [figure], timer.timer.precision.tolerance))
            if isinstance(figure, Latency):
                latencies.append(figure)
            else:
                throughputs.append(figure)
    if not throughputs:
        return Measured(unmeasured(target, form, Status.FAILED, gaps[0].reason))

    first = plan.cases[0].subject
    if first.special.no_latency:
        gaps.append(Gap("latency", first.special.no_latency))
    plain = [figure for figure in latencies if figure.variant == first.case.variant]
    traits = []
    with suppress(FaultError, NoSnippetError):  # One register in every place may well divide by zero.
        for variant, trait in renamer.findings(timer, plan, plain, throughputs[0].cycles or 0):
            latencies += [variant] if variant else []
            traits += [trait] if trait else []
    parallel, retired = plan.cases[0].parallel, []
    if not isinstance(parallel, str) and throughputs[0].variant == first.case.variant:
        retired = timer.retired(parallel[0])
    result = FormResult(
        form=form.name,
        status=Status.MEASURED,
        instructions=retired[0] if retired else None,
        uops=retired[1] if retired[1:] else None,
        extension=form.extension,
        llvm_opcode=target.llvm_opcode(form),
        example=example,
        latency=tuple(latencies),
        throughput=tuple(throughputs),
        gaps=tuple(gaps),
        traits=tuple(traits),
    )
    return Measured(result, () if timer.harness.emulated else tuple(claims))


def _measure_case(timer: SnippetTimer, case: CasePlan) -> Iterator[tuple[Latency | Throughput, Again] | Gap]:
    variant = case.subject.case.variant
    try:
        if isinstance(case.parallel, str):
            raise NoSnippetError(case.parallel)
        throughput, again = measure_throughput(timer, case.subject, case.parallel)
    except (FaultError, NoSnippetError) as error:
        needs_alignment = case.subject.case.misalignment and isinstance(error, FaultError)
        yield Gap(name_of(None, variant), f"{error}{': it needs aligned data' * bool(needs_alignment)}")
        return
    yield throughput, again
    for pair in case.pairs:
        try:
            figure, _, again = measure_latency(timer, pair, throughput.cycles or 0)
        except (FaultError, NoSnippetError) as error:
            yield Gap(name_of((pair.source.name, pair.destination.name), variant), str(error))
        else:
            yield figure, again
