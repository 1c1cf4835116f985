"""Walks a JSON text one value at a time, so that a bad one is refused before the rest takes any memory."""

import json
import re
from collections.abc import Iterator

from opbench.targets.errors import InputError

LONGEST_VALUE = 4 << 20
_SPACE = re.compile(r"[ \t\n\r]*")
_LONGEST_WORD = len("-Infinity")


class Cursor:
    def __init__(self, text: str, place: str) -> None:
        self.text, self._place, self.at = text, place, 0
        self._decode = json.JSONDecoder().raw_decode

    def peek(self) -> str:
        """The next character that is no space. Empty at the end."""
        space = _SPACE.match(self.text, self.at)
        self.at = space.end() if space else self.at
        return self.text[self.at : self.at + 1]

    def take(self, *choices: str) -> str:
        if (found := self.peek()) not in choices:
            raise self._invalid(
                f"Expecting {' or '.join(repr(x) if x else 'the end' for x in choices)}", self.at
            )
        self.at += len(found)
        return found

    def members(self, opening: str, closing: str) -> Iterator[None]:
        """Stops before each member of a list or an object, which the caller then reads."""
        self.take(opening)
        mark = self.take(closing) if self.peek() == closing else ","
        while mark == ",":
            self.peek()
            yield
            mark = self.take(",", closing)

    def key(self) -> str:
        if self.peek() != '"':
            self.take('"')
        key = str(self.value())
        self.take(":")
        return key

    def value(self) -> object:
        self.peek()
        for size in (1 << 12, 1 << 16, LONGEST_VALUE):
            piece, is_all = self.text[self.at : self.at + size], self.at + size >= len(self.text)
            try:
                value, end = self._decode(piece)
            except json.JSONDecodeError as error:
                is_open = error.msg.startswith("Unterminated")
                if is_all or not (is_open or error.pos > size - _LONGEST_WORD):
                    raise self._invalid(
                        error.msg, len(self.text) if is_open else self.at + error.pos
                    ) from error
            except (RecursionError, ValueError) as error:
                raise self.error("not a run: its JSON is nested too deeply or has a huge number") from error
            else:
                if is_all or end < size:
                    self.at += end
                    return value
        raise self.error(f"not a run: a value is longer than {LONGEST_VALUE >> 20} MiB")

    def error(self, problem: str) -> InputError:
        line, column = self.text.count("\n", 0, self.at) + 1, self.at - self.text.rfind("\n", 0, self.at)
        return InputError(f"{self._place}: line {line}, column {column}: {problem}")

    def _invalid(self, problem: str, at: int) -> InputError:
        self.at = at
        return self.error(f"not valid JSON ({problem})" if self.peek() else "the JSON is cut off")
