"""Prints what `opbench run` finds."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

from opbench.results.records.run import Status
from opbench.results.records.snippet_records import (
    Bound,
    CarriedChain,
    InstructionRun,
    Limit,
    LiveRegister,
    SnippetResult,
)
from opbench.results.reports.terminal import table
from opbench.results.reports.text import counted, printable

_MOST_LINES = 200
_MOST_CHAINS = 12
_MOST_LINKS = 16
_MOST_FORMS = 6


def details(result: SnippetResult) -> str:
    return indented(result.name, _lines(result))


def indented(title: str, lines: Iterable[str]) -> str:
    return "\n".join([printable(title), *(f"  {printable(line)}".rstrip() for line in lines)])


def _lines(result: SnippetResult) -> Iterator[str]:
    if result.cycles is None:
        yield f"failed: {result.reason}"
        return
    figures = [f"{result.cycles:.2f} ± {result.spread:.2f} cycles a pass"]
    if result.cycles_per_instance is not None and result.instances:
        figures.append(
            f"{result.cycles_per_instance:.2f} for each of {counted(result.instances, 'instance')}"
        )
    if result.bytes_per_pass and not result.instances:
        figures.append(f"{_per_byte(result) or 0:.3f} for each of {counted(result.bytes_per_pass, 'byte')}")
    if result.ipc is not None:
        figures.append(f"{result.ipc:.2f} instructions a cycle")
    yield ", ".join(figures)
    if not result.stable:
        yield f"unstable: {result.note}"
    yield from code_lines(result.changes, result.instructions)
    yield f"live in:   {_registers(result.live_in)}"
    yield f"live out:  {_registers(result.live_out)}"
    chains = [_chain(result.instructions, chain) for chain in result.chains[:_MOST_CHAINS]] or ["none"]
    chains += [f"and {len(result.chains) - _MOST_CHAINS} more"] * (len(result.chains) > _MOST_CHAINS)
    yield from _titled("chains:", chains)
    if result.bound:
        yield from _bound(result, result.bound)


def code_lines(changes: Sequence[str], instructions: Sequence[InstructionRun]) -> Iterator[str]:
    yield from (f"note: {change}" for change in changes[:_MOST_LINKS])
    if len(changes) > _MOST_LINKS:
        yield f"and {len(changes) - _MOST_LINKS:,} more notes"
    yield ""
    shown = instructions[:_MOST_LINES]
    width = max(len(x.bytes) for x in shown)
    yield from (f"{x.offset:4x}  {x.bytes:{width}}  {x.text}{'  (skipped)' * x.skipped}" for x in shown)
    if len(instructions) > len(shown):
        yield f"      and {counted(len(instructions) - len(shown), 'more instruction')}"
    yield ""


def _titled(title: str, lines: Sequence[str]) -> Iterator[str]:
    return (f"{'' if index else title:11}{line}" for index, line in enumerate(lines))


def _bound(result: SnippetResult, bound: Bound) -> Iterator[str]:
    named = limit_text(result.instructions, bound.limit) if bound.limit else f"not known: {bound.reason}"
    yield f"bound by:  {named}"
    yield from limit_lines(result.instructions, bound)


def limit_lines(instructions: Sequence[InstructionRun], bound: Bound) -> Iterator[str]:
    limits = sorted(bound.limits, key=lambda limit: -limit.cycles)
    numbers = [f"{'≤' * limit.at_most}{limit.cycles:.2f}" for limit in limits]
    width = max(map(len, numbers), default=0)
    lines = [
        f"{n:>{width}} cycles for {limit_text(instructions, x)}" for n, x in zip(numbers, limits, strict=True)
    ]
    yield from _titled("limits:", lines)
    if bound.without_ports:
        yield f"no ports:  {some_forms(bound.without_ports)}"


def some_forms(forms: Sequence[str], most: int = _MOST_FORMS) -> str:
    return "; ".join([*forms[:most], *[f"and {len(forms) - most:,} more"] * (len(forms) > most)])


def limit_text(instructions: Sequence[InstructionRun], limit: Limit, is_brief: bool = False) -> str:
    if limit.chain:
        through = ", ".join(dict.fromkeys(limit.chain.through))
        return f"the chain through {through if is_brief else _chain(instructions, limit.chain)}"
    if limit.ports:
        return f"port{'s' * (len(limit.ports) > 1)} {'/'.join(limit.ports)}"
    return f"the throughput of {limit.form}" if limit.form else f"the issue width of {limit.width}"


def _registers(registers: Sequence[LiveRegister]) -> str:
    return ", ".join(register.register for register in registers) or "none"


def _chain(instructions: Sequence[InstructionRun], chain: CarriedChain) -> str:
    steps = (instructions[link.instruction] for link in chain.links[:_MOST_LINKS])
    names = [f"{step.text.split()[0]} ({step.offset:x})" for step in steps]
    names += [f"{len(chain.links) - _MOST_LINKS:,} more"] * (len(chain.links) > _MOST_LINKS)
    passes = f", over {len(chain.through)} passes" * (len(chain.through) > 1)
    return f"{', '.join(dict.fromkeys(chain.through))}: {' -> '.join(names)}{passes}"


def side_by_side(results: Sequence[SnippetResult], compare: bool) -> str:
    """A row for each snippet. With `compare`, also how many times as long as the fastest each takes.

    Compilers unroll differently, so where every snippet advances through memory they are ranked by the byte.
    """
    timed = [result for result in results if result.cycles and result.cycles > 0]
    by_byte = compare and all(result.bytes_per_pass for result in timed)
    pace = _per_byte if by_byte else lambda result: result.cycles
    fastest = min(timed, key=lambda result: pace(result) or 0, default=None) if compare else None
    if by_byte:
        results = sorted(results, key=lambda result: pace(result) or math.inf)
    columns: dict[str, Callable[[SnippetResult], str]] = {
        "snippet": lambda x: x.name,
        "cycles": lambda x: _number(x.cycles),
        "±": lambda x: _number(x.spread),
        "bytes": lambda x: f"{x.bytes_per_pass or ''}" * compare,
        "cycles a byte": lambda x: f"{cycles:.3f}" if compare and (cycles := _per_byte(x)) else "",
        "per instance": lambda x: _number(x.cycles_per_instance),
        "IPC": lambda x: _number(x.ipc),
        "relative": lambda x: _relative(x, fastest, pace) if fastest else "",
        "bound by": lambda x: (
            limit_text(x.instructions, x.bound.limit, True) if x.bound and x.bound.limit else ""
        ),
        "": _remark,
    }
    cells = {title: [cell(result) for result in results] for title, cell in columns.items()}
    cells = {title: column for title, column in cells.items() if any(column)}
    align = "".join("l" if title in ("snippet", "bound by", "") else "r" for title in cells)
    return table(zip(*cells.values(), strict=True), list(cells), align)


def _per_byte(result: SnippetResult) -> float | None:
    return result.cycles / result.bytes_per_pass if result.cycles and result.bytes_per_pass else None


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def _relative(
    result: SnippetResult, fastest: SnippetResult, pace: Callable[[SnippetResult], float | None]
) -> str:
    if result is fastest:
        return "fastest"
    if not result.cycles or not fastest.cycles or result.cycles < 0:
        return ""
    ratio = (pace(result) or 0) / (pace(fastest) or 1)
    error = math.hypot((result.spread or 0) / result.cycles, (fastest.spread or 0) / fastest.cycles)
    return f"{ratio:.2f} ± {ratio * error:.2f} ×"


def _remark(result: SnippetResult) -> str:
    if result.status is not Status.MEASURED:
        return f"failed: {result.reason}"
    return "" if result.stable else f"unstable: {result.note}"
