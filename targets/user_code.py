"""What a user's code asks of a target: how its source is written, how it branches, how it is confined.

A target that can run a user's code has a module `user_code` in its package, with `create(target)`.
"""

import importlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from opbench.targets.errors import OpbenchError
from opbench.targets.model import Form, Instruction, Kind, Operand
from opbench.targets.registers import PREDICATE, Register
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
    segments: tuple[str, ...] = ()
    """The registers whose value, in an annotation, is a base that is added to addresses."""
    separating_syntaxes: frozenset[str] = frozenset()
    """Those in which no assembler or manual starts a comment with `;`."""
    other_modes = re.compile("(?!)")
    """A directive that selects a narrower instruction set, or an instruction that belongs to one."""
    prefix = re.compile("(?!)")
    """A statement that belongs to the one after it."""
    branch: re.Pattern[str]
    """A disassembler's text of a direct branch or call, up to its destination."""

    @abstractmethod
    def likely_syntaxes(self, statements: Sequence[str]) -> Sequence[str]:
        """The syntaxes to try, in order."""

    @abstractmethod
    def adapt(self, statements: Sequence[str], syntax: str) -> Iterator[Statement]:
        """One statement for each that is given. A label is one by itself, and none has a comment."""

    def from_disassembly(self, text: str, size: int | None, data: str) -> str:
        """A disassembler's text as the assembler wants it. `data` is a symbol for what it may address."""
        return text

    def from_other_assembler(self, text: str) -> str | None:
        """A listing for an assembler with other directives, line for line in ours. None if it is not one."""
        return None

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


class Sum(NamedTuple):
    """A constant, and multiples of registers and of what a memory operand, given by its name, holds."""

    constant: int = 0
    terms: tuple[tuple[Register | str, int], ...] = ()

    def times(self, factor: int) -> "Sum":
        return Sum(self.constant * factor, tuple((term, count * factor) for term, count in self.terms))


class Relation(Enum):
    EQUAL = auto()
    SIGNED = auto()
    UNSIGNED = auto()


class Comparison(NamedTuple):
    relation: Relation
    lane_bits: int = 0
    """Of the integers in the vectors that it compares."""


