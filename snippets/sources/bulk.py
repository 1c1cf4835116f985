"""Refuses a text that is far past the limits, before the slow work of reading it line by line."""

import re

from opbench.snippets.sources.source import MAX_CODE_BYTES, MAX_INSTRUCTIONS, MAX_LINES, size_text
from opbench.targets.errors import InputError

_PIECE = re.compile(
    r"(?=[-\n;:>OPD])(?:"  # This only saves time.
    r"\n[ \t]*\.(?P<section>(?:section|text|data|bss)\b.{0,20})"
    r"|(?P<title>OPBENCH-SNIPPET)"
    # Where another snippet may start: at a label that is not local, a listing's heading or a marker.
    r"|(?P<label>\n[ \t]*(?:[A-Za-z_\"]|\.LC)[^\n:;#]{0,999}(?=:\s)"
    r"|>:(?=\n)|-MCA-|-BEGIN|PROC|Dump of)"
    r"|[\n;:][ \t]*\.(?:byte|short|[hx]?word|long|quad|inst)\b(?P<data>.*)"
    r"|[\n;:][ \t]*[A-Za-z]|\n[ \t\d.:]{0,40}?[\da-fx]{1,18}(?: <.{1,999}>)?:[ \t])"
)


def check_size(text: str, place: str) -> None:
    """Counts what looks like an instruction, each of which is a byte or more."""
    if text.count("\n") + text.count(";") > MAX_LINES:
        raise InputError(f"{place}: past the limit of {MAX_LINES:,} lines or statements")
    if len(text) < MAX_CODE_BYTES:
        return
    is_code, is_labelled, in_a_row, in_all = True, False, 0, 0
    for piece in _PIECE.finditer(f"\n{text}"):
        if (kind := piece.lastgroup) in ("section", "title", "label"):
            is_code = "text" in piece[kind] if kind == "section" else is_code
            is_labelled, in_a_row, in_all = kind == "label", 0, in_all * (kind != "title")
        # Compiler Explorer leaves constants among the code, each after its label.
        elif is_code and not (kind and is_labelled):
            is_labelled, in_all = False, in_all + 1
            in_a_row += 1 + (piece["data"] or "").count(",")
            if in_a_row > MAX_CODE_BYTES:
                line = 1 + text.count("\n", 0, piece.end() - 1)
                raise InputError(f"{place}:{line}: the code is past the limit of {size_text(MAX_CODE_BYTES)}")
            if in_all > MAX_INSTRUCTIONS:
                raise InputError(f"{place}: past the limit of {MAX_INSTRUCTIONS:,} instructions")
