"""Reads what `llvm-mca -instruction-tables` prints.

The text is read rather than the JSON, because only the text comes out as far as it got when
llvm-mca stops at an instruction that its model lacks.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from opbench.results.analysis.predictions import Prediction
from opbench.targets.errors import OpbenchError

_REGION = re.compile(r"^\[\d+\] Code Region - r(\d+)$", re.MULTILINE)
_INFO = re.compile(r"^(\[1\] +\[2\] .*Instructions:)\n((?:.+\n)+)", re.MULTILINE)
_NUMBERS = re.compile(r" *(\d+) +(\d+) +(\d+\.\d+|-)")
_UNIT = re.compile(r"^\[[\d.]+\] *- (\S+)", re.MULTILINE)
_PRESSURE = re.compile(r"^Resource pressure per iteration:\n.*\n(.*)", re.MULTILINE)
_ERROR = re.compile(r"^<stdin>:(\d+):\d+: error: (.*)", re.MULTILINE)


def regions(output: str) -> Iterator[tuple[int, Prediction | str]]:
    """The number in each region's name, with its prediction or why it has none."""
    parts = _REGION.split(output)
    for index, text in zip(parts[1::2], parts[2::2], strict=True):
        if text.strip():  # Some versions print the title of the region that they then stop at.
            yield int(index), _prediction(text)


def errors(diagnostics: str) -> list[tuple[int, str]]:
    """The line and message of each syntax error."""
    return [(int(line), message) for line, message in _ERROR.findall(diagnostics)]


def _prediction(text: str) -> Prediction | str:
    info = _INFO.search(text)
    rows = [found for row in info[2].splitlines() if (found := _NUMBERS.match(row))] if info else []
    if not info or not rows:
        raise OpbenchError(f"cannot read this version of llvm-mca's output: {text.strip()[:200]!r}")
    if len(rows) > 1:
        return f"llvm-mca takes it for {len(rows)} instructions"
    uops, latency, throughput = rows[0].groups()
    loads, stores, end = (info[1].index(column) for column in ("[4]", "[5]", "[6]"))
    return Prediction(
        latency=int(latency),
        throughput=None if throughput == "-" else float(throughput),
        uops=int(uops),
        loads="*" in rows[0].string[loads:stores],
        stores="*" in rows[0].string[stores:end],
        side_effects=rows[0].string[end:].lstrip().startswith("U "),
        resources=_resources(text),
    )


def _resources(text: str) -> tuple[tuple[str, float], ...]:
    pressure = _PRESSURE.search(text)
    used: dict[str, float] = defaultdict(float)
    for unit, cycles in zip(_UNIT.findall(text), pressure[1].split() if pressure else (), strict=False):
        if cycles != "-":
            used[unit] += float(cycles)
    # A unit with three copies is printed as three times 0.33.
    return tuple((unit, round(cycles, 1 if cycles > 0.9 else 2)) for unit, cycles in used.items())
