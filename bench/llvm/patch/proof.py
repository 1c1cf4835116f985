"""Makes the patch, applies it to a copy, and asks llvm-tblgen what it then says."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import mode

from opbench.bench.llvm import tblgen
from opbench.bench.llvm.diffs import diff_of, patched_copy
from opbench.bench.llvm.generated import Tables
from opbench.bench.llvm.patch.draft import Draft
from opbench.bench.llvm.patch.evidence import Axis, Evidence, Load, Obstacle
from opbench.bench.llvm.patch.fitting import Fitter
from opbench.bench.llvm.patch.layout import Layout
from opbench.bench.llvm.patch.plan import Case, Planner
from opbench.bench.llvm.patch.style import Style
from opbench.bench.llvm.patch.writer import Writer
from opbench.bench.llvm.source_model import Placed, SourceModel
from opbench.results.analysis.port_names import PortNames
from opbench.results.analysis.predictions import Answers, Prediction
from opbench.results.records.run import FormResult
from opbench.results.reports.patch_report import Outcome
from opbench.targets.errors import OpbenchError
from opbench.targets.figure_names import is_full_scheduler


@dataclass(frozen=True)
class Patch:
    diff: bytes
    """Empty if nothing can be mended."""
    predictions: Answers
    """Those of the patched model."""
    outcome: Outcome


def make_patch(
    model: SourceModel,
    forms: Sequence[FormResult],
    placed: Mapping[str, Placed],
    predictions: Answers,
    ports: PortNames,
    chosen: Collection[str],
    threshold: float,
) -> Patch:
    cases, loads = [], {}
    for form in forms:
        if isinstance(prediction := predictions.get(form.form), Prediction):
            one = placed[form.form]
            load = _load(model, one.opcode) if prediction.loads else Load(0, False)
            loads[one.opcode] = load.cycles
            evidence = Evidence(form, prediction, load, threshold, any(slot.is_guess for slot in one.slots))
            cases.append(Case(one, evidence, form.form in chosen))
    layout = Layout(model.checkout, model.schedule)
    style = Style(model.schedule, layout)
    planner = Planner(model, layout, style, Fitter(model, ports, (case.evidence for case in cases)), cases)
    draft = planner.plan()
    slowed = {case.placed.opcode for case in planner.cases if _is_slowed(case, draft)}
    writer = Writer(model.schedule, layout, style, draft, loads, slowed, _in_full_scheduler(planner.cases))
    diff = b"".join(diff_of(model.checkout, name, text) for name, text in sorted(writer.texts().items()))
    tables = _patched_tables(model, diff) if diff else model.tables

    after = dict(predictions)
    mended, worse, left = [], [], {}
    for case in cases:
        evidence, opcode, name = case.evidence, case.placed.opcode, case.evidence.form.form
        selected = (writer.branches.get((opcode, slot)) for slot in case.placed.slots)
        new = tables.predict(opcode, [*case.placed.chosen, *filter(None, selected)])
        if new is None:
            raise OpbenchError(f"the patch would leave {opcode} without a class, so it was not written")
        after[name] = replace(new, sched_class=evidence.prediction.sched_class)
        wrong = [axis for axis in Axis if evidence.miss(axis, getattr(new, axis))]
        if any(evidence.is_worse(axis, getattr(new, axis)) for axis in Axis):
            worse.append(name)
        elif case.is_chosen and wrong:
            axis = wrong[0]
            is_planned = opcode in draft.splits and draft.figure(case.placed, axis) != getattr(new, axis)
            obstacle = evidence.obstacles.get(axis) or planner.obstacles.get((name, axis))
            if axis is Axis.THROUGHPUT and evidence.supports(axis, getattr(new, axis)):
                obstacle = Obstacle.TWO_SPEEDS
            obstacle = obstacle or (Obstacle.LOAD if new.loads else Obstacle.IDIOM)
            left[name] = str(Obstacle.PROOF if is_planned else obstacle)
        elif case.is_chosen and any(evidence.miss(axis, evidence.original(axis)) for axis in Axis):
            mended.append(name)
    unmeasured = [
        one for one in planner.unmeasured if tables.predict(one, ()) != model.tables.predict(one, ())
    ]
    outcome = Outcome(
        definitions=writer.changed,
        overrides=writer.added,
        mended=mended,
        worse=worse,
        left=left,
        unmeasured=unmeasured,
    )
    return Patch(diff, after, outcome)


def _is_slowed(case: Case, draft: Draft) -> bool:
    return draft.figure(case.placed, Axis.LATENCY) > case.evidence.original(Axis.LATENCY)


def _in_full_scheduler(cases: Sequence[Case]) -> dict[str, int]:
    """By opcode, and by write, the latency of a long chain where most of the forms have one of their own."""
    found: dict[str, list[int]] = defaultdict(list)
    for case in cases:
        figures = [x for x in case.evidence.form.latency if is_full_scheduler(x.variant) and x.stable]
        if not case.evidence.prediction.loads:
            for name in (case.placed.opcode, *(leaf for slot in case.placed.slots for leaf in slot.leaves)):
                found[name].append(round(max((x.cycles or 0 for x in figures), default=0)))
    return {name: cycles for name, some in found.items() if (cycles := mode(some))}


def _load(model: SourceModel, opcode: str) -> Load:
    """An InstRW may have dropped the ReadAdvance that the opcode's own list has."""
    schedule = model.schedule
    lists = schedule.list_of(opcode), schedule.records[opcode]["SchedRW"] or []
    current, own = (max([0, *schedule.advances(entries)]) for entries in lists)
    return Load(current or own, current > 0)


def _patched_tables(model: SourceModel, diff: bytes) -> Tables:
    with patched_copy(model.checkout, diff) as copy:
        outputs = tblgen.generate(model.program, copy, (tblgen.INSTRUCTIONS, tblgen.SUBTARGET))
    return Tables(outputs[0], outputs[1], model.processor.model)
