"""A run for the terminal: every figure of a few forms, or a line for each of many."""

from collections.abc import Iterator, Sequence

from opbench.results.records.run import FormResult, Latency, LatencyKind, Run, Status
from opbench.results.records.text import counted, ports_text, printable_lines, run_title
from opbench.results.reports import pairs, structure_report
from opbench.results.reports.terminal import Style, Styled, fits, listing, paragraph, table
from opbench.targets.figure_names import case_of, in_full_scheduler, is_full_scheduler

FEW_FORMS = 4
"""So many forms are printed with their pairs."""
_LISTED_FORMS = 8
_FULL = "full sched."
_FULL_MEANS = "A chain that is long enough to fill the scheduler runs at the second, slower latency."
_COLUMNS = {
    "form": "l",
    "throughput": "f",
    "latency": "f",
    "up to": "f",
    _FULL: "f",
    "µops": "r",
    "ports": "w",
}
_LEGEND = {
    "?": "unstable: do not rely on it",
    "≤": "at most: includes a share of a helper instruction",
    "+": "includes instructions that break a chain, pad the code or keep it going",
    "*": "has special cases or notes",
}


def render(run: Run, show_snippets: bool = False, show_pairs: bool = False, for_ports: bool = False) -> str:
    """With `for_ports`, a terminal too narrow for all columns gets the ports and not the latencies."""
    measured = [form for form in run.forms if form.status is Status.MEASURED]
    sections = [paragraph(run_title(run), style=Style.STRONG)]
    if measured and (show_pairs or len(measured) <= FEW_FORMS):
        sections += map(pairs.details, measured)
        marks = {mark for form in measured for mark in pairs.marks_of(form)}
        units = "Core cycles ± spread; throughput is cycles per instruction."
        has_full = any(is_full_scheduler(x.variant) for form in measured for x in form.latency)
        sections.append(_legend(units + f" {_FULL_MEANS}" * has_full, marks))
    elif measured:
        sections += _overview(measured, for_ports)
    others = [form for form in run.forms if form.status is not Status.MEASURED]
    sections.append("\n".join(_unmeasured(others, everything=show_pairs or not measured)))
    sections += structure_report.sections(run.structure)
    if show_snippets:
        figures = (figure for form in measured for figure in (*form.throughput, *form.latency))
        sections += [printable_lines(figure.snippet.rstrip()) for figure in figures if figure.snippet]
    return "\n\n".join(filter(None, sections))


def _legend(units: str, marks: set[str]) -> str:
    lines = [paragraph(units, style=Style.FAINT)]
    lines += [paragraph(text, f"{x} ", style=Style.FAINT) for x, text in _LEGEND.items() if x in marks]
    return "\n".join(lines)


def _overview(forms: Sequence[FormResult], for_ports: bool) -> list[str]:
    rows = [row for form in forms for row in _rows(form, for_ports)]
    headers = [name for name in _COLUMNS if any(row[name] for row in rows)]
    units, rest = "Core cycles; throughput is cycles per instruction.", "every figure"
    if not fits([[row[name] for name in headers] for row in rows], headers):
        # Ports beside latencies would take a second line for many a form.
        dropped = {"latency", "up to", _FULL} if for_ports else {"ports"}
        rest += " and the ports" * ("ports" in headers and not for_ports)
        headers = [name for name in headers if name not in dropped]
    if "up to" in headers:
        units += " Latency is from a form's fastest pair of input and output up to its slowest."
    if _FULL in headers:
        units += f" A chain that is long enough to fill the scheduler runs at the latency under '{_FULL}'"
    cells = [[row[name] for name in headers] for row in rows]
    text = table(cells, headers, "".join(_COLUMNS[name] for name in headers))
    figures = [name for name in headers if _COLUMNS[name] == "f"]
    marks = {mark for row in rows for mark in row["form"][-1] + "".join(row[name] for name in figures)}
    return [text, _legend(f"{units} --pairs prints {rest}.", marks)]


def _rows(form: FormResult, for_ports: bool) -> Iterator[dict[str, str]]:
    """One, unless the form has no usual case, as a division or a branch has none."""
    figures = (*form.throughput, *form.latency)
    cases = dict.fromkeys(case_of(figure.variant) for figure in form.throughput or form.latency)
    variants = [None] if None in cases or not cases else list(cases)
    has_more = any(case_of(figure.variant) not in variants for figure in figures) or bool(
        for_ports and form.ports_reason
    )
    for variant in variants:
        has_notes = bool(pairs.notes_of(form, None) or pairs.notes_of(form, variant))
        speed = next((x for x in form.throughput if x.variant == variant and x.cycles is not None), None)
        fastest, slowest = _latency_range([figure for figure in form.latency if figure.variant == variant])
        crowded = _latency_range([x for x in form.latency if x.variant == in_full_scheduler(variant)])
        yield {
            "form": form.form + f" ({variant})" * bool(variant) + " *" * (has_more or has_notes),
            "throughput": _cell(speed.cycles or 0, False, "+" * speed.breaker, speed.stable) if speed else "",
            "latency": fastest,
            "up to": slowest,
            _FULL: f"{crowded[0]} – {crowded[1].strip()}" if crowded[1] else crowded[0],
            "µops": "" if form.uops is None else f"{form.uops:g}",
            "ports": ports_text(form.ports),
        }


def _latency_range(figures: Sequence[Latency]) -> tuple[str, str]:
    """The fastest and the slowest pair, or one figure if they read the same.

    An unstable pair could truly lie at either end, so it makes both ends doubtful.
    """
    is_stable = all(figure.stable for figure in figures)
    timed = sorted((x.cycles, x.kind is LatencyKind.AT_MOST) for x in figures if x.cycles is not None)
    if not timed:
        return "none".rjust(6) + " ?" * (not is_stable) if figures else "", ""
    if pairs.are_alike(timed[0][0], timed[-1][0]):
        return _cell(timed[(len(timed) - 1) // 2][0], any(x for _, x in timed), "", is_stable), ""
    return _cell(*timed[0], "", is_stable), _cell(*timed[-1], "", is_stable)


def _cell(cycles: float, is_bound: bool, marks: str, is_stable: bool) -> str:
    # The hundredths of a long figure are noise, and would widen every line.
    number = f"{'≤' * is_bound}{cycles:.{2 if cycles < 99.995 else 0}f}".rjust(6)
    text = f"{number} {marks}{'?' * (not is_stable)}".rstrip()
    return text if is_stable else Styled(text, Style.DOUBT)


def _unmeasured(forms: Sequence[FormResult], everything: bool) -> Iterator[str]:
    by_reason: dict[tuple[Status, str], list[str]] = {}
    for form in forms:
        by_reason.setdefault((form.status, form.reason or "no reason given"), []).append(form.form)
    for (status, reason), names in by_reason.items():
        style = Style.BAD if status is Status.FAILED else Style.PLAIN
        yield paragraph(f"{counted(len(names), 'form')} {status}: {reason}", hanging="  ", style=style)
        if not everything and len(names) > _LISTED_FORMS:
            names = [*names[:_LISTED_FORMS], f"and {len(names) - _LISTED_FORMS:,} more"]
        yield listing(names, "    ")
