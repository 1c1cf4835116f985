"""Mixes: several forms side by side, none touching a register or an address that another writes."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

from opbench.snippets.allocator import Allocator
from opbench.snippets.draft import Binding, Draft, Slot, class_of
from opbench.snippets.snippet import NoSnippetError, Snippet, Strategy
from opbench.snippets.subject import Subject
from opbench.targets import layout
from opbench.targets.model import Instruction, Operand, Role, Variable
from opbench.targets.registers import FLAGS, SPECIAL, Register
from opbench.targets.values import ZERO, Content, filled

NEEDS_HELPERS = "it runs only beside helper instructions, whose ports cannot be told from its own"

_BLOCK = 300
"""About how many instructions a mix has, unless it repeats itself sooner."""
_MOST_TURNS = 12
_OVERWRITTEN_TURNS = 4
"""Enough for an output that is not read, even if it waits for its old value."""
_PLACES = 48
_LEAST_STRIDE = 4
"""A load may wait for a store to another byte of the same word."""
_LOAD_STRIDE = 16
_PERIOD = layout.PAGE_BYTES // 2
"""The parts share out this much memory: a form's two pointers are that far apart within a page."""
_STORE_BYTES = _PERIOD // 2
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
    if subject.special.after or spoils_itself or (subject.case.recipes and not _needs_no_recipe(subject)):
        raise NoSnippetError(NEEDS_HELPERS)


def _needs_no_recipe(subject: Subject) -> bool:
    """As with a branch that is not taken, whose first recipe is the instance alone."""
    assert subject.case.recipes
    draft = Draft(subject)
    return list(subject.case.recipes(instance := draft.instance(), draft.scratch)[0][0]) == [instance]


