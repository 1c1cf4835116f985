"""Reads each kind of input into snippets. What cannot be read costs only itself."""

import os
import pickle
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from opbench.snippets.child import Child, ChildError
from opbench.snippets.sources import bulk, listed_code
from opbench.snippets.sources.annotations import TITLE, read_annotations
from opbench.snippets.sources.dumps import is_dump
from opbench.snippets.sources.excerpts import excerpts
from opbench.snippets.sources.foreign import foreign_format
from opbench.snippets.sources.hex_text import parse_hex
from opbench.snippets.sources.image import Image, Section
from opbench.snippets.sources.lines import Line, split_lines
from opbench.snippets.sources.listings import Listed, has_instructions, is_listing, read_listing
from opbench.snippets.sources.markers import marked_regions
from opbench.snippets.sources.names import demangled, is_decorated
from opbench.snippets.sources.other_listings import as_objdump_prints
from opbench.snippets.sources.preparation import prepare
from opbench.snippets.sources.requests import Answer, AssembleRequest, ElfRequest, Rejection
from opbench.snippets.sources.semicolons import split_text
from opbench.snippets.sources.source import IMAGE, MAX_OBJECT_BYTES, Source, Unreadable, shortened, size_text
from opbench.targets.errors import InputError
from opbench.targets.recognition import isa_of_text, other_isa
from opbench.targets.target import Target
from opbench.targets.user_code import user_code

_SECONDS = 30
# Some mnemonics are made of the digits of hex, but none has a decimal one.
_ONLY_HEX = re.compile(r"(?=\W*[a-f\\x]*\d)[\s\da-fx\\,]+", re.I)
_LONG_OFFSET = re.compile(r"\s*\w{6}")
_RECOGNISED = 2000
_ABOUT_SEMICOLONS = " (a `;` with no space before it separates instructions; start a comment with `//`)"

_Found = Source | Unreadable


