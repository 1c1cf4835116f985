"""Tables and paragraphs that fit standard output, in colour if it is a terminal. Rich measures and wraps."""

import codecs
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Self

from opbench.results.records.text import printable, printable_lines

if TYPE_CHECKING:
    from rich.console import Console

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
    return _coloured(_shown(text), style if has_colour() else Style.PLAIN)


def _coloured(text: str, style: Style) -> str:
    if not style:
        return text
    import rich.style

    return rich.style.Style.parse(style).render(text)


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
        self.content = max(map(cell_len, set(cells)), default=0)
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
    """Prose is narrowed before names, and figures never."""
    stages = list(zip(*(column.floors() for column in columns), strict=True))
    floors = next((stage for stage in stages if _fits(stage, room)), stages[-1])
    widths = [max(min(column.whole, room), floor) for column, floor in zip(columns, floors, strict=True)]
    while not _fits(widths, room) and (wide := [at for at, floor in enumerate(floors) if widths[at] > floor]):
        widths[max(wide, key=widths.__getitem__)] -= 1
    return widths


def _table(columns: Sequence[_Column], widths: Sequence[int]) -> str:
    """Rich's own tables would take nine tenths of a command's time."""
    laid = [_laid_out(column, size) for column, size in zip(columns, widths, strict=True)]
    gap, blanks = " " * _GAP, [" " * size for size in widths]
    lines: list[str] = []
    for number, cells in enumerate(zip(*laid, strict=True)):
        height = max(map(len, cells))
        fills = [(blank,) * (height - len(cell)) for cell, blank in zip(cells, blanks, strict=True)]
        # A header stands on the rule, and a cell hangs from the top of its row.
        filled = (cell + fill if number else fill + cell for cell, fill in zip(cells, fills, strict=True))
        lines += (gap.join(pieces).rstrip(" ") for pieces in zip(*filled, strict=True))
        if not number:
            lines.append(paint(_RULE * (sum(widths) + _GAP * (len(widths) - 1)), Style.FAINT))
    return "\n".join(lines)


def _laid_out(column: _Column, size: int) -> list[tuple[str, ...]]:
    """The lines of the header, and then of each cell, all as wide as the column."""
    is_coloured = has_colour()
    cells = [Styled(column.header, Style.STRONG), *column.cells]
    styles = (x.style if is_coloured and isinstance(x, Styled) else Style.PLAIN for x in cells)
    return [_padded(x, style, size, column.kind == "r") for x, style in zip(cells, styles, strict=True)]


@lru_cache(maxsize=1 << 12)
def _padded(cell: str, style: Style, size: int, is_right: bool) -> tuple[str, ...]:
    from rich.cells import cell_len

    lines = [cell]
    if cell_len(cell) > size:
        from rich.text import Text

        lines = [x.plain.rstrip(" ") for x in Text(cell).wrap(_console(), size, overflow="fold")]
    pairs = ((_coloured(line, style), " " * (size - cell_len(line))) for line in lines)
    return tuple(fill + line if is_right else line + fill for line, fill in pairs)


@cache
def _console() -> "Console":
    from rich.console import Console

    return Console(force_jupyter=False)
