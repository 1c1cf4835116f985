"""Picks the snippets out of an ELF file: functions, or regions between labels or markers."""

import difflib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from opbench.snippets.sources.elf import ObjectFile, Symbol
from opbench.snippets.sources.preparation import UNDEFINED_PREFIX, MarkedRegion
from opbench.snippets.sources.source import IMAGE, Patch, Source, Unreadable, shortened
from opbench.targets.errors import InputError
from opbench.targets.user_code import CodeRules

_BETWEEN = ".."
_LARGEST_PAGE = 0x1_0000


class Span(NamedTuple):
    title: str
    section: int
    start: int
    end: int


def excerpts(
    file: ObjectFile, rules: CodeRules, name: str, symbols: Sequence[str], regions: Sequence[MarkedRegion]
) -> Iterator[Source | Unreadable]:
    """The symbols asked for; or else the marked regions; or else each function; or else all the code."""
    code_symbols = [symbol for symbol in file.symbols if file.is_code(symbol.section) and symbol.name]
    by_name = {symbol.name: symbol for symbol in code_symbols}
    if symbols:
        for wanted in symbols:
            try:
                span = _named(file, by_name, wanted)
                yield from (_source(file, name, x) for x in list(_marked(file, rules, span)) or [span])
            except InputError as error:
                yield Unreadable(f"{name}:{wanted}", f"{name}: {error}")
        return
    wholes = [Span("", index, 0, len(file.contents(index))) for index in file.code_sections()]
    spans = [_between(file, x.name, by_name.get(x.start), by_name.get(x.end)) for x in regions]
    spans = spans or [span for whole in wholes for span in _marked(file, rules, whole)]
    if not spans and file.is_linked:
        raise InputError("it has no marked region; name a function with --symbol")
    functions = sorted({(x.section, x.offset): x for x in code_symbols if x.is_function}.items())
    spans = spans or [_extent(file, code_symbols, symbol) for _, symbol in functions] or wholes
    if not spans:
        raise InputError("there are no instructions")
    yield from (_source(file, name, span) for span in spans)


def _named(file: ObjectFile, by_name: dict[str, Symbol], wanted: str) -> Span:
    names = [wanted] if wanted in by_name else wanted.split(_BETWEEN, 1)
    for name in names:
        if name not in by_name:
            hints = difflib.get_close_matches(name, list(by_name)[:5000]) or [x for x in by_name if name in x]
            hint = f"; did you mean {', '.join(hints[:3])}?" if hints else ""
            raise InputError(f"its code has no symbol {shortened(name)!r}{hint}")
    if len(names) == 1:
        return _extent(file, list(by_name.values()), by_name[wanted])
    return _between(file, wanted, by_name[names[0]], by_name[names[1]])


def _extent(file: ObjectFile, others: Sequence[Symbol], symbol: Symbol) -> Span:
    """A symbol with no size runs to the next function."""
    later = (
        x.offset for x in others if x.is_function and x.section == symbol.section and x.offset > symbol.offset
    )
    end = (
        symbol.offset + symbol.size if symbol.size else min(later, default=len(file.contents(symbol.section)))
    )
    return Span(symbol.name, symbol.section, symbol.offset, end)


def _between(file: ObjectFile, title: str, start: Symbol | None, end: Symbol | None) -> Span:
    if not start or (end and (end.section != start.section or end.offset < start.offset)):
        raise InputError(f"{shortened(title)} does not run forwards through one section of code")
    return Span(title, start.section, start.offset, end.offset if end else len(file.contents(start.section)))


def _marked(file: ObjectFile, rules: CodeRules, span: Span) -> Iterator[Span]:
    code, (opening, closing) = file.contents(span.section), rules.region_markers
    end, count = span.start, 0
    while (start := code.find(opening, end, span.end)) >= 0:
        if (end := code.find(closing, start, span.end)) < 0:
            raise InputError(f"the region that is marked at offset {start} has no end marker")
        count += 1
        yield Span(f"{span.title} region {count}".strip(), span.section, start + len(opening), end)


def _source(file: ObjectFile, name: str, span: Span) -> Source:
    code = file.contents(span.section)[max(span.start, 0) : span.end]
    origin, patches = file.address_of(span.section) + span.start, file.patches
    if file.is_linked:
        shift = IMAGE - origin + origin % _LARGEST_PAGE
        origin, patches = origin + shift, tuple(Patch(address + shift, data) for address, data in patches)
    undefined = {address: text.removeprefix(UNDEFINED_PREFIX) for text, address in file.undefined.items()}
    return Source(f"{name}:{span.title}" if span.title else name, code, origin, patches, undefined)
