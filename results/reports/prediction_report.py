"""Prints what `opbench predict` finds."""

import math
from collections.abc import Iterator, Mapping, Sequence

from opbench.results.records.run import Run
from opbench.results.records.snippet_records import Bound, PredictedSnippet, lacks
from opbench.results.records.text import counted, run_title
from opbench.results.reports.snippet_report import bound_lines, code_lines, some_forms, under_title
from opbench.results.reports.snippet_table import brief_limit, named_table
from opbench.results.reports.terminal import Style, Styled, paragraph

_MOST_MISSING = 40
_LACKS = {
    "ports": "has no ports, so only like instructions compete; `opbench ports` on its CPU adds them",
    "probe": "has no probe of the front end, the scheduler and forwarding, so they count as perfect; "
    "`opbench probe` on its CPU adds one",
}
_SIGNS = {
    "≥": "the run has no figure for some instructions",
    "~": "a latency on the chain is not known exactly",
}


def details(snippet: PredictedSnippet) -> str:
    return under_title(snippet.name, _lines(snippet))


def _lines(snippet: PredictedSnippet) -> Iterator[str]:
    yield from code_lines(snippet.changes, snippet.instructions)
    for run, bound in snippet.predictions:
        if bound.limit is None:
            yield paragraph(f"on {run}: not known: {bound.reason}", "  ", "    ", Style.DOUBT)
            continue
        size = snippet.bytes_per_pass
        per_byte = f" of {counted(size, 'byte')}, {_cycles(bound, size, 3)} a byte" if size else ""
        yield paragraph(f"on {run}: {_cycles(bound)} cycles a pass{per_byte}", "  ", "    ", Style.GOOD)
        yield from bound_lines(snippet.instructions, bound, "    ")
        if bound.missing:
            yield some_forms("no figure:", bound.missing, "    ")


def _sign(bound: Bound) -> str:
    """What is missing can only add time. Nothing bounds a time from above, since not all is modelled."""
    return "" if not bound.limit else "~" if not bound.limit.is_sure else "≥" * bool(bound.missing)


def _cycles(bound: Bound, divisor: int = 1, digits: int = 2) -> str:
    if bound.cycles is None or bound.limit is None:
        return "?"
    return f"{_sign(bound)}{bound.cycles / divisor:.{digits}f}"


def side_by_side(runs: Mapping[str, Run], snippets: Sequence[PredictedSnippet], compare: bool) -> str:
    """A row for each snippet, and a column for each run. With `compare`, ranked by the byte if all can be."""
    read = [snippet for snippet in snippets if not snippet.reason]
    if compare and all(snippet.bytes_per_pass for snippet in read):
        snippets = sorted(
            snippets, key=lambda x: (x.predictions[0].bound.cycles or math.inf) / (x.bytes_per_pass or 1)
        )
    columns = [_column(snippets, index, len(runs) == 1) for index in range(len(runs))]
    rows = list(zip((snippet.name for snippet in snippets), *columns, strict=True))
    align = "l" + ("f" * len(runs) if len(runs) > 1 else "w")
    parts = [named_table(rows, ["cycles a pass", *runs], align)]
    if sized := [(x, size) for x in snippets if compare and (size := x.bytes_per_pass)]:
        rows = [(x.name, f"{n}", *(_cycles(bound, n, 3) for _, bound in x.predictions)) for x, n in sized]
        parts.append(named_table(rows, ["cycles a byte", "bytes", *runs], "lr" + "r" * len(runs)))
    return "\n\n".join(parts)


def _column(snippets: Sequence[PredictedSnippet], index: int, has_room: bool) -> list[str]:
    """Each cell has the cycles and what bounds them."""
    bounds = [snippet.predictions[index].bound for snippet in snippets]
    numbers = list(map(_cycles, bounds))
    width, cells = max(map(len, numbers)), []
    for snippet, bound, number in zip(snippets, bounds, numbers, strict=True):
        if bound.limit:
            by = brief_limit(bound.limit) if has_room else bound.limit.kind
            cells.append(f"{number:>{width}}  {by}")
        else:
            text = f"{'?':>{width}}  {'failed' if snippet.reason else 'not known'}"
            cells.append(Styled(text, Style.BAD if snippet.reason else Style.DOUBT))
    return cells


def about_runs(runs: Mapping[str, Run], snippets: Sequence[PredictedSnippet]) -> str:
    signs = {_sign(bound) for snippet in snippets for _, bound in snippet.predictions}
    lines = [paragraph(f"{sign} {text}", style=Style.FAINT) for sign, text in _SIGNS.items() if sign in signs]
    for index, (name, run) in enumerate(runs.items()):
        lines.append(paragraph(f"{name}: {run_title(run)}", hanging="  "))
        lines += (paragraph(_LACKS[what], "  ", "    ", Style.FAINT) for what in lacks(run))
        if missing := list(dict.fromkeys(x for s in snippets for x in s.predictions[index].bound.missing)):
            lines.append(some_forms("has no figure for:", missing, most=_MOST_MISSING))
    return "\n".join(lines)
