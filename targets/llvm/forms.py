"""Builds the model's objects from a table's rows, each once and only when it is asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, cached_property
from string import Formatter

from opbench.targets.llvm.fields import Field, read_field
from opbench.targets.llvm.table import (
    EARLY_CLOBBER,
    FormRow,
    OperandRow,
    RegisterRow,
    Table,
    TraitsRow,
    checked_constraints,
)
from opbench.targets.model import Domain, Form, Immediate, Kind, Operand, Role, Value
from opbench.targets.registers import Register, RegisterClass, only
from opbench.targets.target import Dialect


class Flow(StrEnum):
    """How a form leaves the straight line."""

    BRANCH = "branch"
    INDIRECT_BRANCH = "indirect branch"
    CALL = "call"
    RETURN = "return"


@dataclass(frozen=True, slots=True)
class Piece:
    """Some fixed text of an instruction, and the operand that follows it."""

    text: str
    position: int | None
    spellings: Mapping[Value, str] | None
    """How each value is written, unless that is by a register's name or in decimal."""


@dataclass(frozen=True, slots=True)
class Encoding:
    """What `Form.encoding` holds on these targets."""

    opcode: str
    alias: bool
    """Another spelling of its opcode, often with some operands fixed, as `cmp` is of `subs`."""
    flow: Flow | None
    post_indexed: bool
    """The address is the base alone. The index or displacement is added to the base afterwards."""
    dialect: Dialect
    pieces: tuple[Piece, ...]
    word: int
    fields: tuple[tuple[int, Field], ...]
    """Each encoded operand's position and field."""


class Builder:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._pool = table.pool
        self.dialects = [Dialect(**stored) for stored in table.dialects]  # type: ignore[arg-type]
        self.form = cache(self._form)
        self.register = cache(self._register)
        self._class = cache(self._read_class)
        self._immediate = cache(self._read_immediate)
        self._operand = cache(self._read_operand)
        self._field = cache(self._read_field)
        self._spellings = cache(self._read_spellings)

    @cached_property
    def registers(self) -> dict[str, Register]:
        return {row[0]: self.register(place) for place, row in enumerate(self._table.registers)}

    def _register(self, place: int) -> Register:
        row = RegisterRow(*self._table.registers[place])
        units = sum(1 << unit for unit in row.units)
        # LLVM gives AArch64's zero register the number of the stack pointer, whose encoding it shares.
        dwarf = None if row.root == "xzr" else row.dwarf
        return Register(row.name, units, row.bits, row.file, row.root, row.offset, dwarf)

    def _read_class(self, place: int) -> RegisterClass:
        name, members = self._pool[place]
        registers = tuple(map(self.register, members))
        return only(registers[0]) if len(registers) == 1 else RegisterClass(name, registers)

    def _read_immediate(self, place: int) -> Immediate:
        allowed, default = self._pool[place]
        return Immediate(range(*allowed["range"]) if isinstance(allowed, dict) else tuple(allowed), default)

    def _values(self, registers: int | None, immediate: int | None) -> Sequence[Value]:
        if registers is not None:
            return self._class(registers).registers
        assert immediate is not None
        return self._immediate(immediate).allowed

    def _read_field(self, place: int, registers: int | None, immediate: int | None) -> Field:
        return read_field(self._pool[place], self._values(registers, immediate))

    def _read_spellings(self, place: int, registers: int | None, immediate: int | None) -> dict[Value, str]:
        return dict(zip(self._values(registers, immediate), self._pool[place], strict=True))

    def _read_operand(self, row: OperandRow, constraint: str | None) -> Operand:
        return Operand(
            name=row.name,
            kind=Kind(row.kind),
            explicit=row.explicit,
            reads="r" in row.access,
            writes="w" in row.access,
            registers=None if row.registers is None else self._class(row.registers),
            immediate=None if row.immediate is None else self._immediate(row.immediate),
            bits=row.bits,
            tied_to=None if constraint == EARLY_CLOBBER else constraint,
            early_clobber=constraint == EARLY_CLOBBER,
            parent=row.parent,
            role=None if row.role is None else Role(row.role),
            isa_name=row.isa_name,
        )

    def _piece(self, text: str, position: str | None, spellings: str | None, rows: list[OperandRow]) -> Piece:
        if position is None:
            return Piece(text, None, None)
        row = rows[int(position)]
        listed = self._spellings(int(spellings), row.registers, row.immediate) if spellings else None
        return Piece(text, int(position), listed)

    def _form(self, place: int) -> Form:
        row = FormRow(*self._table.forms[place])
        traits = TraitsRow(*self._pool[row.traits])
        operands = [OperandRow(*self._pool[operand]) for operand in self._pool[row.operands]]
        names = [operand.name for operand in operands]
        constraints = checked_constraints(row.opcode, names, self._pool[row.constraints])
        encoding = Encoding(
            opcode=row.opcode,
            alias=traits.alias,
            flow=None if traits.flow is None else Flow(traits.flow),
            post_indexed=traits.post_indexed,
            dialect=self.dialects[traits.dialect],
            pieces=tuple(self._piece(*part[:3], operands) for part in Formatter().parse(row.template)),
            word=row.word,
            fields=tuple(
                (position, self._field(operand.field, operand.registers, operand.immediate))
                for position, operand in enumerate(operands)
                if operand.field is not None
            ),
        )
        return Form(
            name=row.name,
            mnemonic=row.mnemonic,
            operands=tuple(self._operand(operand, constraints.get(operand.name)) for operand in operands),
            extension=traits.extension,
            features=tuple(traits.features),
            domain=Domain.FLOAT if traits.floating else Domain.INTEGER,
            element_bits=traits.element_bits,
            unrunnable=traits.unrunnable,
            encoding=encoding,
        )
