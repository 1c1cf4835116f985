"""Reads what a disassembler printed: objdump, llvm-objdump, gdb or `perf annotate`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from opbench.snippets.sources.lines import Line
from opbench.targets.errors import InputError

_HEX = "[0-9a-fA-F]"
_ROW = re.compile(
    r"\s*(?:(?:[\d.]+\s+)+:\s*|=>\s*)?"  # perf's shares of the samples, or gdb's mark.
    rf"(?:(?:0x)?(?P<address>{_HEX}{{1,16}})(?: <(?P<place>.*?)>)?:|(?P<wide>{_HEX}{{8,16}}) <(?P<at>.*?)>)"
    r"\s[-\s|/\\>+X,'`]*"  # objdump's drawing of the jumps.
    rf"(?P<bytes>{_HEX}{{8}}(?=\s|$)|(?:{_HEX}{{2}}(?: |$|(?=\t)))*)\s*(?P<text>.*)"
)
_FUNCTION = re.compile(
    rf"(?:\s*:\s*(?:\d+\s+)?|\s*){_HEX}{{8,16}} <(.*)>:\s*"
    r"|Dump of assembler code (?:for function (.*)|from .*):\s*"
)
_HEADING = re.compile(
    r"^(?:\S.*\sfile format (\S+)|Disassembly of section |Dump of assembler code |\s*Percent(?![\w:])"
    r"|.*Source code & Disassembly of |Sorted summary for file )",
    re.M,
)
_INSTRUCTION = re.compile(r"(?![\da-f]{2}\s|[\da-f]{4,}(?:\s|$))[a-z][a-z\d.]+(?:\s|$)")
_PERF_FUNCTION = re.compile(r"(\S.*)\(\) +\S+\s*")
_RELOCATION = re.compile(r"\s*[\da-f]+:\s+(?:R_|IMAGE_REL_)\w+\s+(.*?)(?:[-+]0x[\da-f]+)?\s*")
_COMMENT = re.compile(r"\s*(?:#|//|;)(.*)")
_PROMPT = re.compile(r"\(gdb\)|\$ |End of assembler dump|\s*\.\.\.\s*$")
_ARROW = re.compile("[↑↓→←] ")
_BOXES = str.maketrans(dict.fromkeys("│┌└├─▒◆", " "))
_BEFORE_TEXT = re.compile(r"[\d.\s]*?(?:\s([\da-f]+):)?\s*[↑↓→←]?\s*")
_LOOKED_AT = 1 << 16
_LONGEST_LINE = 4096


@dataclass
class Row:
    """One instruction, or a comment on a line of its own."""

    line: Line
    address: int | None = None
    code: bytes = b""
    text: str = ""
    relocation: str | None = None
    """The symbol that the linker will put in."""


@dataclass
class Listed:
    """A function, or a run of instructions with no heading."""

    name: str
    rows: list[Row] = field(default_factory=list)

    @property
    def instructions(self) -> list[Row]:
        return [row for row in self.rows if row.code or row.text]


def is_listing(text: str) -> bool:
    """Assembly may have labels that look like addresses, but not on every line, and never with bytes."""
    lines = [x for x in _cleaned(text[:_LOOKED_AT]) if x.strip() and not _COMMENT.match(x)]
    if _HEADING.search("\n".join(lines)) or any(map(_FUNCTION.fullmatch, lines)):
        return True
    rows = [row for row in map(_ROW.fullmatch, lines) if row]
    if any(
        _has_bytes(row) or row["place"] or row["wide"] or " : " in row[0][: row.start("text")] for row in rows
    ):
        return True
    if any(map(_ARROW.search, lines)) and not any(sign in text for sign in "\"'"):
        return any(_ARROW.search(re.split("#|//|;", line)[0]) for line in lines)
    addresses = [row["address"] for row in rows]
    is_numbered = len(rows) == len(lines) > 1 and any(len(x) > 1 and x[0].isdigit() for x in addresses)
    return is_numbered and not any(re.search(r"\b\d+[bf]$", row["text"]) for row in rows)


def _has_bytes(row: re.Match[str]) -> bool:
    """In `1: db 0x90`, `db` is a mistaken directive."""
    return bool(row["bytes"]) and not row["text"][:1].isdigit()


def has_instructions(text: str) -> bool:
    """Beside its bytes, a dump has nothing, or a character for each."""
    rows = [row for row in map(_ROW.fullmatch, _cleaned(text[:_LOOKED_AT])) if row and row["bytes"]]
    return any(
        _INSTRUCTION.match(row["text"]) and len(row["text"]) != len(row["bytes"].split()) for row in rows
    )


def _cleaned(text: str) -> list[str]:
    text = re.sub(r"\x1b\[[\d;]*m", "", text).replace("\xa0", " ").translate(_BOXES)
    return [line[:_LONGEST_LINE].rstrip() for line in text.split("\n")]


def read_listing(text: str, place: str) -> list[Listed]:
    """Lines of source code are passed over, but only under a tool's heading."""
    lines = [Line(place, number, x, (), ()) for number, x in enumerate(_cleaned(text), start=1) if x]
    arrow = next(
        (found for x in lines if (found := _ARROW.search(x.text)) and not _COMMENT.match(x.text)), None
    )
    is_drawn = arrow and _BEFORE_TEXT.fullmatch(arrow.string[: arrow.end()])
    listed = list(_without_addresses(lines, arrow.end()) if arrow and is_drawn else _with_addresses(lines))
    # What comes before the first heading, such as annotations, goes with the first function.
    if len(listed) > 1 and not listed[0].instructions:
        listed[1].rows[:0] = listed[0].rows
    functions = [x for x in listed if x.instructions and not x.name.endswith(("@plt", "@plt-0x10"))]
    if not functions:
        raise InputError(f"{place}: the listing has no instructions")
    return functions


