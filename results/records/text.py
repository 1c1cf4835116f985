"""Spells results for people, and keeps a user's text from acting as markup or terminal codes."""

import re
import shlex
from collections.abc import Iterable, Sequence
from functools import lru_cache

from opbench.results.records.readings import Reading
from opbench.results.records.run import Host, LatencyKind, PortUse, Run

LEAST_FOR_RATIO = 0.1
"""A ratio to fewer cycles, as to those of an eliminated move, would be mostly noise."""

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# An underscore within a word marks nothing up.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_LIVE = re.compile(r"@(?=\w)|(?:#|\bGH-)(?=\d)|:(?=//|[a-z_+-][\w+-]*:)|\bwww(?=\.)", re.IGNORECASE)
"""What GitHub makes a mention, a link or an emoji of. No escape stops it, but a space of no width does."""


class Code(str):
    """A cell that Markdown sets as code, so that it can be copied as it stands."""


def printable(text: str) -> str:
    """One line, with control characters shown as escapes."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def printable_lines(text: str) -> str:
    return "\n".join(printable(line.expandtabs()) for line in text.split("\n"))


def markdown_text(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", printable(text))
    return _LIVE.sub(r"\g<0>&#8203;", escaped.replace("&", "&amp;").replace("<", "&lt;"))


@lru_cache(4096)
def _markdown_cell(text: str) -> str:
    if not isinstance(text, Code):
        return markdown_text(text)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    # GitHub ends a cell at a bar even within code, and some versions let a backslash undo its escape.
    return markdown_text(text) if "|" in text else f"{fence} {printable(text)} {fence}"


def markdown_table(rows: Iterable[Sequence[str]], headers: Sequence[str], align: str) -> str:
    # Unpadded, as one long cell would otherwise widen every row, and comments have a size limit.
    rule = ["---:" if side == "r" else "---" for side in align]
    lines = [headers, rule, *([_markdown_cell(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def cycles_text(reading: Reading) -> str:
    if reading.cycles is None:
        return "independent" if reading.kind == LatencyKind.INDEPENDENT else ""
    return f"{'≤' if reading.kind == LatencyKind.AT_MOST else ''}{reading.cycles:.2f}"


def reading_text(reading: Reading) -> str:
    """With its spread and its other speeds: `3.00 ±0.01 (also 4.00)`."""
    spread = "" if reading.cycles is None else f" ±{reading.spread:.2f}"
    speeds = ", ".join(dict.fromkeys(f"{speed:.2f}" for speed in reading.also))
    return cycles_text(reading) + spread + f" (also {speeds})" * bool(speeds)


def ratio_text(before: float, after: float) -> str:
    """How many times as slow or as fast."""
    low, high = sorted((before, after))
    if low < LEAST_FOR_RATIO:
        return ""
    return f"{high / low:.{2 if high < 10 * low else 0}f}×"


def measure_command(form: str, run: Run | None = None) -> str:
    """The command that measures a form again, with the operands that `run` had."""
    settings = run.settings if run else {}
    fixed = (f"--set={key[4:]}={value}" for key, value in settings.items() if key.startswith("set "))
    words = ["opbench", "measure", form, *fixed, *["--alignment"] * ("alignment" in settings)]
    return shlex.join(map(printable, words))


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
