"""Reads an ELF file's sections and symbols, and links it if it is an object. Runs in the reader process."""

import struct
from collections.abc import Iterator
from functools import cached_property
from typing import IO, Any, NamedTuple

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from opbench.snippets.sources.image import UNDEFINED_SPACING, Image, Section, Symbol, SymbolKind
from opbench.snippets.sources.names import demangled
from opbench.snippets.sources.preparation import UNDEFINED_PREFIX
from opbench.snippets.sources.source import CODE_ROOM, IMAGE, MAX_DATA_BYTES, Patch
from opbench.targets.errors import InputError
from opbench.targets.recognition import isa_of_elf, other_isa
from opbench.targets.target import Target
from opbench.targets.user_code import user_code

# pyelftools takes some 50 µs over each entry, and a large library has a million.
_SYMBOL = struct.Struct("<IBBHQQ")
_RELOCATION = struct.Struct("<QIIq")
_KINDS = {2: SymbolKind.FUNCTION, 10: SymbolKind.RESOLVER}  # STT_FUNC and STT_GNU_IFUNC
_ABSOLUTE = 0xFFF1
# Version 1, and a sorted table whose entries count four bytes from its own section's start.
_UNWINDING_INDEX = bytes.fromhex("011b033b")
_SECTION_ALIGNMENT = 0x1000
_LARGEST_SECTION = 1 << 26


class Relocation(NamedTuple):
    offset: int
    kind: int
    symbol: Symbol
    addend: int


class ObjectFile:
    def __init__(self, stream: IO[bytes], target: Target, base: int = IMAGE) -> None:
        self._elf: Any = ELFFile(stream)
        self._stream, self._rules = stream, user_code(target).code
        machine = self._elf["e_machine"]
        if (found := isa_of_elf(machine)) and found != target.name:
            raise InputError(other_isa(found, target.name))
        if not found or self._elf.elfclass != 64 or not self._elf.little_endian:
            raise InputError(f"it holds {self._elf.elfclass}-bit code for {machine}, not for {target.name}")
        self.is_linked = self._elf["e_type"] != "ET_REL"
        self.sections: list[Any] = list(self._elf.iter_sections())
        self.undefined: dict[str, int] = {}
        self._linked: dict[int, bytes] = {}
        self._addresses: dict[int, int] = {}
        self._next_address = base
        loaded = [index for index, x in enumerate(self.sections) if x["sh_flags"] & SH_FLAGS.SHF_ALLOC]
        for index in sorted(loaded, key=lambda x: not self.is_code(x)):
            header = self.sections[index]
            self._addresses[index] = header["sh_addr"] if self.is_linked else self._next_address
            # Where an annotation places the code, the loop that runs lies over the first section.
            room = min(header["sh_size"], _LARGEST_SECTION) + CODE_ROOM * (self._next_address == base)
            self._next_address += room + -room % _SECTION_ALIGNMENT

    def is_code(self, index: int) -> bool:
        is_known = 0 < index < len(self.sections)
        wanted = SH_FLAGS.SHF_ALLOC | SH_FLAGS.SHF_EXECINSTR
        return is_known and self.sections[index]["sh_flags"] & wanted == wanted

    def image(self) -> Image:
        sections = {
            index: Section(address if self.is_linked else 0, self.contents(index), address)
            for index, address in self._addresses.items()
            if self.is_code(index) and self.sections[index]["sh_size"]
        }
        patches = self._patches()  # Linking them finds the last of the undefined symbols.
        undefined = {
            address: demangled(name.removeprefix(UNDEFINED_PREFIX))
            for name, address in self.undefined.items()
        }
        return Image(sections, self.symbols, undefined, patches, self.is_linked, self._function_starts())

    def _function_starts(self) -> list[int]:
        """A stripped program still has them, in the index of its tables for unwinding."""
        for index, section in enumerate(self.sections):
            if section.name == ".eh_frame_hdr" and (data := self.stored(index)).startswith(_UNWINDING_INDEX):
                return [section["sh_addr"] + start for start, _ in struct.iter_unpack("<ii", data[12:])]
        return []

    def stored(self, index: int) -> bytes:
        """As it lies in the file, so that a compressed section is never unpacked."""
        header = self.sections[index]
        if header["sh_type"] == "SHT_NOBITS":
            return b""
        if header["sh_offset"] + header["sh_size"] > self._elf.stream_len:
            raise InputError("the file is cut short")
        self._stream.seek(header["sh_offset"])
        return self._stream.read(header["sh_size"])

    @cached_property
    def symbols(self) -> list[Symbol]:
        kinds = [section["sh_type"] for section in self.sections]
        table = next((kinds.index(kind) for kind in ("SHT_SYMTAB", "SHT_DYNSYM") if kind in kinds), None)
        if table is None:
            return []
        names = self.stored(self.sections[table]["sh_link"])
        found = []
        for name, info, _, section, value, size in _SYMBOL.iter_unpack(self.stored(table)):
            start = self._addresses.get(section, 0) if self.is_linked else 0
            text = names[name : names.index(0, name)].decode(errors="replace")
            found.append(Symbol(text, section, value - start, size, _KINDS.get(info & 15, SymbolKind.LABEL)))
        return found

    @cached_property
    def _relocation_tables(self) -> dict[int, int]:
        tables = enumerate(self.sections)
        return {
            x["sh_info"]: index for index, x in tables if x["sh_type"] == "SHT_RELA" and not self.is_linked
        }

    def relocations(self, index: int) -> Iterator[Relocation]:
        if index in self._relocation_tables:
            for offset, kind, symbol, addend in _RELOCATION.iter_unpack(
                self.stored(self._relocation_tables[index])
            ):
                yield Relocation(offset, kind, self.symbols[symbol], addend)

    def contents(self, index: int) -> bytes:
        if index not in self._linked:
            data = bytearray(self.stored(index))
            for offset, kind, symbol, addend in self.relocations(index):
                place = self._addresses[index] + offset
                self._rules.relocate(data, offset, kind, place, self._value(symbol) + addend)
            self._linked[index] = bytes(data)
        return self._linked[index]

    def _value(self, symbol: Symbol) -> int:
        if symbol.section in self._addresses:
            return self._addresses[symbol.section] + symbol.offset
        if symbol.section == _ABSOLUTE:
            return symbol.offset
        address = self._next_address + UNDEFINED_SPACING * (len(self.undefined) + 1)
        return self.undefined.setdefault(symbol.name, address + -address % 64)

    def _patches(self) -> tuple[Patch, ...]:
        """As many sections as the limit allows. A program's variables are left out: they hold nulls."""
        found, room = [], MAX_DATA_BYTES
        for index in sorted(self._addresses, key=self.is_code):
            header = self.sections[index]
            is_variable = self.is_linked and header["sh_flags"] & SH_FLAGS.SHF_WRITE
            if header["sh_type"] == "SHT_PROGBITS" and 0 < header["sh_size"] <= room and not is_variable:
                found.append(Patch(self._addresses[index], self.contents(index)))
                room -= header["sh_size"]
        return tuple(found)
