"""Tells which ISA a text or an ELF file is for, without loading any target."""

import re
from collections.abc import Iterable, Mapping

_SIGNS = {
    "x86-64": re.compile(r"%[re][a-ds][xip]\b|\b(?:r[a-d]x|r[sd]i|r[sb]p|e[a-d]x|[xyz]mm\d+)\b", re.I),
    "aarch64": re.compile(r"\s[xw]\d\d?\s*,|\b[vz]\d\d?\.\d*[bhsd]\b|\[(?:x\d\d?|sp)[,\]]", re.I),
}
_GO_SIGNS = {
    "x86-64": re.compile(r"\b(?:[A-D]X|[SD]I|BP)\b"),
    "aarch64": re.compile(r"\b(?:R[0-7]|R[23]\d|RSP|ZR)\b"),
}
_ELF_MACHINES = {"EM_X86_64": "x86-64", "EM_AARCH64": "aarch64"}
_TITLES = {"aarch64": "AArch64"}


def isa_of_text(statements: Iterable[str]) -> str | None:
    """The one ISA whose registers the statements name."""
    return _the_one(_SIGNS, "\n".join(statements))


def isa_of_go(statements: Iterable[str]) -> str | None:
    """Likewise by the names that Go gives them."""
    return _the_one(_GO_SIGNS, "\n".join(statements))


def _the_one(signs: Mapping[str, re.Pattern[str]], text: str) -> str | None:
    found = [name for name, sign in signs.items() if sign.search(text)]
    return found[0] if len(found) == 1 else None


def has_words(isa: str) -> bool:
    """Whether disassemblers print each of its instructions as one number, not as bytes."""
    return isa == "aarch64"


def isa_of_elf(machine: str) -> str | None:
    return _ELF_MACHINES.get(machine)


def other_isa(found: str, wanted: str) -> str:
    return (
        f"this looks like {_TITLES.get(found, found)} code, not {_TITLES.get(wanted, wanted)}; "
        "`opbench predict --on RUN` gives its time on any host, from a run of such a CPU"
    )
