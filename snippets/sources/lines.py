"""Splits assembly text into lines of labels, statements and comments."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from opbench.snippets.sources.names import may_spell_out, with_plain_symbols
from opbench.snippets.sources.source import shortened
from opbench.targets.errors import InputError

_LOOK_AHEAD = 200
_LABEL = re.compile(r'\s*((?:[\w.$@\\]+|"[^"]*"):)(?!:)')


class Line(NamedTuple):
    place: str
    number: int
    text: str
    statements: tuple[str, ...]
    """A label is a statement of its own, and ends in a colon."""
    comments: tuple[str, ...]

    def error(self, message: str) -> InputError:
        return InputError(f"{self.place}:{self.number}: {message}: {shortened(self.text)}")


class Semicolon(NamedTuple):
    line: Line
    """Without its statements and comments."""
    before: str
    """Back to the start of the line or to the last semicolon, with its spaces."""
    after: str
    is_first: bool


def split_lines(
    text: str, place: str, line_comment: str, starts_comment: Callable[[Semicolon], bool] = lambda _: False
) -> Iterator[Line]:
    token = re.compile(rf"""(?P<comment>{line_comment})|/\*|;|"(?:[^"\\]|\\.)*"?|'(?:[^\\']|\\.)'""")
    opened: Line | None = None
    has_names, labels = may_spell_out(text), Counter[str]()
    for number, written in enumerate(text.split("\n"), start=1):
        # A browser's copy has no-break spaces.
        line = written.replace("\xa0", " ").replace("\f", " ").replace("\u200b", "")
        line = with_plain_symbols(line, labels) if has_names and not opened else line
        pieces: list[list[str]] = [[]]
        comments: list[str] = []
        position = 0
        while position < len(line):
            if opened:
                end = line.find("*/", position)
                comments.append(line[position : end if end >= 0 else None])
                position, opened = (end + 2, None) if end >= 0 else (len(line), opened)
                continue
            found = token.search(line, position)
            pieces[-1].append(line[position : found.start() if found else None])
            if not found or found["comment"] is not None:
                comments += [line[found.end() :]] if found else []
                break
            position = found.end()
            if found[0] == ";":
                bare, after = Line(place, number, written, (), ()), line[position : position + _LOOK_AHEAD]
                if starts_comment(Semicolon(bare, "".join(pieces[-1]), after, len(pieces) == 1)):
                    comments.append(line[position:])
                    break
                pieces.append([])
            elif found[0] == "/*":
                opened = Line(place, number, written, (), ())
                pieces[-1].append(" ")
            else:
                pieces[-1].append(found[0])
        statements = tuple(x for piece in pieces for x in _statements("".join(piece).strip()))
        if statements or comments:
            yield Line(place, number, written, statements, tuple(x.strip(" \t#/*;") for x in comments))
    if opened:
        raise opened.error("this comment is never closed")


def _statements(text: str) -> Iterator[str]:
    position = 0
    while label := _LABEL.match(text, position):
        yield label[1]
        position = label.end()
    if rest := text[position:].strip():
        yield rest
