"""Hands out registers that alias nothing else in a snippet, and remembers what they start with."""

from opbench.snippets.snippet import NoSnippetError
from opbench.targets import layout
from opbench.targets.idioms import Idioms
from opbench.targets.registers import SPECIAL, Register, RegisterClass, tracker
from opbench.targets.values import ZERO, Content, word


class Allocator:
    def __init__(self, idioms: Idioms) -> None:
        self.contents: dict[Register, Content] = {}
        self._idioms = idioms
        self._taken = 0
        self._shared: dict[tuple[RegisterClass, str | Content], Register] = {}

    def claim(self, register: Register) -> Register:
        # The whole root is taken: writing one part of it may wait for another.
        self._taken |= self._idioms.root(register).units
        return register

    def free(self, registers: RegisterClass) -> list[Register]:
        sources = tracker(registers, self._idioms.reserved_units).sources
        return [register for register in sources if not register.units & self._taken]

    def take(self, registers: RegisterClass) -> Register:
        for register in tracker(registers, self._idioms.reserved_units).sources:
            if not register.units & self._taken:
                return self.claim(register)
        raise NoSnippetError(f"it needs more {registers.name} registers than there are")

    def give(self, register: Register, content: Content) -> Register:
        if register.file != SPECIAL:
            self.contents[self._idioms.root(register)] = content
        return register

    def temporary(self, registers: RegisterClass, purpose: str) -> Register:
        return self._share(registers, purpose, ZERO)

    def constant(self, registers: RegisterClass, content: Content) -> Register:
        return self._share(registers, content, content)

    def pointer(self, registers: RegisterClass) -> Register:
        return self.constant(registers, word(layout.POINTERS[0]))

    def _share(self, registers: RegisterClass, key: str | Content, content: Content) -> Register:
        if (registers, key) not in self._shared:
            self._shared[registers, key] = self.give(self.take(registers), content)
        return self._shared[registers, key]
