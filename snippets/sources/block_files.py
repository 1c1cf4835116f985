"""Reads a file with a block of hex on each line, and finds the column that holds the blocks."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise, zip_longest

from opbench.snippets.sources.dumps import is_dump
from opbench.snippets.sources.hex_text import parse_hex
from opbench.snippets.sources.source import MAX_SNIPPETS, Source, Unreadable
from opbench.targets.errors import InputError

_BYTE = re.compile(r"(?:0x|\\x)[\da-f]{1,2}|[\da-f]{2}", re.I | re.A)
_DECIMAL_COLUMN = re.compile(r"\s(?:\d*\.\d|\d+e-).*")
_BLOCK_AND_COLUMN = re.compile(r"(?:0x)?[\da-f]+ +(?:\d+|(?!0x)[\da-f]*[g-z_].*)", re.I | re.A)
_NUMBER_AND_BLOCK = re.compile(r"(\d{1,18}) +[\da-f]{4,}", re.I | re.A)
_ENDS_IN_A_NUMBER = re.compile(r"[,;\t|]\"?\d[-\d.e]{0,30}\"?$")
_STARTS_AS_HEX = re.compile(r"\d|\\x|[a-f]+\d|(?:[a-f]{2})+\b", re.I | re.A)
_NUMBER = re.compile(r"[\d., ]+|\d\.?\d*e[-+]\d+", re.I)
# The likeliest first: a column headed `block` may well hold the blocks' numbers.
_HEADINGS = [
    re.compile(x, re.I) for x in (r"(.*[\W_])?hex([\W_].*)?", r"bytes|(machine[ _]?)?code|encoding|block")
]
_PLAIN = re.compile(r"(?:(?:[\da-f]{2})*+\n)*+(?:[\da-f]{2})*+", re.I | re.A)
_ASK = "put a line above the blocks that heads their column `hex`"
_SAMPLE = 200

_Rows = Sequence[tuple[int, str]]


def read_blocks(text: str, place: str) -> Iterator[Source | Unreadable]:
    """Lines above the first block are a header, and lines that start with `#` are comments."""
    if text.count("\n") > 2 * MAX_SNIPPETS:
        raise InputError(f"{place}: more snippets than the limit of {MAX_SNIPPETS:,}")
    if is_dump(text) and ":" in text[:100]:
        raise InputError(f"{place}: its lines start with offsets; give a dump or a listing without --blocks")
    lines = ((number, line.strip(" \xa0")) for number, line in enumerate(text.split("\n"), start=1))
    rows = [(number, line) for number, line in lines if line.strip(",;\t\"' ") and line[0] != "#"]
    is_plain = rows and _PLAIN.fullmatch(text)
    for number, block in rows if is_plain else _headed_column(rows) or _unheaded_column(rows, place):
        name = f"{place}:{number}"
        try:
            yield Source(name, parse_hex(block))
        except InputError as error:
            yield Unreadable(name, f"{name}: {error}")


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return line.split()
    if '"' not in line or len(line) >= csv.field_size_limit():
        return [cell.strip() for cell in line.split(delimiter)]
    return [
        cell.strip()
        for cell in next(csv.reader([line.replace("\r", " ")], delimiter=delimiter, skipinitialspace=True))
    ]


def _delimiter(line: str) -> str:
    bare = re.sub(r'"[^"]*"', "", line)
    return next((sign for sign in "\t;|," if sign in bare), " ")


def _column(rows: _Rows, delimiter: str, index: int) -> _Rows:
    return [(number, "".join(_cells(line, delimiter)[index : index + 1])) for number, line in rows]


def _is_hex(cell: str) -> bool:
    try:
        return bool(parse_hex(cell[: 2 * _SAMPLE] if cell.isalnum() else cell))
    except InputError:
        return False


def _could_be_code(cells: Sequence[str]) -> bool:
    return 2 * sum(_is_hex(cell) and not re.fullmatch(r"\d+,\d+", cell) for cell in cells) > len(cells)


def _headed_column(rows: _Rows) -> _Rows | None:
    for at, (_, line) in enumerate(rows[:_SAMPLE]):
        delimiter = _delimiter(line)
        titles = _cells(line, delimiter)
        if any(map(_is_hex, titles)):
            return None
        for heading in _HEADINGS if len(titles) > 1 else ():
            found = [index for index, title in enumerate(titles) if heading.fullmatch(title)]
            columns = [_column(rows[at + 1 :], delimiter, index) for index in found]
            is_sure = heading is _HEADINGS[0] and delimiter != " "
            columns = [x for x in columns if is_sure or _has_code([cell for _, cell in x[:_SAMPLE]])]
            if len(columns) == 1 and len(_cells(rows[-1][1], delimiter)) <= len(titles) + 1:
                return columns[0]
    return None


def _has_code(cells: Sequence[str]) -> bool:
    return _could_be_code(cells) and not all(map(_NUMBER.fullmatch, cells))


def _unheaded_column(rows: _Rows, place: str) -> _Rows:
    """The first column, unless a later one looks more like code. A column of counts does not."""
    delimiter = _delimiter(rows[-1][1]) if rows else " "
    sample = [_cells(line, delimiter) for _, line in rows[-_SAMPLE:]] if delimiter != " " else []
    sample = [cells for cells in sample if any(map(_is_hex, cells))]
    columns = list(zip_longest(*sample, fillvalue=""))
    later = [
        index
        for index, cells in enumerate(columns)
        if index and _has_code(cells) and not all(_BYTE.fullmatch(x.strip("{}[] ")) for x in cells if x)
    ]
    if not later:
        return _first_column(rows, place)
    if len(candidates := [0] * _could_be_code(columns[0]) + later) > 1:
        names = " and ".join(str(index + 1) for index in candidates)
        raise InputError(f"{place}: columns {names} could each be the code; {_ASK}")
    found = _column(rows, delimiter, later[0])
    return found[next(at for at, (_, cell) in enumerate(found) if _is_hex(cell)) :]


def _first_column(rows: _Rows, place: str) -> _Rows:
    firsts = [_leading_cells(line)[0].lstrip("'{[ ") for _, line in rows]
    start = next((index for index, first in enumerate(firsts) if _STARTS_AS_HEX.match(first)), len(rows))
    if start == len(rows):
        raise InputError(f"{place}: no line starts with a block in hex")
    while start and _ENDS_IN_A_NUMBER.search(rows[start - 1][1]):
        start -= 1  # No header, but a block that is damaged.
    rows, firsts = rows[start:], firsts[start:]
    numbers = [int(found[1]) for found in map(_NUMBER_AND_BLOCK.fullmatch, firsts) if found]
    if len(numbers) == len(rows) > 1 and all(a < b for a, b in pairwise(numbers)):
        raise InputError(f"{place}: each line's first word could be a number or a byte of code; {_ASK}")
    # `4801d8 12` could be four bytes, but not if every line ends in a number or a word like that.
    if (
        len(rows) > 1
        and all(map(_BLOCK_AND_COLUMN.fullmatch, firsts))
        and not all(_BYTE.fullmatch(first.split()[0]) for first in firsts)
    ):
        return [(number, line.split()[0]) for number, line in rows]
    has_whole_blocks = not all(map(_BYTE.fullmatch, firsts))
    return [(number, _block_of(line, has_whole_blocks)) for number, line in rows]


def _leading_cells(line: str) -> list[str]:
    if line.startswith('"'):
        return [line[1:].partition('"')[0].strip()]
    return [column.strip() for column in re.split(r"[,;\t|]", line)]


def _block_of(line: str, has_whole_blocks: bool) -> str:
    """The first column, or as many as hold one byte each."""
    columns = _leading_cells(line.strip("{}[] "))
    count = next((index for index, column in enumerate(columns) if not _BYTE.fullmatch(column)), len(columns))
    # Among blocks such as `4801d8,12`, the line `90,12` is one byte and a count.
    if count < 2 or (has_whole_blocks and count == 2 and len(columns[1]) == 2):
        return _DECIMAL_COLUMN.sub("", columns[0])
    # After `0x48,0x01,0xd8`, a bare 12 is no byte either.
    return " ".join(column for column in columns[:count] if (len(column) == 2) == (len(columns[0]) == 2))
