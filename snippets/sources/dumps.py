"""Reads a dump of bytes whose lines start with offsets, as xxd, `hexdump -C`, od and gdb's `x` print it."""

import re

from opbench.snippets.sources.source import shortened
from opbench.targets.errors import InputError

# `48: 01: d8` is three bytes, and no program's code starts with several bytes of zero.
_OFFSET = re.compile(
    r"\s*(?:(?:0x)?([\da-f]{1,16})(?: <.*?>)?:\s+(?![\da-f]{2}:)|(0000[\da-f]{2,12})(?:\s+|$)"
    r"|([\da-f]{8})  (?=.*\|$))",
    re.I | re.A,
)
_GROUPS = re.compile(r"(?:(?:0x)?(?:[\da-f]{2})+(?:[ \t]|$))+", re.I | re.A)
_BYTES_AND_TEXT = re.compile(r"((?:[\da-f]{2} {1,2})+)\s*[|>](.*)[|<]", re.I | re.A)


def is_dump(text: str) -> bool:
    first = text.lstrip("\n").partition("\n")[0][:1000].rstrip()
    offset = _OFFSET.match(first)
    return bool(offset and _GROUPS.match(first, offset.end()))


def read_dump(text: str) -> bytes:
    code, start = bytearray(), None
    for line in filter(None, map(str.strip, text.split("\n"))):
        if not (offset := _OFFSET.match(line)):
            hint = "; give the tool -v, so that it prints repeated lines" * (line == "*")
            raise InputError(f"{shortened(line, 40)!r} is no line of a dump{hint}")
        digits = offset[1] or offset[2] or offset[3]
        start = start or digits
        # od counts in octal.
        bases = (16, 8) if offset[2] and not re.search("[89a-f]", digits + start, re.I) else (16,)
        if all(int(digits, base) - int(start, base) != len(code) for base in bases):
            raise InputError(f"the dump's offset {digits} does not follow from the bytes before it")
        code += _bytes(line[offset.end() :], is_xxd=bool(offset[1]))
    return bytes(code)


def _bytes(text: str, is_xxd: bool) -> bytes:
    if framed := _BYTES_AND_TEXT.fullmatch(text):
        return bytes.fromhex(framed[1])
    groups = _GROUPS.match(text)
    words, rest = (groups[0].split(), text[groups.end() :]) if groups else ([], text)
    code = bytes.fromhex("".join(word[2:] if word[:2].lower() == "0x" else word for word in words))
    if rest and not (is_xxd and (rest[0].isspace() or "\t" in text)):
        raise InputError(f"{shortened(rest, 40)!r} is not hex")
    shown = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in code).strip()
    are_numbers = not is_xxd or (words[:1] and words[0].lower().startswith("0x"))
    is_swapped = rest.strip() != shown and sorted(rest.strip()) == sorted(shown)
    if len(words) < len(code) and (are_numbers or is_swapped):
        raise InputError(
            "the dump has words, whose bytes may be swapped; dump single bytes, as `xxd -g1` does"
        )
    if rest.strip() != shown and _GROUPS.fullmatch(rest.strip()):
        return code + _bytes(rest.strip(), is_xxd)
    return code
