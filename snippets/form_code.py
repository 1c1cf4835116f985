"""Each form's own code: its signature's template, with its opcode filled in. It is kept in the cache."""

import re
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from opbench.snippets.cache import Cache, CacheEntry
from opbench.snippets.compiled import Code, Helper, Identity
from opbench.snippets.compiler import Compiler
from opbench.snippets.plan import all_subjects
from opbench.snippets.settings import Settings, values_for
from opbench.snippets.snippet import NoSnippetError
from opbench.snippets.subject import Subject
from opbench.snippets.template import Piece, Template, signature
from opbench.targets.model import Form, Instruction
from opbench.targets.target import unmet

_IDENTITY = b""
_KEPT_TEMPLATES = 64
_OPCODE = "\0"
"""Stands for any form's in a listing."""
_Filled = tuple[bytes, str]
"""A block, and its listing unless that is the template's with another opcode."""


class FormCode:
    def __init__(self, library: "Library", name: str, entry: CacheEntry, identity: Identity) -> None:
        self._library, self.name, self.entry, self.identity = library, name, entry, identity

    @cached_property
    def template(self) -> Template:
        return self._library.template(self.identity.template)

    def block(self, piece: Piece) -> bytes:
        """Raises NoSnippetError."""
        return self._filled(piece)[0]

    def listing(self, piece: Piece) -> str:
        """Without its title."""
        return self._filled(piece)[1] or self._library.blank_listing(self, piece).replace(
            _OPCODE, self.identity.opcode
        )

    def _filled(self, piece: Piece) -> _Filled:
        if self.name == self.identity.template:
            return piece.code.block, piece.code.listing
        if not (filled := self.entry.get(piece.key, tuple[bytes, str])):
            self.entry.put(piece.key, filled := self._library.fill(self, piece))
        return filled

    @cached_property
    def form(self) -> Form:
        return self._library.form(self.name)


class Library:
    """The code of any form, for one host and one choice of operands."""

    def __init__(
        self, compiler: Compiler, kept: Cache, settings: Settings = (), alignment: bool = False
    ) -> None:
        self.compiler, self.target, self._cache = compiler, compiler.target, kept
        self._settings, self._alignment = settings, alignment
        self._suffix = f" {settings or ''} {alignment or ''}"
        self._firsts: dict[Hashable, str] = {}
        """For each signature, the form that its template is made for."""
        self.template = lru_cache(_KEPT_TEMPLATES)(self._template)
        self._fillers = WeakKeyDictionary[Piece, Callable[[Form], bytes | None]]()
        self._listings = WeakKeyDictionary[Piece, str]()

    def form(self, name: str) -> Form:
        form = self.target.form(name)
        assert form, name
        return form

    def forms(self, names: Sequence[str]) -> list[FormCode]:
        """The examples of those that are new are assembled together, and each is decoded again as a check."""
        entries = [self._cache.entry(name + self._suffix) for name in names]
        known = [entry.get(_IDENTITY, Identity) for entry in entries]
        new = {name: self._first_sight(name) for name, x in zip(names, known, strict=True) if not x}
        if examples := [instance for _, instance in new.values() if instance]:
            self.compiler.prepare(examples)
        found = []
        for name, entry, identity in zip(names, entries, known, strict=True):
            if not identity:
                entry.put(_IDENTITY, identity := self._checked(name, *new[name]))
            found.append(FormCode(self, name, entry, identity))
        return found

    def save(self, codes: Sequence[FormCode]) -> None:
        for code in codes:
            self._cache.save(code.entry)
            if code.identity.template:
                self._cache.save(code.template.entry)

    def probe(self, helper: Helper, make: Callable[[], Code]) -> Code:
        """The first form to need a helper's probe makes it for all."""
        entry = self._cache.entry(f"probe {helper.kind}")
        try:
            return entry.piece(None, Code, make)
        finally:
            self._cache.save(entry)

    def _cases(self, name: str) -> list[Subject]:
        target, form = self.target, self.form(name)
        assert target.idioms
        if missing := unmet(form.features, self.compiler.harness.features):
            raise NoSnippetError(f"this CPU or kernel lacks {', '.join(missing)}")
        return all_subjects(target.idioms, form, values_for(target, form, self._settings), self._alignment)

    def _template(self, name: str) -> Template:
        return Template(
            self.compiler, self._cache.entry(f"like {name}{self._suffix}"), partial(self._cases, name)
        )

    def _first_sight(self, name: str) -> tuple[Identity, Instruction | None]:
        form = self.form(name)
        identity = Identity(
            form.extension, self.target.llvm_opcode(form), opcode=self.target.opcode_text(form)
        )
        try:
            # A user's value may mean another thing to each form.
            shared = signature(self.target, self._cases(name))
            first = name if shared is None or self._settings else self._firsts.setdefault(shared, name)
            return replace(identity, template=first), Instruction(form, self.template(first).example.values)
        except NoSnippetError as error:
            return replace(identity, skipped=str(error)), None

    def _checked(self, name: str, identity: Identity, instance: Instruction | None) -> Identity:
        if not instance:
            return identity
        target, template = self.target, self.template(identity.template)
        try:
            ((code, line),) = self.compiler.assembler.each([instance])
        except NoSnippetError as error:
            return replace(identity, failed=str(error), template="")
        text, operands = target.spell(instance), target.spell(template.example)
        is_alike = line == identity.opcode + operands.removeprefix(target.opcode_text(template.form))
        return replace(identity, text=text, example=code, template=identity.template if is_alike else name)

    def fill(self, code: FormCode, piece: Piece) -> _Filled:
        template = code.template
        if piece not in self._fillers:
            self._fillers[piece] = self._filler(template, piece)
        if self.blank_listing(code, piece) and (block := self._fillers[piece](code.form)):
            return block, ""
        compiled = self.compiler.compile(template.made_for(code.form, piece.make()))
        return compiled.block, compiled.listing

    def _filler(self, template: Template, piece: Piece) -> Callable[[Form], bytes | None]:
        code, stand_in = piece.make().code, template.stand_in
        distinct = dict.fromkeys(code)
        instances, helpers = ([x for x in distinct if (x.form is stand_in) == own] for own in (True, False))
        encode, fixed = (
            self.target.encoder_like(instances),
            [x for x, _ in self.compiler.assembler.each(helpers)],
        )
        order = list(map({x: at for at, x in enumerate([*instances, *helpers])}.__getitem__, code))

        def fill(form: Form) -> bytes | None:
            encoded = [*filter(None, encode(form)), *fixed]
            return b"".join(map(encoded.__getitem__, order)) if len(encoded) == len(distinct) else None

        return fill

    def blank_listing(self, code: FormCode, piece: Piece) -> str:
        """The template's listing with a mark for its opcode; or nothing, if an instance has no text."""
        if piece not in self._listings:
            with suppress(NoSnippetError):
                self._listings[piece] = code.template.entry.piece(
                    ("listing", piece.key), str, partial(self._blank_listing, code.template, piece)
                )
        return self._listings.get(piece, "")

    def _blank_listing(self, template: Template, piece: Piece) -> str:
        code, lines = piece.make().code, piece.code.listing.splitlines()
        opcode = re.compile(rf"{re.escape(self.target.opcode_text(template.form))}(?= |$)")
        for at, instruction in enumerate(code, len(lines) - len(code)):
            if instruction.form is template.stand_in:
                if not (found := opcode.match(lines[at])):
                    raise NoSnippetError("an instance is written as bytes")
                lines[at] = _OPCODE + lines[at][found.end() :]
        return "\n".join([*lines, ""])
