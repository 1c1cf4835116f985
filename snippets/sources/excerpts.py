"""Picks the snippets out of an image: functions, or regions between labels or markers."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence

from opbench.snippets.blocks.steps import Step
from opbench.snippets.sources.image import Image, Symbol, SymbolKind, shift_to_image
from opbench.snippets.sources.markers import MarkedRegion, line_label
from opbench.snippets.sources.names import demangled
from opbench.snippets.sources.places import Places, Span
from opbench.snippets.sources.source import Function, Patch, Source, Unreadable
from opbench.targets.errors import InputError
from opbench.targets.target import Target
from opbench.targets.user_code import Flow, user_code

_GOING_ON = (Flow.NEXT, Flow.CONDITIONAL)
_STOPS = ("int3", "brk")
_LOCAL = re.compile(r"opbench\.|[.$]|LBB\d")


def excerpts(
    image: Image, target: Target, name: str, symbols: Sequence[str], regions: Sequence[MarkedRegion] = ()
) -> Iterator[Source | Unreadable]:
    """The symbols asked for; or else the marked regions; or else each function; or else all the code."""
    wholes = [Span("", number, 0, len(section.code)) for number, section in image.sections.items()]
    places = Places(image, target)
    if not places.functions and not image.is_linked:
        implied = [symbol for whole in wholes for symbol in _implied_functions(target, places, whole)]
        places = Places(image._replace(symbols=[*image.symbols, *implied]), target)
    if symbols:
        for wanted in symbols:
            try:
                span = places.named(wanted)
                marked = list(_marked(image, target, span)) if span.wanted is None else []
                yield from (_source(image, places, name, x) for x in marked or [span])
            except InputError as error:
                yield Unreadable(f"{name}:{wanted}", f"{name}: {error}")
        return
    if not wholes:
        raise InputError("there are no instructions")
    spans = [_region(places, region, wholes[0].section) for region in regions]
    spans = spans or [span for whole in wholes for span in _marked(image, target, whole)]
    if not spans and image.is_linked:
        raise InputError("it has no marked region; name a function with --symbol")
    functions = (at for at, symbol in places.functions.items() if symbol.kind is SymbolKind.FUNCTION)
    if spans := spans or [places.function_at(*at) for at in functions]:
        yield from (_source(image, places, name, span) for span in spans)
    else:
        yield from (_source(image, places, name, span, may_be_function=True) for span in wholes)


def _implied_functions(target: Target, places: Places, whole: Span) -> list[Symbol]:
    """Compiler Explorer hides the directives that say which labels are functions."""
    named = (x for x in places.by_name.values() if x.section == whole.section and not _LOCAL.match(x.name))
    labels = {symbol.offset: symbol for symbol in named}
    if 0 not in labels:
        return []
    steps = [x for x in places.steps(whole) if x.instruction.form.mnemonic != "nop"]
    trap = user_code(target).code.trap

    def goes_on(step: Step) -> bool:
        return step.flow in _GOING_ON and step.code != trap and step.instruction.form.mnemonic not in _STOPS

    if not any(x.flow is Flow.RETURN for x in steps) or goes_on(steps[-1]):
        return []
    # A jump to a mangled name is a tail call.
    plain = {offset for offset, symbol in labels.items() if demangled(symbol.name) == symbol.name}
    branched_to = {x.destination for x in steps if x.flow is not Flow.CALL} & plain
    starts = [0]
    for offset in sorted(labels.keys() - branched_to - {0}):
        before = steps[bisect_left(steps, offset, key=lambda step: step.offset) - 1]
        starts += [offset] * (not goes_on(before) and offset < steps[-1].end)
    return [labels[offset]._replace(kind=SymbolKind.FUNCTION) for offset in starts]


def _region(places: Places, region: MarkedRegion, first_section: int) -> Span:
    start, end = (
        None if x is None else places.by_name.get(line_label(x)) for x in (region.first, region.last)
    )
    if region.first is None:
        start = Symbol("", end.section if end else first_section, 0)
    return places.between(region.name, start, end)


def _marked(image: Image, target: Target, span: Span) -> Iterator[Span]:
    code, (opening, closing) = image.sections[span.section].code, user_code(target).code.region_markers
    end, count = span.start, 0
    while (start := code.find(opening, end, span.end)) >= 0:
        if (end := code.find(closing, start, span.end)) < 0:
            raise InputError(f"the region that is marked at offset {start} has no end marker")
        count += 1
        yield Span(f"{span.title} region {count}".strip(), span.section, start + len(opening), end)


def _source(image: Image, places: Places, name: str, span: Span, may_be_function: bool = False) -> Source:
    section, patches = image.sections[span.section], image.patches
    origin = None if section.origin is None else section.origin + span.start
    if image.is_linked and origin is not None:
        shift = shift_to_image(origin)
        origin, patches = origin + shift, tuple(Patch(address + shift, data) for address, data in patches)
    function = None
    if span.is_function or may_be_function:
        function = Function(places.labels_within(span), span.wanted, span.is_function)
    code = section.code[max(span.start, 0) : span.end]
    return Source(
        f"{name}:{demangled(span.title)}" if span.title else name,
        code,
        origin,
        patches,
        image.undefined,
        function=function,
        latencies=places.latencies(span.section),
    )
