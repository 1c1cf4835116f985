"""Changes in a core's structure, for the reports of `compare` and `regressions`."""

from collections.abc import Sequence

from opbench.results.analysis.structure_changes import StructureChange
from opbench.results.records.run_json import Json
from opbench.results.records.structure import amount_text
from opbench.results.reports.gate_report import Section
from opbench.results.reports.terminal import Style


def to_json(change: StructureChange) -> Json:
    return {
        "name": change.name,
        "unit": change.unit,
        "before": change.before,
        "after": change.after,
        "change": "worse" if change.is_worse else "better",
        "run": change.run.name,
        "confirmed": change.is_confirmed,
    }


def row(change: StructureChange, with_run: bool) -> list[str]:
    remark = "worse" if change.is_worse else "better"
    if with_run:
        remark = f"since run {change.run.name}" + ", not yet confirmed" * (not change.is_confirmed)
    return [change.name, *(amount_text(x, change.unit) for x in (change.before, change.after)), remark]


def section(title: str, changes: Sequence[StructureChange], with_runs: bool = False) -> Section:
    rows = [row(change, with_runs) for change in changes]
    style = Style.BAD if any(x.is_worse and x.is_confirmed for x in changes) else Style.STRONG
    return Section(title, ("value", "before", "after", "change"), "lrrw", rows, style=style)
