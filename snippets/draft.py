"""A snippet in the making: the values of its variables, and the code so far."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from opbench.snippets.allocator import Allocator
from opbench.snippets.snippet import NoSnippetError, Snippet, Strategy
from opbench.snippets.subject import Subject
from opbench.targets import layout
from opbench.targets.idioms import Code, Reset
from opbench.targets.model import Instruction, Operand, Role, Value, Variable
from opbench.targets.registers import GENERAL, SPECIAL, Register, RegisterClass
from opbench.targets.values import Content, word

Binding = Mapping[str, Value]

_SHAPED = {Role.SCALE: 4, Role.DISPLACEMENT: 8}
_MOST_BASES = 8


class Slot(NamedTuple):
    """One of several places for a memory operand."""

    binding: Binding
    displacement: int | None = 0
    """Bytes from its base, if that is known."""


class Draft:
    def __init__(
        self, subject: Subject, wanted: Variable | None = None, later: Sequence[Variable] = ()
    ) -> None:
        """Gives a value to each variable but those in `later`. `wanted` is kept in its address."""
        self.subject = subject
        self.scratch = Allocator(subject.idioms)
        self.code: list[Instruction] = []
        self.binding: dict[str, Value] = {}
        self.memory = self._memory_content()
        self._bind_immediates()
        free = []
        for variable in subject.registers:
            if fixed := subject.fixed(variable):
                self._bind(variable, self.scratch.claim(fixed))
            elif variable not in later and not subject.is_left_out(variable, wanted):
                free.append(variable)
        # The smallest class chooses first, so that a larger one does not use up its registers.
        for variable in sorted(free, key=lambda variable: len(class_of(variable).registers)):
            twin = self.binding.get(subject.shared[0]) if variable.name in subject.shared else None
            self._bind(
                variable, twin if isinstance(twin, Register) else self.scratch.take(class_of(variable))
            )
        self._aim_at_memory()

    def _memory_content(self) -> Content | None:
        memories = sorted(self.subject.memories, key=lambda memory: memory.name not in self.subject.pinned)
        if not memories:
            return None
        content = self.subject.contents[memories[0].name]
        # Misaligned data must still read as whole elements.
        turn = -self.subject.case.misalignment % len(content)
        return content[turn:] + content[:turn]

    def _bind(self, variable: Variable, register: Register) -> None:
        self.binding[variable.name] = register
        if variable.reads or variable.name in self.subject.parts:
            self.scratch.give(register, self.subject.contents[variable.name])

    def _bind_immediates(self) -> None:
        case = self.subject.case
        for variable in self.subject.form.variables:
            if immediate := variable.primary.immediate:
                role = variable.primary.role
                shaped = (
                    _SHAPED[role] if case.address and role and role in case.address else immediate.default
                )
                chosen = case.immediates.get(variable.name, shaped)
                self.binding[variable.name] = self.subject.settings.get(variable.name, chosen)

    def _aim_at_memory(self) -> None:
        """Makes each address that is really used point at the snippet's memory."""
        subject = self.subject
        for memory in subject.memories:
            base, displacement = subject.part(memory, Role.BASE), subject.part(memory, Role.DISPLACEMENT)
            if not displacement or subject.case.address is not None:
                continue
            given = subject.settings.get(displacement.name)
            if not base and given is None:
                self.binding |= self._displaced(displacement, subject.pointer(memory)) or {}
            elif base and isinstance(given, int) and abs(given) >= layout.PAGE_BYTES:
                self.scratch.give(self.register(base), word(subject.pointer(memory) - given))

    def _displaced(self, displacement: Variable, distance: int) -> Binding | None:
        value = self.subject.idioms.displacement(self.subject.form, displacement.primary, distance)
        return None if value is None else {displacement.name: value}

    def register(self, variable: Variable) -> Register:
        value = self.binding[variable.name]
        assert isinstance(value, Register)
        return value

    def slots(self, memory: Operand, count: int, stride: int, by_base: bool = False) -> list[Slot]:
        """Up to `count` places for a memory operand, `stride` bytes apart.

        They differ in their displacements if they can, unless `by_base` asks for a base register each.
        """
        subject = self.subject
        base, displacement = subject.part(memory, Role.BASE), subject.part(memory, Role.DISPLACEMENT)
        if displacement and isinstance(given := subject.settings.get(displacement.name), int):
            return [Slot({}, given if self._displaced(displacement, given) else None)]
        if not stride or (base and base.writes):
            return [Slot({})]
        slots = [Slot({})]
        for distance in () if by_base else range(stride, count * stride, stride):
            absolute = 0 if base else subject.pointer(memory)
            if not displacement or not (binding := self._displaced(displacement, absolute + distance)):
                break
            slots.append(Slot(binding, distance))
        if len(slots) == 1 and base and not subject.fixed(base) and class_of(base).file == GENERAL:
            for distance in range(stride, min(count, _MOST_BASES) * stride, stride):
                pointer = self.scratch.constant(class_of(base), word(subject.pointer(memory) + distance))
                slots.append(Slot({base.name: pointer}))
        return slots

    def instance(self, *overrides: Binding) -> Instruction:
        binding = self.binding
        for override in overrides:
            binding = {**binding, **override} if override else binding
        form = self.subject.form
        return Instruction(form, tuple(map(binding.get, form.variable_names)))

    def emit_instance(self, *overrides: Binding) -> Instruction:
        instance = self.instance(*overrides)
        self.code.append(instance)
        if after := self.subject.special.after:
            self.code += after(instance, self.scratch)
        return instance

    def emit(self, code: Code | None, purpose: str) -> Code:
        if code is None:
            raise NoSnippetError(f"no helper instruction can {purpose}")
        self.code += code
        return code

    def carried(self, instance: Instruction, written_units: int) -> list[tuple[Variable, Register]]:
        """The inputs that would wait for something in `written_units`. A pointer that walks must."""
        return [
            (variable, register)
            for variable in self.subject.registers
            if variable.reads and variable.name not in self.subject.special.walks
            if isinstance(register := instance.values[variable.positions[0]], Register)
            if register.units & written_units and register.file != SPECIAL
        ]

    def reset(self, inputs: Iterable[tuple[Variable, Register]], keep: Register | None = None) -> None:
        subject = self.subject
        resets = {
            register: Reset(register, subject.contents[variable.name], variable.name in subject.pinned)
            for variable, register in inputs
        }
        if resets:
            code = subject.helpers.reset(list(resets.values()), keep, self.scratch)
            self.emit(code, f"break the chain through {', '.join(map(str, resets))}")

    def walkers(self) -> list[tuple[Register, int]]:
        """The pointers that the form moves, each with its step."""
        walks, variables = self.subject.special.walks, self.subject.variables
        return [
            (self.register(variables[name]), walk.step) for name, walk in walks.items() if name in variables
        ]

    def finish(self, instances: int, strategy: Strategy) -> Snippet:
        return Snippet(tuple(self.code), instances, strategy, self.scratch.contents, self.memory)


def class_of(variable: Variable) -> RegisterClass:
    assert variable.primary.registers
    return variable.primary.registers
