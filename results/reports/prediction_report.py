"""Prints what `opbench predict` finds."""

import math
from collections.abc import Iterator, Mapping, Sequence

from opbench.results.records.run import Run
from opbench.results.records.snippet_records import Bound, PredictedSnippet
from opbench.results.reports.snippet_report import code_lines, indented, limit_lines, limit_text, some_forms
from opbench.results.reports.terminal import table
from opbench.results.reports.text import counted, printable, run_title

_MOST_MISSING = 40


def details(snippet: PredictedSnippet) -> str:
    return indented(snippet.name, _lines(snippet))


def _lines(snippet: PredictedSnippet) -> Iterator[str]:
    yield from code_lines(snippet.changes, snippet.instructions)
    for run, bound in snippet.predictions:
        if bound.limit is None:
            yield f"on {run}: not known: {bound.reason}"
            continue
        size = snippet.bytes_per_pass
        per_byte = f", {_cycles(bound, size, 3)} for each of {counted(size, 'byte')}" if size else ""
        yield f"on {run}: {_cycles(bound)} cycles a pass{per_byte}"
        yield f"  bound by:  {limit_text(snippet.instructions, bound.limit)}"
        yield from (f"  {line}" for line in limit_lines(snippet.instructions, bound))
        if bound.missing:
            yield f"  no figure: {some_forms(bound.missing)}"


def _cycles(bound: Bound, divisor: int = 1, digits: int = 2) -> str:
    """What is missing can only add time, and a latency that is not known exactly is its upper bound."""
    if bound.cycles is None or bound.limit is None:
        return "?"
    sign = {(True, False): "≥", (False, True): "≤", (True, True): "~"}.get(
        (bool(bound.missing), bound.limit.at_most), ""
    )
    return f"{sign}{bound.cycles / divisor:.{digits}f}"


def side_by_side(runs: Mapping[str, Run], snippets: Sequence[PredictedSnippet], compare: bool) -> str:
    """A row for each snippet, and columns for each run. With `compare`, ranked by the byte if all can be."""
    read = [snippet for snippet in snippets if not snippet.reason]
    has_bytes = compare and any(snippet.bytes_per_pass for snippet in read)
    if has_bytes and all(snippet.bytes_per_pass for snippet in read):
        snippets = sorted(
            snippets, key=lambda x: (x.predictions[0].bound.cycles or math.inf) / (x.bytes_per_pass or 1)
        )
    rows = []
    for snippet in snippets:
        size = snippet.bytes_per_pass
        rows.append(row := [snippet.name, *[f"{size or ''}"] * has_bytes])
        for _, bound in snippet.predictions:
            limit = limit_text(snippet.instructions, bound.limit, True) if bound.limit else f"{bound.reason}"
            row += [_cycles(bound), *[_cycles(bound, size, 3) if size else ""] * has_bytes, limit]
    titles = [title for run in runs for title in (run, *["a byte"] * has_bytes, "bound by")]
    align = "l" + "r" * has_bytes + ("r" + "r" * has_bytes + "l") * len(runs)
    return table(rows, ["snippet", *["bytes"] * has_bytes, *map(printable, titles)], align)


def about_runs(runs: Mapping[str, Run], snippets: Sequence[PredictedSnippet]) -> str:
    lines = []
    for index, (name, run) in enumerate(runs.items()):
        lines.append(f"{name}: {run_title(run)}")
        if missing := list(dict.fromkeys(x for s in snippets for x in s.predictions[index].bound.missing)):
            lines.append(f"  has no figure for: {some_forms(missing, _MOST_MISSING)}")
    return "\n".join(map(printable, lines))
