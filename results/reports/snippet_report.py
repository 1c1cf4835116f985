"""Prints what `opbench run` finds."""

import math
from collections.abc import Callable, Iterator, Sequence

from opbench.results.records.run import Status
from opbench.results.records.snippet_records import Bound, CarriedChain, Limit, LiveRegister, SnippetResult
from opbench.results.reports.text import counted, printable, table

_MOST_LINES = 200
_MOST_CHAINS = 12
_MOST_LINKS = 16
_MOST_FORMS = 6


def details(result: SnippetResult) -> str:
    return "\n".join([printable(result.name), *(f"  {printable(line)}".rstrip() for line in _lines(result))])


def _lines(result: SnippetResult) -> Iterator[str]:
    if result.cycles is None:
        yield f"failed: {result.reason}"
        return
    figures = [f"{result.cycles:.2f} ± {result.spread:.2f} cycles a pass"]
    if result.cycles_per_instance is not None and result.instances:
        figures.append(
            f"{result.cycles_per_instance:.2f} for each of {counted(result.instances, 'instance')}"
        )
    if result.ipc is not None:
        figures.append(f"{result.ipc:.2f} instructions a cycle")
    yield ", ".join(figures)
    if not result.stable:
        yield f"unstable: {result.note}"
    yield from (f"note: {change}" for change in result.changes[:_MOST_LINKS])
    if len(result.changes) > _MOST_LINKS:
        yield f"and {len(result.changes) - _MOST_LINKS:,} more notes"
    yield ""
    shown = result.instructions[:_MOST_LINES]
    width = max(len(x.bytes) for x in shown)
    yield from (f"{x.offset:4x}  {x.bytes:{width}}  {x.text}{'  (skipped)' * x.skipped}" for x in shown)
    if len(result.instructions) > len(shown):
        yield f"      and {counted(len(result.instructions) - len(shown), 'more instruction')}"
    yield ""
    yield f"live in:   {_registers(result.live_in)}"
    yield f"live out:  {_registers(result.live_out)}"
    chains = [_chain(result, chain) for chain in result.chains[:_MOST_CHAINS]] or ["none"]
    chains += [f"and {len(result.chains) - _MOST_CHAINS} more"] * (len(result.chains) > _MOST_CHAINS)
    yield from _titled("chains:", chains)
    if result.bound:
        yield from _bound(result, result.bound)


def _titled(title: str, lines: Sequence[str]) -> Iterator[str]:
    return (f"{'' if index else title:11}{line}" for index, line in enumerate(lines))


def _bound(result: SnippetResult, bound: Bound) -> Iterator[str]:
    named = _named_limit(bound)
    yield f"bound by:  {_limit(result, named) if named else f'not known: {bound.reason}'}"
    limits = sorted(bound.limits, key=lambda limit: -limit.cycles)
    numbers = [f"{'≤' * limit.at_most}{limit.cycles:.2f}" for limit in limits]
    width = max(map(len, numbers), default=0)
    lines = [f"{n:>{width}} cycles for {_limit(result, x)}" for n, x in zip(numbers, limits, strict=True)]
    yield from _titled("limits:", lines)
    if forms := bound.without_ports:
        more = [f"and {len(forms) - _MOST_FORMS:,} more"] * (len(forms) > _MOST_FORMS)
        yield f"no ports:  {'; '.join([*forms[:_MOST_FORMS], *more])}"


def _named_limit(bound: Bound | None) -> Limit | None:
    return next((x for x in bound.limits if x.kind is bound.by and not x.at_most), None) if bound else None


def _limit(result: SnippetResult, limit: Limit, is_brief: bool = False) -> str:
    if limit.chain:
        return (
            f"the chain through {', '.join(limit.chain.through) if is_brief else _chain(result, limit.chain)}"
        )
    if limit.ports:
        return f"port{'s' * (len(limit.ports) > 1)} {'/'.join(limit.ports)}"
    return f"the throughput of {limit.form}" if limit.form else f"the issue width of {limit.width}"


def _registers(registers: Sequence[LiveRegister]) -> str:
    return ", ".join(register.register for register in registers) or "none"


def _chain(result: SnippetResult, chain: CarriedChain) -> str:
    steps = (result.instructions[link.instruction] for link in chain.links[:_MOST_LINKS])
    names = [f"{step.text.split()[0]} ({step.offset:x})" for step in steps]
    names += [f"{len(chain.links) - _MOST_LINKS:,} more"] * (len(chain.links) > _MOST_LINKS)
    passes = f", over {len(chain.through)} passes" * (len(chain.through) > 1)
    return f"{', '.join(chain.through)}: {' -> '.join(names)}{passes}"


def side_by_side(results: Sequence[SnippetResult], compare: bool) -> str:
    """A row for each snippet. With `compare`, also how many times as long as the fastest each takes."""
    timed = [result for result in results if result.cycles and result.cycles > 0]
    fastest = min(timed, key=lambda result: result.cycles or 0, default=None) if compare else None
    columns: dict[str, Callable[[SnippetResult], str]] = {
        "snippet": lambda x: x.name,
        "cycles": lambda x: _number(x.cycles),
        "±": lambda x: _number(x.spread),
        "per instance": lambda x: _number(x.cycles_per_instance),
        "IPC": lambda x: _number(x.ipc),
        "relative": lambda x: _relative(x, fastest) if fastest else "",
        "bound by": lambda x: _limit(x, limit, is_brief=True) if (limit := _named_limit(x.bound)) else "",
        "": _remark,
    }
    cells = {title: [cell(result) for result in results] for title, cell in columns.items()}
    cells = {title: column for title, column in cells.items() if any(column)}
    align = "".join("l" if title in ("snippet", "bound by", "") else "r" for title in cells)
    return table(zip(*cells.values(), strict=True), list(cells), align)


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def _relative(result: SnippetResult, fastest: SnippetResult) -> str:
    if result is fastest:
        return "fastest"
    if not result.cycles or not fastest.cycles or result.cycles < 0:
        return ""
    ratio = result.cycles / fastest.cycles
    error = math.hypot((result.spread or 0) / result.cycles, (fastest.spread or 0) / fastest.cycles)
    return f"{ratio:.2f} ± {ratio * error:.2f} ×"


def _remark(result: SnippetResult) -> str:
    if result.status is not Status.MEASURED:
        return f"failed: {result.reason}"
    return "" if result.stable else f"unstable: {result.note}"
