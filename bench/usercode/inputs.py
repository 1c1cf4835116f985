"""Gathers the snippets that a command line names."""

import os
import re
import shlex
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from enum import Enum, auto
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from opbench.bench.llvm.tools import find_tool
from opbench.results.store.files import place_of, read_text
from opbench.snippets.sources import compiler
from opbench.snippets.sources.block_files import read_blocks
from opbench.snippets.sources.hex_text import parse_hex
from opbench.snippets.sources.source import (
    MAX_DATA_BYTES,
    MAX_SNIPPETS,
    MAX_TEXT_BYTES,
    Source,
    Unreadable,
    shortened,
    size_text,
)
from opbench.targets import registry
from opbench.targets.errors import InputError
from opbench.targets.target import Target

if TYPE_CHECKING:
    from opbench.snippets.sources.reader import Reader

_NAME_LENGTH = 60
_TEXT_SUFFIXES = (".s", ".asm", ".txt", ".lst", ".cod")
_LOOKED_AT = 4096
_CONTROL = re.compile("[\x00-\x08\x0e-\x1a\x1c-\x1f\x7f]")
_DISASSEMBLE = "which cannot be read; give what `objdump -d` prints of it"
_CONTAINERS = {
    b"\x7fELF": "an ELF file, not bare machine code; name it without --raw",
    b"\xcf\xfa\xed\xfe": f"a Mach-O file, {_DISASSEMBLE}",
    b"MZ\x90\x00": f"a Windows program, {_DISASSEMBLE}",
    b"!<arch>": f"an archive, {_DISASSEMBLE}",
    b"\x03\x02\x23\x07": "a SPIR-V module, which only `opbench decode --target spirv` reads",
}

_Found = Source | Unreadable


class InputKind(Enum):
    FILE = auto()
    ASM = auto()
    HEX = auto()
    BLOCKS = auto()


class Input(NamedTuple):
    kind: InputKind
    text: str


class Reading(NamedTuple):
    """How the inputs are to be read."""

    syntax: str | None = None
    symbols: Sequence[str] = ()
    is_whole: bool = False
    """A function stays one snippet, whatever loops it has."""
    is_raw: bool | None = False
    """The files hold machine code and nothing else. With None, those do that are neither text nor ELF."""
    compiler: str | None = None
    flags: str | None = None


class Gathered(NamedTuple):
    source: Source | Unreadable
    is_named: bool
    """It was asked for by itself, and is not one line of a file of blocks."""


def gather(target: Target, inputs: Sequence[Input], reading: Reading) -> list[Gathered]:
    inputs = or_standard_input(inputs)
    if reading.symbols and all(kind is InputKind.BLOCKS for kind, _ in inputs):
        raise InputError("--symbol does not apply to a file of blocks")
    if (reading.compiler or reading.flags) and not any(_is_compiled(x, reading) for x in inputs):
        raise InputError("--cc and --cflags need a C, C++ or Rust file, whose name ends in .c, .cpp or .rs")
    found: list[Gathered] = []
    with ExitStack() as stack:

        @cache
        def reader() -> "Reader":
            """A file of blocks needs none, and loading it takes as long as predicting five hundred."""
            from opbench.snippets.sources.reader import Reader

            return stack.enter_context(
                closing(Reader(target, reading.syntax, reading.symbols, partial(_assembler, target)))
            )

        for given in inputs:
            is_inline = given.kind in (InputKind.ASM, InputKind.HEX)
            name = shortened(given.text, _NAME_LENGTH) if is_inline else place_of(given.text)
            try:
                if is_named := given.kind is not InputKind.BLOCKS:
                    sources = _read(target, reader(), given, name, reading)
                    sources = sources if reading.is_whole else _loops(target, sources)
                else:
                    sources = read_blocks(read_text(given.text, MAX_TEXT_BYTES), name)
                found += [Gathered(x, is_named) for x in islice(sources, MAX_SNIPPETS + 1)]
            except InputError as error:
                message = str(error) if is_inline or name in str(error) else f"{name}: {error}"
                found.append(Gathered(Unreadable(name, message), True))
            if len(found) > MAX_SNIPPETS:
                raise InputError(f"{name}: more snippets than the limit of {MAX_SNIPPETS:,}")
    return found


