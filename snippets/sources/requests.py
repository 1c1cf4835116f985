"""What goes to the reader process, and what comes back."""

from collections.abc import Sequence
from typing import NamedTuple

from opbench.snippets.sources.preparation import Prepared
from opbench.snippets.sources.source import Source, Unreadable


class AssembleRequest(NamedTuple):
    name: str
    symbols: Sequence[str]
    prepared: Prepared
    base: int
    assembler: str | None
    """The llvm-mc to run, for an ISA that is not the host's."""


class ElfRequest(NamedTuple):
    name: str
    symbols: Sequence[str]
    path: str


class Rejection(NamedTuple):
    message: str
    line: int | None = None
    """An index into the lines that were prepared."""


Answer = list[Source | Unreadable] | Rejection
