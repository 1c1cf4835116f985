"""Tables and paragraphs that fit standard output, in colour if it is a terminal. Rich draws them."""

import codecs
import io
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from itertools import groupby
from typing import TYPE_CHECKING, Self

from opbench.results.reports.text import printable

if TYPE_CHECKING:
    from rich.table import Table
    from rich.text import Text

PLAIN_WIDTH = 80
"""The width of output that goes to no terminal."""
RESPELL = "opbench.respell"
"""The name of a codec error handler, which spells in ASCII what the locale has no character for."""
_SPELLINGS = {"≤": "<=", "≥": ">=", "±": "+-", "µ": "u", "×": "x", "·": "-", "–": "-", "−": "-", "─": "-"}
_SPELLINGS |= {"→": "->", "…": "...", "≈": "~"}
_GAP = 2
_READABLE = 24
"""A column is made narrower than this only when nothing else is left to do."""
_PADDING = re.compile("(?<! ) +((?:\x1b\\[[0-9;]*m)*)$")


class Style(StrEnum):
    PLAIN = ""
    STRONG = "bold"
    FAINT = "dim"
    GOOD = "green"
    DOUBT = "yellow"
    BAD = "red"
    COMMAND = "cyan"


class Styled(str):
    """A cell that has a style on a terminal, and is plain text everywhere else."""

    style: Style

    def __new__(cls, text: str, style: Style) -> Self:
        cell = super().__new__(cls, text)
        cell.style = style
        return cell


def _respell(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    missing = error.object[error.start : error.end]
    return "".join(_SPELLINGS.get(x) or ascii(x)[1:-1] for x in missing), error.end


codecs.register_error(RESPELL, _respell)


def width() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else PLAIN_WIDTH


def has_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def paint(text: str, style: Style) -> str:
    """One line in a style, never wrapped: for a heading, code or a command."""
    if not has_colour():
        return _shown(text)
    from rich.text import Text

    return _drawn(Text(_shown(text), style, no_wrap=True, overflow="ignore"), width())


def paragraph(text: str, indent: str = "", hanging: str | None = None, style: Style = Style.PLAIN) -> str:
    """Text wrapped at spaces. A word that is longer than a line, such as a path, stays whole.

    The first line starts with `indent`, and the others with `hanging`, or else with as many spaces.
    """
    from rich.cells import cell_len

    indent = _shown(indent)
    hanging = " " * cell_len(indent) if hanging is None else hanging
    lines: list[str] = []
    # A command in backquotes is one word, so that it can be copied.
    for gap, word in re.findall("( *)((?:`[^`]*`|[^ ])+)", _shown(text)):
        if lines and cell_len(longer := lines[-1] + gap + word) <= width():
            lines[-1] = longer
        else:
            lines.append((hanging if lines else indent) + word)
    return "\n".join(paint(line, style) for line in lines) if style else "\n".join(lines)


def table(rows: Iterable[Sequence[str]], headers: Sequence[str], align: str, indent: int = 0) -> str:
    """A table in which nothing is cut short. Its first two lines are the headers, unless these wrap.

    `align` has a letter for each column: `r` for figures, which are set right and never wrap; `f` for
    figures that are set left; `w` for prose, which is the first to wrap; and `l` for names. Columns
    that still do not fit go to a further table, which repeats the first column.
    """
    cells = [[_cell(cell) for cell in row] for row in rows]
    names = [_shown(header) for header in headers]
    columns = [_Column(names[i], [row[i] for row in cells], kind) for i, kind in enumerate(align)]
    room = width() - indent
    parts = (_table(part, _widths(part, room)) for part in _parts(columns, room))
    return "\n".join(line and " " * indent + line for line in "\n\n".join(parts).split("\n"))


def _shown(text: str) -> str:
    return _encodable(printable(text))


def _encodable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return text if text.isascii() else text.encode(encoding, RESPELL).decode(encoding)


def _cell(text: str) -> str:
    return Styled(_shown(text), text.style) if isinstance(text, Styled) else _shown(text)


class _Column:
    def __init__(self, header: str, cells: list[str], kind: str) -> None:
        from rich.cells import cell_len

        self.header, self.cells, self.kind = header, cells, kind
        self.lengths = [cell_len(cell) for cell in cells]
        self.content = max(self.lengths, default=0)
        self.whole = max(self.content, cell_len(header), 1)
        words = {word for text in {header, *cells} for word in text.split(" ")}
        self.longest_word = max(1, *map(cell_len, words))

    def floors(self) -> tuple[int, ...]:
        """How narrow it may get, as more and more is given up."""
        if self.kind in "rf":
            return (self.whole, *[max(self.content, self.longest_word)] * 3)
        at_spaces = max(min(self.content, _READABLE), self.longest_word)
        # A word that is longer than its column goes on in the next line.
        folded = min(at_spaces, _READABLE)
        return (at_spaces if self.kind == "w" else self.whole, at_spaces, folded, min(folded, _READABLE // 2))


def _fits(widths: Sequence[int], room: int) -> bool:
    return sum(widths) + _GAP * (len(widths) - 1) <= room


def _parts(columns: Sequence[_Column], room: int) -> Iterator[Sequence[_Column]]:
    part = list(columns[:2])
    for column in columns[2:]:
        if not _fits([x.floors()[-1] for x in (*part, column)], room):
            yield part
            part = [columns[0]]
        part.append(column)
    yield part


def _widths(columns: Sequence[_Column], room: int) -> list[int]:
    """Rich would narrow every wide column alike, and so break figures and names before prose."""
    widths = [min(x.whole, room) if x.kind in "lw" else x.whole for x in columns]
    for floors in zip(*(column.floors() for column in columns), strict=True):
        while not _fits(widths, room) and (wide := [i for i, x in enumerate(floors) if widths[i] > x]):
            widths[max(wide, key=widths.__getitem__)] -= 1
    return widths


def _table(columns: Sequence[_Column], widths: Sequence[int]) -> str:
    from rich import box
    from rich.table import Table
    from rich.text import Text

    drawing = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), border_style=Style.FAINT
    )
    for column, size in zip(columns, widths, strict=True):
        drawing.add_column(
            Text(column.header),
            justify="right" if column.kind == "r" else "left",
            width=size,
            overflow="fold",
        )

    def is_one_line(row: int) -> bool:
        return all(column.lengths[row] <= size for column, size in zip(columns, widths, strict=True))

    # Rich is four times as fast with one cell of many lines as with many cells.
    for can_share, group in groupby(range(len(columns[0].cells)), is_one_line):
        for rows in [list(group)] if can_share else ([row] for row in group):
            drawing.add_row(*(_text([column.cells[row] for row in rows]) for column in columns))
    lines = _drawn(drawing, sum(widths) + _GAP * (len(widths) - 1)).split("\n")
    return _encodable("\n".join(_PADDING.sub(r"\1", line) for line in lines))


def _text(lines: Sequence[str]) -> "Text":
    from rich.text import Span, Text

    spans, start = [], 0
    for line in lines:
        if isinstance(line, Styled) and line.style:
            spans.append(Span(start, start + len(line), line.style))
        start += len(line) + 1
    return Text("\n".join(lines), spans=spans)


def _drawn(drawing: "Table | Text", columns: int) -> str:
    from rich.console import Console

    console = Console(
        file=io.StringIO(),
        width=columns,
        height=1,
        force_terminal=True,
        force_jupyter=False,
        color_system="standard" if has_colour() else None,
    )
    with console.capture() as capture:
        console.print(drawing, crop=False)
    return capture.get().removesuffix("\n")
