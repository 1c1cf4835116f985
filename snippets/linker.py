"""Closes a chain with helper instructions, from a form's output back to its input."""

from functools import reduce
from operator import or_

from opbench.snippets.draft import Draft, Slot, class_of
from opbench.snippets.snippet import Action, Chain, Link, NoSnippetError, Strategy
from opbench.snippets.subject import Subject
from opbench.targets import layout
from opbench.targets.idioms import Address, Code, Reset
from opbench.targets.model import Instruction, Kind, Operand, Role, Variable
from opbench.targets.registers import GENERAL, VECTOR, Register, RegisterClass
from opbench.targets.values import ZERO

_TURNS = 16
"""Instances in a block that takes turns among addresses, or whose pointer walks."""
_BASES = 3


class Linker:
    def __init__(
        self, subject: Subject, source: Variable, destination: Variable, delays: int, displaced: bool = False
    ) -> None:
        """With `displaced`, even a chain through an index takes turns among displacements."""
        self._displaced = displaced
        self._subject, self._source, self._destination, self._delays = subject, source, destination, delays
        self._helpers = subject.helpers
        self._draft = Draft(subject, wanted=source)
        self._links: list[Link] = []
        self._is_bound = subject.special.after_delays
        self._uses_memory = False
        self._written_units = 0

    def chain(self) -> Chain:
        draft = self._draft
        slots = self._slots()
        count = _TURNS if draft.walkers() else len(slots)
        ends = (self._source.primary.kind, self._destination.primary.kind)
        if Kind.MEMORY in ends or draft.walkers() or self._subject.special.after:
            for index in range(count):
                self._turn(slots[index % len(slots)], rewind=count if index == count - 1 else 0)
        else:
            # The helpers are the same wherever the data lies.
            self._turn(slots[0], rewind=0)
            helpers = draft.code[1:]
            for slot in slots[1:]:
                draft.code += [draft.instance(slot.binding), *helpers]
            self._links *= count
        is_linked = self._links or self._is_bound
        strategy = Strategy.DELAYED if self._delays else Strategy.LINKED if is_linked else Strategy.SELF
        result = draft.binding.get(self._destination.name)
        return Chain(
            draft.finish(count, strategy),
            tuple(self._links),
            self._is_bound,
            result if isinstance(result, Register) else None,
            ends.count(Kind.MEMORY) if self._uses_memory else 0,
        )

    def _turn(self, slot: Slot, rewind: int) -> None:
        """One instance, the way back to its input, and the breakers of every other chain."""
        draft, start = self._draft, len(self._draft.code)
        instance = draft.emit_instance(slot.binding)
        self._written_units = instance.written_units()
        kept = self._close(instance, slot, rewind)
        written = reduce(or_, map(Instruction.written_units, set(draft.code[start:])))
        carried = draft.carried(instance, written)
        draft.reset([x for x in carried if not (kept and x[1].aliases(kept))], kept)

    def _slots(self) -> list[Slot]:
        """An update of memory waits for the last one there, so it moves on unless that is the chain."""
        for memory in self._subject.memories:
            if not memory.explicit or not memory.bits:
                continue
            is_update = memory.reads and memory.writes and memory.name != self._source.name
            stride = layout.PAGE_BYTES if self._subject.case.misalignment else max(8, memory.bits // 8)
            count = 1 if not is_update else 6 if self._subject.case.misalignment else _TURNS
            # An address of three parts may take a cycle more, so one with an index gets no displacement.
            if self._source is self._subject.part(memory, Role.INDEX) and not self._displaced:
                return self._draft.slots(memory, min(count, _BASES), stride, by_base=True)
            slots = self._draft.slots(memory, count, stride)
            # With a base of its own for each place, a chain through the base would be cut.
            return slots[:1] if self._source.name in slots[-1].binding else slots
        return [Slot({})]

    def _close(self, instance: Instruction, slot: Slot, rewind: int) -> Register | None:
        """Emits the way from the output to the input, and returns the register that it ends in."""
        source, destination = self._source, self._destination
        if destination.primary.kind is not Kind.MEMORY:
            current = self._draft.register(destination)
        elif source is destination and not self._draft.walkers():
            if self._delays:
                raise NoSnippetError("a chain that stays in memory cannot be slowed")
            return None
        else:
            current = self._load(instance, slot)
        if rewind:
            self._rewind(rewind)
        if self._delays:
            current = self._delay(current)
        if source.primary.kind is Kind.MEMORY:
            self._store(instance, slot, current)
            return None
        target = self._draft.register(source)
        is_pinned = source.name in self._subject.pinned
        if source.name in self._subject.special.walks and current.aliases(target):
            return target
        if is_pinned or self._would_stray(current, target.file):
            self._tie(target, current)
        else:
            self._bring(target, current)
        return target

    def _would_stray(self, current: Register, file: str) -> bool:
        """Whether bits from another file would land in a floating-point input."""
        subject = self._subject
        return subject.idioms.is_floating(subject.form, self._source.primary) and not (
            current.file == file == VECTOR
        )

    def _record(
        self, action: Action, destination: Register, source: Register, code: Code, times: int = 1
    ) -> None:
        self._draft.code += [*code] * times
        self._links += [Link(action, destination, source, tuple(helper.form for helper in code))] * times

    def _carrier(self, file: str) -> RegisterClass:
        if carrier := self._helpers.carrier(file):
            return carrier
        raise NoSnippetError(f"no helper instruction can hold a chain in the {file} registers")

    def _temporary(self, file: str, purpose: str = "link") -> Register:
        return self._draft.scratch.temporary(self._carrier(file), purpose)

    def _bring(self, target: Register, current: Register) -> None:
        if not current.aliases(target) and not self._move(target, current):
            stop = self._temporary(GENERAL)
            if GENERAL in (target.file, current.file) or not (
                self._move(stop, current) and self._move(target, stop)
            ):
                raise NoSnippetError(
                    f"no helper instruction leads from {current.file} to {target.file} registers"
                )

    def _move(self, target: Register, current: Register) -> bool:
        code = self._helpers.move(target, current, self._draft.scratch)
        if code is None:
            return False
        if any(register.aliases(target) for helper in code for register in helper.reads()):
            self._refresh(target, keep=current)
            if self._delays and not target.units & self._written_units:
                # The delays would otherwise form a chain of their own through this helper.
                reset = self._helpers.reset([Reset(target, ZERO, False)], current, self._draft.scratch)
                self._draft.emit(reset, f"break the chain through {target}")
        self._record(Action.MOVE, target, current, code)
        return True

    def _refresh(self, target: Register, keep: Register) -> None:
        """Resets the input before a helper merges into it, if the form wrote it."""
        if target.units & self._written_units and self._source.name not in self._subject.special.walks:
            self._draft.reset([(self._source, target)], keep)

    def _tie(self, target: Register, current: Register) -> None:
        if current.file != target.file or current.aliases(target):
            stop = self._temporary(target.file)
            self._bring(stop, current)
            current = stop
        self._refresh(target, keep=current)
        code = self._helpers.tie(target, current, self._draft.scratch)
        if code is None:
            raise NoSnippetError(f"no helper instruction can delay {target} and keep its value")
        self._record(Action.TIE, target, current, code)
        # A tie works on bits, and crossing to those units and back may take extra cycles.
        self._is_bound |= self._subject.idioms.is_floating(self._subject.form, self._source.primary)

    def _delay(self, current: Register) -> Register:
        scratch = self._draft.scratch
        # A pointer that walks waits for itself, so delays on it would form a chain of their own.
        walks = any(pointer.aliases(current) for pointer, _ in self._draft.walkers())
        code = (
            None if walks and self._source is not self._destination else self._helpers.delay(current, scratch)
        )
        if code is None:
            stop = self._temporary(GENERAL)
            self._bring(stop, current)
            current, code = stop, self._helpers.delay(stop, scratch)
        if code is None:
            raise NoSnippetError("no helper instruction can slow the chain")
        self._record(Action.DELAY, current, current, code, self._delays)
        return current

    def _rewind(self, count: int) -> None:
        for pointer, step in self._draft.walkers():
            code = self._draft.emit(self._helpers.advance(pointer, -step * count), "rewind a pointer")
            if self._draft.binding.get(self._destination.name) is pointer:
                self._links.append(Link(Action.ADVANCE, pointer, pointer, tuple(x.form for x in code)))

    def _address(self, memory: Operand, instance: Instruction, slot: Slot, just_used: bool) -> Address:
        """Where the data lies that the instance has just used, or that the next one will."""
        if slot.displacement is None:
            raise NoSnippetError("no helper instruction can follow this displacement")
        subject = self._subject
        base = subject.part(memory, Role.BASE)
        register = instance.values[base.positions[0]] if base else None
        if base and isinstance(register, Register):
            if walk := subject.special.walks.get(base.name):
                return Address(register, walk.offset - walk.step * just_used)
            if not register.units & self._written_units:
                index = subject.part(memory, Role.INDEX)
                offset = self._draft.register(index) if index and index is self._source else None
                is_scalar = offset and offset.file == GENERAL
                return Address(register, slot.displacement, offset if is_scalar else None)
        pointer = self._draft.scratch.pointer(self._carrier(GENERAL))
        return Address(pointer, subject.pointer(memory) - layout.POINTERS[0] + slot.displacement)

    def _load(self, instance: Instruction, slot: Slot) -> Register:
        memory = self._destination.primary
        address = self._address(memory, instance, slot, just_used=True)
        self._is_bound = self._uses_memory = True
        files = [class_of(self._source).file] if self._source.primary.registers else []
        for file in (*files, GENERAL):
            if memory.bits and self._helpers.carrier(file):
                loaded = self._temporary(file, "loaded")
                if file in files and self._source.name not in self._subject.pinned:
                    loaded = self._draft.register(self._source)
                if code := self._helpers.load(loaded, address, memory.bits):
                    self._draft.code += code
                    return loaded
        raise NoSnippetError(f"no helper instruction loads {memory.bits or 'this many'} bits")

    def _store(self, instance: Instruction, slot: Slot, current: Register) -> None:
        subject, memory = self._subject, self._source.primary
        carriers = (self._helpers.carrier(file, memory.bits) for file in (current.file, GENERAL, VECTOR))
        carrier = next(filter(None, carriers), None) if memory.bits else None
        if not carrier:
            raise NoSnippetError(f"no helper instruction stores {memory.bits or 'this many'} bits")
        if memory.name in subject.pinned or self._would_stray(current, carrier.file):
            stored = self._draft.scratch.give(
                self._draft.scratch.temporary(carrier, "stored"), subject.contents[memory.name]
            )
            self._tie(stored, current)
        elif carrier.file != current.file:
            stored = self._draft.scratch.temporary(carrier, "stored")
            self._bring(stored, current)
        else:
            stored = current
        address = self._address(memory, instance, slot, just_used=False)
        self._draft.emit(self._helpers.store(address, stored, memory.bits), f"store {memory.bits} bits")
        self._is_bound = self._uses_memory = True
