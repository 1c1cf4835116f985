"""The table of several snippets that `opbench run` has timed."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile

from opbench.results.records.run import Status
from opbench.results.records.snippet_records import Limit, LimitKind, SnippetResult
from opbench.results.reports.terminal import Style, Styled, fits, listing, paragraph, table

_BRIEF = {LimitKind.WIDTH: "issue width", LimitKind.MISPREDICTIONS: "branches"}
_MOST_NAMED = 40

_Pace = Callable[[SnippetResult], float | None]


def side_by_side(results: Sequence[SnippetResult], compare: bool) -> str:
    """A row for each snippet. With `compare`, also how many times as long as the fastest each takes.

    Compilers unroll differently, so those that advance through memory are ranked by the byte. A pass of any
    other is no measure of work beside theirs, so the others are ranked only among themselves.
    """
    timed = [result for result in results if compare and result.cycles and result.cycles > 0]
    walking, others = ([x for x in timed if bool(x.bytes_per_pass) is wanted] for wanted in (True, False))
    has_bytes = bool(walking)
    relative = _ranked(walking, per_byte, "fastest")
    relative |= _ranked(others, lambda x: x.cycles, "fastest a pass" if has_bytes else "fastest")
    if has_bytes:
        results = sorted(results, key=lambda result: per_byte(result) or math.inf)
    columns: dict[str, Callable[[SnippetResult], str]] = {
        "snippet": lambda x: x.name,
        "cycles": lambda x: _number(x.cycles) or Styled("failed", Style.BAD),
        "±": lambda x: _number(x.spread),
        "on zeros": lambda x: "".join(_doubted(y.cycles, y.stable) for y in x.by_data[1:]),
        "bytes": lambda x: f"{x.bytes_per_pass or ''}" * has_bytes,
        "a byte": lambda x: f"{cycles:.3f}" if has_bytes and (cycles := per_byte(x)) else "",
        "per instance": lambda x: _number(x.cycles_per_instance),
        "IPC": lambda x: _number(x.ipc) * (not has_bytes),
        "relative": lambda x: relative.get(id(x), ""),
        "bound by": _remark,
    }
    cells = {title: [cell(result) for result in results] for title, cell in columns.items()}
    cells = {title: column for title, column in cells.items() if any(column)}
    titles = [title if title != "bound by" or _has_bounds(results) else "" for title in cells]
    align = "".join({"snippet": "l", "bound by": "w"}.get(title, "r") for title in cells)
    lines = [named_table(list(zip(*cells.values(), strict=True)), titles, align)]
    if has_bytes and len(timed) > 1:
        rest = " Snippets with no count of bytes are not ranked against those." * bool(others)
        lines.append(paragraph(f"Relative times are for a byte.{rest}", style=Style.FAINT))
    if held := list(dict.fromkeys(y for x in results if x.memory for y in x.memory.split("; "))):
        lines.append(paragraph(f"Memory held {'; '.join(held)}.", style=Style.FAINT))
    return "\n".join([*lines, *_doubts(results)])


def named_table(rows: Sequence[Sequence[str]], titles: Sequence[str], align: str) -> str:
    """The first column has names. If room is short, the file or folder that they share goes above it."""
    starts = zip(*(re.findall(r"[^:/]*(?:/|:+)", row[0]) for row in rows), strict=False)
    shared = "".join(parts[0] for parts in takewhile(lambda parts: len(set(parts)) == 1, starts))
    if fits(rows, titles) or len(shared) < 4 or any(row[0] == shared for row in rows):
        return table(rows, titles, align)
    shortened = [(name.removeprefix(shared), *rest) for name, *rest in rows]
    return paragraph(f"In {shared.rstrip(':')}:") + "\n" + table(shortened, titles, align)


def brief_limit(limit: Limit) -> str:
    if limit.chain:
        return f"chain: {', '.join(dict.fromkeys(limit.chain.through))}"
    if limit.ports:
        return f"port{'s' * (len(limit.ports) > 1)} {'/'.join(limit.ports)}"
    return _BRIEF.get(limit.kind, limit.kind.value)


def per_byte(result: SnippetResult) -> float | None:
    return result.cycles / result.bytes_per_pass if result.cycles and result.bytes_per_pass else None


def _has_bounds(results: Sequence[SnippetResult]) -> bool:
    return any(result.bound and result.bound.limit for result in results)


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def _doubted(cycles: float, is_stable: bool) -> str:
    return _number(cycles) + "?" * (not is_stable)


def _ranked(results: Sequence[SnippetResult], pace: _Pace, title: str) -> dict[int, str]:
    """A cell for each of them, by its identity. One alone has no rank."""
    if len(results) < 2:
        return {}
    fastest = min(results, key=lambda result: pace(result) or 0)
    return {
        id(x): Styled(title, Style.GOOD) if x is fastest else _relative(x, fastest, pace) for x in results
    }


def _relative(result: SnippetResult, fastest: SnippetResult, pace: _Pace) -> str:
    if not result.cycles or not fastest.cycles or result.cycles < 0:
        return ""
    ratio = (pace(result) or 0) / (pace(fastest) or 1)
    error = math.hypot((result.spread or 0) / result.cycles, (fastest.spread or 0) / fastest.cycles)
    return f"{ratio:.2f} ± {ratio * error:.2f} ×"


def _remark(result: SnippetResult) -> str:
    if result.status is Status.MEASURED and not result.stable:
        return Styled("unstable", Style.DOUBT)
    return brief_limit(result.bound.limit) if result.bound and result.bound.limit else ""


def _doubts(results: Sequence[SnippetResult]) -> Iterator[str]:
    names: dict[str | None, list[str]] = {}
    for result in results:
        if result.status is Status.MEASURED and not result.stable:
            names.setdefault(result.note, []).append(result.name)
    for note, some in names.items():
        more = [f"and {len(some) - _MOST_NAMED:,} more"] * (len(some) > _MOST_NAMED)
        yield paragraph(f"unstable: {note}", hanging="  ", style=Style.DOUBT)
        yield listing([*some[:_MOST_NAMED], *more], "  ")
