"""The stored tables: their rows, and the reader that checks them.

Rows refer to shared values by their place in a pool, which keeps a table small and quick to load.
"""

import json
import lzma
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from opbench.targets.errors import OpbenchError

FOLDER = Path(__file__).with_name("tables")
EARLY_CLOBBER = "@earlyclobber"


class TableError(OpbenchError):
    """A table is damaged, or contradicts itself."""


class RegisterRow(NamedTuple):
    name: str
    units: list[int]
    bits: int
    file: str
    root: str
    offset: int
    dwarf: int | None


class OperandRow(NamedTuple):
    name: str
    kind: str
    access: str = ""
    """`r`, `w`, both or neither."""
    isa_name: str | None = None
    explicit: bool = True
    registers: int | None = None
    """In the pool: a class's name, and its registers' places."""
    immediate: int | None = None
    """In the pool: the legal values, as a list or as the arguments of a range, and the default."""
    field: int | None = None
    """In the pool: how a value is encoded. See `fields.read_field`."""
    parent: str | None = None
    role: str | None = None
    bits: int = 0


class TraitsRow(NamedTuple):
    extension: str
    features: list[str]
    floating: bool
    element_bits: int
    unrunnable: str | None
    flow: str | None
    dialect: int
    alias: bool
    post_indexed: bool


class FormRow(NamedTuple):
    name: str
    mnemonic: str
    opcode: str
    template: str
    """`{2}` is the value of operand 2. `{2:7}` looks that value up in the spellings at 7 in the pool."""
    operands: int
    """In the pool: the places of its `OperandRow`s."""
    constraints: int
    """In the pool: pairs of an operand and either the one that it is tied to or `EARLY_CLOBBER`."""
    traits: int
    word: int = 0
    """Its encoding with every operand's field empty, if the table has encodings."""
    mask: int = 0
    """The bits that are no operand's."""


@dataclass(frozen=True)
class Table:
    llvm: str
    dialects: list[dict[str, str]]
    """The first is the usual one."""
    registers: list[list[Any]]
    forms: list[list[Any]]
    """For each opcode, its plainest form comes first."""
    aliases: dict[str, list[str]]
    """The opcodes that a mnemonic with no form of its own stands for."""
    pool: list[Any]


def read_json(path: Path) -> Any:
    try:
        return json.loads(lzma.decompress(path.read_bytes()))
    except (OSError, lzma.LZMAError, ValueError) as error:
        raise TableError(f"cannot read the table {path} ({error}); reinstall opbench") from error


def path_of(name: str, folder: Path = FOLDER) -> Path:
    return folder / f"{name}.json.xz"


def read_table(name: str) -> Table:
    return Table(**read_json(path_of(name)))


def checked_constraints(
    instruction: str, operands: Sequence[str], constraints: Sequence[Sequence[str]]
) -> dict[str, str]:
    """Each operand's one constraint. Raises `TableError` if the row contradicts itself."""

    def refuse(fault: str) -> TableError:
        return TableError(f"the table's row for {instruction} is wrong: {fault}")

    for place, name in enumerate(operands):
        if name in operands[:place]:
            raise refuse(f"two operands are named {name}")
    found: dict[str, str] = {}
    for name, constraint in constraints:
        if name not in operands:
            raise refuse(f"a constraint is on {name}, which is not an operand")
        if name in found:
            raise refuse(f"{name} has two constraints")
        if constraint != EARLY_CLOBBER and constraint not in operands[: operands.index(name)]:
            raise refuse(f"{name} is tied to {constraint}, which is not an earlier operand")
        found[name] = constraint
    return found
