"""Refuses a text that is far past the limits, before the slow work of reading it line by line."""

import re
from itertools import islice

from opbench.snippets.sources.source import MAX_CODE_BYTES, MAX_LINES, size_text
from opbench.targets.errors import InputError

# Where another snippet may start: at a section, a label that is not local, a marker or a title.
_BOUNDARY = re.compile(
    r"\n[ \t]*(?:(\.(?:section|text|data|bss)\b.{0,20})|(?:[A-Za-z_\"]|\.LC)[^\n:;#]{0,999}:\s|[\da-f]+ <)"
    r"|-(?:MCA-|SNIPPET|BEGIN)"
)
_CODE = re.compile(r"[\n;:][ \t]*(?:[A-Za-z]|\.(?:byte|inst)\b(.*))")


def check_lines(text: str, place: str) -> None:
    if text.count("\n") + text.count(";") > MAX_LINES:
        raise InputError(f"{place}: past the limit of {MAX_LINES:,} lines or statements")


def check_assembly(text: str, place: str) -> None:
    """Each instruction is a byte or more."""
    check_lines(text, place)
    if len(text) < MAX_CODE_BYTES:
        return
    text, start, is_code = f"\n{text}\n.text", 0, True
    for boundary in _BOUNDARY.finditer(text):
        if is_code and boundary.start() - start > MAX_CODE_BYTES:
            found = islice(_CODE.finditer(text, start, boundary.start()), 2 * MAX_CODE_BYTES + 1)
            if sum(1 + (x[1] or "").count(",") for x in found) > 2 * MAX_CODE_BYTES:
                line = text.count("\n", 0, start + 1)
                raise InputError(f"{place}:{line}: the code is past the limit of {size_text(MAX_CODE_BYTES)}")
        start, is_code = boundary.end() - 1, "text" in boundary[1] if boundary[1] else is_code
