"""Each form's own code: its signature's template, with its opcode filled in. It is kept in the cache."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any

from msgspec.structs import replace

from opbench.snippets.cache import Cache, CacheEntry
from opbench.snippets.compiled import Code, Helper, Identity
from opbench.snippets.compiler import Compiler
from opbench.snippets.plan import all_subjects
from opbench.snippets.settings import Settings, values_for
from opbench.snippets.snippet import NoSnippetError
from opbench.snippets.subject import Subject
from opbench.snippets.template import OPCODE, Piece, Template, signature
from opbench.targets.model import Form, Instruction
from opbench.targets.target import unmet

_IDENTITY = b""
_KEPT_TEMPLATES = 64
_Filled = tuple[bytes, str]
"""A block, and its listing unless that is the template's with another opcode."""


class FormCode:
    def __init__(self, library: "Library", name: str, entry: CacheEntry, identity: Identity) -> None:
        self._library, self.name, self.identity = library, name, identity
        self._entry = entry
        self._form: Form | None = None
        self._listings: dict[Piece, str] = {}

    @cached_property
    def template(self) -> Template:
        return self._library.template(self.identity.template)

    def block(self, piece: Piece) -> bytes:
        """Raises NoSnippetError."""
        if self.name == self.identity.template:
            return piece.code.block
        if not (filled := self._entry.get(piece.key, tuple[bytes, str])):
            self._form = self._form or self._library.form(self.name)
            self._entry.put(piece.key, filled := self._library.fill(self.template, self._form, piece))
        if filled[1]:
            self._listings[piece] = filled[1]
        return filled[0]

    def listing(self, piece: Piece) -> str:
        """Without its title, for a piece whose block has been asked for."""
        return self._listings.get(piece) or piece.code.listing.replace(OPCODE, self.identity.opcode)

    def save(self, kept: Cache) -> None:
        """Its code, and then lets go of that, since it is yet to wait for its last takes."""
        kept.save(self._entry)
        if self.identity.template:
            kept.save(self.template.entry)
        self._form = None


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
        self._snippets: dict[Hashable, Any] = {}
        self._fillers: dict[Piece, Callable[[Form], bytes | None]] = {}

    def _entry(self, name: str) -> CacheEntry:
        return self._cache.entry(name + self._suffix)

    def form(self, name: str) -> Form:
        form = self.target.form(name)
        assert form, name
        return form

    def forms(self, names: Sequence[str]) -> list[FormCode]:
        """The examples of those that are new are assembled together, and each is decoded again as a check."""
        entries = list(map(self._entry, names))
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
            code.save(self._cache)

    def forget_snippets(self) -> None:
        """What was generated lasts only as code. Call it when all forms have filled that in."""
        self._fillers.clear()
        self._snippets.clear()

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
            self.compiler, self._entry(f"like {name}"), partial(self._cases, name), self._snippets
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

    def fill(self, template: Template, form: Form, piece: Piece) -> _Filled:
        if OPCODE in piece.code.listing:
            if piece not in self._fillers:
                self._fillers[piece] = self.compiler.filler(piece.make().code, template.stand_in)
            if block := self._fillers[piece](form):
                return block, ""
        compiled = self.compiler.compile(template.made_for(form, piece.make()))
        return compiled.block, compiled.listing
