"""What `--symbol` names: a function, a place within one, or the code between two places."""

import difflib
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from opbench.snippets.blocks.steps import Step, decodable_steps
from opbench.snippets.sources.image import Image, Symbol, SymbolKind
from opbench.snippets.sources.names import demangled, is_decorated
from opbench.snippets.sources.source import MAX_CODE_BYTES, shortened
from opbench.targets.errors import InputError
from opbench.targets.target import Target

LABEL_PREFIX = "opbench.label"
"""Goes before a local label's name, to make a symbol that the assembler keeps."""
LATENCY_PREFIX = "opbench.latency."
"""Goes before a line's index, a dot, and the cycles that LLVM-MCA-LATENCY gives there, if any."""
ADDRESS_PREFIX = "opbench.at."
"""Goes before the address in hex that a listing gave to an instruction."""

_PLACE = re.compile(r"(.+?)(?:\+(0x[\da-f]{1,16}|\d{1,18}))?", re.I | re.S)
_ADDRESS = re.compile(r"(?:0x)?([\da-f]{1,16})", re.I)


class Span(NamedTuple):
    title: str
    section: int
    start: int
    end: int
    is_function: bool = False
    wanted: int | None = None
    """The offset, from the function's start, of the place that was named."""


class Places:
    def __init__(self, image: Image, target: Target) -> None:
        self._image, self._target = image, target
        symbols = [x for x in image.symbols if x.section in image.sections and x.name]
        # A library keeps an old version of `memcpy` beside the IFUNC that programs get.
        symbols.sort(key=lambda x: x.kind is SymbolKind.RESOLVER)
        self.by_name = {x.name.removeprefix(LABEL_PREFIX): x for x in symbols}
        self.functions = dict(sorted({(x.section, x.offset): x for x in symbols if x.is_function}.items()))
        self._is_listing = any(name.startswith(ADDRESS_PREFIX) for name in self.by_name)

    @cached_property
    def _starts(self) -> list[tuple[int, int]]:
        """Of the functions, also those that have lost their names."""
        unnamed = (
            (number, address - section.address)
            for address in self._image.starts
            for number, section in self._image.sections.items()
            if 0 <= address - section.address < len(section.code)
        )
        return sorted({*self.functions, *unnamed, *((number, 0) for number in self._image.sections)})

    @cached_property
    def _labels(self) -> dict[tuple[int, int], str]:
        """What the input calls each place that is no function."""
        found = {}
        for name, symbol in self.by_name.items():
            if name.startswith(ADDRESS_PREFIX):
                found[symbol.section, symbol.offset] = "0x" + name.removeprefix(ADDRESS_PREFIX)
            elif not symbol.is_function and not re.match(
                r"opbench\.|\$[xd]\b|\.L(?:VL|B[BEI]\d+$|tmp)", name
            ):
                found.setdefault((symbol.section, symbol.offset), demangled(name))
        return found

    @cached_property
    def _labelled(self) -> list[tuple[int, int]]:
        return sorted(self._labels)

    def labels_within(self, span: Span) -> dict[int, str]:
        first, last = (bisect_left(self._labelled, (span.section, at)) for at in (span.start, span.end))
        return {at[1] - span.start: self._labels[at] for at in self._labelled[first:last]}

    def latencies(self, section: int) -> tuple[tuple[int, int | None], ...]:
        """Each place from which LLVM-MCA-LATENCY gives a latency, or takes it back."""
        origin = self._image.sections[section].origin or 0
        return tuple((origin + x.offset, cycles) for x, cycles in self._latency_marks if x.section == section)

    @cached_property
    def _latency_marks(self) -> list[tuple[Symbol, int | None]]:
        marks = ((re.fullmatch(rf"{LATENCY_PREFIX}(\d+)\.(\d*)", x), y) for x, y in self.by_name.items())
        found = sorted((int(mark[1]), mark[2], symbol) for mark, symbol in marks if mark)
        return [(symbol, int(cycles) if cycles else None) for _, cycles, symbol in found]

    def function_at(self, section: int, offset: int) -> Span:
        """One with no size runs to the next."""
        after = bisect_right(self._starts, (section, offset))
        start, size = self._starts[after - 1][1], len(self._image.sections[section].code)
        end = next((at for number, at in self._starts[after : after + 1] if number == section), size)
        if symbol := self.functions.get((section, start)):
            return Span(symbol.name, section, start, start + symbol.size if symbol.size else end, True)
        title = f"{self._image.sections[section].address + start:#x}" * self._image.is_linked
        return Span(title, section, start, end, True)

    def steps(self, span: Span) -> Iterator[Step]:
        section = self._image.sections[span.section]
        code = section.code[span.start : min(span.end, span.start + MAX_CODE_BYTES)]
        return decodable_steps(self._target, code, (section.origin or 0) + span.start)

    def named(self, wanted: str) -> Span:
        if wanted not in self.by_name and ".." in wanted:
            first, _, last = wanted.partition("..")
            return self.between(wanted, self._place(first), self._place(last))
        place = self._place(wanted)
        function = self.function_at(place.section, place.offset)
        if (
            found := self.functions.get((function.section, function.start))
        ) and found.kind is SymbolKind.RESOLVER:
            raise InputError(self._about_resolver(wanted, function))
        if place.is_function or (place.offset == function.start and not place.name.startswith(LABEL_PREFIX)):
            return function._replace(title=place.name or function.title)
        if place.name and not place.name.startswith(LABEL_PREFIX):
            end = place.offset + place.size if place.size else function.end
            return Span(place.name, place.section, place.offset, end, True)
        return function._replace(wanted=place.offset - function.start)

    def between(self, title: str, start: Symbol | None, end: Symbol | None) -> Span:
        if not start or (end and (end.section != start.section or end.offset < start.offset)):
            raise InputError(f"{shortened(title)} does not run forwards through one section of code")
        size = len(self._image.sections[start.section].code)
        return Span(title, start.section, start.offset, end.offset if end else size)

    def _about_resolver(self, wanted: str, span: Span) -> str:
        choices = []
        for address in dict.fromkeys(step.data for step in self.steps(span) if step.data is not None):
            for number, section in self._image.sections.items():
                if (number, offset := address - (section.origin or 0)) in self._starts:
                    title = self.function_at(number, offset).title
                    choices.append(f"{address:#x}" if title == wanted else title)
        named = f": {', '.join(choices)}" * any(choices)
        return (
            f"{shortened(wanted)} is an IFUNC, whose code only chooses an implementation for the CPU. "
            f"Give --symbol the name or address of one{named}"
        )

    def _place(self, text: str) -> Symbol:
        """Its name is empty if it was given by a number."""
        found = _PLACE.fullmatch(text.strip().strip("<>") if text not in self.by_name else text)
        if symbol := self.by_name.get(text) or (found and not found[2] and self._symbol(found[1])):
            return symbol
        if found and (symbol := self._symbol(found[1])):
            distance = int(found[2], 16 if "x" in found[2].lower() else 10)
            if self._is_listing and (label := self._labels.get((symbol.section, symbol.offset))):
                return self._at_address(text, int(label, 16) + distance)
            return self._checked(text, symbol.section, symbol.offset + distance)
        if address := _ADDRESS.fullmatch(text):
            return self._at_address(text, int(address[1], 16))
        names = [demangled(name) for name in self.by_name if not name.startswith("opbench.")]
        hints = difflib.get_close_matches(text, names[:5000]) or [x for x in names if text and text in x]
        hint = f"; did you mean {', '.join(hints[:3])}?" if hints else ""
        raise InputError(f"its code has no symbol {shortened(text)!r}{hint}")

    def _symbol(self, name: str) -> Symbol | None:
        """`.L26..L24` leaves the second label without its dot."""
        if symbol := self.by_name.get(name) or self.by_name.get(f".{name}"):
            return symbol
        found = [x for x in self.functions.values() if is_decorated(x.name, name)]
        if len(found) > 1:
            raise InputError(
                f"{shortened(name)} could be any of {', '.join(demangled(x.name) for x in found[:8])}"
            )
        return found[0] if found else None

    def _at_address(self, text: str, address: int) -> Symbol:
        if self._is_listing:
            if symbol := self.by_name.get(f"{ADDRESS_PREFIX}{address:x}"):
                return symbol._replace(name="")
            raise InputError(f"the listing has no instruction at {shortened(text)}")
        sections = self._image.sections.items()
        found = [n for n, x in sections if 0 <= address - x.address < len(x.code)]
        found = found or [n for n, x in sections if address - x.address == len(x.code)]
        if len(found) != 1:
            problem = "in several sections; give it as FUNCTION+OFFSET" if found else "outside the code"
            raise InputError(f"{shortened(text)} is no symbol, and as an address it is {problem}")
        return self._checked(text, found[0], address - self._image.sections[found[0]].address)

    def _checked(self, text: str, section: int, offset: int) -> Symbol:
        """From the middle of an instruction, the bytes would be other instructions."""
        if offset > len(self._image.sections[section].code):
            raise InputError(f"{shortened(text)} is outside the code")
        function = self.function_at(section, offset)
        if any(x.offset < offset - function.start < x.end for x in self.steps(function)):
            raise InputError(f"{shortened(text)} is in the middle of an instruction")
        return Symbol("", section, offset)
