"""The idioms and eliminated moves that a model lists, and those that a sweep shows."""

from collections.abc import Mapping
from enum import StrEnum

from opbench.bench.figures.infer import BREAKING_IDIOM, ELIMINATED_MOVE, UNSEARCHED, ZERO_IDIOM
from opbench.bench.llvm.schedule import Schedule
from opbench.bench.llvm.source_model import Placed
from opbench.results.records.run import FormResult, Origin, Run, burst_latencies


class Idiom(StrEnum):
    """By the declaration of the function that lists them."""

    ZERO = "IsZeroIdiomDecl"
    BREAKING = "IsDepBreakingDecl"
    MOVE = "IsOptimizableRegisterMoveDecl"


_TRAITS = {Idiom.ZERO: ZERO_IDIOM, Idiom.BREAKING: BREAKING_IDIOM}


def is_eliminated(form: FormResult) -> bool:
    """Not if only a part of it is, as the move within `xadd`."""
    return ELIMINATED_MOVE in form.traits and all((pair.cycles or 0) <= 0.5 for pair in burst_latencies(form))


def listed(schedule: Schedule, idiom: Idiom) -> dict[str, str]:
    """For each opcode, the InstructionEquivalenceClass that has it."""
    functions = (x for _, x in schedule.own("STIPredicate") if x["Declaration"] == idiom)
    classes = (name for function in functions for name in function["Classes"])
    return {opcode: name for name in classes for opcode in schedule.records[name]["Opcodes"]}


def shown(schedule: Schedule, run: Run, placed: Mapping[str, Placed], idiom: Idiom) -> dict[str, bool]:
    """Whether each form is one, for those of which the sweep can tell."""
    if run.origin is not Origin.MEASURED:
        return {}
    known, zeros = listed(schedule, idiom), listed(schedule, Idiom.ZERO)
    forms = [(form, placed[form.form].opcode) for form in run.forms if form.form in placed]
    # A sweep does not read every kind of register, so it may know a zero idiom only to break the chain.
    forms = [(x, opcode) for x, opcode in forms if not (BREAKING_IDIOM in x.traits and opcode in zeros)]
    is_one = is_eliminated if idiom is Idiom.MOVE else lambda form: _TRAITS[idiom] in form.traits
    found = {opcode for form, opcode in forms if is_one(form)}
    answers = {}
    for form, opcode in forms:
        if is_one(form):
            answers[form.form] = True
        # Of one opcode, `cmp ah, bl` cannot have the same register twice.
        elif opcode not in found and _was_searched(form) and _is_plain(schedule, known.get(opcode)):
            answers[form.form] = False
    return answers


def _was_searched(form: FormResult) -> bool:
    pairs = (pair.stable or pair.variant is not None for pair in burst_latencies(form))
    return bool(form.latency) and UNSEARCHED not in form.gaps and all(pairs)


def _is_plain(schedule: Schedule, equivalence_class: str | None) -> bool:
    """A sweep tries one register in every place, and no particular immediate."""
    if equivalence_class is None:
        return True
    predicate = schedule.records[equivalence_class]["Predicate"]
    return predicate == "TruePred" or "CheckSameRegOperand" in schedule.records[predicate]["!superclasses"]
