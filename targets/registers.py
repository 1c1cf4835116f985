"""Registers, register classes, and which of them alias."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

# The register files that the generator knows. A target may name more, such as "mmx".
GENERAL = "general"
VECTOR = "vector"
PREDICATE = "predicate"
FLAGS = "flags"
SPECIAL = "special"  # Control and status state: never given a value, never an end of a chain.


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Register:
    """One name for some bits of the CPU's state. A target makes each once, so they compare by identity."""

    name: str
    units: int
    """Bit set of the smallest pieces of state that it covers."""
    bits: int
    file: str
    root: str
    """The name of its widest parent; its own name if it has none."""
    offset: int = 0
    """Bits from the low end of the root."""
    dwarf: int | None = None

    def aliases(self, other: "Register") -> bool:
        return bool(self.units & other.units)

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class RegisterClass:
    """The registers that an operand accepts, in the order that the generator takes them."""

    name: str
    registers: tuple[Register, ...]

    @property
    def file(self) -> str:
        return self.registers[0].file

    @property
    def is_fixed(self) -> bool:
        return len(self.registers) == 1

    def __repr__(self) -> str:
        return self.name


@cache
def only(register: Register) -> RegisterClass:
    """The class of an operand that must be this register."""
    return RegisterClass(register.name, (register,))


def units_of(registers: Iterable[Register]) -> int:
    units = 0
    for register in registers:
        units |= register.units
    return units


@dataclass(frozen=True, slots=True)
class AliasingTracker:
    """What a register or a class may touch, leaving out what the harness reserves."""

    sources: tuple[Register, ...]
    """The registers that may be picked."""
    units: int
    """Every unit that one of them covers."""

    def may_touch(self, register: Register) -> bool:
        return bool(self.units & register.units)

    def overlaps(self, other: "AliasingTracker") -> bool:
        return bool(self.units & other.units)


@cache
def tracker(subject: Register | RegisterClass, reserved_units: int = 0) -> AliasingTracker:
    registers = subject.registers if isinstance(subject, RegisterClass) else (subject,)
    sources = tuple(register for register in registers if not register.units & reserved_units)
    return AliasingTracker(sources, units_of(sources))
