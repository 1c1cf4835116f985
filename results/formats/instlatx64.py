"""The instruction latency dumps of AIDA64 that InstLatx64 publishes."""

import re
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from opbench.results.analysis.unpaired import ANY
from opbench.results.formats.imported import Imported
from opbench.results.formats.uops_info import named
from opbench.results.records.run import FormResult, Host, Latency, LatencyKind, Origin, Run, Throughput
from opbench.targets.core_ids import identified_core
from opbench.targets.errors import InputError
from opbench.targets.model import Form
from opbench.targets.x86_64 import instlatx64, uops_info

_START = re.compile(r"\s*(?:Inst\s*)?(\d{1,5})\s+([\w.+/!-]+)\s*:")
_CUT_START = re.compile(r"(Inst\s*)?\d+(\s+\S+)?")
_TIME = r"\s*(?:\[[^\]]*\]|(-?\d{1,9}[.,]\d+)\s*ns\s*=\s*(-?\d{1,9}[.,]\d+)\s*c)\s*"
_NUMBER = r"\s*(-?\d{1,9}[.,]\d+)\s*"
# Where wide instructions slowed the clock, the cycles follow again in brackets, counted at that clock.
_SLOWED = rf"(?:\(\s*(?:[\d.,]+GHz L:{_NUMBER})?(?:[\d.,]+GHz T:{_NUMBER})?\)\s*)?"
_REST = re.compile(f"(.*?)L:{_TIME}T:{_TIME}{_SLOWED}")
_BANDWIDTH = re.compile(rf"(.*?)BW in \w+:{_NUMBER}B/c\s*\d+\s*Mi?B/s\s*")
_SIGNATURE = re.compile(
    r"^(?:CPUID Revision *: *|CPU#\d+ Vendor:.*CoreType:0x)([0-9A-Fa-f]{8})", re.MULTILINE
)
_VENDOR = re.compile("GenuineIntel|AuthenticAMD")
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
    nominal: float | None
    """And again, in cycles of the clock's usual speed."""


def read(text: str, place: str, core: str | None, stem: str) -> Imported | None:
    """None if the text is no such dump. `stem` is of the file's name."""
    rows = list(_rows(text, place))
    if not rows:
        return None
    gigahertz = median(
        [row.nominal / row.nanoseconds for row in rows if row.nominal and row.nanoseconds] or [0]
    )
    forms: dict[str, FormResult] = {}
    unmatched = []
    # Where a form has two rows, the one with one register in every operand may be of an idiom.
    for row in sorted(rows, key=lambda row: not instlatx64.has_distinct_registers(row.name)):
        match = (row.latency, row.throughput) != (None, None) and instlatx64.match(row.feature, row.name)
        if match and match.form.name in forms:
            continue
        if match and _is_in_cycles(row, gigahertz) and not _is_idiom(row, match.form):
            forms[match.form.name] = named(_figures(row, match.form), match)
        else:
            unmatched.append(row.name)
    if not forms:
        raise InputError(f"{place}: none of its {len(rows)} rows names an instruction that opbench knows")
    brand, name = _CPU.search(text), core or stem
    core = core or _identified(text) or stem
    host = Host(
        target=uops_info.TARGET, cpu=brand[1].strip() if brand else name, core=core, clock="calibrated"
    )
    ordered = tuple(forms[name] for name in sorted(forms))
    run = Run(host=host, forms=ordered, label=f"InstLatx64 {name}", origin=Origin.REFERENCE)
    return Imported(run, tuple(unmatched))


def _identified(text: str) -> str | None:
    """The core, by the CPUID of the dump's header."""
    signature, vendor = _SIGNATURE.search(text), _VENDOR.search(text)
    if not (signature and vendor):
        return None
    number = int(signature[1], 16)
    cpuinfo = {
        "vendor_id": vendor[0],
        "cpu family": str((number >> 8 & 15) + (number >> 20 & 0xFF)),
        "model": str(number >> 4 & 15 | number >> 12 & 0xF0),
        "flags": "avx512_vnni" if re.search("AVX-?512_?VNNI", text) else "",
    }

    def mask(name: str) -> int:
        found = re.search(rf"{name}: *0x([0-9A-Fa-f]{{1,64}})", text)
        return int(found[1], 16) if found else 0

    used = mask("Used CPUs: *1 ProcMask")
    return identified_core(
        cpuinfo, "core" if used & mask("PCoreMask") else "atom" if used & mask("ECoreMask") else ""
    )


def _rows(text: str, place: str) -> Iterator[_Row]:
    first = None
    for line_number, line in enumerate(text.split("\n"), 1):
        start = _START.match(line := line[:_LONGEST_LINE])
        rest = start and _REST.fullmatch(line, start.end())
        if start and not rest and (moved := _BANDWIDTH.fullmatch(line, start.end())):
            yield _Row(start[2], moved[1].strip(), None, None, None, None)
            continue
        if not (start and rest):
            if (start and "L:" in line) or (first and (start or _CUT_START.fullmatch(line.strip()))):
                raise InputError(f"{place}: line {line_number}: the row is damaged or cut off")
            continue
        if start[1] == first:
            raise InputError(
                f"{place}: line {line_number}: a second dump starts here, but a run is of one CPU"
            )
        first = first or start[1]
        _, latency, nanoseconds, nominal, slowed_latency, slowed = map(_time, rest.groups()[1:])
        yield _Row(
            start[2], rest[1].strip(), slowed_latency or latency, slowed or nominal, nanoseconds, nominal
        )


def _time(text: str | None) -> float | None:
    return float(text.replace(",", ".")) if text and text[0] != "-" else None


def _is_in_cycles(row: _Row, gigahertz: float) -> bool:
    """For stores that bypass the cache, the column of cycles repeats the nanoseconds."""
    cycles, nanoseconds = row.nominal or 0, row.nanoseconds or 0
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
