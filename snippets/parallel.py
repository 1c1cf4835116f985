"""Throughput snippets: copies of a form that wait for each other as little as can be."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from opbench.snippets.draft import Binding, Draft, Slot, class_of
from opbench.snippets.snippet import NoSnippetError, Snippet, Strategy
from opbench.snippets.subject import Subject
from opbench.targets import layout
from opbench.targets.model import Instruction, Operand, Variable
from opbench.targets.registers import SPECIAL, Register

_MEMORY_COPIES = 12
_FEW_COPIES = 6
_MOST_LINES = 384
_PADDED_INSTRUCTIONS = 12
_WORD_BYTES = 8
"""A load may wait for a store to another part of the same word, as on Zen 4."""
_WALK = 64
"""Instances between rewinds of a pointer that walks."""


class Pattern(NamedTuple):
    copies: int
    """How many registers each output takes turns in."""
    slots: int = 1
    stride: int = 0


def example(subject: Subject) -> Instruction:
    return Draft(subject).instance()


def parallel_snippets(subject: Subject) -> list[Snippet]:
    """The snippets to try. The form's throughput is the best of them."""
    if subject.case.misalignment and subject.special.aligned_only:
        raise NoSnippetError(subject.special.aligned_only)
    if subject.case.recipes:
        return _recipes(subject)
    snippets: dict[tuple[Instruction, ...], Snippet] = {}
    for pattern in _patterns(subject):
        snippet, has_short_chain = _parallel(subject, pattern, break_chains=False)
        snippets.setdefault(snippet.code, snippet)
        if has_short_chain:
            with suppress(NoSnippetError):
                snippet, _ = _parallel(subject, pattern, break_chains=True)
                snippets.setdefault(snippet.code, snippet)
    return [*snippets.values(), *_padded(subject, snippets.values()), *_recipes(subject)]


def _padded(subject: Subject, snippets: Iterable[Snippet]) -> Iterator[Snippet]:
    if pad := subject.special.pad:
        for snippet in snippets:
            repeats = -(-_PADDED_INSTRUCTIONS // len(snippet.code))
            code, instances = tuple(pad(snippet.code * repeats)), snippet.instances * repeats
            yield replace(snippet, code=code, instances=instances, strategy=Strategy.PADDED)


def _recipes(subject: Subject) -> list[Snippet]:
    case = subject.case
    if not (recipes := case.recipes or (None if case.misalignment else case.also_try)):
        return []
    draft = Draft(subject)
    blocks = recipes(draft.instance(), draft.scratch)
    contents, memory = draft.scratch.contents, draft.memory
    return [
        Snippet(tuple(code), count, Strategy.RECIPE, contents, memory)
        for code, count in blocks
        if case.recipes or all(_keeps_settings(subject, x) for x in code if x.form is subject.form)
    ]


def _keeps_settings(subject: Subject, instance: Instruction) -> bool:
    return all(instance.value(name) == value for name, value in subject.settings.items())


def _moved_memory(subject: Subject) -> Operand | None:
    """The memory operand whose address is varied."""
    return next((m for m in subject.memories if m.explicit and 0 < m.bits <= 8 * layout.LINE_BYTES), None)


def _patterns(subject: Subject) -> Iterator[Pattern]:
    memory = _moved_memory(subject)
    most = _MEMORY_COPIES
    if subject.special.whole_lines:
        yield from (Pattern(most, _MOST_LINES, layout.LINE_BYTES), Pattern(most))
        return
    if not memory or not (memory.reads or memory.writes):
        yield from (Pattern(copies) for copies in subject.idioms.copies)
        return
    size = 1 << (memory.bits // 8 - 1).bit_length()
    # An update waits for the last one at its address, so it needs many more places than a load or a store.
    slots = 8 * most if memory.reads and memory.writes else most
    if subject.case.misalignment > layout.LINE_BYTES:
        yield Pattern(most, 6 if memory.writes else 1, layout.PAGE_BYTES)
    elif subject.case.misalignment:
        yield Pattern(most, most if memory.writes else 1, 2 * layout.LINE_BYTES)
    else:
        yield Pattern(most, slots, size)
        # An atomic update waits for the last one wherever that was, and may be quickest on one address.
        if subject.special.aligned_only or not (memory.reads and memory.writes):
            yield Pattern(most)
        if memory.reads and memory.writes and size < _WORD_BYTES:
            yield Pattern(most, slots // 2, _WORD_BYTES)
        if memory.writes:
            yield Pattern(most, slots // 2, layout.LINE_BYTES)


def _parallel(subject: Subject, pattern: Pattern, break_chains: bool) -> tuple[Snippet, bool]:
    """The snippet, and whether a chain that breakers could cut may be what limits it."""
    outputs = [
        variable
        for variable in subject.registers
        if variable.writes and not subject.fixed(variable) and variable.name not in subject.pinned
        if class_of(variable).file != SPECIAL
    ]
    draft = Draft(subject, later=outputs)
    memory = _moved_memory(subject)
    slots = draft.slots(memory, pattern.slots, pattern.stride) if memory else [Slot({})]
    turns = _turns(draft, outputs, pattern.copies)
    wanted = _WALK if draft.walkers() else len(slots)
    count = len(turns) * -(-wanted // len(turns))
    has_short_chain = False
    for index in range(count):
        instance = draft.emit_instance(turns[index % len(turns)], slots[index % len(slots)].binding)
        carried = draft.carried(instance, instance.written_units())
        short = [x for x in carried if x[0] not in outputs or len(turns) < _FEW_COPIES]
        needed = [x for x in carried if x[0].name in subject.pinned]
        has_short_chain = len(short) > len(needed)
        draft.reset(short if break_chains else needed)
    is_alone = len(draft.code) == count
    for pointer, step in draft.walkers():
        draft.emit(subject.helpers.advance(pointer, -step * count), "rewind a pointer")
    return draft.finish(count, Strategy.PARALLEL if is_alone else Strategy.BROKEN), has_short_chain


def _turns(draft: Draft, outputs: list[Variable], copies: int) -> list[Binding]:
    """For each copy, registers of its own to write."""
    if not outputs:
        return [{}]
    subject = draft.subject
    # Breakers and `after` take their registers later.
    rewrites = any(
        variable.reads and variable.writes for variable in subject.registers if variable not in outputs
    )
    spare = 2 if subject.special.after else 1 if rewrites else 0
    turns: list[Binding] = []
    while len(turns) < copies:
        if turns and any(len(draft.scratch.free(class_of(v))) < len(outputs) + spare for v in outputs):
            break
        turn: dict[str, Register] = {}
        for variable in sorted(outputs, key=lambda variable: len(class_of(variable).registers)):
            turn[variable.name] = register = draft.scratch.take(class_of(variable))
            if variable.reads:
                draft.scratch.give(register, subject.contents[variable.name])
        turns.append(turn)
    return turns
