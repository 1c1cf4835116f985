"""Spells results for people, and keeps a user's text from acting as markup or terminal codes."""

import re
from collections.abc import Iterable, Sequence

from opbench.results.records.readings import Reading
from opbench.results.records.run import Host, LatencyKind, PortUse, Run

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# An underscore within a word marks nothing up.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")


def printable(text: str) -> str:
    """One line, with control characters shown as escapes."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def printable_lines(text: str) -> str:
    return "\n".join(printable(line.expandtabs()) for line in text.split("\n"))


def markdown_text(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", printable(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;")


def markdown_table(rows: Iterable[Sequence[str]], headers: Sequence[str], align: str) -> str:
    # Unpadded, as one long cell would otherwise widen every row, and comments have a size limit.
    rule = ["---:" if side == "r" else "---" for side in align]
    lines = [headers, rule, *([markdown_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def cycles_text(reading: Reading) -> str:
    if reading.cycles is None:
        return "independent" if reading.kind == LatencyKind.INDEPENDENT else ""
    return f"{'≤' if reading.kind == LatencyKind.AT_MOST else ''}{reading.cycles:.2f}"


def ports_text(uses: Iterable[PortUse] | None) -> str:
    """`1*a/b + 2*c`: one µop on port a or b, and two on port c. `1*c (2 cycles)` holds its port."""
    if uses is None:
        return ""
    parts = (f"{x.count}*{'/'.join(x.ports)}" + f" ({x.cycles} cycles)" * (x.cycles > 1) for x in uses)
    return " + ".join(parts) or "none"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def cpu_text(host: Host) -> str:
    return (
        f"{host.cpu} ({host.core})" if host.cpu and host.core not in ("", host.cpu) else host.cpu or host.core
    )


def run_title(run: Run) -> str:
    """What tells a run from others, on one line."""
    marks = ["partial"] * run.partial + ["emulated"] * run.host.emulated
    return ", ".join(filter(None, [run.id, run.label, cpu_text(run.host), run.created, *marks]))
