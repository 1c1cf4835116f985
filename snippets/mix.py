"""Mixes: several forms side by side, none touching a register or an address that another writes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from opbench.snippets.allocator import Allocator
from opbench.snippets.draft import Binding, Draft, Slot, class_of
from opbench.snippets.snippet import NoSnippetError, Snippet, Strategy
from opbench.snippets.subject import Subject
from opbench.targets import layout
from opbench.targets.model import Instruction, Variable
from opbench.targets.registers import FLAGS, SPECIAL, Register
from opbench.targets.values import ZERO, Content, filled

NEEDS_HELPERS = "it runs only beside helper instructions, whose ports cannot be told from its own"

_BLOCK = 480
"""About how many instructions a mix has."""
_MOST_TURNS = 12
_OVERWRITTEN_TURNS = 4
"""Enough for an output that is not read, even if it waits for its old value."""
_PLACES = 12
_PERIOD = layout.PAGE_BYTES // 2
"""The parts share out this much memory: a form's two pointers are that far apart within a page."""
_WALKING_ROOM = 4 * layout.PAGE_BYTES

_Inputs = dict[tuple[str, Content], list[Register]]
"""Registers that nothing writes, by their file and content."""


class Part(NamedTuple):
    subject: Subject
    copies: int = 1
    """How many instances of it each round has."""


def check_mixable(subject: Subject) -> None:
    """Raises NoSnippetError unless the form can be repeated with nothing between its instances."""
    walks = subject.special.walks
    spoils_itself = any(
        v.writes and v.name in subject.pinned and v.name not in walks for v in subject.registers
    )
    if subject.case.recipes or subject.special.after or spoils_itself:
        raise NoSnippetError(NEEDS_HELPERS)


