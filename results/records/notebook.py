"""Results as flat records, and those as a short table for a notebook or Python's prompt."""

import html
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from opbench.results.records.readings import figures_of, in_full_scheduler_beside, reading_of, usual
from opbench.results.records.run import Figure, FormResult, Latency, Run, Status, burst_latencies
from opbench.results.records.text import counted, cycles_text, ports_text, printable, run_title
from opbench.targets.figure_names import FULL_SCHEDULER

Record = dict[str, Any]
"""Its values are text, numbers, booleans or None."""

ROWS_SHOWN = 10
_CELL_CHARACTERS = 120
_FIGURE_KEYS = ("figure", "type", "from", "to", "variant", "cycles", "kind", "spread", "stable", "note")


@dataclass(frozen=True)
class Glance:
    lines: Sequence[str]
    rows: Sequence[Mapping[str, object]]
    """The first few."""
    more: str = ""

    def _cells(self) -> list[list[str]]:
        return [[_cell(value) for value in row.values()] for row in self.rows]

    def text(self) -> str:
        rows = [*map(list, self.rows[:1]), *self._cells()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        body = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join(filter(None, [*map(printable, self.lines), *body, self.more]))

    def html(self) -> str:
        def row(tag: str, cells: Sequence[str]) -> str:
            return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

        head = "".join(row("th", list(one)) for one in self.rows[:1])
        body = "".join(row("td", cells) for cells in self._cells())
        lines = "".join(f"<p>{html.escape(printable(line))}</p>" for line in self.lines)
        # Without these classes, Jupyter takes text between two dollar signs for a formula.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{lines}'
            f"<table><thead>{head}</thead><tbody>{body}</tbody></table><p>{self.more}</p></div>"
        )


def glance_at(lines: Sequence[str], records: Sequence[Record], columns: Sequence[str]) -> Glance:
    first = records[:ROWS_SHOWN]
    kept = [name for name in columns if any(record[name] is not None for record in first)]
    return Glance(lines, [{name: x[name] for name in kept} for x in first], _more(len(records), "record"))


def _more(count: int, noun: str) -> str:
    return f"… and {counted(count - ROWS_SHOWN, f'more {noun}')}; see records()" if count > ROWS_SHOWN else ""


def _cell(value: object) -> str:
    text = "" if value is None else f"{value:.2f}" if isinstance(value, float) else printable(str(value))
    return text if len(text) <= _CELL_CHARACTERS else text[: _CELL_CHARACTERS - 1] + "…"


def records_of(run: Run) -> list[Record]:
    about = {"run": run.label or run.id, "core": run.host.core, "origin": run.origin.value}
    about_host = {"emulated": run.host.emulated}
    return [record | about | about_host for form in run.forms for record in form_records(form)]


def form_records(form: FormResult) -> Iterator[Record]:
    """One for each figure. A form with none has one record, for its status."""
    first = {"form": form.form, **dict.fromkeys(_FIGURE_KEYS)}
    last = {
        "status": form.status.value,
        "reason": form.reason,
        "extension": form.extension,
        "llvm_opcode": form.llvm_opcode,
        "uops": form.uops,
        "ports": ports_text(form.ports) or None,
    }
    figures = figures_of(form)
    for name, x in figures.items():
        pair = (x.source, x.destination) if isinstance(x, Latency) else (None, None)
        values = name, name.partition(" ")[0], *pair, x.variant, x.cycles, reading_of(x).kind
        yield first | dict(zip(_FIGURE_KEYS, (*values, x.spread, x.stable, x.note), strict=True)) | last
    if not figures:
        yield first | last


def glance_at_run(run: Run) -> Glance:
    measured = sum(form.status is Status.MEASURED for form in run.forms)
    rows = [_brief(form) for form in run.forms[:ROWS_SHOWN]]
    kept = [name for name in rows[0] if any(row[name] for row in rows)] if rows else []
    lines = [run_title(run), f"{counted(len(run.forms), 'form')}, {measured:,} with figures, in core cycles"]
    return Glance(lines, [{name: row[name] for name in kept} for row in rows], _more(len(run.forms), "form"))


def _brief(form: FormResult) -> dict[str, str]:
    latency, throughput = usual(burst_latencies(form)), usual(form.throughput)
    crowded = in_full_scheduler_beside(latency, form)
    brief = {"form": form.form, "latency": _span(latency), FULL_SCHEDULER: _span(crowded)}
    brief["throughput"] = _span(throughput)
    status = "" if form.status is Status.MEASURED else f"{form.status}: {form.reason or 'no reason given'}"
    return brief | {"ports": ports_text(form.ports), "status": status}


def _span(figures: Sequence[Figure]) -> str:
    readings = list(map(reading_of, figures))
    timed = sorted((x for x in readings if x.cycles is not None), key=lambda x: x.cycles or 0) or readings
    ends = dict.fromkeys(map(cycles_text, timed[:1] + timed[-1:]))
    return " – ".join(ends) + " ?" * (not all(x.stable for x in readings))


def glance_at_form(form: FormResult) -> Glance:
    rows = [
        {"figure": name, "cycles": cycles_text(reading_of(x)) + " ?" * (not x.stable), "note": x.note}
        for name, x in figures_of(form).items()
    ]
    brief = _brief(form)
    return Glance(list(filter(None, [form.form, brief["status"], brief["ports"]])), rows)


def form_line(form: FormResult) -> str:
    name, *rest = _brief(form).items()
    return printable(f"<FormResult {name[1]}: {'; '.join(f'{key} {text}' for key, text in rest if text)}>")
