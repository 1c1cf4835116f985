"""A run as a Markdown table with a row for each figure."""

from collections.abc import Iterator

from opbench.results.records.readings import figures_of, reading_of
from opbench.results.records.run import Figure, FormResult, Probed, Run, Status
from opbench.results.records.structure import amount_text
from opbench.results.records.text import cycles_text, markdown_table, markdown_text, ports_text, run_title


def write(run: Run) -> str:
    width = 5 if any(form.ports is not None or form.ports_reason for form in run.forms) else 4
    rows = [row[:width] for form in run.forms for row in _rows(form)]
    table = markdown_table(rows, ("form", "figure", "cycles", "notes", "ports")[:width], "llrll"[:width])
    tables = [table] if run.forms or not run.structure else []
    if run.structure:
        values = [[x.name, amount_text(x.value, x.unit), _notes(x)] for x in run.structure]
        tables.append(markdown_table(values, ("structure", "value", "notes"), "lrl"))
    return "\n\n".join([f"## {markdown_text(run_title(run))}", *tables]) + "\n"


def _notes(value: Figure | Probed) -> str:
    return "; ".join(filter(None, ["" if value.stable else "unstable", value.note]))


def _rows(form: FormResult) -> Iterator[list[str]]:
    if form.status is not Status.MEASURED:
        yield [form.form, "", "", f"{form.status}: {form.reason or 'no reason'}", ""]
    ports = f"not known: {form.ports_reason}" if form.ports_reason else ports_text(form.ports)
    for name, figure in figures_of(form).items():
        yield [form.form, name, cycles_text(reading_of(figure)), _notes(figure), ports]
    for gap in form.gaps:
        yield [form.form, gap.figure, "", gap.reason, ports]
