"""What the table page loads: the list of forms, each column's cells, and how the columns differ."""

import math
import re
from collections.abc import Mapping, Sequence

from opbench.results.analysis.comparison import Difference, Verdict, judged
from opbench.results.analysis.figure_history import change_size
from opbench.results.dashboard.columns import Column
from opbench.results.dashboard.form_data import shard_of
from opbench.results.dashboard.newest import Dates
from opbench.results.records.readings import in_full_scheduler_beside, reading_of, usual
from opbench.results.records.run import (
    Figure,
    FormResult,
    LatencyKind,
    Status,
    burst_latencies,
    figure_name,
    is_trapped,
)
from opbench.results.records.run_json import Json
from opbench.results.records.text import LEAST_FOR_RATIO, ports_text
from opbench.targets.form_names import has_memory, split_name

FormIndex = Mapping[tuple[str, str], int]
"""Where each form, by target and name, stands in the site's list."""

_WORD = re.compile(r"\{[^{}]*\}|[^\W\d]\w*")


def list_forms(columns: Sequence[Column]) -> list[Json]:
    results: dict[tuple[str, str], list[FormResult]] = {}
    for column in columns:
        for form in column.forms.values():
            results.setdefault((column.run.host.target, form.form), []).append(form)
    return [
        {
            "name": name,
            "target": target,
            "mnemonic": split_name(name)[0],
            "extension": next((form.extension for form in forms if form.extension), None),
            "opcode": next((form.llvm_opcode for form in forms if form.llvm_opcode), None),
            "operands": _operand_kinds(split_name(name)[1]),
            "shard": shard_of(name),
        }
        for (target, name), forms in sorted(results.items(), key=lambda item: _natural(*item[0]))
    ]


def _natural(target: str, name: str) -> tuple[str, str, str]:
    """Puts reg8 before reg16."""
    return target, re.sub("[0-9]+", lambda digits: digits[0].zfill(6), name), name


def _operand_kinds(operands: str) -> list[str]:
    """Each word, and its kind of any size: `reg32` is also `reg`. Any address is a `mem`."""
    kinds = {kind for word in _WORD.findall(operands) for kind in (word, word.rstrip("0123456789"))}
    return sorted(kinds | {"mem"} if has_memory(operands) else kinds)


def cells(column: Column, index: FormIndex) -> dict[int, object]:
    target = column.run.host.target
    last = len(column.timeline.runs) - 1
    return {index[target, x]: _cell(form, column.dates[x], last) for x, form in column.forms.items()}


def _cell(form: FormResult, dates: Dates, last: int) -> Json:
    if form.status is not Status.MEASURED:
        return {"status": form.status.value, "reason": form.reason}
    latency = usual(burst_latencies(form))
    cell: Json = {
        "latency": _briefs(latency, dates, last),
        "throughput": _briefs(usual(form.throughput), dates, last),
    }
    if crowded := in_full_scheduler_beside(latency, form):
        cell["full"] = _briefs(crowded, dates, last)
    if is_trapped(form):
        cell["trapped"] = True
    if form.ports is not None:
        cell["ports"] = ports_text(form.ports)
    if form.uops is not None:
        cell["uops"] = form.uops
    return cell


def _briefs(figures: Sequence[Figure], dates: Dates, last: int) -> list[Json]:
    """A figure that is not of the last run names its own."""
    briefs = []
    for figure in figures:
        reading = reading_of(figure)
        briefs.append(_brief(reading.cycles, reading.kind, reading.stable))
        if (run := dates.of(figure_name(figure))) != last:
            briefs[-1]["run"] = run
    return briefs


def _brief(cycles: float | None, kind: str, stable: bool = True) -> Json:
    """Says only what is unusual, as the page must load tens of thousands."""
    brief: Json = {"cycles": cycles and round(cycles, 2)}
    if kind != LatencyKind.EXACT:
        brief["kind"] = kind
    if not stable:
        brief["stable"] = False
    return brief


def differences(base: Column, columns: Sequence[Column], index: FormIndex, threshold: float) -> Json:
    """For each other column and form, the latency and the throughput that differ most, each way."""
    target = base.run.host.target
    found: Json = {}
    for other in columns:
        if (
            other is base
            or other.run.host.target != target
            or base.run.host.emulated
            or other.run.host.emulated
        ):
            continue
        largest: dict[int, dict[tuple[str, bool], tuple[float, Difference]]] = {}
        for pair, verdict in judged(base.side, other.side, threshold, only_apart=True):
            if verdict in (Verdict.SLOWER, Verdict.FASTER):
                of_form = largest.setdefault(index[target, pair.form], {})
                kind, size = (pair.figure.partition(" ")[0], pair.slower), _size(*pair.cycles)
                if kind not in of_form or size > of_form[kind][0]:
                    of_form[kind] = size, pair
        found[str(other.index)] = {
            form: [_difference(*one) for one in kinds.values()] for form, kinds in largest.items()
        }
    return found


def _size(before: float, after: float) -> float:
    """By the ratio that the page shows, where there is one."""
    has_ratio = min(before, after) >= LEAST_FOR_RATIO
    return abs(math.log(after / before)) if has_ratio else change_size(before, after)


def _difference(size: float, pair: Difference) -> list[object]:
    before, after = (_brief(one.cycles, one.kind) for one in (pair.before, pair.after))
    return [pair.figure, round(size if pair.slower else -size, 4), before, after, pair.trapped]
