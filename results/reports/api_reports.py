"""What the Python interface returns for the jobs whose result is no run."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NoReturn

from opbench.results.analysis.comparison import Comparison
from opbench.results.analysis.regressions import Findings, verdict_of
from opbench.results.records import snippet_records
from opbench.results.records.notebook import Glance, Record, glance_at
from opbench.results.records.run import Host, Run
from opbench.results.records.run_json import Json
from opbench.results.reports import check_report, comparison_report, regressions_report
from opbench.results.reports.gate_report import VERDICTS
from opbench.results.store.store import RunSummary

_CHANGE = ("form", "figure", "before", "after")


@dataclass(frozen=True, repr=False)
class Report:
    json: Json
    """What the command prints with `--json`."""
    warnings: Sequence[str]
    """What the command prints on standard error."""
    _records: Sequence[Record]
    _lines: Sequence[str]
    _columns: Sequence[str]

    def records(self) -> list[Record]:
        """Flat rows, as `pandas.DataFrame` takes them."""
        return [dict(record) for record in self._records]

    def _glance(self) -> Glance:
        return glance_at([*self._lines, *self.warnings[:5]], self._records, self._columns)

    def __repr__(self) -> str:
        return self._glance().text()

    def _repr_html_(self) -> str:
        return self._glance().html()


class GateReport(Report):
    @property
    def verdict(self) -> str:
        """`pass`, `regression` or `inconclusive`."""
        return str(self.json["verdict"])

    def __bool__(self) -> NoReturn:
        # Otherwise `assert api.compare(...)` would pass whatever was found.
        raise TypeError('a gate has three verdicts; ask whether its verdict == "pass"')


@dataclass(frozen=True, repr=False)
class CheckReport(Report):
    patch: bytes
    """The diff, if one was asked for and the model could be improved."""


def _flat(rows: Iterable[Json], keys: Sequence[str]) -> list[Record]:
    return [{key: row.get(key) for key in keys} for row in rows]


def _gate(
    verdict: str, data: Json, doubts: Iterable[Json], rows: Iterable[Json], keys: Sequence[str]
) -> GateReport:
    coverage = data["coverage"]
    lines = [f"{verdict}: judged {coverage['judged']:,} of {coverage['total']:,} figures."]
    lines += list(dict.fromkeys(f"{doubt['cause']} {doubt['advice']}" for doubt in doubts))[:3]
    records = _flat(rows, (*_CHANGE, "change", "reason", *keys))
    shown = [*_CHANGE, "change", *(key for key in keys if key in ("core", "host"))]
    return GateReport(data, (), records, lines, shown)


def of_comparison(comparison: Comparison) -> GateReport:
    data = comparison_report.to_json(comparison)
    rows = [*(x | {"change": "fails"} for x in data["failures"]), *data["differences"]]
    keys = "before_kind", "after_kind", "before_spread", "after_spread", "trapped", "group", "measure_command"
    return _gate(comparison_report.verdict_name(comparison), data, data["doubts"], rows, keys)


def of_regressions(findings: Sequence[Findings]) -> GateReport:
    data = regressions_report.to_json(findings)
    rows = [
        event
        | row
        | {"change": change if rows == "differences" else "fails", "run": event["runs"][1].get("id")}
        for events, change in (("regressions", "slower"), ("improvements", "faster"))
        for event in data[events]
        for rows in ("failures", "differences")
        for row in event[rows]
    ]
    histories = (one for cpu in data["cpus"] for one in (cpu, *cpu["hosts"]) if not one["retired"])
    doubts = (doubt for history in histories for doubt in history["doubts"])
    return _gate(
        VERDICTS[verdict_of(findings)], data, doubts, rows, ("kind", "shape", "run", "cpu", "core", "host")
    )


def of_check(check: check_report.Check) -> CheckReport:
    data, agreement = check_report.to_json(check), check.findings.agreement
    share = "Cannot tell how far it agrees" if agreement.share is None else f"{agreement.agreeing:,} agree"
    line = f"Judged {agreement.judged:,} of {agreement.total:,} figures. {share}."
    rows = (x | {"model": x["before"], "measured": x["after"]} for x in data["differences"])
    shown = ("form", "figure", "model", "measured")
    records = _flat(rows, (*shown, "llvm_opcode", "group"))
    return CheckReport(data, check.warnings, records, [line], shown, check.patch.diff if check.patch else b"")


def of_timings(
    host: Host, is_sandboxed: bool, results: Sequence[snippet_records.SnippetResult], warnings: Sequence[str]
) -> Report:
    data = json.loads(snippet_records.dumps(host, is_sandboxed, results))
    rows = (x | {"by": (x.get("bound") or {}).get("by")} for x in data["snippets"])
    shown = ("name", "cycles", "stable", "by", "reason")
    records = _flat(rows, (*shown, "status", "spread", "ipc", "bytes_per_pass", "note"))
    return Report(data, warnings, records, ["Core cycles for each pass"], shown)


def of_predictions(
    runs: Mapping[str, Run], snippets: Sequence[snippet_records.PredictedSnippet], warnings: Sequence[str]
) -> Report:
    data = json.loads(snippet_records.dump_predictions(runs, map(snippet_records.prediction_line, snippets)))
    rows = (
        x | {"name": snippet["name"], "missing": "; ".join(x["missing"]) or None}
        for snippet in data["snippets"]
        for x in snippet["predictions"]
    )
    shown = ("name", "run", "cycles", "by", "missing", "reason")
    return Report(data, warnings, _flat(rows, shown), ["Predicted core cycles for each pass"], shown)


def summary_record(run: RunSummary) -> Record:
    header, host = run.header, run.header.host
    return {
        "id": run.id, "created": header.created, "label": header.label, "origin": header.origin.value,
        "target": host.target, "cpu": host.cpu, "core": host.core, "host": host.name,
        "partial": header.partial, "emulated": host.emulated,
        "measured": run.measured, "skipped": run.skipped, "failed": run.failed,
    }  # fmt: skip
