"""Latency snippets: copies of a form in which one input waits for one output, and nothing else waits."""

from opbench.snippets.draft import Draft, class_of
from opbench.snippets.linker import Linker
from opbench.snippets.snippet import Chain, NoSnippetError, Strategy
from opbench.snippets.subject import Subject
from opbench.targets.model import Kind, Role, Variable
from opbench.targets.registers import SPECIAL, Register
from opbench.targets.values import word

_ROTATION = 2
"""In a larger ring, some cores lose a cycle on each link of a form that reads three registers."""


def operand_pairs(subject: Subject) -> list[tuple[Variable, Variable]]:
    return [(source, destination) for source in subject.inputs for destination in subject.outputs]


def same_register_ends(subject: Subject) -> tuple[Variable, Variable] | None:
    """The pair that shows whether one register in every place makes the form an idiom."""
    sources = [variable for variable in subject.inputs if variable.name in subject.shared]
    return (sources[-1], subject.outputs[0]) if sources and subject.outputs else None


def serial_snippet(subject: Subject, source: Variable, destination: Variable, delays: int = 0) -> Chain:
    """A chain from `source` to `destination`, slowed by that many of the target's delays."""
    if not delays and _can_rotate(subject, source, destination):
        try:
            return _rotation(subject, source, destination, _ROTATION)
        except NoSnippetError:
            pass
    return Linker(subject, source, destination, delays).chain()


def ring_snippet(subject: Subject, source: Variable, destination: Variable, registers: int) -> Chain:
    """A chain with no helper through so many registers. An output that is also read is that much older."""
    if not _can_rotate(subject, source, destination):
        raise NoSnippetError("its chain is no ring of registers")
    return _rotation(subject, source, destination, registers)


def can_displace(subject: Subject, source: Variable, destination: Variable) -> bool:
    """Whether the chain is from an update's index to its memory."""
    memory = destination.primary
    return memory.kind is Kind.MEMORY and memory.reads and source is subject.part(memory, Role.INDEX)


def displaced_snippet(subject: Subject, source: Variable, destination: Variable) -> Chain:
    """Another chain for such a pair, over more places than there are base registers."""
    return Linker(subject, source, destination, 0, displaced=True).chain()


def overwritten_outputs(subject: Subject) -> list[Variable]:
    """The outputs whose old value should not matter. A chain through one finds a false dependency."""
    return [
        variable
        for variable in subject.outputs
        if variable.primary.explicit and variable.primary.registers and not variable.reads
    ]


def _chases(subject: Subject, source: Variable) -> bool:
    part = subject.parts.get(source.name)
    is_plain = not subject.settings and not subject.case.misalignment
    return bool(subject.special.loads_pointer and part and part.role is Role.BASE and is_plain)


def _can_rotate(subject: Subject, source: Variable, destination: Variable) -> bool:
    ends = (source, destination)
    if source is destination or subject.shared or any(v.primary.kind is Kind.MEMORY for v in ends):
        return False
    if source.writes or any(subject.fixed(variable) for variable in ends) or subject.special.after:
        return False
    if any(memory.reads and memory.writes for memory in subject.memories) or subject.special.walks:
        return False
    is_free = _chases(subject, source) or subject.pinned.isdisjoint(variable.name for variable in ends)
    return is_free and class_of(source).file == class_of(destination).file != SPECIAL


def _rotation(subject: Subject, source: Variable, destination: Variable, registers: int) -> Chain:
    """Needs no helper, so nothing is subtracted and no bypass delay creeps in."""
    draft = Draft(subject, wanted=source, later=(source, destination))
    ring = _ring(draft, source, destination, registers)
    for written, read in ring:
        if destination.reads:
            draft.scratch.give(written, subject.contents[destination.name])
        draft.scratch.give(read, subject.contents[source.name])
    chases = _chases(subject, source)
    if chases:
        draft.memory = word(subject.pointer(subject.memories[0]))
    for index, (written, _) in enumerate(ring):
        instance = draft.emit_instance({destination.name: written, source.name: ring[index - 1][1]})
        carried = draft.carried(instance, instance.written_units())
        draft.reset([x for x in carried if x[0] is not destination], keep=written)
    return Chain(draft.finish(len(ring), Strategy.CHASE if chases else Strategy.ROTATION), result=ring[-1][0])


def _ring(
    draft: Draft, source: Variable, destination: Variable, size: int
) -> list[tuple[Register, Register]]:
    """Registers to write, each with the name under which the next copy reads it."""
    ring: list[tuple[Register, Register]] = []
    for written in draft.scratch.free(class_of(destination)):
        readable = (x for x in draft.scratch.free(class_of(source)) if x.aliases(written))
        if written in draft.scratch.free(class_of(destination)) and (read := next(readable, None)):
            ring.append((draft.scratch.claim(written), draft.scratch.claim(read)))
        if len(ring) == size:
            return ring
    raise NoSnippetError("too few registers fit both operands")
