"""Finds statements and their parts in the text of a TableGen file, keeping every position."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

_NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:[^"\\\n]|\\.)*"|\[\{.*?\}\]', re.DOTALL)
_PUNCTUATION = re.compile(r"[<>\[\](){},;]")
_HEAD = re.compile(r"[ \t]*(?:let\b[^;{}]*?\bin\s+)?(defm?)\s*(\w*)\s*:\s*(\w+)\s*<")
_OUTER_LET = re.compile(r"^[ \t]*let\b[^;{}]*?\bin\s*\Z", re.MULTILINE)
_OUTER_LET_CHARACTERS = 300


class Span(NamedTuple):
    start: int
    end: int


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class TdFile:
    def __init__(self, name: str, text: str) -> None:
        self.name, self.text = name, text
        self.code = _NOT_CODE.sub(
            lambda found: re.sub(".", '"' if found[0][0] in '"[' else " ", found[0]), text
        )
        """The same length, with comments blanked, and strings turned into quotes."""
        self._lines = [0, *(found.end() for found in re.finditer("\n", text))]

    def statement_at(self, line: int) -> "Statement | None":
        """The `def` or `defm` that starts on this line, with a `let ... in` of its own before it."""
        start = self._lines[line - 1]
        head = _HEAD.match(self.code, start)
        if not head:
            return None
        arguments, after = self.items(head.end())
        ending = re.compile(r"\s*(;|\{[^{}]*\})").match(self.code, after)
        if not ending:
            return None
        outer = _OUTER_LET.search(self.code, max(start - _OUTER_LET_CHARACTERS, 0), start)
        span = Span(outer.start() if outer else start, ending.end())
        return Statement(self, span, head[1], head[2], head[3], tuple(arguments))

    def line_of(self, position: int) -> int:
        return self.text.count("\n", 0, position) + 1

    def items(self, start: int) -> tuple[list[Span], int]:
        """What commas separate from here to the bracket that closes, and the position after that."""
        found, depth = [], 0
        for mark in _PUNCTUATION.finditer(self.code, start):
            depth += (mark[0] in "<[({") - (mark[0] in ">])}")
            if depth < 0 or (depth == 0 and mark[0] == ","):
                piece = self.code[start : mark.start()]
                if piece.strip():
                    found.append(Span(mark.start() - len(piece.lstrip()), start + len(piece.rstrip())))
                start = mark.end()
            if depth < 0:
                break
        return found, start

    def __getitem__(self, span: Span) -> str:
        return self.text[span.start : span.end]

    def edited(self, edits: list[Edit]) -> str:
        """Insertions at one place keep their order."""
        pieces, at = [], 0
        for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
            pieces += [self.text[at : edit.start], edit.text]
            at = max(at, edit.end)
        return "".join([*pieces, self.text[at:]])


@dataclass(frozen=True)
class Statement:
    file: TdFile
    span: Span
    keyword: str
    name: str
    parent: str
    """The class or multiclass."""
    arguments: tuple[Span, ...]

    @property
    def code(self) -> str:
        return self.file.code[self.span.start : self.span.end]

    @cached_property
    def fields(self) -> dict[str, Span]:
        """The value of each field that it sets."""
        names = re.compile(r"(?:\blet\s+|,\s*)(\w+)\s*=\s*((?:\[[^\]]*\]|\([^;]*\)|[^\s;,(])+)")
        return {one[1]: Span(*one.span(2)) for one in names.finditer(self.file.code, *self.span)}

    @property
    def next_line(self) -> int:
        """Where the line after it starts."""
        return self.file.text.find("\n", self.span.end) + 1 or len(self.file.text)

    def removal(self) -> Edit:
        return Edit(self.span.start, self.next_line, "")


def bumped(expression: str, change: int) -> str:
    """An integer expression plus `change`. Its names, such as a load's latency, stay in it."""
    if not change:
        return expression
    if re.fullmatch(r"-?\d+", expression):
        return str(int(expression) + change)
    if found := re.fullmatch(r"(!add\(.*, *)(-?\d+)(\))", expression) or re.fullmatch(
        r"(!add\()(\d+)(,.*)", expression
    ):
        total = int(found[2]) + change
        lone = None if total else re.fullmatch(r"!add\(([\w.]+), *-?\d+\)", expression)
        return lone[1] if lone else f"{found[1]}{total}{found[3]}"
    if expression.startswith("!add("):
        return f"{expression[:-1]}, {change})"
    return f"!add({expression}, {change})"
