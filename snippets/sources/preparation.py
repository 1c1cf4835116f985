"""Turns a user's lines into text that LLVM assembles, with labels for regions and a record of immediates."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from opbench.snippets.sources.lines import Line
from opbench.snippets.sources.markers import (
    MarkedRegion,
    latency_marks,
    line_label,
    marked_lines,
    marked_regions,
)
from opbench.snippets.sources.other_systems import as_for_linux
from opbench.snippets.sources.places import LABEL_PREFIX, LATENCY_PREFIX
from opbench.snippets.sources.source import MAX_CODE_BYTES, MAX_DATA_BYTES, size_text
from opbench.targets.user_code import SourceRules

CHECKS_SECTION = ".opbench"
"""For each immediate, three quads: its instruction's address, its line's index and its value."""
UNDEFINED_PREFIX = "opbench.undefined"

_MAX_STATEMENT = 4096
_DIRECTIVE = re.compile(r"\.\w+(?=\s|$|\")")
# They say nothing about the code, and are errors in an excerpt that lacks their other half.
_DROPPED = re.compile(
    r"\.(cfi_\w+|seh_\w+|cv_\w+|loc|file|size|ident|addrsig\w*|arch|cpu|build_version|subsections_via_symbols)"
)
_SECTION = re.compile(r"\.(section|text|data|bss)")
_DROPPED_SECTION = re.compile(r'\.section\s+"?\.(debug|eh_frame|gcc_except_table|note|comment)')
_COUNT = re.compile(
    r"\.(rept|rep|fill|zero|space|skip|nops)\s+(0|[1-9]\d{0,30}|0x[\da-f]{1,30})"
    r"\s*(?:<<\s*(\d{1,2})\s*)?(?:,|$)",
    re.I,
)
_REPEATING = re.compile(r"\.(rept?|irpc?)\b")
_DATA = re.compile(r"\.(byte|short|value|[hx]?word|long|quad|float|double|zero|string|asci[iz])\b")
_MAY_BE_CODE = re.compile(r"\.(byte|word)\b")
_TEMPORARY = re.compile(r'"(?:[^"\\]|\\.)*"?|(?<![\w.])\.L[\w.]*(?![\w.\\])')
_LOCAL_LABEL = re.compile(r"\.L[\w.\\@]*:")


class Prepared(NamedTuple):
    text: str
    """A line that selects the syntax, then one for each of the user's `Line`s."""
    regions: tuple[MarkedRegion, ...]


def prepare(lines: Sequence[Line], rules: SourceRules, syntax: str) -> Prepared:
    kept = list(_kept_statements(lines, rules))
    _check_expansion(lines, kept)
    if not any(_SECTION.fullmatch(text.split()[0]) for _, text in kept):
        kept = list(_with_data_apart(kept))
    defined = {re.split(r"[\s,:=]+", re.sub(r"^\.(set|equ\w*)\s+", "", text))[0] for _, text in kept}
    macros = {text.split()[1].rstrip(",").lower() for _, text in kept if re.match(r"\.macro\s", text)}

    def declare(symbol: re.Match[str]) -> str:
        # LLVM refuses a `.L` label that lies outside the excerpt, but not any other name.
        return symbol[0] if symbol[0] in defined or symbol[0][0] == '"' else UNDEFINED_PREFIX + symbol[0]

    written: list[list[str]] = [[] for _ in lines]
    adapted = rules.adapt([_TEMPORARY.sub(declare, text) for _, text in kept], syntax)
    for (index, _), (text, immediates) in zip(kept, adapted, strict=True):
        if immediates and text.split()[0].lower() not in macros:
            records = ", ".join(f"8086b, {index}, {immediate}" for immediate in immediates)
            text = f'8086: {text}; .pushsection {CHECKS_SECTION}, ""; .quad {records}; .popsection'
        if _LOCAL_LABEL.fullmatch(text):
            written[index].append(LABEL_PREFIX + text)
        written[index].append(text)
    regions = tuple(marked_regions(lines))
    for index in marked_lines(regions):
        written[index].append(f"{line_label(index)}:")
    for index, cycles in latency_marks(lines):
        written[index].append(f"{LATENCY_PREFIX}{index}.{cycles}:")
    return Prepared("\n".join([rules.syntaxes[syntax], *("; ".join(line) for line in written), ""]), regions)


def _kept_statements(lines: Sequence[Line], rules: SourceRules) -> Iterator[tuple[int, str]]:
    is_dropping = False
    for index, text in as_for_linux(
        [(at, text) for at, line in enumerate(lines) for text in line.statements]
    ):
        directive = found[0].lower() if (found := _DIRECTIVE.match(text)) else ""
        text = directive + text[len(directive) :]
        if directive in (".include", ".incbin"):
            raise lines[index].error(f"{directive} is refused, since a snippet may not read other files")
        if rules.other_modes.fullmatch(directive):
            raise lines[index].error(f"{directive} is refused, since only 64-bit code can be read")
        if _SECTION.fullmatch(directive):
            is_dropping = bool(_DROPPED_SECTION.match(text))
        if is_dropping or _DROPPED.fullmatch(directive):
            continue
        if not directive and len(text) > _MAX_STATEMENT:
            raise lines[index].error(
                f"an instruction is longer than the limit of {_MAX_STATEMENT} characters"
            )
        yield index, text


def _check_expansion(lines: Sequence[Line], kept: Sequence[tuple[int, str]]) -> None:
    """Refuses at once what plain counts show to be too large. The assembler's limits catch the rest."""
    repeats = [1]
    for index, text in kept:
        count = _COUNT.match(text)
        times = repeats[-1] * (int(count[2], 0) << int(count[3] or 0) if count else 1)
        if times > (MAX_DATA_BYTES if text.startswith(".") or text.endswith(":") else MAX_CODE_BYTES):
            raise lines[index].error(too_large())
        if _REPEATING.match(text):
            repeats.append(times)
        elif text == ".endr" and len(repeats) > 1:
            repeats.pop()


def _with_data_apart(kept: Sequence[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Compiler Explorer hides the section directives, which leaves constants among the instructions."""
    is_data = False
    for (index, text), (_, following) in pairwise([*kept, (0, "")]):
        if is_data and not _DATA.match(text):
            is_data = False
            yield index, ".text"
        is_constant = text.startswith(".LC") or not _MAY_BE_CODE.match(following)
        if text.endswith(":") and _DATA.match(following) and is_constant:
            is_data = True
            yield from ((index, ".data"), (index, ".balign 64"))
        yield index, text
    if is_data:
        yield kept[-1][0], ".text"


def too_large() -> str:
    return f"past the limit of {size_text(MAX_CODE_BYTES)} of code and {size_text(MAX_DATA_BYTES)} of data"
