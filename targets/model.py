"""The instruction model that every ISA shares: operands, variables, forms and instructions."""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

from opbench.targets.registers import Register, RegisterClass


class Kind(StrEnum):
    REGISTER = "register"
    MEMORY = "memory"
    IMMEDIATE = "immediate"


class Role(StrEnum):
    """What a sub-operand does in an address."""

    BASE = "base"
    INDEX = "index"
    SCALE = "scale"
    DISPLACEMENT = "disp"


class Domain(StrEnum):
    """Which vector units a form runs on. A result that crosses to the other kind may arrive late."""

    INTEGER = "integer"
    FLOAT = "float"


@dataclass(frozen=True, slots=True)
class Immediate:
    """The values that an immediate operand can encode."""

    allowed: range | tuple[int, ...]
    default: int
    """A legal, ordinary value: one that selects no shorter encoding and no special case."""

    def __str__(self) -> str:
        if isinstance(self.allowed, tuple):
            listed = ", ".join(map(str, self.allowed[:16]))
            return listed + (", ..." if len(self.allowed) > 16 else "")
        steps = f" in steps of {self.allowed.step}" if self.allowed.step > 1 else ""
        return f"{self.allowed[0]} to {self.allowed[-1]}{steps}"


@dataclass(frozen=True, slots=True)
class Operand:
    name: str
    """`op1`, `op2`, ... as written; `op2.base` for a sub-operand; a register's name if implicit."""
    kind: Kind
    explicit: bool = True
    reads: bool = False
    """Also true of a partial or conditional write. For memory, this is about the data."""
    writes: bool = False
    registers: RegisterClass | None = None
    """What a register operand accepts; a class of one if the register is fixed."""
    immediate: Immediate | None = None
    bits: int = 0
    """The size of a memory access, or 0 if there is none (`lea`) or it is not known."""
    tied_to: str | None = None
    """An earlier operand that must get the same value."""
    early_clobber: bool = False
    """Written before the inputs are read, so it may alias none of them."""
    parent: str | None = None
    """The memory operand that this is a sub-operand of."""
    role: Role | None = None
    optional: bool = False
    """May be left out of an address, as x86's index may."""
    inert: bool = False
    """What is written is constant or undefined, so no latency ends here."""
    isa_name: str | None = None
    """The ISA's own name for it, such as `Rd`."""


@dataclass(frozen=True, eq=False, slots=True)
class Variable:
    """Tied operands, which get one value. The first is primary and gives its name."""

    primary: Operand
    positions: tuple[int, ...]
    """Where its operands stand in the form's."""
    name: str
    reads: bool
    writes: bool
    early_clobber: bool


@dataclass(frozen=True, eq=False, repr=False)
class Form:
    """A mnemonic with operand kinds. A target makes each once, so they compare by identity."""

    name: str
    """Unique within the target, and stable across releases: history is keyed on it."""
    mnemonic: str
    operands: tuple[Operand, ...]
    """Explicit operands as written, each followed by its sub-operands; then the implicit ones."""
    extension: str = "base"
    """The feature that it is filed under."""
    features: tuple[str, ...] = ()
    """What the CPU must have. An entry `a|b` is met by either."""
    domain: Domain = Domain.INTEGER
    element_bits: int = 0
    """The size of the floating-point numbers that it reads, or 0."""
    unrunnable: str | None = None
    """Why no user process can run it, such as "privileged" or "pseudo-instruction"."""
    encoding: Any = field(default=None, repr=False)
    """Whatever its target needs to spell and encode it."""

    @cached_property
    def positions(self) -> dict[str, int]:
        return {operand.name: position for position, operand in enumerate(self.operands)}

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        groups: dict[str, list[int]] = {}
        primaries: dict[str, str] = {}
        for position, operand in enumerate(self.operands):
            primaries[operand.name] = primaries[operand.tied_to] if operand.tied_to else operand.name
            groups.setdefault(primaries[operand.name], []).append(position)
        return tuple(self._variable(positions) for positions in groups.values())

    @cached_property
    def variable_names(self) -> tuple[str, ...]:
        """For each operand, the name of its variable."""
        names = {position: variable.name for variable in self.variables for position in variable.positions}
        return tuple(names[position] for position in range(len(self.operands)))

    @cached_property
    def read_positions(self) -> tuple[int, ...]:
        return tuple(at for at, operand in enumerate(self.operands) if operand.reads and operand.registers)

    @cached_property
    def written_positions(self) -> tuple[int, ...]:
        return tuple(at for at, operand in enumerate(self.operands) if operand.writes and operand.registers)

    def _variable(self, positions: list[int]) -> Variable:
        operands = [self.operands[position] for position in positions]
        return Variable(
            primary=operands[0],
            positions=tuple(positions),
            name=operands[0].name,
            reads=any(operand.reads for operand in operands),
            writes=any(operand.writes for operand in operands),
            early_clobber=any(operand.early_clobber for operand in operands),
        )

    def operand(self, name: str) -> Operand:
        return self.operands[self.positions[name]]

    def part(self, memory: str, role: Role) -> Operand | None:
        """The sub-operand of a memory operand that has this role."""
        return self._parts.get((memory, role))

    @cached_property
    def _parts(self) -> dict[tuple[str | None, Role | None], Operand]:
        return {(operand.parent, operand.role): operand for operand in reversed(self.operands)}

    @cached_property
    def address_positions(self) -> dict[str, list[int | None]]:
        """For each operand, where its sub-operands stand, in the order of `Role`."""
        parts = {(x.parent, x.role): at for at, x in enumerate(self.operands)}
        return {x.name: [parts.get((x.name, role)) for role in Role] for x in self.operands}

    def __repr__(self) -> str:
        return f"<{self.name}>"


Value = Register | int | None
"""What an operand is given. Memory itself, and a part left out of an address, get None."""


class Instruction(NamedTuple):
    """A form with a value for each of its operands."""

    form: Form
    values: tuple[Value, ...]

    def value(self, operand: str) -> Value:
        return self.values[self.form.positions[operand]]

    def reads(self) -> list[Register]:
        return [value for at in self.form.read_positions if isinstance(value := self.values[at], Register)]

    def writes(self) -> list[Register]:
        return [value for at in self.form.written_positions if isinstance(value := self.values[at], Register)]

    def written_units(self) -> int:
        units = 0
        for at in self.form.written_positions:
            if isinstance(value := self.values[at], Register):
                units |= value.units
        return units
