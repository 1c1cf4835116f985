"""Rewrites other disassemblers' listings, and objdump's rarer ones, line for line as objdump's usual one."""

import re
from collections.abc import Iterator

from opbench.targets.errors import InputError
from opbench.targets.recognition import has_words, isa_of_go, other_isa

_LOOKED_AT = 1 << 16
_GO_FUNCTION = re.compile(r"TEXT (.+)\(SB\)(?: .*)?")
_GO_ROW = re.compile(r"^[ \t]*(?:\S*:-?\d+[ \t]+)?0x([\da-f]+)[ \t]+((?:[\da-f]{2})+)[ \t]+([A-Z?].*)", re.M)
_BARE_FUNCTION = re.compile(r"^<(.+)>:[ \t]*$", re.M)
_BARE_ROW = re.compile(r"^[ \t]+((?:[\da-f]{2}(?: |$))+|[\da-f]{8} ) *(\t.*)?$", re.M)
_BARE_RELOCATION = re.compile(r"\s+(?:R_|IMAGE_REL_)\w+\s.*")
_LOCAL_LABEL = re.compile(r"<L\d+>:\s*")
_ADDRESSED = re.compile(r"^ *[\da-f]+:\s", re.M)
_WITH_BYTES = re.compile(r"^ *[\da-f]+:\s+(?:[\da-f]{2}|[\da-f]{8}) ", re.M)
_FILE_OFFSET = re.compile(r" \(File Offset: 0x[\da-f]+\)")
_ARCHIVE = re.compile(r"^In (?:nested )?archive .*:[ \t]*$", re.M)


def as_objdump_prints(text: str, place: str, isa: str) -> str:
    """Any other text stays as it is."""
    start = text[:_LOOKED_AT]
    if _GO_ROW.search(start) and (_GO_FUNCTION.search(start) or re.search(r"\.(?:go|s):\d+\s+0x", start)):
        return "\n".join(_from_go(text, place, isa))
    is_objdump = (
        "file format " in start
        or (_BARE_FUNCTION.search(start) and _BARE_ROW.search(start))
        or "(File Offset: " in start
    )
    if not is_objdump:
        return text
    text = _ARCHIVE.sub("", _FILE_OFFSET.sub("", text))
    lines = ["" if _LOCAL_LABEL.fullmatch(line) else line for line in text.split("\n")]
    is_bare = not _ADDRESSED.search(start) and _BARE_FUNCTION.search("\n".join(lines))
    if (is_bare or _LOCAL_LABEL.search(text)) and not (_BARE_ROW if is_bare else _WITH_BYTES).search(text):
        raise InputError(f"{place}: such a listing can be read only from its bytes; drop --no-show-raw-insn")
    return "\n".join(_with_addresses(lines) if is_bare else lines)


def _with_addresses(lines: list[str]) -> Iterator[str]:
    address = 0
    for line in lines:
        if line.startswith("Disassembly of section "):
            address = 0
        if function := _BARE_FUNCTION.fullmatch(line):
            yield f"{address:016x} <{function[1]}>:"
        elif row := _BARE_ROW.fullmatch(line):
            yield f"{address:8x}:\t{row[1]}{row[2] or ''}"
            address += len(bytes.fromhex(row[1]))
        else:
            address += line.strip() == "..."  # Zeros are left out there, so the function has a gap.
            yield f"{address:x}:{line}" if _BARE_RELOCATION.fullmatch(line) else line


def _from_go(text: str, place: str, isa: str) -> Iterator[str]:
    """Only the bytes count: Go has names of its own for instructions, and none at all for some."""
    rows = _GO_ROW.findall(text)
    if (found := isa_of_go(x for _, _, x in rows)) and found != isa:
        raise InputError(f"{place}: {other_isa(found, isa)}")
    # An ISA with instructions of one length has them as words, and any other as bytes.
    are_words = all(len(code) == 8 for _, code, _ in rows) and has_words(found or isa)
    for line in text.split("\n"):
        if function := _GO_FUNCTION.fullmatch(line.strip()):
            yield f"{0:016x} <{function[1]}>:"
        elif row := _GO_ROW.fullmatch(line):
            callee = re.search(r"(\S+)\(SB\)", row[3])
            code = row[2] if are_words else bytes.fromhex(row[2]).hex(" ")
            yield f"{row[1]}:\t{code} \tgo" + (f" <{callee[1]}>" if callee else "")
        else:
            yield line if line.lstrip().startswith("#") else ""
