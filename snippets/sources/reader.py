"""Reads each kind of input into snippets. What cannot be read costs only itself."""

import os
import pickle
from collections.abc import Iterator, Sequence
from dataclasses import replace

from opbench.snippets.child import Child, ChildError
from opbench.snippets.sources.annotations import TITLE, read_annotations
from opbench.snippets.sources.lines import Line, split_lines
from opbench.snippets.sources.preparation import prepare
from opbench.snippets.sources.requests import Answer, AssembleRequest, ElfRequest, Rejection
from opbench.snippets.sources.source import IMAGE, MAX_OBJECT_BYTES, Source, Unreadable, size_text
from opbench.targets.errors import InputError
from opbench.targets.target import Target
from opbench.targets.user_code import user_code

_SECONDS = 30


def is_elf(path: str) -> bool:
    """Looks only at a regular file, since what is read from a pipe is gone."""
    if path == "-" or not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return file.read(4) == b"\x7fELF"


class Reader:
    def __init__(self, target: Target, syntax: str | None = None, symbols: Sequence[str] = ()) -> None:
        self._rules, self._syntax, self._symbols = user_code(target).source, syntax, tuple(symbols)
        if syntax and syntax not in self._rules.syntaxes:
            raise InputError(
                f"the syntax on {target.name} is {' or '.join(self._rules.syntaxes)}, not {syntax!r}"
            )
        self._child = Child("opbench.snippets.sources.reader_process", target.name)

    def close(self) -> None:
        self._child.close()

    def _ask(self, request: AssembleRequest | ElfRequest) -> Answer:
        try:
            answer: Answer = pickle.loads(self._child.ask(pickle.dumps(request), _SECONDS))
        except ChildError as error:
            return Rejection(f"it is too large or too damaged to read ({error})")
        return answer

    def elf(self, path: str) -> list[Source | Unreadable]:
        if os.path.getsize(path) > MAX_OBJECT_BYTES:
            raise InputError(f"{path}: larger than the limit of {size_text(MAX_OBJECT_BYTES)}")
        answer = self._ask(ElfRequest(path, self._symbols, path))
        if isinstance(answer, Rejection):
            raise InputError(f"{path}: {answer.message}")
        return answer

    def assembly(self, text: str, place: str, name: str) -> Iterator[Source | Unreadable]:
        """`place` is for messages, and `name` for a snippet that has no title."""
        for title, lines in _parts(list(split_lines(text, place, self._rules.line_comment))):
            try:
                yield from self._assemble(lines, place, title or name)
            except InputError as error:
                yield Unreadable(title or name, str(error))

    def _assemble(self, lines: Sequence[Line], place: str, name: str) -> list[Source | Unreadable]:
        annotations = read_annotations(lines, self._rules)
        statements = [text for line in lines for text in line.statements]
        rejections: list[Rejection] = []
        for syntax in [self._syntax] if self._syntax else self._rules.likely_syntaxes(statements):
            prepared = prepare(lines, self._rules, syntax)
            answer = self._ask(AssembleRequest(name, self._symbols, prepared, annotations.address or IMAGE))
            if not isinstance(answer, Rejection):
                return [replace(x, annotations=annotations) if isinstance(x, Source) else x for x in answer]
            rejections.append(answer)
            if "mnemonic" not in answer.message:
                break  # Another syntax would only read the same mistake as something else.
        message, index = rejections[0]
        if index is None or not 0 <= index < len(lines):
            raise InputError(f"{place}: {message}")
        is_split = ";" in lines[index].text and "mnemonic" in message
        raise lines[index].error(message + " (`;` separates instructions, and starts no comment)" * is_split)


def _parts(lines: Sequence[Line]) -> list[tuple[str, list[Line]]]:
    """Each title starts a snippet. Comments above the first title go with it."""
    parts: list[tuple[str, list[Line]]] = [("", [])]
    for line in lines:
        for comment in line.comments:
            if comment.upper().split()[:1] == [TITLE]:
                parts.append((comment[len(TITLE) :].strip(), []))
        parts[-1][1].append(line)
    if len(parts) > 1 and not any(line.statements for line in parts[0][1]):
        _, preface = parts.pop(0)
        parts[0][1][:0] = preface
    return parts
