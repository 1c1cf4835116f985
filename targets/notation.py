"""How people write an ISA's instructions, as tables that the commands and the dashboard's search both read.

A pattern must mean the same to Python and to JavaScript, so it has no named groups or inline flags.
"""

import importlib
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec

from opbench.targets import registry

Rules = tuple[tuple[str, str], ...]
"""Regular expressions, each with its replacement."""


@dataclass(frozen=True, kw_only=True)
class Notation:
    rewrites: Rules = ()
    """Applied in order to the lower-case text. They bring it close to a form's name."""
    readings: Rules = ()
    """Each adds another reading of the text and of its earlier readings. The first that fits counts."""
    operand: str = r"-?[\w.]+|[^\s,#]"
    """Finds the operands, in a text and in a form's name."""
    operands: Rules = ()
    """What an operand may stand for in a form's name: patterns with spaces between, the likeliest first."""
    numbers: tuple[tuple[int, int, str], ...] = ((-(2**63), 2**64 - 1, "imm"),)
    """The same for a number, by the first range that holds it."""
    kinds: str = "(?!)"
    """Finds a word for a kind of operand, such as `m64`, which an assembler would take for a variable."""
    other_syntax: str = "(?!)"
    """Finds the signs of a syntax that is not the one of the target's assembler."""
    intrinsics: str | None = None
    """The name of the table that gives each intrinsic's forms."""


@cache
def notation_of(target: str) -> Notation:
    """It needs no model, so it serves a run of any ISA on any host."""
    package = f"{__package__}.{target.replace('-', '_')}"
    if target in registry.NAMES and find_spec(package) and find_spec(f"{package}.notation"):
        notation: Notation = importlib.import_module(f"{package}.notation").NOTATION
        return notation
    return Notation()


@cache
def intrinsics_of(target: str) -> dict[str, list[str]]:
    """The names of each intrinsic's forms, by its name in lower case."""
    from opbench.targets.llvm.table import path_of, read_json

    table = notation_of(target).intrinsics
    return read_json(path_of(table)) if table else {}
