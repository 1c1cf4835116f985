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

from opbench.results.records.text import printable, printable_lines

if TYPE_CHECKING:
    from rich.table import Table
    from rich.text import Text

PLAIN_WIDTH = 80
"""The width of output that goes to no terminal."""
RESPELL = "opbench.respell"
"""The name of a codec error handler, which spells in ASCII what the locale has no character for."""
_SPELLINGS = {"≤": "<=", "≥": ">=", "±": "+-", "µ": "u", "×": "x", "·": "-", "–": "-", "−": "-", "─": "-"}
_SPELLINGS |= {"→": "->", "…": "...", "≈": "~"}
_GAP, _RULE = 2, "─"
_COMFORTABLE, _NARROW = 24, 12
"""Widths for a column that must wrap."""
_WORDS = re.compile("( *)((?:`[^`]*`|[^ ])+)")
"""A command in backquotes is one word, so that it can be copied."""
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
    if not style or not has_colour():
        return _shown(text)
    import rich.style

    return rich.style.Style.parse(style).render(_shown(text))


def paragraph(text: str, indent: str = "", hanging: str | None = None, style: Style = Style.PLAIN) -> str:
    """Text wrapped at spaces. A word that is longer than a line, such as a path, stays whole.

    The first line starts with `indent`, and the others with `hanging`, or else with as many spaces.
    """
    lines = _wrapped(_WORDS.findall(_shown(text)), _shown(indent), hanging, width())
    return "\n".join(paint(line, style) for line in lines)


def labelled(label: str, style: Style, text: str, column: int) -> str:
    """A label in a style, and then a paragraph whose lines start in `column`."""
    label = _shown(label)
    return paint(label, style) + paragraph(text, f"{label} ".ljust(column)).removeprefix(label)


def listing(items: Sequence[str], indent: str = "") -> str:
    """Items with semicolons between them, none of which is broken over two lines."""
    words = [(" ", _shown(item) + ";" * (at < len(items))) for at, item in enumerate(items, start=1)]
    return "\n".join(_wrapped(words, indent, None, width()))


def tell(message: str) -> None:
    """Prints a message on standard error. In a log it stays one line, for grep."""
    first, *code = printable_lines(f"opbench: {message}").split("\n")
    if sys.stderr.isatty():
        columns = os.get_terminal_size(sys.stderr.fileno()).columns or PLAIN_WIDTH
        first = "\n".join(_wrapped(_WORDS.findall(_encodable(first)), "", "  ", columns))
    print(first, *code, sep="\n", file=sys.stderr)


def _wrapped(words: Iterable[tuple[str, str]], indent: str, hanging: str | None, columns: int) -> list[str]:
    """Each word comes with the spaces before it."""
    from rich.cells import cell_len

    hanging = " " * cell_len(indent) if hanging is None else hanging
    lines: list[str] = []
    for gap, word in words:
        if lines and cell_len(longer := lines[-1] + gap + word) <= columns:
            lines[-1] = longer
        else:
            lines.append((hanging if lines else indent) + word)
    return lines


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


def fits(rows: Sequence[Sequence[str]], headers: Sequence[str]) -> bool:
    """Whether each row of such a table would take one line."""
    from rich.cells import cell_len

    return _fits([max(map(cell_len, column)) for column in zip(headers, *rows, strict=True)], width())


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
        """How narrow it may get, as more and more is given up: prose wraps, then names, then words."""
        if self.kind in "rf":
            return (self.whole, *[max(self.content, self.longest_word)] * 4)
        comfortable, narrow = (max(min(self.content, x), self.longest_word) for x in (_COMFORTABLE, _NARROW))
        first = narrow if self.kind == "w" else self.whole
        # A word that is longer than its column goes on in the next line.
        return first, comfortable, narrow, min(comfortable, _COMFORTABLE), min(narrow, _NARROW)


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
    stages = list(zip(*(column.floors() for column in columns), strict=True))
    floors = next((stage for stage in stages if _fits(stage, room)), stages[-1])
    widths = [max(min(column.whole, room), floor) for column, floor in zip(columns, floors, strict=True)]
    while not _fits(widths, room) and (wide := [at for at, floor in enumerate(floors) if widths[at] > floor]):
        widths[max(wide, key=widths.__getitem__)] -= 1
    return widths


def _table(columns: Sequence[_Column], widths: Sequence[int]) -> str:
    from rich import box
    from rich.table import Table
    from rich.text import Text

    drawing = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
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
    return "\n".join(paint(x, Style.FAINT) if set(x) == {_RULE} else _PADDING.sub(r"\1", x) for x in lines)


def _text(lines: Sequence[str]) -> "Text":
    from rich.text import Span, Text

    spans, start = [], 0
    for line in lines:
        if isinstance(line, Styled) and line.style:
            spans.append(Span(start, start + len(line), line.style))
        start += len(line) + 1
    return Text("\n".join(lines), spans=spans)


def _drawn(drawing: "Table", columns: int) -> str:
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
