"""Makes code of a function in a listing: from its bytes if it has them, and else from its text."""

import re
from collections.abc import Iterator
from itertools import pairwise

from opbench.snippets.sources.image import (
    UNDEFINED_SPACING,
    Image,
    Section,
    Symbol,
    SymbolKind,
    shift_to_image,
)
from opbench.snippets.sources.lines import Line
from opbench.snippets.sources.listings import Listed, Row
from opbench.snippets.sources.markers import line_label
from opbench.snippets.sources.names import demangled
from opbench.snippets.sources.places import ADDRESS_PREFIX
from opbench.snippets.sources.preparation import UNDEFINED_PREFIX
from opbench.snippets.sources.source import CODE_ROOM, IMAGE
from opbench.targets.errors import InputError
from opbench.targets.recognition import isa_of_text, other_isa
from opbench.targets.target import Target
from opbench.targets.user_code import user_code

_NAMED = re.compile(r"<(.*)>")
_REMARK = re.compile(r"\s+(?:#\s|//|<).*")
_DESTINATION = re.compile(r"(?:0x)?([\da-f]+)")
_SECTION = 1


def check(listed: Listed, target: Target) -> None:
    """A loop with lines left out would pass for a shorter one."""
    rules, rows = user_code(target), listed.instructions
    if (found := isa_of_text(f" {_REMARK.sub('', x.text)}" for x in rows)) and found != target.name:
        raise InputError(f"{rows[0].line.place}: {other_isa(found, target.name)}")
    for row in rows:
        if rules.source.other_modes.search(row.text):
            raise row.line.error("only 64-bit code can be read")
        if bool(row.code) != bool(rows[0].code):
            raise row.line.error("some lines of the listing have bytes, and some have none")
    for row, following in pairwise(rows if all(x.address is not None for x in rows) else ()):
        size = (following.address or 0) - (row.address or 0)
        if size != len(row.code) if row.code else not 0 < size <= rules.code.longest:
            raise following.line.error("the listing has a gap before this line")


def _symbol_of(row: Row) -> str | None:
    named = _NAMED.search(row.text)
    return row.relocation or (named[1] if named else None)


def image_of(listed: Listed, target: Target) -> Image:
    rules, start = user_code(target).code, listed.instructions[0].address or 0
    origin, code = start + shift_to_image(start), bytearray()
    symbols = [Symbol(listed.name, _SECTION, 0, kind=SymbolKind.FUNCTION)] * bool(listed.name)
    undefined: dict[int, str] = {}
    for index, row in enumerate(listed.rows):
        piece, address = row.code, origin + len(code)
        if piece:
            symbols.append(Symbol(f"{ADDRESS_PREFIX}{row.address:x}", _SECTION, len(code)))
            _, destination, data = rules.reach(piece, address)
            name = _symbol_of(row)
            if (goal := data or destination) and (row.relocation or rules.is_unlinked(piece)):
                goal, name = IMAGE + CODE_ROOM + UNDEFINED_SPACING * len(undefined), row.relocation
                piece = rules.aim(piece, address, goal) or piece
            if goal:
                undefined[goal] = demangled(name) if name else f"what line {row.line.number} names"
        code += piece
        symbols += [Symbol(line_label(index), _SECTION, len(code))] * (not piece)
    return Image({_SECTION: Section(start, bytes(code), origin)}, symbols, undefined)


def lines_of(listed: Listed, target: Target) -> Iterator[Line]:
    """Assembly, with a label for each address."""
    rules, rows = user_code(target).source, listed.instructions
    addresses = {row.address for row in rows}
    has_all = None not in addresses
    sizes = {id(a): (b.address or 0) - (a.address or 0) for a, b in pairwise(rows) if has_all}
    quoted = '"' + re.sub(r'["\\]', "", listed.name) + '"'
    if listed.name:
        yield rows[0].line._replace(statements=(f".type {quoted}, %function", f"{quoted}:"))
    for row in listed.rows:
        if not row.text:
            yield row.line
            continue
        text, size = _REMARK.sub("", row.text), sizes.get(id(row))
        symbol = UNDEFINED_PREFIX + re.sub(r"\W", "_", _symbol_of(row) or f"line_{row.line.number}")
        if (branch := rules.branch.match(text)) and (found := _DESTINATION.fullmatch(text[branch.end() :])):
            goal = int(found[1], 16)
            # Until it is linked, a long branch leads to its own start or end.
            is_blank = size is not None and size >= 4 and goal - (row.address or 0) in (0, size)
            is_inside = goal in addresses and not row.relocation and not is_blank
            text = branch[0] + (f"{ADDRESS_PREFIX}{goal:x}" if is_inside else symbol)
        label = [f"{ADDRESS_PREFIX}{row.address:x}:"] if row.address is not None else []
        if ";" in text or text.startswith("."):
            raise row.line.error("this is no instruction")
        yield row.line._replace(statements=(*label, rules.from_disassembly(text, size, symbol)))
