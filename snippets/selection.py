"""Finds the forms of an ISA's model that a user names. docs/names.md lists the ways."""

import fnmatch
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing

from opbench.snippets.assembler import Assembler
from opbench.targets.model import Form
from opbench.targets.naming import Names
from opbench.targets.target import Target


def select(target: Target, what: str) -> Sequence[Form]:
    names = _ModelNames(target)
    return [names.forms[name] for name in names.require(what, f"{target.name} has no instruction")]


def matches(form: Form, pattern: str) -> bool:
    """Whether a glob fits a form's name or its mnemonic."""
    pattern = pattern.lower()
    return fnmatch.fnmatchcase(form.mnemonic, pattern) or fnmatch.fnmatchcase(form.name.lower(), pattern)


class _ModelNames(Names):
    """Makes only the forms that are asked for, since making them all takes seconds."""

    def __init__(self, model: Target) -> None:
        self.target = model.name
        self._model = model
        self._mnemonics: Collection[str] = ()
        self.forms: dict[str, Form] = {}
        """Those whose names it has given out."""

    def _named(self, forms: Iterable[Form]) -> list[str]:
        found = {form.name: form for form in forms}
        self.forms |= found
        return list(found)

    def mnemonics(self) -> Collection[str]:
        self._mnemonics = self._mnemonics or frozenset(self._model.mnemonics())
        return self._mnemonics

    def of_mnemonic(self, mnemonic: str) -> Sequence[str]:
        return self._named(self._model.forms_of(mnemonic))

    def of_name(self, name: str) -> Sequence[str]:
        if form := self._model.form(name):
            return self._named([form])
        alias, _, operands = name.lower().partition(" ")
        forms = self._model.forms_of(alias)
        return self._named(form for form in forms if form.name == f"{form.mnemonic} {operands}")[:1]

    def of_opcode(self, opcode: str) -> Sequence[str]:
        return self._named(self._model.forms_of_llvm_opcode(opcode))

    def of_glob(self, pattern: str) -> Sequence[str]:
        model = self._model
        if " " not in pattern and (mnemonics := fnmatch.filter(sorted(self.mnemonics()), pattern)):
            return self._named(form for mnemonic in mnemonics for form in model.forms_of(mnemonic))
        # In `add rax, [rbx]`, the brackets are no reason to make every form.
        if re.match(r"\w+ ", pattern) and (forms := model.forms_of(pattern.partition(" ")[0])):
            return self._named(form for form in forms if matches(form, pattern))
        return self._named(form for form in model.forms if matches(form, pattern))

    def of_instruction(self, text: str) -> Sequence[str]:
        # No directive and no second statement gets as far as an assembler.
        if " " not in text or not re.fullmatch(r"[a-zA-Z{][\w\s,.+\-*/#!:%$()\[\]{}]*", text) or ": " in text:
            return []
        if not any(self._model.forms_of(word) for word in text.lower().split()[:3]):
            return []
        with closing(Assembler(self._model)) as assembler:
            instruction = assembler.read(text.lower()) or self._model.read(text)
        return self._named([instruction.form] if instruction else [])
