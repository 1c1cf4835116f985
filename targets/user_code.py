"""What `opbench run` asks of a target: how its source is written, how its code branches, how it is confined.

A target that can run a user's code has a module `user_code` in its package, with `create(target)`.
"""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from opbench.targets.errors import OpbenchError
from opbench.targets.model import Instruction
from opbench.targets.registers import Register
from opbench.targets.target import Target


class Statement(NamedTuple):
    text: str
    """As LLVM reads it."""
    immediates: tuple[str, ...] = ()
    """The expressions in it that the assembler might cut to size without a word. Each goes to `misfit`."""


class SourceRules(ABC):
    """Assembly text, as people and compilers write it."""

    line_comment: str
    """A regular expression for what starts a comment."""
    syntaxes: Mapping[str, str]
    """The directive that selects each syntax, by the name that `--syntax` takes."""
    scratch_registers: tuple[Register, ...]
    """Where llvm-exegesis passes its block of memory."""
    control_registers: frozenset[str]
    """Names that llvm-exegesis accepts, and whose values it and we leave at their defaults."""

    @abstractmethod
    def likely_syntaxes(self, statements: Sequence[str]) -> Sequence[str]:
        """The syntaxes to try, in order."""

    @abstractmethod
    def adapt(self, statements: Sequence[str], syntax: str) -> Iterator[Statement]:
        """One statement for each that is given. A label is one by itself, and none has a comment."""

    def misfit(self, code: bytes, value: int | None) -> str | None:
        """What is wrong with one of a statement's `immediates`. None stands for an undefined symbol."""
        return None

    @abstractmethod
    def register(self, name: str) -> Register | None:
        """The register that can be given a value under this lower-case name, ours or LLVM's."""


class Flow(Enum):
    NEXT = auto()
    CONDITIONAL = auto()
    JUMP = auto()
    CALL = auto()
    RETURN = auto()


class Reach(NamedTuple):
    """Where an instruction leads, and what it addresses by its distance from itself."""

    flow: Flow = Flow.NEXT
    destination: int | None = None
    """Of a direct branch or call."""
    data: int | None = None


class CodeRules(ABC):
    """Machine code. `code` is one instruction, and `address` is where it lies."""

    elf_machine: str
    """pyelftools's name for `e_machine`."""
    region_markers: tuple[bytes, bytes]
    """The bytes with which IACA or OSACA mark a region's start and its end."""
    trap: bytes
    """An instruction that raises SIGILL."""
    stack_pointer: Register
    entry_skew: int
    """The stack pointer modulo 16 at a function's first instruction."""

    @abstractmethod
    def text(self, code: bytes, address: int) -> str: ...

    @abstractmethod
    def reach(self, code: bytes, address: int) -> Reach: ...

    @abstractmethod
    def aim(self, code: bytes, address: int, goal: int) -> bytes | None:
        """The instruction, as long as before, with `goal` for its destination or data; None if too far."""

    @abstractmethod
    def negate(self, code: bytes) -> bytes | None:
        """A conditional branch with the opposite condition, if there is one."""

    @abstractmethod
    def nop(self, size: int) -> bytes:
        """One instruction of this size, or the shortest that there is."""

    @abstractmethod
    def advance(self, register: Register, distance: int) -> bytes | None:
        """Code that adds to a register and keeps the flags; None if the distance is too great."""

    @abstractmethod
    def relocate(self, section: bytearray, offset: int, kind: int, address: int, value: int) -> None:
        """Applies an ELF relocation whose symbol and addend come to `value`. Leaves an unknown kind alone."""

    def stride(self, code: bytes, register: Register) -> int | None:
        """What an instruction that writes the register adds to it, if that is plainly a constant."""
        return None

    def constant(self, register: Register, value: int) -> bytes | None:
        """Code that gives a general register a value and keeps the flags."""
        return None

    def exists(self, register: Register, features: frozenset[str]) -> bool:
        """Whether the harness can give the register a value on a host with these features."""
        return True

    def idle_operands(self, instruction: Instruction) -> frozenset[str]:
        """The operands that the model says it reads, but whose values cannot matter, as in a zero idiom."""
        return frozenset()

    def unset_units(self, code: Sequence[Instruction]) -> int:
        """The registers that are best left without a value, and whose names tell nothing of chains."""
        return 0


class GuardSlots(NamedTuple):
    """The addresses of the guard's 64-bit variables."""

    stack: int
    """The caller's stack pointer, and 0 while no call is under way."""
    thread: int
    """The caller's thread pointer."""
    info: int
    context: int
    """These two get the handler's second and third arguments."""


class SystemRules(ABC):
    """Linux on this ISA."""

    audit_arch: int
    """How seccomp names the native system call convention."""
    calls: Mapping[str, int]
    """System call numbers by name."""
    guard_calls: Mapping[str, tuple[int, ...]]
    """The calls that the guard makes, each with the values that its first argument takes."""
    pc_offset: int
    """Where a `ucontext_t` holds the program counter."""

    @abstractmethod
    def guard(self, slots: GuardSlots, thread_pointer: int) -> tuple[bytes, int]:
        """Code for `int64_t f(uint64_t passes, kernel)`, and the offset of a signal handler within it.

        `f` calls `kernel(passes)` under another thread pointer. The handler makes `f` return -1,
        whatever the kernel has done to the registers. Outside a call, it exits with the signal's number.
        """


class UserCode(NamedTuple):
    source: SourceRules
    code: CodeRules
    system: SystemRules


@cache
def user_code(target: Target) -> UserCode:
    name = f"{__package__}.{target.name.replace('-', '_')}.user_code"
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name and name.startswith(error.name):
            raise OpbenchError(f"opbench cannot run a user's code on {target.name}") from None
        raise
    made: UserCode = module.create(target)
    return made