def mix(parts: Sequence[Part], grouped: bool = False) -> Snippet:
    """Rounds of the parts' instances, spread evenly or else `grouped` by part. A round is one instance.

    Only the flags pass from one part to another, as nothing can keep them apart.
    """
    scratch = Allocator(parts[0].subject.idioms)
    users = [at for at, part in enumerate(parts) if part.subject.memories]
    lane = _PERIOD // max(len(users), 1) // layout.LINE_BYTES * layout.LINE_BYTES
    streams = [
        _Stream(part, scratch, lane * users.index(at) if at in users else 0) for at, part in enumerate(parts)
    ]
    _check_apart(streams)
    inputs: _Inputs = {}
    for stream in streams:
        stream.claim_fixed()
    # The smallest class chooses first, so that a larger one does not use up its registers.
    for stream in sorted(streams, key=lambda stream: stream.fewest_choices):
        stream.take_inputs(inputs)
        stream.take_turn()
    for stream in streams:
        stream.take_places(lane)
    _share_out_turns(streams)

    order = _order([part.copies for part in parts], grouped)
    rounds = max(2, _BLOCK // len(order))
    sources = [iter(stream.instances(rounds)) for stream in streams]
    code = [next(sources[at]) for at in order * rounds]
    for stream in streams:
        code += stream.rewind(rounds)
    memory = b"".join(filled(streams[at].draft.memory or ZERO, lane) for at in users).ljust(_PERIOD, b"\0")
    return Snippet(tuple(code), rounds, Strategy.PARALLEL, scratch.contents, memory if users else None)


class _Stream:
    """One part's registers and addresses."""

    def __init__(self, part: Part, scratch: Allocator, offset: int) -> None:
        check_mixable(part.subject)
        offset += _WALKING_ROOM if part.subject.special.walks else 0
        subject = part.subject
        if offset:
            subject = replace(subject, case=replace(subject.case, misalignment=offset))
        self.subject = subject
        self.copies, self.scratch = part.copies, scratch
        self.fixed = {v: register for v in subject.registers if (register := subject.fixed(v))}
        free = [v for v in subject.registers if v not in self.fixed and not subject.is_left_out(v)]
        self.free = sorted(free, key=lambda variable: len(class_of(variable).registers))
        self.fewest_choices = len(class_of(self.free[0]).registers) if free else 0
        self.outputs = [v for v in self.free if v.writes and v.name not in subject.pinned]
        self.draft = Draft(subject, later=free)
        self.draft.scratch = scratch
        self.turns: list[Binding] = []
        self.places = [Slot({})]

    def _filled(self, variable: Variable, register: Register) -> Register:
        if variable.reads or variable.name in self.subject.parts:
            self.scratch.give(register, self.subject.contents[variable.name])
        return register

    def claim_fixed(self) -> None:
        for variable, register in self.fixed.items():
            self._filled(variable, self.scratch.claim(register))

    def take_inputs(self, inputs: _Inputs) -> None:
        """Parts read the same constants, or five of them would leave no registers to write."""
        for variable in self.free:
            if variable in self.outputs:
                continue
            registers = class_of(variable)
            known = [] if variable.writes else inputs.setdefault(self._key(variable), [])
            own = {value.root for value in self.draft.binding.values() if isinstance(value, Register)}
            roots = {register.root for register in known} - own
            register = next((x for x in registers.registers if x.root in roots), None) if roots else None
            if not register:
                register = self._filled(variable, self.scratch.take(registers))
                known.append(register)
            self.draft.binding[variable.name] = register

    def _key(self, variable: Variable) -> tuple[str, Content]:
        # With its size, since only that much of a register is sure to be filled.
        first = class_of(variable).registers[0]
        size = self.subject.idioms.root(first).bits
        return f"{first.file} {size} {first.offset}", self.subject.contents[variable.name]

    def take_turn(self) -> None:
        self.turns.append({v.name: self._filled(v, self.scratch.take(class_of(v))) for v in self.outputs})

    def need(self) -> float:
        """How much another turn would help: most where each instance waits for the last in its register."""
        waits = any(variable.reads for variable in self.outputs)
        if not self.outputs or len(self.turns) >= (_MOST_TURNS if waits else _OVERWRITTEN_TURNS):
            return 0
        return self.copies / len(self.turns) / (1 if waits else _MOST_TURNS)

    def take_places(self, lane: int) -> None:
        for memory in self.subject.memories:
            if memory.explicit and memory.writes and 0 < memory.bits <= 8 * layout.LINE_BYTES:
                size = 1 << (memory.bits // 8 - 1).bit_length()
                wanted = 4 * _PLACES if memory.reads else _PLACES
                self.places = self.draft.slots(memory, min(wanted, lane // size), size)

    def instances(self, rounds: int) -> list[Instruction]:
        turns, places, count = self.turns, self.places, rounds * self.copies
        period = min(count, len(turns) * -(-len(places) // len(turns)))
        made = [
            self.draft.instance(turns[i % len(turns)], places[i % len(places)].binding) for i in range(period)
        ]
        return [made[index % period] for index in range(count)]

    def rewind(self, rounds: int) -> list[Instruction]:
        for pointer, step in self.draft.walkers():
            distance = step * rounds * self.copies
            self.draft.emit(self.subject.helpers.advance(pointer, -distance), "rewind a pointer")
        return self.draft.code


def _check_apart(streams: Sequence[_Stream]) -> None:
    if sum(bool(stream.subject.special.walks) for stream in streams) > 1:
        raise NoSnippetError("two of the forms move their pointers")
    modes = {stream.subject.idioms.mode(stream.subject.form) for stream in streams}
    if len(named := sorted(filter(None, modes))) > 1:
        raise NoSnippetError(f"{named[0]} and {named[1]} forms slow each other")
    users: Counter[str] = Counter()
    written = set()
    contents: dict[str, set[Content]] = {}
    for stream in streams:
        fixed = {v: x for v, x in stream.fixed.items() if x.file not in (FLAGS, SPECIAL)}
        users.update({register.root for register in fixed.values()})
        written |= {register.root for variable, register in fixed.items() if variable.writes}
        for variable, register in fixed.items():
            contents.setdefault(register.root, set()).add(stream.subject.contents[variable.name])
    for root, count in users.items():
        if count > 1 and (root in written or len(contents[root]) > 1):
            raise NoSnippetError(f"two of the forms need {root}")


def _share_out_turns(streams: Sequence[_Stream]) -> None:
    wanting = list(streams)
    while wanting:
        stream = max(wanting, key=_Stream.need)
        if not stream.need():
            return
        try:
            stream.take_turn()
        except NoSnippetError:
            wanting.remove(stream)


def _order(copies: Sequence[int], grouped: bool) -> list[int]:
    """Whose instance stands at each place of a round."""
    places = [((index + 0.5) / count, at) for at, count in enumerate(copies) for index in range(count)]
    return sorted(at for _, at in places) if grouped else [at for _, at in sorted(places)]
