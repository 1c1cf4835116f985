"""CSV as spreadsheets save it: any usual separator, decimal commas, title rows, and text kept as text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice, starmap
from operator import itemgetter

from opbench.targets.errors import InputError

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 50
_LONGEST_LINE, _PIECE = 1 << 20, 1 << 16
_VOTING_ROWS = 20_000
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_NUMBER = re.compile(r"\+?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?", re.IGNORECASE | re.ASCII)
_GROUPED = re.compile(r"[1-9]\d{0,2}([,' \u00a0\u202f\u2019]\d{3})+(\.\d*)?", re.ASCII)
_SWAP_MARKS = str.maketrans(".,", ",.")
_TRUTH = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}


def as_text(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would take for a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


@dataclass(frozen=True, slots=True)
class Sheet:
    place: str
    columns: Mapping[str, int]
    decimal_comma: bool

    def picker(self, *columns: str) -> Callable[[Sequence[str]], tuple[str, ...]]:
        """Gives these cells of a row as they were written. A column that is not there is empty."""
        return itemgetter(*(self.columns.get(column, -1) for column in columns))


@dataclass(slots=True)
class Row:
    sheet: Sheet
    line: int
    cells: Sequence[str]
    """As they were written, and then an empty one."""

    @property
    def place(self) -> str:
        return f"{self.sheet.place}: line {self.line}"

    def __getitem__(self, column: str) -> str:
        cell = self.cells[self.sheet.columns.get(column, -1)].strip()
        return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell

    def error(self, column: str, expected: str) -> InputError:
        found = f"{self[column]!r:.60}" if self[column] else "nothing"
        return InputError(f"{self.place}, column {column}: expected {expected}, found {found}")

    def number(self, column: str, part: str | None = None) -> float | None:
        """The number in a cell or in a part of it, or None if that is empty."""
        text = (self[column] if part is None else part).strip()
        if not text:
            return None
        text = text.translate(_SWAP_MARKS) if self.sheet.decimal_comma else text
        if _GROUPED.fullmatch(text):
            text = re.sub(r"[^\d.]", "", text)
        if not _NUMBER.fullmatch(text) or float(text) >= 1e18:
            raise self.error(column, f"a number such as {'0,25' if self.sheet.decimal_comma else '0.25'}")
        return float(text)

    def flag(self, column: str, default: bool) -> bool:
        text = self[column].lower()
        if text and text not in _TRUTH:
            raise self.error(column, "yes or no")
        return _TRUTH.get(text, default)


def read_rows(
    text: str, place: str, required: Collection[str], numeric: Collection[str]
) -> Iterator[Row] | None:
    """The rows below the header that has the `required` columns, or None if there is no such header."""
    lines = _lines(text, place)
    for number, line in enumerate(islice(lines, _TITLE_ROWS), start=1):
        for separator in _SEPARATORS:
            header = [_column(name) for name in line.split(separator)]
            if set(required) <= set(header):
                records = _records(lines, separator, header, place, number)
                first = list(islice(records, _VOTING_ROWS))
                sheet = Sheet(place, {name: at for at, name in enumerate(header)}, False)
                comma = _has_decimal_commas([Row(sheet, *x) for x in first], numeric, separator)
                return starmap(partial(Row, replace(sheet, decimal_comma=comma)), chain(first, records))
    return None


def _lines(text: str, place: str) -> Iterator[str]:
    """It splits a large text a piece at a time, to keep few lines in memory."""
    start = count = 0
    while start < len(text):
        end = text.find("\n", start + _PIECE) + 1 or len(text)
        lines = io.StringIO(text[start:end], newline="\n").readlines()
        yield from lines[:-1]
        if len(lines[-1]) > _LONGEST_LINE:  # Only the last can be longer than a piece.
            line = count + len(lines)
            raise InputError(f"{place}: line {line}: longer than the limit of {_LONGEST_LINE >> 20} MiB")
        yield lines[-1]
        start, count = end, count + len(lines)


def _column(title: str) -> str:
    return "_".join(title.replace('"', "").lower().split())


def _records(
    lines: Iterator[str], separator: str, header: list[str], place: str, header_line: int
) -> Iterator[tuple[int, list[str]]]:
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{place}: line {header_line}: the column {twice[0]!r} is there twice")
    size, width = len(header), max(index for index, name in enumerate(header, start=1) if name)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        first = ""
        for cells in reader:
            # Rows in a row mostly start alike, and one that starts as the last did is not blank or a header.
            if not first or not cells or cells[0] != first:
                first = ""
                if not "".join(cells).strip() or (
                    _column(cells[0]) == header[0] and list(map(_column, cells)) == header
                ):
                    continue
                first = cells[0] if _column(cells[0]) not in ("", header[0]) else ""
            if len(cells) != size:
                if len(cells) < width or "".join(cells[size:]).strip():
                    raise InputError(
                        f"{place}: line {header_line + reader.line_num}: has {len(cells)} cells where the "
                        f"header has {width}; the file is cut off or damaged"
                    )
                cells += [""] * (size - len(cells))
            cells.append("")
            yield header_line + reader.line_num, cells
    except csv.Error as error:
        line = header_line + reader.line_num
        raise InputError(f"{place}: line {line}: the file is cut off or damaged ({error})") from error


def _has_decimal_commas(rows: Sequence[Row], numeric: Collection[str], separator: str) -> bool:
    """`1,234` could be either, so the numbers that could not decide for the whole file."""
    votes = {".": 0, ",": 0}
    doubtful = None
    for row in rows:
        for column in numeric:
            cell = row[column]
            for number in re.findall(r"\d*[.,][\d.,]*\d", cell):
                if not re.fullmatch(r"[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*", number):
                    votes[number.rstrip("0123456789")[-1]] += 1
                elif ("," in number) != (separator == ";"):
                    doubtful = doubtful or f"{row.place}, column {column}: {cell!r}"
    if doubtful and not any(votes.values()):
        raise InputError(
            f"{doubtful} may hold a decimal mark or a thousands mark; save the numbers with two decimals"
        )
    return votes[","] > votes["."] if any(votes.values()) else separator == ";"
