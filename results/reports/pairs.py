"""One form for the terminal: its throughput, and its latency for each pair of input and output."""

import statistics
from collections.abc import Iterator, Sequence

from opbench.results.records.run import Figure, FormResult, Latency, LatencyKind, Throughput
from opbench.results.records.text import ports_text
from opbench.results.reports.terminal import Style, labelled, paint, paragraph
from opbench.targets.figure_names import case_of, in_full_scheduler

_ALIKE = 0.06
"""Latencies this close, in cycles or in hundredths of a long one, share a line."""
_LABEL, _FIGURE = 14, 17
"""The widths of the first two columns."""


def are_alike(low: float, high: float) -> bool:
    return high - low <= max(_ALIKE, high / 100)


def details(form: FormResult) -> str:
    lines = [paragraph(form.form, hanging="    ", style=Style.STRONG)]
    figures: list[Figure] = [*form.throughput, *form.latency]
    for variant in dict.fromkeys([None, *(case_of(figure.variant) for figure in figures)]):
        if variant:
            lines.append(paragraph(variant, "  · ", style=Style.COMMAND))
        for figure in form.throughput:
            if figure.variant == variant and figure.cycles is not None:
                lines.append(_line("throughput", _throughput(figure), figure.stable, ""))
        groups = _alike([figure for figure in form.latency if figure.variant == variant])
        crowded = _alike([figure for figure in form.latency if figure.variant == in_full_scheduler(variant)])
        groups += [(group, f"{ends}, in a full scheduler") for group, ends in crowded]
        for at, (group, ends) in enumerate(groups):
            lines.append(_line("" if at else "latency", _latency(group), group[0].stable, ends))
        if variant is None and form.uops is not None:
            lines.append(_fact("µops", f"{form.uops:g}"))
        if variant is None and form.ports is not None:
            lines.append(_fact("ports", ports_text(form.ports)))
        elif variant is None and form.ports_reason:
            lines.append(_fact("no ports", form.ports_reason))
        lines += [_fact("note", note) for note in notes_of(form, variant)]
    return "\n".join(lines)


def marks_of(form: FormResult) -> Iterator[str]:
    yield from ("?" for figure in (*form.throughput, *form.latency) if not figure.stable)
    yield from ("≤" for figure in form.latency if figure.kind is LatencyKind.AT_MOST)
    yield from ("+" for figure in form.throughput if figure.breaker)


def notes_of(form: FormResult, variant: str | None) -> list[str]:
    notes = [
        _note(figure) for figure in (*form.throughput, *form.latency) if case_of(figure.variant) == variant
    ]
    if variant is None:
        notes = [*form.traits, *notes, *_gap_notes(form)]
    return list(dict.fromkeys(filter(None, notes)))


def _line(label: str, figure: str, is_stable: bool, ends: str) -> str:
    start = f"  {label}".ljust(_LABEL - 2)
    line = labelled(start + figure, Style.PLAIN, ends, _LABEL + _FIGURE)
    return line.replace(
        paint(figure, Style.PLAIN), paint(figure, Style.GOOD if is_stable else Style.DOUBT), 1
    )


def _fact(label: str, text: str) -> str:
    return paragraph(text, f"  {label}".ljust(_LABEL + 2))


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
    number = f"{'≤' * bound}{cycles:.2f}".rjust(8)
    return f"{number} ±{spread:.2f}{marks and ' '}{marks}"


def _throughput(figure: Throughput) -> str:
    return _number(figure.cycles or 0, figure.spread, False, "+" * figure.breaker + "?" * (not figure.stable))


def _latency(group: Sequence[Latency]) -> str:
    doubt = "" if group[0].stable else "?"
    values = [figure.cycles for figure in group if figure.cycles is not None]
    if not values:
        return f"    independent {doubt}".rstrip()
    middle = statistics.median_low(values)
    spread = max(abs((figure.cycles or 0) - middle) + figure.spread for figure in group)
    return _number(middle, spread, group[0].kind is LatencyKind.AT_MOST, doubt)


def _alike(figures: Sequence[Latency]) -> list[tuple[list[Latency], str]]:
    """Groups of figures that read the same, each with its pairs as `inputs -> outputs`."""
    groups: list[list[Latency]] = []
    for figure in sorted(figures, key=lambda figure: figure.cycles or 0):
        cycles = figure.cycles or 0
        for group in groups:
            is_close = are_alike(group[0].cycles or 0, cycles)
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
