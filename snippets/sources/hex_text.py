"""Reads machine code written in hex: one snippet, or a file with a block on each line."""

import re
from collections.abc import Iterator

from opbench.snippets.sources.source import Source, Unreadable, shortened
from opbench.targets.errors import InputError

_SEPARATORS = re.compile(r"[\s,;:\"'{}\[\]]+|(?=\\x|(?<=[\da-f]{2})0x)", re.I | re.A)
_NUMBER = re.compile(r"(0x|\\x)?([\da-f]+)", re.I | re.A)
_BYTE = re.compile(r"(?:0x|\\x)[\da-f]{1,2}|[\da-f]{2}", re.I | re.A)
_DECIMAL_COLUMN = re.compile(r"\s(?:\d*\.\d|\d+e-).*")
_BLOCK_AND_COLUMN = re.compile(r"(?:0x)?[\da-f]+ +(?:\d+|(?!0x)[\da-f]*[g-z_].*)", re.I | re.A)
_ENDS_IN_A_NUMBER = re.compile(r"[,;\t|]\"?\d[-\d.e]{0,30}\"?$")
_STARTS_AS_HEX = re.compile(r"\d|\\x|[a-f]+\d|(?:[a-f]{2})+\b", re.I | re.A)


def parse_hex(text: str) -> bytes:
    """Accepts `4801d8`, `48 01 d8`, `0x48, 0x01, 0xd8` and `\\x48\\x01\\xd8`."""
    code = bytearray()
    for word in filter(None, _SEPARATORS.split(" ".join(text.split()))):
        number = _NUMBER.fullmatch(word)
        if not number:
            raise InputError(f"offset {len(code)}: {shortened(word, 40)!r} is not hex")
        digits = number[2].zfill(2) if number[1] else number[2]
        if len(digits) % 2:
            raise InputError(
                f"offset {len(code) + len(digits) // 2}: half a byte is left over in {shortened(word, 40)!r}"
            )
        code += bytes.fromhex(digits)
    if not code:
        raise InputError("there are no bytes")
    return bytes(code)


def read_blocks(text: str, place: str) -> Iterator[Source | Unreadable]:
    """Lines above the first block are a header, and lines that start with `#` are comments."""
    lines = ((number, line.strip(" \xa0")) for number, line in enumerate(text.split("\n"), start=1))
    rows = [(number, line) for number, line in lines if line.strip(",;\t\"' ") and line[0] != "#"]
    firsts = [_columns(line)[0].lstrip("'{[ ") for _, line in rows]
    start = next((index for index, first in enumerate(firsts) if _STARTS_AS_HEX.match(first)), len(rows))
    if start == len(rows):
        raise InputError(f"{place}: no line starts with a block in hex")
    while start and _ENDS_IN_A_NUMBER.search(rows[start - 1][1]):
        start -= 1  # No header, but a block that is damaged.
    has_whole_blocks = not all(map(_BYTE.fullmatch, firsts[start:]))
    # `4801d8 12` could be four bytes, but not if every line ends in a number or a word like that.
    has_spaced_columns = (
        len(firsts[start:]) > 1
        and all(map(_BLOCK_AND_COLUMN.fullmatch, firsts[start:]))
        and not all(_BYTE.fullmatch(first.split()[0]) for first in firsts[start:])
    )
    for number, line in rows[start:]:
        name = f"{place}:{number}"
        block = line.split()[0] if has_spaced_columns else _block_of(line, has_whole_blocks)
        try:
            yield Source(name, parse_hex(block))
        except InputError as error:
            yield Unreadable(name, f"{name}: {error}")


def _columns(line: str) -> list[str]:
    if line.startswith('"'):
        return [line[1:].partition('"')[0].strip()]
    return [column.strip() for column in re.split(r"[,;\t|]", line)]


def _block_of(line: str, has_whole_blocks: bool) -> str:
    """The first column, or as many as hold one byte each."""
    columns = _columns(line.strip("{}[] "))
    count = next((index for index, column in enumerate(columns) if not _BYTE.fullmatch(column)), len(columns))
    # Among blocks such as `4801d8,12`, the line `90,12` is one byte and a count.
    if count < 2 or (has_whole_blocks and count == 2 and len(columns[1]) == 2):
        return _DECIMAL_COLUMN.sub("", columns[0])
    # After `0x48,0x01,0xd8`, a bare 12 is no byte either.
    return " ".join(column for column in columns[:count] if (len(column) == 2) == (len(columns[0]) == 2))
