"""Code with its symbols, wherever it came from: an ELF file, a listing of bytes, or a raw file."""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from opbench.snippets.sources.source import IMAGE, Patch

UNDEFINED_SPACING = 0x1_0240
"""Puts symbols that nothing defines on different pages, and in different lines of a page."""
_LARGEST_PAGE = 0x1_0000


class SymbolKind(Enum):
    LABEL = auto()
    FUNCTION = auto()
    RESOLVER = auto()
    """An IFUNC: code that the loader runs once, to choose among implementations."""


class Symbol(NamedTuple):
    name: str
    section: int
    offset: int
    """From the start of its section."""
    size: int = 0
    kind: SymbolKind = SymbolKind.LABEL

    @property
    def is_function(self) -> bool:
        return self.kind is not SymbolKind.LABEL

    @property
    def is_defined(self) -> bool:
        return self.section != 0


class Section(NamedTuple):
    address: int
    """As the input has it, and as a user would name it."""
    code: bytes
    origin: int | None
    """Where it is taken to lie when it runs. None if nothing says where its data lies."""


class Image(NamedTuple):
    sections: dict[int, Section]
    """Those with code, by the numbers that the symbols have."""
    symbols: Sequence[Symbol] = ()
    undefined: Mapping[int, str] = {}
    patches: tuple[Patch, ...] = ()
    is_linked: bool = False
    """Its addresses and patches are a program's own, so a snippet is moved to `IMAGE` together with them."""
    starts: Iterable[int] = ()
    """The addresses of functions, with or without names."""


def shift_to_image(address: int) -> int:
    """What moves code to `IMAGE`, and keeps the alignment of all that it addresses."""
    return IMAGE - address + address % _LARGEST_PAGE