class Reader:
    def __init__(
        self,
        target: Target,
        syntax: str | None = None,
        symbols: Sequence[str] = (),
        assembler: Callable[[], str | None] = lambda: None,
    ) -> None:
        """`assembler` finds an llvm-mc when there is text to assemble, if the target is not the host's."""
        self._target, self._assembler = target, assembler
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

    def text(self, text: str, place: str, name: str, is_argument: bool = False) -> Iterator[_Found]:
        """Assembly, a disassembler's listing, or a dump. `place` is for messages, and `name` for snippets."""
        bulk.check_size(text, place)
        try:
            found = list(
                self._text(as_objdump_prints(text, place, self._target.name), place, name, is_argument)
            )
        except InputError:
            if what := foreign_format(text):
                raise InputError(f"{place}: {what}") from None
            raise
        if all(isinstance(x, Unreadable) for x in found) and (what := foreign_format(text)):
            raise InputError(f"{place}: {what}")
        return iter(found)

    def _text(self, text: str, place: str, name: str, is_argument: bool) -> Iterator[_Found]:
        if _ONLY_HEX.fullmatch(text) or (
            _LONG_OFFSET.match(text) and is_dump(text) and not has_instructions(text)
        ):
            try:
                code = parse_hex(text)
            except InputError as error:
                raise InputError(f"{place}: {error}") from None
            return self.raw(code, name)
        if is_listing(text):
            return self._listing(read_listing(text, place), name)
        return self.assembly(text, place, name, is_argument)

    def raw(self, code: bytes, name: str) -> Iterator[_Found]:
        if not code:
            raise InputError("there are no instructions")
        return excerpts(Image({1: Section(0, code, None)}), self._target, name, self._symbols)

    def assembly(self, text: str, place: str, name: str, is_argument: bool = False) -> Iterator[_Found]:
        if translated := self._rules.from_other_assembler(text):
            lines, notes = list(split_lines(translated, place, self._rules.line_comment)), dict[int, str]()
            written = text.split("\n")
            lines = [line._replace(text=written[line.number - 1]) for line in lines]
        else:
            is_one_line = is_argument and "\n" not in text.strip()
            lines, notes = split_text(text, place, self._target, self._syntax, is_one_line)
        for title, part in _parts(lines):
            told = tuple(notes[line.number] for line in part if line.number in notes)
            try:
                found = self._assemble(part, place, title or name, self._symbols)
                yield from (replace(x, notes=told) if isinstance(x, Source) else x for x in found)
            except InputError as error:
                yield Unreadable(title or name, str(error))

    def _listing(self, functions: Sequence[Listed], name: str) -> Iterator[_Found]:
        """Each function is read by itself, so that one that cannot be read costs no other."""
        comments = {id(x): [row.line for row in x.rows if row.line.comments] for x in functions}
        annotations = read_annotations(chain.from_iterable(comments.values()), self._rules)
        chosen = [(x, ()) for x in functions if marked_regions(comments[id(x)])] or [
            (x, ()) for x in functions
        ]
        asked = [(_holder(functions, symbol), (symbol,)) for symbol in self._symbols]
        for listed, symbols in asked or chosen:
            if not listed:
                yield Unreadable(
                    f"{name}:{''.join(symbols)}",
                    f"{name}: the listing has no {shortened(''.join(symbols))!r}",
                )
                continue
            try:
                for found in self._listed(listed, name, symbols):
                    if isinstance(found, Source):
                        # An excerpt of a listing was cut from a function, whether or not it shows the end.
                        function = found.function and found.function._replace(is_certain=True)
                        found = replace(found, annotations=annotations, function=function)
                    yield found
            except InputError as error:
                yield Unreadable(f"{name}:{demangled(listed.name)}".removesuffix(":"), str(error))

    def _listed(self, listed: Listed, name: str, symbols: Sequence[str]) -> Iterable[_Found]:
        listed_code.check(listed, self._target)
        if not listed.instructions[0].code:
            lines = list(listed_code.lines_of(listed, self._target))
            return self._assemble(lines, lines[0].place, name, symbols)
        regions = marked_regions([row.line for row in listed.rows])
        return excerpts(listed_code.image_of(listed, self._target), self._target, name, symbols, regions)

    def _assemble(self, lines: Sequence[Line], place: str, name: str, symbols: Sequence[str]) -> list[_Found]:
        annotations = read_annotations(lines, self._rules)
        statements = [text for line in lines for text in line.statements]
        rejections: list[Rejection] = []
        for syntax in [self._syntax] if self._syntax else self._rules.likely_syntaxes(statements):
            prepared = prepare(lines, self._rules, syntax)
            base = annotations.address or IMAGE
            answer = self._ask(AssembleRequest(name, symbols, prepared, base, self._assembler()))
            if not isinstance(answer, Rejection):
                return [replace(x, annotations=annotations) if isinstance(x, Source) else x for x in answer]
            rejections.append(answer)
            if "mnemonic" not in answer.message:
                break  # Another syntax would only read the same mistake as something else.
        found = isa_of_text(f" {text}" for text in statements[:_RECOGNISED] if text[0] != ".")
        if found and found != self._target.name:
            raise InputError(f"{place}: {other_isa(found, self._target.name)}")
        message, index = rejections[0]
        if index is None or not 0 <= index < len(lines):
            raise InputError(f"{place}: {message}")
        is_split = ";" in lines[index].text and len(lines[index].statements) > 1 and "mnemonic" in message
        raise lines[index].error(message + _ABOUT_SEMICOLONS * is_split)


def _holder(functions: Sequence[Listed], wanted: str) -> Listed | None:
    """The function in which a name or an address lies."""
    first = re.split(r"\.\.|\+", wanted)[0]
    exact = [x for x in functions if x.name in (wanted, first)]
    named = exact or [x for x in functions if is_decorated(x.name, first)]
    if not named and re.fullmatch(r"(0x)?[\da-f]+", first, re.I):
        named = [x for x in functions if any(row.address == int(first, 16) for row in x.rows)]
    if len(named) > 1:
        raise InputError(
            f"{shortened(wanted)} could be in any of {', '.join(demangled(x.name) for x in named[:8])}"
        )
    return named[0] if named else None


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
