"""Finds the forms that a user means by a mnemonic, a form's name, a glob, an instruction or an opcode."""

import difflib
import fnmatch
import re
from collections.abc import Sequence
from contextlib import closing

from opbench.snippets.assembler import Assembler
from opbench.targets.errors import InputError
from opbench.targets.model import Form
from opbench.targets.target import Target

MAX_NAME_CHARACTERS = 200


def select(target: Target, what: str) -> Sequence[Form]:
    if len(what) > MAX_NAME_CHARACTERS:
        raise InputError(f"{what[:40]!r}... is longer than {MAX_NAME_CHARACTERS} characters")
    name = re.sub(r" ?, ?", ", ", " ".join(what.split()))
    if forms := target.forms_of(name.lower()):
        return forms
    if form := target.form(name) or _with_alias(target, name.lower()):
        return [form]
    forms = target.forms_of_llvm_opcode(name) or _instruction(target, name) or _glob(target, name)
    if not forms:
        raise InputError(f"{target.name} has no instruction {what!r}{_nearest(target, name.lower())}")
    return forms


def matches(form: Form, pattern: str) -> bool:
    """Whether a glob fits a form's name or its mnemonic."""
    pattern = pattern.lower()
    return fnmatch.fnmatchcase(form.mnemonic, pattern) or fnmatch.fnmatchcase(form.name.lower(), pattern)


def _with_alias(target: Target, name: str) -> Form | None:
    mnemonic, _, operands = name.partition(" ")
    return next(
        (form for form in target.forms_of(mnemonic) if form.name == f"{form.mnemonic} {operands}"), None
    )


def _glob(target: Target, pattern: str) -> list[Form]:
    if not re.search(r"[*?[]", pattern):
        return []
    if " " in pattern or not (mnemonics := fnmatch.filter(sorted(target.mnemonics()), pattern.lower())):
        return [form for form in target.forms if matches(form, pattern)]
    return list(dict.fromkeys(form for mnemonic in mnemonics for form in target.forms_of(mnemonic)))


def _instruction(target: Target, text: str) -> list[Form]:
    # No directive and no second statement gets as far as an assembler.
    if " " not in text or not re.fullmatch(r"[a-zA-Z{][\w\s,.+\-*/#!:%$()\[\]{}]*", text) or ": " in text:
        return []
    if not any(target.forms_of(word) for word in text.lower().split()[:3]):
        return []
    with closing(Assembler(target)) as assembler:
        instruction = assembler.read(text.lower()) or target.read(text)
    return [instruction.form] if instruction else []


def _nearest(target: Target, name: str) -> str:
    words = name.split()
    forms = next(filter(None, map(target.forms_of, words[:3])), ())
    if forms:
        names = difflib.get_close_matches(name, [form.name.lower() for form in forms], n=4, cutoff=0)
    else:
        names = difflib.get_close_matches(words[0] if words else "", list(target.mnemonics()), n=6)
    return f". The nearest: {'; '.join(names)}" if names else ""
