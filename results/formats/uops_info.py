"""uops.info's table as CSV, with the columns instruction, latency, throughput, uops and ports."""

import math
import re
from collections.abc import Collection

from msgspec.structs import replace

from opbench.results.analysis.unpaired import ANY, HIGHEST, LOWEST
from opbench.results.formats.imported import Imported
from opbench.results.formats.spreadsheet import Row, read_rows
from opbench.results.records.run import (
    Example,
    FormResult,
    Host,
    Latency,
    LatencyKind,
    Origin,
    PortUse,
    Run,
    Status,
    Throughput,
)
from opbench.targets.errors import InputError
from opbench.targets.x86_64 import uops_info

_MOST_PORTS = 16
_BOUND = re.compile(r"\s*(≤|<=)?\s*([\d.,]+)\s*")


def read(text: str, place: str, core: str) -> Imported | None:
    """None if the text is no such table. The table does not say which `core` it is of."""
    rows = read_rows(text, place, ("instruction", "latency", "throughput"), ("latency", "throughput"))
    if rows is None:
        return None
    forms: dict[str, FormResult] = {}
    unmatched = []
    for row in rows:
        if not row["instruction"]:
            raise row.error("instruction", "a name such as 'ADD (R64, R64)'")
        figures = _figures(row)
        if match := uops_info.match(row["instruction"]):
            # Two encodings of one operation have a row each, and are one form to us.
            forms.setdefault(match.form.name, named(figures, match))
        else:
            unmatched.append(row["instruction"])
    if not forms:
        raise InputError(f"{place}: no row names an instruction as uops.info does, such as 'ADD (R64, R64)'")
    return Imported(run_of(forms.values(), core), tuple(unmatched))


def named(figures: FormResult, match: uops_info.Match) -> FormResult:
    example = Example(match.text, match.code.hex())
    return replace(figures, form=match.form.name, extension=match.form.extension, example=example)


def run_of(forms: Collection[FormResult], name: str) -> Run:
    host = Host(target=uops_info.TARGET, cpu=name, core=uops_info.core_of(name), clock="counter")
    return Run(
        host=host, forms=_with_kinds_counted(forms), label=f"uops.info {name}", origin=Origin.REFERENCE
    )


def _with_kinds_counted(forms: Collection[FormResult]) -> tuple[FormResult, ...]:
    """Gives a kind of port, such as `ALU`, as many ports as the table's fastest use of it needs."""
    kinds: dict[str, int] = {}
    for form in forms:
        cycles = min((x.cycles for x in form.throughput if x.cycles), default=math.inf)
        for use in form.ports or ():
            if len(use.ports) == 1 and not uops_info.port_names(name := use.ports[0]):
                kinds[name] = max(kinds.get(name, 1), round(min(use.count / cycles, _MOST_PORTS)))
    ports: dict[tuple[str, ...], tuple[str, ...]] = {
        (name,): tuple(f"{name}.{n}" for n in range(count)) for name, count in kinds.items() if count > 1
    }
    return tuple(
        replace(
            form,
            ports=form.ports and tuple(replace(x, ports=ports.get(x.ports, x.ports)) for x in form.ports),
        )
        for form in forms
    )


def _figures(row: Row) -> FormResult:
    # Throughput is "computed from the ports / measured", and µops are "retired / executed".
    throughput = row.number("throughput", row["throughput"].rpartition("/")[2])
    if row["throughput"].count("/") > 1 or (row["throughput"] and throughput is None):
        raise row.error("throughput", "a number, or two as in 0.50 / 0.50")
    return FormResult(
        form=row["instruction"],
        status=Status.MEASURED,
        latency=_latencies(row),
        throughput=() if throughput is None else (Throughput(cycles=throughput),),
        uops=row.number("uops", row["uops"].partition("/")[0]),
        ports=_ports(row),
    )


def _latencies(row: Row) -> tuple[Latency, ...]:
    text = row["latency"]
    if not text:
        return ()
    # One number stands for every operand pair.
    ends = text[1:-1].split(";") if text[0] + text[-1] == "[]" else [text, text]
    bounds = [bound for end in ends if (bound := _BOUND.fullmatch(end))]
    if not len(bounds) == len(ends) == 2:
        raise row.error("latency", "a latency such as 3, ≤5 or [1;≤6], in a file saved as UTF-8")
    return tuple(
        Latency(
            source=ANY,
            destination=ANY,
            variant=variant,
            cycles=row.number("latency", bound[2]),
            kind=LatencyKind.AT_MOST if bound[1] else LatencyKind.EXACT,
        )
        for variant, bound in zip((LOWEST, HIGHEST), bounds, strict=True)
    )


def _ports(row: Row) -> tuple[PortUse, ...] | None:
    if not row["ports"]:
        return None
    if ports := port_uses(row["ports"]):
        return ports
    raise row.error("ports", "port sets such as 1*p01+1*p5")


def port_uses(text: str) -> tuple[PortUse, ...] | None:
    """None unless the text is like `1*p01+1*p5` or `1*ALU+1*LD`."""
    uses = [re.fullmatch(r"([0-9]{1,9})\*(p[0-9A-F]+|[A-Z]\w+)", use.strip()) for use in text.split("+")]
    if not all(uses):
        return None
    return tuple(PortUse(int(use[1]), uops_info.port_names(use[2]) or (use[2],)) for use in uses if use)
