"""Reads machine code written in hex."""

import re

from opbench.snippets.sources.dumps import is_dump, read_dump
from opbench.snippets.sources.source import MAX_CODE_BYTES, shortened, size_text
from opbench.targets.errors import InputError

_SEPARATORS = re.compile(r"[\s,;:\"'{}\[\]]+|(?=\\x|(?<=[\da-f]{2})0x)", re.I | re.A)
_NUMBER = re.compile(r"(0x|\\x)?([\da-f]+)", re.I | re.A)
_PLAIN = re.compile(r"[\da-f]+", re.I | re.A)
_LONGEST = 8 * MAX_CODE_BYTES
"""No way to write a byte takes more characters."""


def parse_hex(text: str) -> bytes:
    """Accepts `4801d8`, `48 01 d8`, `0x48, 0x01, 0xd8`, `\\x48\\x01\\xd8`, and a dump with offsets."""
    if len(text) > _LONGEST:
        raise InputError(f"the code is past the limit of {size_text(MAX_CODE_BYTES)}")
    if _PLAIN.fullmatch(text) and not len(text) % 2:
        return bytes.fromhex(text)
    if is_dump(text):
        return read_dump(text)
    code = bytearray()
    for word in filter(None, _SEPARATORS.split(" ".join(text.split()))):
        number = _NUMBER.fullmatch(word)
        if not number:
            raise InputError(f"offset {len(code)}: {shortened(word, 40)!r} is not hex")
        digits = number[2].zfill(2) if number[1] else number[2]
        if len(digits) % 2:
            raise InputError(
                f"offset {len(code) + len(digits) // 2}: half a byte is left over in {shortened(word, 40)!r}"
            )
        code += bytes.fromhex(digits)
    if not code:
        raise InputError("there are no bytes")
    return bytes(code)
