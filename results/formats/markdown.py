"""A run as a Markdown table with a row for each figure."""

from collections.abc import Iterator

from opbench.results.records.readings import figures_of, reading_of
from opbench.results.records.run import FormResult, Run, Status
from opbench.results.records.text import cycles_text, markdown_table, markdown_text, ports_text, run_title


def write(run: Run) -> str:
    width = 5 if any(form.ports is not None or form.ports_reason for form in run.forms) else 4
    rows = [row[:width] for form in run.forms for row in _rows(form)]
    table = markdown_table(rows, ("form", "figure", "cycles", "notes", "ports")[:width], "llrll"[:width])
    return f"## {markdown_text(run_title(run))}\n\n{table}\n"


def _rows(form: FormResult) -> Iterator[list[str]]:
    if form.status is not Status.MEASURED:
        yield [form.form, "", "", f"{form.status}: {form.reason or 'no reason'}", ""]
    ports = f"not known: {form.ports_reason}" if form.ports_reason else ports_text(form.ports)
    for name, figure in figures_of(form).items():
        notes = "; ".join(filter(None, ["" if figure.stable else "unstable", figure.note]))
        yield [form.form, name, cycles_text(reading_of(figure)), notes, ports]
    for gap in form.gaps:
        yield [form.form, gap.figure, "", gap.reason, ports]
