"""Tells a `;` that starts a comment, as in NASM and the manuals, from one that parts two instructions."""

import re
from enum import Enum, auto

from opbench.snippets.sources.lines import Line, Semicolon, split_lines
from opbench.targets.target import Target
from opbench.targets.user_code import user_code

_SET_OFF = re.compile(r"(?:\t|  )\s*$")
_LABELS = re.compile(r"\s*(?:[\w.$@]+:\s*)*")
_STATEMENT = re.compile(r"(?:\{\w+\}\s*)?(\.?[A-Za-z][\w.]*)(?:\s+([^=]*))?")
_OPERAND_WORDS = re.compile(r"\b(?:\w+ ptr|offset|short|[lar]s[lr]|[su]xt\w|mul)\b", re.I)
_PROSE = re.compile(r"\w\s+\w|[?!]\s*$(?<!\]!)")


class _Meaning(Enum):
    COMMENT = auto()
    SEPARATOR = auto()
    EITHER = auto()
    NOTHING = auto()
    """It means the same whatever the rest of the text is like."""


def split_text(
    text: str, place: str, target: Target, syntax: str | None, is_argument: bool
) -> tuple[list[Line], dict[int, str]]:
    """The lines, and by line number a note for each comment that could pass for an instruction.

    Nobody comments an argument of one line, so there a `;` must be well set off to start a comment.
    """
    rules = user_code(target).source
    firsts: list[Semicolon] = []

    def collect(semicolon: Semicolon) -> bool:
        firsts.append(semicolon)
        return True

    lines = list(split_lines(text, place, rules.line_comment, collect))
    if not firsts:
        return lines, {}
    statements = [statement for line in lines for statement in line.statements]
    syntax = syntax or rules.likely_syntaxes(statements)[0]
    macros = {x.split()[1].rstrip(",").lower() for x in statements if re.match(r"\.macro\s", x)}
    judge = _Judge(target, syntax in rules.separating_syntaxes, is_argument, macros)
    has_comments = any(judge.meaning(x) is _Meaning.COMMENT for x in firsts)
    notes = {}

    def starts_comment(semicolon: Semicolon) -> bool:
        meaning, line = judge.meaning(semicolon), semicolon.line
        if has_comments and not judge.is_separating and meaning is not _Meaning.NOTHING:
            meaning = _Meaning.COMMENT
        if meaning is _Meaning.EITHER:
            raise line.error(
                "this `;` could start a comment or another instruction. "
                "Start a comment with `//`, or give the instruction a line of its own"
            )
        if meaning is _Meaning.COMMENT and semicolon.before.strip() and judge.is_code(semicolon.after):
            notes[line.number] = f"line {line.number}: `;{semicolon.after.rstrip()}` is read as a comment"
        return meaning is _Meaning.COMMENT

    return list(split_lines(text, place, rules.line_comment, starts_comment)), notes


class _Judge:
    def __init__(self, target: Target, is_separating: bool, is_argument: bool, macros: set[str]) -> None:
        self._target, self._rules = target, user_code(target).source
        self.is_separating, self._is_argument, self._macros = is_separating, is_argument, macros

    def meaning(self, semicolon: Semicolon) -> _Meaning:
        """By its own line alone."""
        before, after = semicolon.before, re.sub(rf"(?:{self._rules.line_comment}).*", "", semicolon.after)
        if not before.strip():
            return _Meaning.COMMENT if semicolon.is_first else _Meaning.SEPARATOR
        if not semicolon.after.strip() or self._rules.prefix.fullmatch(before.split()[-1]):
            return _Meaning.NOTHING
        if not before[-1].isspace():
            return _Meaning.SEPARATOR
        if not self.is_code(after):
            return _Meaning.COMMENT
        if _SET_OFF.search(before):
            return _Meaning.EITHER if self.is_separating else _Meaning.COMMENT
        return _Meaning.SEPARATOR if self.is_separating or self._is_argument else _Meaning.EITHER

    def is_code(self, text: str) -> bool:
        """Whether it looks like a statement, even a mistyped one."""
        text = text.partition(";")[0].strip()
        labels = _LABELS.match(text)
        assert labels
        if not (found := _STATEMENT.fullmatch(text[labels.end() :])):
            return bool(text) and labels.end() == len(text)
        name, operands = found[1].lower(), found[2] or ""
        if name[0] == "." or name in self._macros or self._rules.prefix.fullmatch(name):
            return True
        if _PROSE.search(_OPERAND_WORDS.sub("", operands)):
            return False
        return any(map(self._rules.register, re.findall(r"\w+", operands.lower()))) or self._is_known(name)

    def _is_known(self, name: str) -> bool:
        """Some syntaxes end a mnemonic with a letter for its size."""
        return any(map(self._target.forms_of, (name, name[:-1] if self.is_separating else name)))