def _comment(line: Line) -> list[Row]:
    found = _COMMENT.match(line.text)
    return [Row(line._replace(comments=(found[1].strip(" \t#/*;"),)))] if found else []


def _with_addresses(lines: Sequence[Line]) -> Iterator[Listed]:
    current, has_heading, is_sorted = Listed(""), False, True
    last: Row | None = None
    for line in lines:
        if (function := _FUNCTION.fullmatch(line.text)) or line.text.startswith("Address range "):
            if function or last:
                yield _in_order(current)
                current, last = Listed((function[1] or function[2] or "") if function else ""), None
            # With the source, gdb can list instructions in the order of its lines.
            has_heading, is_sorted = True, not line.text.startswith(("Dump", "Address"))
        elif heading := _HEADING.match(line.text):
            has_heading = True
            if "32" in (heading[1] or "") or "i386" in (heading[1] or ""):
                raise line.error("only 64-bit code can be read")
        elif relocation := _RELOCATION.fullmatch(line.text):
            if last:
                last.relocation = relocation[1]
        elif (found := _ROW.fullmatch(line.text)) and (found["bytes"] or found["text"]):
            row = _row(line, found)
            if last and not row.text and last.text and (last.address or 0) + len(last.code) == row.address:
                last.code += row.code
                continue
            name = found["place"] or found["at"] or "+"
            if last and ("+" not in name or (is_sorted and (row.address or 0) <= (last.address or 0))):
                yield current
                current, last = Listed(""), None
            current.name = current.name or name * ("+" not in name)
            current.rows.append(last := row)
        elif comment := _comment(line):
            current.rows += comment
        elif not has_heading and not _PROMPT.match(line.text) and not line.text.lstrip().startswith(":"):
            raise line.error("this is no line of a listing, as the others are")
    yield _in_order(current)


def _row(line: Line, found: re.Match[str]) -> Row:
    code = bytes.fromhex(found["bytes"])
    is_word = len(code) == 4 and " " not in found["bytes"].strip()
    text, _, relocation = found["text"].partition("R_")  # `objdump -w` has it on the same line.
    if not (same_line := _RELOCATION.fullmatch(f"0: R_{relocation}")) or not text.rstrip().endswith(":"):
        text, same_line = found["text"], None
    text = text.rstrip().rpartition("\t")[0] if same_line else text
    address = int(found["address"] or found["wide"], 16)
    return Row(line, address, code[::-1] if is_word else code, text.strip(), same_line and same_line[1])


def _in_order(listed: Listed) -> Listed:
    if any((a.address or 0) > (b.address or 0) for a, b in pairwise(listed.instructions)):
        listed.rows.sort(key=lambda row: row.address or 0)
    return listed


def _without_addresses(lines: Sequence[Line], column: int) -> Iterator[Listed]:
    """perf's screen has offsets only where branches lead. Its source code starts left of the instructions."""
    current = Listed("")
    for line in lines:
        before = _BEFORE_TEXT.fullmatch(line.text[:column])
        if function := _FUNCTION.fullmatch(line.text) or _PERF_FUNCTION.fullmatch(line.text):
            if current.instructions:
                yield current
                current = Listed("")
            current.name = function[1]
        elif before and line.text[column - 1 : column] == " " and line.text[column : column + 1].strip():
            is_start = current.name and not current.rows
            offset = int(before[1], 16) if before[1] else 0 if is_start else None
            current.rows.append(Row(line, offset, text=line.text[column:]))
        else:
            current.rows += _comment(line)
    yield current
