"""Measures every figure of one form. A figure that cannot be had costs only itself."""

from contextlib import suppress
from functools import partial

from opbench.bench.engine.runner import FaultError
from opbench.bench.figures import renamer
from opbench.bench.figures.latency import PairMeter
from opbench.bench.figures.snippet_timer import SnippetTimer
from opbench.bench.figures.throughput import measure_throughput
from opbench.results.records.run import Example, FormResult, Gap, Latency, Status, Throughput
from opbench.snippets.plan import CasePlan, Pair, Plan
from opbench.snippets.snippet import NoSnippetError
from opbench.targets.figure_names import name_of
from opbench.targets.model import Form
from opbench.targets.target import Target


def unmeasured(target: Target, form: Form, status: Status, reason: str) -> FormResult:
    opcode = target.llvm_opcode(form)
    return FormResult(
        form=form.name, status=status, reason=reason, extension=form.extension, llvm_opcode=opcode
    )


def measure_form(timer: SnippetTimer, plan: Plan) -> FormResult:
    target, form = timer.target, plan.form
    try:
        example = Example(target.spell(plan.example), timer.assembler.assemble([plan.example]).hex())
    except NoSnippetError as error:
        return unmeasured(target, form, Status.FAILED, str(error))
    found = [x for case in timer.tasks.each(partial(_measure_case, timer), plan.cases) for x in case]
    throughputs = [x for x in found if isinstance(x, Throughput)]
    latencies = [x for x in found if isinstance(x, Latency)]
    gaps = [x for x in found if isinstance(x, Gap)]
    if not throughputs:
        return unmeasured(target, form, Status.FAILED, gaps[0].reason)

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
    return FormResult(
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


def _measure_case(timer: SnippetTimer, case: CasePlan) -> list[Latency | Throughput | Gap]:
    try:
        if isinstance(case.parallel, str):
            raise NoSnippetError(case.parallel)
        throughput = measure_throughput(timer, case.subject, case.parallel)
    except (FaultError, NoSnippetError) as error:
        needs_alignment = case.subject.case.misalignment and isinstance(error, FaultError)
        reason = f"{error}{': it needs aligned data' * bool(needs_alignment)}"
        return [Gap(name_of(None, case.subject.case.variant), reason)]
    return [throughput, *timer.tasks.each(partial(_measure_pair, timer, throughput.cycles or 0), case.pairs)]


def _measure_pair(timer: SnippetTimer, throughput: float, pair: Pair) -> Latency | Gap:
    try:
        return PairMeter(timer, pair, throughput).confirmed()
    except (FaultError, NoSnippetError) as error:
        return Gap(name_of((pair.source.name, pair.destination.name), pair.subject.case.variant), str(error))
