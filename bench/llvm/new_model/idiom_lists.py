"""The new file's lists of idioms and eliminated moves."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from opbench.bench.llvm import idioms
from opbench.bench.llvm.idioms import Idiom
from opbench.bench.llvm.new_model.predicate_text import Predicates
from opbench.bench.llvm.new_model.spelling import comment, filled, heading, listed
from opbench.bench.llvm.schedule import Schedule
from opbench.bench.llvm.source_model import Placed
from opbench.results.records.run import Run

_CLASSES = {
    Idiom.ZERO: ("IsZeroIdiomFunction", "DepBreakingClass"),
    Idiom.BREAKING: ("IsDepBreakingFunction", "DepBreakingClass"),
    Idiom.MOVE: ("IsOptimizableRegisterMove", "InstructionEquivalenceClass"),
}


def verdicts(
    schedule: Schedule, run: Run, placed: Mapping[str, Placed], followers: Mapping[str, str], idiom: Idiom
) -> dict[str, bool]:
    """By opcode."""
    shown = idioms.shown(schedule, run, placed, idiom)
    found = {placed[form].opcode: is_one for form, is_one in shown.items()}
    # A follower is only alike in its cost, unless the parent too has both or neither in its list.
    known = idioms.listed(schedule, idiom)
    alike = (x for x in followers.items() if x[1] in found and (x[0] in known) == (x[1] in known))
    return found | {opcode: found[leader] for opcode, leader in alike if opcode in known}


def refuted(schedule: Schedule, found: Mapping[Idiom, Mapping[str, bool]]) -> set[str]:
    """The opcodes that break a chain in the parent, and do not here."""
    kinds = Idiom.ZERO, Idiom.BREAKING
    known = (opcode for idiom in kinds for opcode in idioms.listed(schedule, idiom))
    return {opcode for opcode in known if all(found[idiom].get(opcode) is False for idiom in kinds)}


def idiom_lists(
    schedule: Schedule,
    found: Mapping[Idiom, Mapping[str, bool]],
    placed: Mapping[str, Placed],
    predicates: Predicates,
) -> Iterator[str]:
    operands = defaultdict(set)
    for one in placed.values():
        operands[one.opcode].add(tuple(isinstance(x, str) for x in one.instruction.operands))
    functions = []
    for idiom, (function, kind) in _CLASSES.items():
        known, groups = idioms.listed(schedule, idiom), defaultdict(list)
        for opcode in sorted({*known, *filter(found[idiom].get, found[idiom])}):
            if opcode in known:
                record = schedule.records[known[opcode]]
                indices = [listed(record["OperandIndices"])] if record["OperandIndices"] else []
                test = ", ".join([predicates.spelled(record["Predicate"]), *indices])
            else:
                test = _test(idiom, operands[opcode], predicates)
            if test and found[idiom].get(opcode, True):
                groups["Measured." if opcode in found[idiom] else "Inherited.", test].append(opcode)
        classes = [
            f"{comment(remark, '  ')}\n  {kind}<[\n{filled('    ', opcodes, '')}\n  ], {test}>"
            for (remark, test), opcodes in sorted(groups.items(), reverse=True)
        ]
        if classes:
            functions += [*predicates.definitions(), f"def : {function}<[\n" + ",\n".join(classes) + "\n]>;"]
    if functions:
        yield heading("Idioms and eliminated moves")
        yield from functions


def _test(idiom: Idiom, shapes: set[tuple[bool, ...]], predicates: Predicates) -> str:
    """Empty unless all its operands are registers: an immediate or a mask may decide whether it is one."""
    if idiom is Idiom.MOVE:
        return "TruePred" * (shapes == {(True, True)})
    if shapes == {(True, True, True)}:
        return predicates.same_register(1, 2)
    return predicates.same_register(0, 1) if shapes == {(True, True)} and idiom is Idiom.BREAKING else ""
