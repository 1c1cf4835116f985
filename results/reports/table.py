"""A run as a table for the terminal."""

import statistics
import textwrap
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from opbench.results.records.run import Figure, FormResult, Latency, LatencyKind, Run, Status, Throughput
from opbench.results.reports.terminal import table
from opbench.results.reports.text import counted, ports_text, printable, printable_lines

_HEADERS = ("form", "throughput", "latency", "from -> to", "µops", "ports", "notes")
_ALIKE = 0.06
"""Latencies this close, in cycles or in hundredths of a long one, share a row."""
_LEGEND = {
    "?": "? unstable: do not rely on it",
    "≤": "≤ at most: includes a share of a helper instruction",
    "+": "+ includes instructions that break a chain, pad the code or keep the snippet going",
}
_LISTED_FORMS = 8

Row = list[str]


def render(run: Run, show_snippets: bool = False) -> str:
    measured = [form for form in run.forms if form.status is Status.MEASURED]
    sections = [_figures(measured)] if measured else []
    sections += _unmeasured([form for form in run.forms if form.status is not Status.MEASURED])
    if show_snippets:
        figures = (figure for form in measured for figure in (*form.throughput, *form.latency))
        sections += [printable_lines(figure.snippet.rstrip()) for figure in figures if figure.snippet]
    return "\n\n".join(sections)


def _figures(forms: Sequence[FormResult]) -> str:
    rows = [row for form in forms for row in _rows(form)]
    kept = [column for column in range(len(_HEADERS)) if column < 3 or any(row[column] for row in rows)]
    text = table(([row[c] for c in kept] for row in rows), [_HEADERS[c] for c in kept], "l" * len(kept))
    marks = {character for row in rows for cell in row[1:3] for character in cell}
    legend = ["Core cycles ± spread; throughput is cycles per instruction."]
    return "\n".join([text, "", *legend, *(line for mark, line in _LEGEND.items() if mark in marks)])


def _rows(form: FormResult) -> Iterator[Row]:
    figures: list[Figure] = [*form.throughput, *form.latency]
    variants = list(dict.fromkeys([None, *(figure.variant for figure in figures)]))
    for variant in variants:
        throughputs = [figure for figure in form.throughput if figure.variant == variant]
        latencies = _alike([figure for figure in form.latency if figure.variant == variant])
        notes = [_note(figure) for figure in figures if figure.variant == variant]
        ports, uops = [], []
        if variant is None:
            notes = [*form.traits, *notes, *_gap_notes(form)]
            notes += [f"no ports: {form.ports_reason}"] if form.ports_reason else []
            ports, uops = [ports_text(form.ports)], ["" if form.uops is None else f"{form.uops:g}"]
        columns = (
            [f"· {variant}" if variant else form.form],
            [_throughput(figure) for figure in throughputs],
            [_latency(group) for group, _ in latencies],
            [ends for _, ends in latencies],
            uops,
            ports,
            list(dict.fromkeys(filter(None, notes))),
        )
        yield from map(list, zip_longest(*columns, fillvalue=""))


def _note(figure: Figure) -> str | None:
    return figure.note if figure.stable else f"unstable: {figure.note or 'it never settled'}"


def _gap_notes(form: FormResult) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for gap in form.gaps:
        by_reason.setdefault(gap.reason, []).append(gap.figure)
    return [
        f"no {figures[0]}{f' and {len(figures) - 1} more' if figures[1:] else ''}: {reason}"
        for reason, figures in by_reason.items()
    ]


def _number(cycles: float, spread: float, bound: bool, marks: str) -> str:
    number = f"{'≤' * bound}{cycles:.2f}".rjust(7)
    return f"{number} ±{spread:.2f}{marks and ' '}{marks}"


def _throughput(figure: Throughput) -> str:
    if figure.cycles is None:
        return ""
    return _number(figure.cycles, figure.spread, False, "+" * figure.breaker + "?" * (not figure.stable))


def _latency(group: Sequence[Latency]) -> str:
    doubt = "" if group[0].stable else "?"
    values = [figure.cycles for figure in group if figure.cycles is not None]
    if not values:
        return f"independent {doubt}".rstrip()
    middle = statistics.median_low(values)
    spread = max(abs((figure.cycles or 0) - middle) + figure.spread for figure in group)
    return _number(middle, spread, group[0].kind is LatencyKind.AT_MOST, doubt)


def _alike(figures: Sequence[Latency]) -> list[tuple[list[Latency], str]]:
    """Groups of figures that read the same, each with its pairs as `inputs -> outputs`."""
    groups: list[list[Latency]] = []
    for figure in sorted(figures, key=lambda figure: figure.cycles or 0):
        cycles = figure.cycles or 0
        for group in groups:
            is_close = cycles - (group[0].cycles or 0) <= max(_ALIKE, cycles / 100)
            if is_close and (group[0].kind, group[0].stable) == (figure.kind, figure.stable):
                group.append(figure)
                break
        else:
            groups.append([figure])
    return [row for group in groups for row in _products(sorted(group, key=figures.index))]


def _products(group: Sequence[Latency]) -> Iterator[tuple[list[Latency], str]]:
    """Splits a group so that in each part every input leads to every output."""
    outputs: dict[str, list[str]] = {}
    for figure in group:
        outputs.setdefault(figure.source, []).append(figure.destination)
    inputs: dict[tuple[str, ...], list[str]] = {}
    for source, destinations in outputs.items():
        inputs.setdefault(tuple(destinations), []).append(source)
    for ends, sources in inputs.items():
        yield [x for x in group if x.source in sources], f"{', '.join(sources)} -> {', '.join(ends)}"


def _unmeasured(forms: Sequence[FormResult]) -> list[str]:
    by_reason: dict[tuple[Status, str], list[str]] = {}
    for form in forms:
        by_reason.setdefault((form.status, form.reason or "no reason given"), []).append(form.form)
    lines = []
    for (status, reason), names in by_reason.items():
        more = [f"and {len(names) - _LISTED_FORMS} more"] if len(names) > _LISTED_FORMS else []
        listed = printable("; ".join([*names[:_LISTED_FORMS], *more]))
        lines.append(f"{counted(len(names), 'form')} {status}: {printable(reason)}")
        lines += textwrap.wrap(listed, 100, initial_indent="    ", subsequent_indent="    ")
    return ["\n".join(lines)] if lines else []
