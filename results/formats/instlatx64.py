"""The instruction latency dumps of AIDA64 that InstLatx64 publishes."""

import re
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from opbench.results.analysis.unpaired import ANY
from opbench.results.formats.imported import Imported
from opbench.results.formats.uops_info import named
from opbench.results.records.run import FormResult, Host, Latency, LatencyKind, Origin, Run, Throughput
from opbench.targets.errors import InputError
from opbench.targets.model import Form
from opbench.targets.x86_64 import instlatx64, uops_info

_START = re.compile(r"\s*(?:Inst\s*)?(\d{1,5})\s+([\w.+/-]+)\s*:")
_CUT_START = re.compile(r"(Inst\s*)?\d+(\s+\S+)?")
_TIME = r"\s*(?:\[[^\]]*\]|(-?\d{1,9}[.,]\d+)\s*ns\s*=\s*(-?\d{1,9}[.,]\d+)\s*c)\s*"
_REST = re.compile(f"(.*?)L:{_TIME}T:{_TIME}")
_CPU = re.compile(r'^(?:CPU#\d+ Type: *"|CPUID CPU Name *:)([^"\n]*)', re.MULTILINE)
_LONGEST_LINE = 300

_ONE_CYCLE = 0.9
"""Below this, the copies of an instruction did not wait for each other."""
_SAME = 1.05


class _Row(NamedTuple):
    feature: str
    name: str
    latency: float | None
    throughput: float | None
    nanoseconds: float | None
    """The throughput again."""


def read(text: str, place: str, core: str) -> Imported | None:
    """None if the text is no such dump. A dump names its CPU, but not the `core`."""
    rows = list(_rows(text, place))
    if not rows:
        return None
    gigahertz = median(
        [row.throughput / row.nanoseconds for row in rows if row.throughput and row.nanoseconds] or [0]
    )
    forms: dict[str, FormResult] = {}
    unmatched = []
    # Where a form has two rows, the one with one register in every operand may be of an idiom.
    for row in sorted(rows, key=lambda row: not instlatx64.has_distinct_registers(row.name)):
        match = instlatx64.match(row.feature, row.name)
        if match and match.form.name in forms:
            continue
        if match and _is_in_cycles(row, gigahertz) and not _is_idiom(row, match.form):
            forms[match.form.name] = named(_figures(row, match.form), match)
        else:
            unmatched.append(row.name)
    if not forms:
        raise InputError(f"{place}: none of its {len(rows)} rows names an instruction that opbench knows")
    brand = _CPU.search(text)
    host = Host(
        target=uops_info.TARGET, cpu=brand[1].strip() if brand else core, core=core, clock="calibrated"
    )
    ordered = tuple(forms[name] for name in sorted(forms))
    run = Run(host=host, forms=ordered, label=f"InstLatx64 {core}", origin=Origin.REFERENCE)
    return Imported(run, tuple(unmatched))


def _rows(text: str, place: str) -> Iterator[_Row]:
    first = None
    for line_number, line in enumerate(text.split("\n"), 1):
        start = _START.match(line := line[:_LONGEST_LINE])
        rest = start and _REST.fullmatch(line, start.end())
        if not (start and rest):
            if (start and "L:" in line) or (first and (start or _CUT_START.fullmatch(line.strip()))):
                raise InputError(f"{place}: line {line_number}: the row is damaged or cut off")
            continue
        if start[1] == first:
            raise InputError(
                f"{place}: line {line_number}: a second dump starts here, but a run is of one CPU"
            )
        first = first or start[1]
        _, latency, nanoseconds, throughput = (_time(one) for one in rest.groups()[1:])
        yield _Row(start[2], rest[1].strip(), latency, throughput, nanoseconds)


def _time(text: str | None) -> float | None:
    return float(text.replace(",", ".")) if text and text[0] != "-" else None


def _is_in_cycles(row: _Row, gigahertz: float) -> bool:
    """For stores that bypass the cache, the column of cycles repeats the nanoseconds."""
    cycles, nanoseconds = row.throughput or 0, row.nanoseconds or 0
    return cycles >= 0.75 * (nanoseconds - 0.005) * gigahertz


def _is_idiom(row: _Row, form: Form) -> bool:
    inputs = [one for one in form.operands if one.explicit and one.reads and one.registers and not one.parent]
    is_quick = row.latency is not None and row.latency < _ONE_CYCLE
    return is_quick and len(inputs) > 1 and not instlatx64.has_distinct_registers(row.name)


def _figures(row: _Row, form: Form) -> FormResult:
    """The dump times copies of an instruction whether they form a chain or not, and for both columns.

    Where the two come out the same, either one may have limited the other, so both are upper bounds.
    """
    latency, throughput = row.latency, row.throughput
    if not (any(one.reads for one in form.operands) and any(one.writes for one in form.operands)):
        latency = None
    is_quick = latency is not None and latency < _ONE_CYCLE
    is_tied = latency is not None and not is_quick and latency <= _SAME * (throughput or 0)
    kind = LatencyKind.AT_MOST if is_quick or is_tied else LatencyKind.EXACT
    return FormResult(
        form=form.name,
        latency=() if latency is None else (Latency(ANY, ANY, kind, cycles=latency),),
        throughput=() if throughput is None else (Throughput(cycles=throughput, breaker=is_tied),),
    )