def mix(parts: Sequence[Part], grouped: bool = False) -> Snippet:
    """Rounds of the parts' instances, spread evenly or else `grouped` by part. A round is one instance.

    Only the flags pass from one part to another, as nothing can keep them apart.
    """
    scratch = Allocator(parts[0].subject.idioms)
    stores = [at for at, part in enumerate(parts) if (x := _movable(part.subject)) and x.writes]
    own = [at for at, part in enumerate(parts) if part.subject.memories and at not in stores]
    # The stores share the first half of the memory, and each of the others has a lane in the second.
    lane = _STORE_BYTES // max(len(own), 1) // layout.LINE_BYTES * layout.LINE_BYTES
    streams = [
        _Stream(part, scratch, _STORE_BYTES + lane * own.index(at) if at in own else 0)
        for at, part in enumerate(parts)
    ]
    _check_apart(streams)
    inputs: _Inputs = {}
    for stream in streams:
        stream.claim_fixed()
    # The smallest class chooses first, so that a larger one does not use up its registers.
    for stream in sorted(streams, key=lambda stream: stream.fewest_choices):
        stream.take_inputs(inputs)
        stream.take_turn()
    order = _order([part.copies for part in parts], grouped)
    rows = _take_places([streams[at] for at in order if at in stores])
    for at in own:
        streams[at].spread_loads()
    _share_out_turns(streams)

    rounds = max(2, _BLOCK // len(order))
    if not any(stream.subject.special.walks for stream in streams):  # A rewind must stay rare.
        rounds = min(rounds, math.lcm(len(rows), *(stream.period for stream in streams)))
    places = cycle(place for row in rows for place in row)
    code = [streams[at].instance(next(places) if at in stores else None) for at in order * rounds]
    for stream in streams:
        code += stream.rewind(rounds)
    lanes = (filled(streams[at].draft.memory or ZERO, lane) for at in own)
    memory = b"".join([bytes(_STORE_BYTES), *lanes]).ljust(_PERIOD, b"\0") if own or stores else None
    return Snippet(tuple(code), rounds, Strategy.PARALLEL, scratch.contents, memory)


def _movable(subject: Subject) -> Operand | None:
    """Its only memory operand, if it would read or write that at any displacement and with any data."""
    if len(subject.memories) != 1 or subject.special.walks:
        return None
    memory = subject.memories[0]
    is_plain = (
        memory.explicit and (memory.reads or memory.writes) and 0 < memory.bits <= 8 * layout.LINE_BYTES
    )
    is_free = memory.name not in subject.pinned and subject.part(memory, Role.DISPLACEMENT)
    return memory if is_plain and is_free else None


def _size(memory: Operand) -> int:
    return 1 << (memory.bits // 8 - 1).bit_length()


class _Stream:
    """One part's registers and addresses."""

    def __init__(self, part: Part, scratch: Allocator, offset: int) -> None:
        check_mixable(part.subject)
        offset += _WALKING_ROOM if part.subject.special.walks else 0
        self.subject = subject = part.subject.moved(offset) if offset else part.subject
        self.copies, self.scratch = part.copies, scratch
        self.fixed = subject.fixed_registers
        free = [v for v in subject.registers if v not in self.fixed and not subject.is_left_out(v)]
        self.free = sorted(free, key=lambda variable: len(class_of(variable).registers))
        self.fewest_choices = len(class_of(self.free[0]).registers) if free else 0
        self.outputs = [v for v in self.free if v.writes and v.name not in subject.pinned]
        self._waits = any(variable.reads for variable in self.outputs)
        self.draft = Draft(subject, later=free)
        self.draft.scratch = scratch
        self.turns: list[Binding] = []
        self.places = [Slot({})]
        self._own_places = 1
        self._made: dict[tuple[int, int], Instruction] = {}
        self._count = 0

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

    def spread_loads(self) -> None:
        """Over one line. Golden Cove makes three loads a cycle, but only two from one part of a line."""
        if memory := _movable(self.subject):
            stride = max(_LOAD_STRIDE, _size(memory))
            self.places = self.draft.slots(memory, layout.LINE_BYTES // stride, stride)
            self._own_places = len(self.places)

    def need(self) -> float:
        """How much another turn would help: most where each instance waits for the last in its register."""
        if not self.outputs or len(self.turns) >= (_MOST_TURNS if self._waits else _OVERWRITTEN_TURNS):
            return 0
        return self.copies / len(self.turns) / (1 if self._waits else _MOST_TURNS)

    @property
    def period(self) -> int:
        """The rounds after which it is back at its first turn."""
        instances = math.lcm(len(self.turns), self._own_places)
        return instances // math.gcd(instances, self.copies)

    def instance(self, place: int | None) -> Instruction:
        """The next one. Only a store is told its place."""
        place = self._count % self._own_places if place is None else place
        key = self._count % len(self.turns), place
        self._count += 1
        if key not in self._made:
            self._made[key] = self.draft.instance(self.turns[key[0]], self.places[place].binding)
        return self._made[key]

    def rewind(self, rounds: int) -> list[Instruction]:
        for pointer, step in self.draft.walkers():
            distance = step * rounds * self.copies
            self.draft.emit(self.subject.helpers.advance(pointer, -distance), "rewind a pointer")
        return self.draft.code


def _take_places(stores: Sequence[_Stream]) -> list[list[int]]:
    """Given a round's stores, their places in each round until those repeat.

    They go to rising addresses, whichever part they are of: stores that take turns between cache lines
    are held up by the cache, and not by their ports.
    """
    if not stores:
        return [[]]
    sizes = {x: max(_LEAST_STRIDE, _size(x.subject.memories[0])) for x in stores}
    offsets, end = [], 0
    for stream in stores:
        offsets.append(end + -end % sizes[stream])
        end = offsets[-1] + sizes[stream]
    row = end + -end % max(sizes.values())
    room = min(row * -(-_PLACES // len(stores)), _STORE_BYTES)
    for stream, size in sizes.items():
        stream.places = stream.draft.slots(stream.subject.memories[0], room // size, size)
    # With whole rounds, each place is one part's own.
    rows = max(1, min(len(stream.places) * size for stream, size in sizes.items()) // row)
    return [
        [(start + offset) // sizes[x] % len(x.places) for x, offset in zip(stores, offsets, strict=True)]
        for start in range(0, rows * row, row)
    ]


def _check_apart(streams: Sequence[_Stream]) -> None:
    if sum(bool(stream.subject.special.walks) for stream in streams) > 1:
        raise NoSnippetError("two of the forms move their pointers")
    modes = {stream.subject.mode for stream in streams}
    if len(named := sorted(filter(None, modes))) > 1:
        raise NoSnippetError(f"{named[0]} and {named[1]} forms slow each other")
    flags = [(x.subject, v) for x in streams for v, register in x.fixed.items() if register.file == FLAGS]
    if any(v.name in subject.pinned for subject, v in flags) and any(v.writes for _, v in flags):
        raise NoSnippetError("one of the forms would change the flags that another needs")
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