def or_standard_input(inputs: Sequence[Input]) -> Sequence[Input]:
    if not inputs and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("name a file, or give --asm, --hex or --blocks")
    return inputs or [Input(InputKind.FILE, "-")]


def read_bytes(path: str, limit: int) -> bytes:
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{place_of(path)}: {error.strerror}") from error
    if len(content) > limit:
        raise InputError(f"{place_of(path)}: past the limit of {size_text(limit)}")
    return content


def _assembler(target: Target) -> str | None:
    if target.name == registry.native_name():
        return None
    if program := find_tool("llvm-mc"):
        return program
    raise InputError(
        f"assembling {target.name} on this host needs llvm-mc (`apt install llvm` or `dnf install llvm`). "
        "An object file, raw bytes and a listing with bytes need nothing"
    )


def _loops(target: Target, sources: Iterable[_Found]) -> Iterator[_Found]:
    from opbench.snippets.blocks.loops import loops_of

    for source in sources:
        yield from loops_of(target, source) if isinstance(source, Source) else [source]


def _is_compiled(given: Input, reading: Reading) -> bool:
    return given.kind is InputKind.FILE and not reading.is_raw and compiler.is_program_text(given.text)


def _read(target: Target, reader: "Reader", given: Input, name: str, reading: Reading) -> Iterable[_Found]:
    kind, text = given
    if kind is InputKind.HEX:
        try:
            return reader.raw(parse_hex(text), name)
        except InputError as error:
            raise InputError(f"--hex: {error}") from None
    if kind is InputKind.ASM:
        # Bytes that are no UTF-8 reach us as surrogates.
        text = text.encode(errors="replace").decode().replace("\r\n", "\n").replace("\r", "\n")
        name = shortened(text.strip().replace("\n", "; "), _NAME_LENGTH)
        return reader.text(text, "--asm", name, is_argument=True)
    if reading.is_raw:
        return reader.raw(_machine_code(text), name)
    if _is_compiled(given, reading):
        return _compiled(target, reader, text, reading)
    if _is_elf(text):
        return reader.elf(text)
    try:
        return reader.text(_text_of(text), name, name)
    except _NotTextError as error:
        if not os.path.isfile(text) or text.lower().endswith(_TEXT_SUFFIXES):
            raise
        code = _machine_code(text)
        if reading.is_raw is None:
            return reader.raw(code, name)
        raise InputError(f"{error}; if it is bare machine code, give --raw") from None


def _is_elf(path: str) -> bool:
    """Looks only at a regular file, since what is read from a pipe is gone."""
    if path == "-" or not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return file.read(4) == b"\x7fELF"


class _NotTextError(InputError):
    pass


def _text_of(path: str) -> str:
    try:
        text = read_text(path, MAX_TEXT_BYTES)
    except InputError as error:
        is_readable = os.access(path, os.R_OK) and os.path.getsize(path) <= MAX_DATA_BYTES
        raise (_NotTextError(error) if is_readable else error) from None
    start = text[:_LOOKED_AT]
    if path.endswith(".bin") or len(_CONTROL.findall(start)) * 50 > len(start):
        raise _NotTextError(f"{place_of(path)}: not a text file")
    return text


def _machine_code(path: str) -> bytes:
    code = read_bytes(path, MAX_DATA_BYTES)
    if container := next((what for magic, what in _CONTAINERS.items() if code.startswith(magic)), None):
        raise InputError(f"{place_of(path)}: this is {container}")
    return code


def _compiled(target: Target, reader: "Reader", path: str, reading: Reading) -> Iterator[_Found]:
    compiler.check_markers(read_text(path, MAX_TEXT_BYTES), path)
    command = compiler.command_for(
        path, reading.compiler, reading.flags, target.name == registry.native_name()
    )
    with tempfile.TemporaryDirectory() as folder:
        compiler.compile_to(output := Path(folder, "out.s"), path, command)
        text = read_text(output, MAX_TEXT_BYTES)
    note = f"compiled with `{shlex.join(command)}`"
    for found in reader.text(text, f"the assembly of {path}", path):
        yield replace(found, notes=(note, *found.notes)) if isinstance(found, Source) else found
