"""The one way to name instructions, among the forms of an ISA's model or those of a run."""

import difflib
import fnmatch
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence

from opbench.targets.errors import InputError
from opbench.targets.form_names import split_name
from opbench.targets.notation import intrinsics_of, notation_of
from opbench.targets.spellings import readings, spelled, words_of

MAX_NAME_CHARACTERS = 200
WHAT_HELP = "a mnemonic, form, part of one, glob, instruction, intrinsic or LLVM opcode"


class Names(ABC):
    """Some forms of one ISA, by their names."""

    target: str

    @abstractmethod
    def mnemonics(self) -> Collection[str]: ...

    @abstractmethod
    def of_mnemonic(self, mnemonic: str) -> Sequence[str]: ...

    @abstractmethod
    def of_name(self, name: str) -> Sequence[str]:
        """The form of just this name, in any letter case."""

    @abstractmethod
    def of_opcode(self, opcode: str) -> Sequence[str]: ...

    @abstractmethod
    def of_glob(self, pattern: str) -> Sequence[str]: ...

    def of_instruction(self, text: str) -> Sequence[str]:
        """The form that an assembler makes of the text, if one is at hand."""
        return ()

    def find(self, what: str) -> Sequence[str]:
        text = _tidy(what)
        lower = text.lower()
        notation = notation_of(self.target)
        if found := self.of_mnemonic(lower) or self.of_name(text) or self.of_opcode(text):
            return found
        if intrinsic := _intrinsic(lower):
            forms = intrinsics_of(self.target).get(intrinsic, ())
            if found := [name for form in forms for name in self.of_name(form)]:
                return found
        if not re.search(f"{notation.kinds}|{notation.other_syntax}", lower):
            found = self.of_instruction(text)
        if not found and re.search(r"[*?[]", text):
            found = self.of_glob(lower)
        return found or spelled(notation, lower, self.mnemonics(), self.of_mnemonic)

    def nearest(self, what: str) -> Sequence[str]:
        """Names that `find` takes. There are some whenever there are forms."""
        lower, notation = _tidy(what).lower(), notation_of(self.target)
        intrinsics = intrinsics_of(self.target) if _intrinsic(lower) else {}
        if forms := intrinsics.get(_intrinsic(lower)):
            lower = forms[0]
        elif usable := [name for name, forms in intrinsics.items() if any(map(self.has_mnemonic_of, forms))]:
            closest = difflib.get_close_matches(_intrinsic(lower), usable, n=40, cutoff=0)
            if found := [name for name in closest if self.find(name)][:6]:
                return found
        texts = readings(notation, lower)
        for text in texts:
            if names := self.of_mnemonic(words_of(notation, text).mnemonic):
                return difflib.get_close_matches(text, names, n=4, cutoff=0)
        mnemonic = words_of(notation, texts[0]).mnemonic
        close = difflib.get_close_matches(mnemonic, list(self.mnemonics()), n=6)
        return close or difflib.get_close_matches(mnemonic, list(self.mnemonics()), n=3, cutoff=0)

    def has_mnemonic_of(self, name: str) -> bool:
        return split_name(name)[0] in self.mnemonics()

    def require(self, what: str, lack: str) -> Sequence[str]:
        """What `find` gives. If that is nothing, the error starts with `lack` and has the nearest names."""
        if found := self.find(what):
            return found
        message = f"{lack} {what!r}"
        if intrinsic := _intrinsic(_tidy(what).lower()):
            forms = intrinsics_of(self.target).get(intrinsic)
            message += (
                f", which is {' or '.join(forms)}" if forms else ", nor is it an intrinsic of one instruction"
            )
        nearest = self.nearest(what)
        raise InputError(f"{message}. The nearest: {'; '.join(nearest)}" if nearest else message)


class ListedNames(Names):
    """The forms that a run has. They need no model, and may have any names."""

    def __init__(self, target: str, opcodes: Mapping[str, str | None]) -> None:
        """`opcodes` has each form's name, with its LLVM opcode if that is known."""
        self.target = target
        self._opcodes = {name: (opcode or "").lower() for name, opcode in opcodes.items()}
        self._by_name: dict[str, list[str]] = {}
        self._by_mnemonic: dict[str, list[str]] = {}
        for name in opcodes:
            self._by_name.setdefault(name.lower(), []).append(name)
            self._by_mnemonic.setdefault(split_name(name.lower())[0], []).append(name)

    def mnemonics(self) -> Collection[str]:
        return self._by_mnemonic.keys()

    def of_mnemonic(self, mnemonic: str) -> Sequence[str]:
        return self._by_mnemonic.get(mnemonic, ())

    def of_name(self, name: str) -> Sequence[str]:
        return self._by_name.get(name.lower(), ())

    def of_opcode(self, opcode: str) -> Sequence[str]:
        return [name for name, its in self._opcodes.items() if its and its == opcode.lower()]

    def of_glob(self, pattern: str) -> Sequence[str]:
        fits = re.compile(fnmatch.translate(pattern), re.IGNORECASE).match
        if " " in pattern:
            return list(filter(fits, self._opcodes))
        return [
            name
            for name, opcode in self._opcodes.items()
            if any(map(fits, filter(None, (name, name.partition(" ")[0], split_name(name)[0], opcode))))
        ]


def _tidy(what: str) -> str:
    if not isinstance(what, str):
        raise InputError("name each instruction by a string, as an argument of its own")
    if len(what) > MAX_NAME_CHARACTERS:
        raise InputError(f"{what[:40]!r}... is longer than {MAX_NAME_CHARACTERS} characters")
    return re.sub(r" ?, ?", ", ", " ".join(what.split()))


def _intrinsic(text: str) -> str:
    """The name in `_mm_add_ps` or `_mm_add_ps(a, b);`, or nothing."""
    found = re.fullmatch(r"(_\w+) ?(\(.*\))?;?", text)
    return found[1] if found else ""