class CodeRules(ABC):
    """Machine code. `code` is one instruction, and `address` is where it lies."""

    region_markers: tuple[bytes, bytes]
    """The bytes with which IACA or OSACA mark a region's start and its end."""
    trap: bytes
    """An instruction that raises SIGILL."""
    jump: bytes
    """The shortest direct jump, which is yet to be aimed."""
    stack_pointer: Register
    entry_skew: int
    """The stack pointer modulo 16 at a function's first instruction."""
    preserved_units: int
    """The registers that a call leaves as they were."""
    longest: int
    """The most bytes that an instruction has."""
    has_relative_data = False
    """What an instruction addresses from its own place lies at one distance, which is what its text gives."""

    def size(self, code: bytes) -> int:
        """Of the instruction with which these bytes start."""
        return self.longest

    def sizes(self, code: bytes) -> Iterable[int]:
        """Of each instruction in turn."""
        return [self.longest] * -(-len(code) // self.longest)

    @abstractmethod
    def text(self, code: bytes, address: int) -> str: ...

    @abstractmethod
    def reach(self, code: bytes, address: int) -> Reach: ...

    @abstractmethod
    def aim(self, code: bytes, address: int, goal: int) -> bytes | None:
        """The instruction, as long as before, with `goal` for its destination or data; None if too far."""

    def widened(self, code: bytes) -> bytes | None:
        """The same branch with a longer reach, if there is one. It is yet to be aimed."""
        return None

    @abstractmethod
    def count_down(self, register: Register) -> tuple[bytes, bytes]:
        """Code that takes 1 from a register, and a branch that is then taken at 0. Flags may change."""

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

    @abstractmethod
    def sums(self, instruction: Instruction) -> Mapping[str, Sum]:
        """By name, what each output is a sum of, if it is one. A 32-bit index is taken never to overflow."""

    def address(self, instruction: Instruction, memory: Operand) -> Sum | None:
        """Where a memory operand lies, by the registers as they were before. None if that is no sum."""
        base, index, scale, displacement = address_parts(instruction, memory)
        terms = ((base, 1), (index, scale))
        return Sum(displacement, tuple((register, factor) for register, factor in terms if register))

    @abstractmethod
    def tested(self, instruction: Instruction) -> Sum | None:
        """What it holds against zero, to set the flags or to branch, if that is a sum of its inputs."""

    @abstractmethod
    def subtracts(self, form: Form) -> bool:
        """Whether the flags that it sets compare its two inputs."""

    @abstractmethod
    def comparison(self, instruction: Instruction) -> Comparison | None:
        """What it asks of the flags, or if it reads none, of its own inputs."""

    @abstractmethod
    def extends_sign(self, form: Form) -> bool: ...

    @abstractmethod
    def reads_integers(self, form: Form) -> bool:
        """Whether it converts them to floating point."""

    def mask(self, form: Form) -> str | None:
        """The operand that chooses which parts of its memory it accesses."""
        is_access = any(x.kind is Kind.MEMORY for x in form.operands)
        masks = (x.name for x in form.operands if x.reads and x.registers and x.registers.file == PREDICATE)
        return next(masks, None) if is_access else None

    def index_bits(self, form: Form) -> int:
        """Of each element of the vector in a gather's or a scatter's address."""
        return 32

    def is_prefetch(self, form: Form) -> bool:
        return False

    def touching(self, code: bytes, size: int) -> bytes | None:
        """Code that writes to both ends of the instruction's memory, and changes nothing."""
        return None

    @abstractmethod
    def is_copy(self, form: Form) -> bool:
        """Whether it only moves a value: a load, a store, or a move between registers."""

    @abstractmethod
    def pair(self, first: Form, second: Form) -> tuple[str, str] | None:
        """The probe's name for two forms that a core may fuse, if the second reads what the first writes."""

    @abstractmethod
    def vector_unit(self, form: Form) -> str | None:
        """Which of the probe's kinds of vector unit it needs, if that is plain."""

    @abstractmethod
    def accumulation(self, form: Form) -> tuple[str, ...]:
        """If the order of a total makes no difference: the operation, and the inputs that can hold it."""

    def segment(self, code: bytes) -> Register | None:
        """The register whose base is added to the instruction's address."""
        return None

    def repeat_count(self, instruction: Instruction) -> Register | None:
        """The register that says how often the instruction repeats itself, and that it counts down."""
        return None

    def is_unlinked(self, code: bytes) -> bool:
        """Whether its destination or data is the blank that an assembler leaves for the linker."""
        return False

    def keeps_registers(self, instruction: Instruction) -> bool:
        """The model has it read and write registers, but it neither waits for them nor delays them."""
        return False

    @abstractmethod
    def constant(self, register: Register, value: int) -> bytes:
        """Code that gives a general register a value from 0 to 2**64 - 1, and keeps the flags."""

    def exists(self, register: Register, features: frozenset[str]) -> bool:
        """Whether the harness can give the register a value on a host with these features."""
        return True

    def idle_operands(self, instruction: Instruction) -> frozenset[str]:
        """The operands that the model says it reads, but whose values cannot matter, as in a zero idiom."""
        return frozenset()

    def unset_units(self, code: Sequence[Instruction]) -> int:
        """The registers that are best left without a value, and whose names tell nothing of chains."""
        return 0


def address_parts(
    instruction: Instruction, memory: Operand
) -> tuple[Register | None, Register | None, int, int]:
    """A memory operand's base, index, scale and displacement, as the model has them."""
    form, values = instruction
    base, index, scale, displacement = [
        x if x is None else values[x] for x in form.address_positions[memory.name]
    ]
    return (
        base if isinstance(base, Register) else None,
        index if isinstance(index, Register) else None,
        scale if isinstance(scale, int) else 1,
        displacement if isinstance(displacement, int) else 0,
    )


class GuardSlots(NamedTuple):
    """The addresses of the guard's 64-bit variables."""

    stack: int
    """The caller's stack pointer, and 0 while no call is under way."""
    info: int
    context: int
    """These two get the handler's second and third arguments."""
    result: int
    """That of the last system call which did not give what was expected."""


class Routines(NamedTuple):
    """All the code that a sandbox has besides the engine's own. It has no C library."""

    guard: bytes
    """`int64_t f(uint64_t passes, kernel)`, which calls `kernel(passes)`."""
    handler_offset: int
    """Of a signal handler within `guard`. It makes `f` return -1, whatever the kernel has done to the
    registers. Outside a call, it exits with the signal's number."""
    copy: bytes
    """`int64_t f(void *to, void *from, size_t size)`, for a positive multiple of 8 bytes. It returns 0."""
    system_call: bytes
    """`int64_t f(uint64_t number_and_arguments[7], int64_t expected)`: 0 for that result, and else -1."""
    spawn: bytes
    """`int64_t f(uint64_t number_and_arguments[7])`, for `clone` with a new stack. That has a function and
    three arguments on top. The child calls it for as long as it returns 0, and then exits."""


class SystemRules(ABC):
    """Linux on this ISA."""

    audit_arch: int
    """How seccomp names the native system call convention."""
    calls: Mapping[str, int]
    """System call numbers by name."""
    pc_offset: int
    """Where a `ucontext_t` holds the program counter."""

    def segment_calls(
        self, bases: Mapping[str, int], thread_pointer: int
    ) -> tuple[tuple[str, int, int], ...]:
        """The system calls that set these segments' bases, and the thread pointer if it is one."""
        return ()

    @abstractmethod
    def routines(self, slots: GuardSlots, thread_pointer: int) -> Routines:
        """The guard sets the thread pointer if it is a register."""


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
            raise OpbenchError(f"opbench cannot read a user's code for {target.name}") from None
        raise
    made: UserCode = module.create(target)
    return made
