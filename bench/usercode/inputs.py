"""Gathers the snippets that a command line names."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import closing
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

from opbench.results.store.files import place_of, read_text
from opbench.snippets.sources.hex_text import parse_hex, read_blocks
from opbench.snippets.sources.reader import Reader, is_elf
from opbench.snippets.sources.source import MAX_SNIPPETS, MAX_TEXT_BYTES, Source, Unreadable, shortened
from opbench.targets.errors import InputError
from opbench.targets.target import Target

_NAME_LENGTH = 60


class InputKind(Enum):
    FILE = auto()
    ASM = auto()
    HEX = auto()
    BLOCKS = auto()


class Input(NamedTuple):
    kind: InputKind
    text: str


class Gathered(NamedTuple):
    source: Source | Unreadable
    is_named: bool
    """It was asked for by itself, and is not one line of a file of blocks."""


def gather(
    target: Target, inputs: Sequence[Input], syntax: str | None, symbols: Sequence[str]
) -> list[Gathered]:
    if not inputs and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("name a file, or give --asm, --hex or --blocks")
    inputs = inputs or [Input(InputKind.FILE, "-")]
    if symbols and all(kind in (InputKind.HEX, InputKind.BLOCKS) for kind, _ in inputs):
        raise InputError("--symbol needs an ELF file or assembly")
    found: list[Gathered] = []
    with closing(Reader(target, syntax, symbols)) as reader:
        for given in inputs:
            name = (
                shortened(given.text, _NAME_LENGTH)
                if given.kind in (InputKind.ASM, InputKind.HEX)
                else place_of(given.text)
            )
            try:
                sources = islice(_read(reader, given, name), MAX_SNIPPETS + 1)
                found += [Gathered(source, given.kind is not InputKind.BLOCKS) for source in sources]
            except InputError as error:
                found.append(Gathered(Unreadable(name, str(error)), True))
            if len(found) > MAX_SNIPPETS:
                raise InputError(f"{name}: more snippets than the limit of {MAX_SNIPPETS:,}")
    return found


def _read(reader: Reader, given: Input, name: str) -> Iterable[Source | Unreadable]:
    kind, text = given
    if kind is InputKind.HEX:
        try:
            return [Source(name, parse_hex(text))]
        except InputError as error:
            raise InputError(f"--hex: {error}") from None
    if kind is InputKind.ASM:
        # Bytes that are no UTF-8 reach us as surrogates.
        text = text.encode(errors="replace").decode().replace("\r\n", "\n").replace("\r", "\n")
        return reader.assembly(text, "--asm", shortened(text.strip().replace("\n", "; "), _NAME_LENGTH))
    if kind is InputKind.BLOCKS:
        return read_blocks(read_text(text, MAX_TEXT_BYTES), name)
    return reader.elf(text) if is_elf(text) else reader.assembly(read_text(text, MAX_TEXT_BYTES), name, name)
