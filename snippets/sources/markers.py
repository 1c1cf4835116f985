"""Reads the comments that mark regions for llvm-mca and OSACA."""

import difflib
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from opbench.snippets.sources.lines import Line

_MARKER = re.compile(r"(?:LLVM-MCA|OSACA)-(BEGIN|END)\b(.*)", re.I)
_LATENCY = re.compile(r"LLVM-MCA-LATENCY\b\s*(.*)")
_NAMES = [f"{tool}-{end}" for tool in ("LLVM-MCA", "OSACA") for end in ("BEGIN", "END")]
# In lower case, `llvm-mca-19` and `llvm-mca begins` are prose.
_MALFORMED = re.compile(
    r"(?:LLVM[-_]MCA|OSACA)[-_](?!\d)|(?i:(?:(?:llvm[-_ ]*)?mca|osaca)[-_: ]*(?:begin|end|start|stop)\b)"
)
_SUSPECT = re.compile(r"[A-Za-z]+[-_][-\w]{3,14}(?!\S)")
_LIKENESS = 0.86


class MarkedRegion(NamedTuple):
    name: str
    first: int | None
    """The index of the line after which it starts. None if it starts with the code."""
    last: int | None
    """That of the line after which it ends. None if it runs to the end of the code."""


def _markers(lines: Sequence[Line]) -> Iterator[tuple[int, bool, str]]:
    """The line's index, whether it is a start, and the region's name."""
    for index, line in enumerate(lines):
        for comment in line.comments:
            if marker := _MARKER.match(comment):
                yield index, marker[1].upper() == "BEGIN", marker[2].strip()
            elif _LATENCY.match(comment):
                continue
            elif _MALFORMED.match(comment) or (
                (word := _SUSPECT.match(comment))
                and difflib.get_close_matches(word[0].upper(), _NAMES, cutoff=_LIKENESS)
            ):
                raise line.error("malformed marker: expected LLVM-MCA-BEGIN or LLVM-MCA-END")


def marked_regions(lines: Sequence[Line]) -> list[MarkedRegion]:
    """Regions may nest and overlap if they have names, and the first needs no start, as in llvm-mca."""
    regions: list[MarkedRegion] = []
    unfinished: dict[str, int] = {}
    for index, is_start, name in _markers(lines):
        if is_start and name in unfinished:
            raise lines[index].error("a region of this name is already open")
        if is_start or not (regions or name):
            unfinished[name] = len(regions)
            regions.append(
                MarkedRegion(name or f"region {len(regions) + 1}", index if is_start else None, None)
            )
        if is_start:
            continue
        if not name and len(unfinished) == 1:
            (name,) = unfinished
        if name not in unfinished:
            raise lines[index].error("no such region is open")
        number = unfinished.pop(name)
        regions[number] = regions[number]._replace(last=index)
    return regions


def latency_marks(lines: Sequence[Line]) -> Iterator[tuple[int, str]]:
    """Each line's index, and the cycles that it gives. They are empty where it takes them back."""
    for index, line in enumerate(lines):
        for mark in filter(None, map(_LATENCY.match, line.comments)):
            if not re.fullmatch(r"[0-9]{0,6}", mark[1]):
                raise line.error("expected LLVM-MCA-LATENCY and a whole number of cycles, or no number")
            yield index, mark[1]


def line_label(index: int) -> str:
    """The symbol for the place that follows a line."""
    return f"opbench.line.{index}"


def marked_lines(regions: Sequence[MarkedRegion]) -> set[int]:
    return {index for region in regions for index in (region.first, region.last) if index is not None}
