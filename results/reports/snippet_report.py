"""Prints what `opbench run` finds of one snippet."""

from collections.abc import Iterable, Iterator, Sequence

from opbench.results.records.snippet_records import (
    Bound,
    CarriedChain,
    InstructionRun,
    Limit,
    LimitKind,
    LiveRegister,
    Share,
    SnippetResult,
)
from opbench.results.records.text import counted, printable
from opbench.results.reports.snippet_table import brief_limit, per_byte
from opbench.results.reports.terminal import Style, listing, paint, paragraph

_MOST_LINES = 200
_MOST_CHAINS = 12
_MOST_LINKS = 16
_MOST_FORMS = 6
_TITLE_WIDTH = 11


def details(result: SnippetResult) -> str:
    return under_title(result.name, _lines(result))


def under_title(title: str, lines: Iterable[str]) -> str:
    return "\n".join([paragraph(title, hanging="  ", style=Style.STRONG), *lines])


def titled(title: str, texts: Iterable[str], indent: str = "  ") -> Iterator[str]:
    """A paragraph for each text, in a column beside the title."""
    for index, text in enumerate(texts):
        start = f"{indent}{'' if index else title:{_TITLE_WIDTH}}"
        yield paragraph(text, start, " " * (len(start) + 2))


def some_forms(title: str, forms: Sequence[str], indent: str = "  ", most: int = _MOST_FORMS) -> str:
    more = [f"and {len(forms) - most:,} more"] * (len(forms) > most)
    return listing([*forms[:most], *more], f"{indent}{title + ' ':{_TITLE_WIDTH}}")


def _lines(result: SnippetResult) -> Iterator[str]:
    if result.cycles is None:
        yield paragraph(f"failed: {result.reason}", "  ", style=Style.BAD)
        return
    figures = [f"{result.cycles:.2f} ± {result.spread:.2f} cycles a pass"]
    if result.cycles_per_instance is not None and result.instances:
        figures.append(
            f"{result.cycles_per_instance:.2f} for each of {counted(result.instances, 'instance')}"
        )
    if result.bytes_per_pass and not result.instances:
        figures[0] += f" of {counted(result.bytes_per_pass, 'byte')}, {per_byte(result) or 0:.3f} a byte"
    if result.ipc is not None:
        figures.append(f"{result.ipc:.2f} instructions a cycle")
    yield paragraph(", ".join(figures), "  ", style=Style.GOOD if result.stable else Style.DOUBT)
    if not result.stable:
        yield paragraph(f"unstable: {result.note}", "  ", "    ", Style.DOUBT)
    for other in result.by_data[1:]:
        figure = f"{other.cycles:.2f} ± {other.spread:.2f} cycles a pass on {other.data}"
        doubt = f" (unstable: {other.note})" * (not other.stable)
        yield paragraph(figure + doubt, "  ", "    ", Style.PLAIN if other.stable else Style.DOUBT)
    if result.memory:
        yield paragraph(result.memory, "  memory: ", "    ")
    yield from code_lines(result.changes, result.instructions)
    yield from titled("live in:", [_registers(result.live_in)])
    yield from titled("live out:", [_registers(result.live_out)])
    chains = [_chain(result.instructions, chain) for chain in result.chains[:_MOST_CHAINS]] or ["none"]
    chains += [f"and {len(result.chains) - _MOST_CHAINS} more"] * (len(result.chains) > _MOST_CHAINS)
    yield from titled("chains:", chains)
    if result.bound:
        yield from bound_lines(result.instructions, result.bound)


def code_lines(changes: Sequence[str], instructions: Sequence[InstructionRun]) -> Iterator[str]:
    yield from (paragraph(change, "  note: ") for change in changes[:_MOST_LINKS])
    if len(changes) > _MOST_LINKS:
        yield f"  and {len(changes) - _MOST_LINKS:,} more notes"
    yield ""
    shown = sorted(instructions, key=lambda x: x.offset)[:_MOST_LINES]
    width = max(len(x.bytes) for x in shown)
    for x in shown:
        place = paint(f"  {x.offset:4x}  {x.bytes:{width}}", Style.FAINT)
        yield place + paint(
            f"  {x.text}{'  (skipped)' * x.skipped}", Style.FAINT if x.skipped else Style.PLAIN
        )
    if len(instructions) > len(shown):
        yield f"        and {counted(len(instructions) - len(shown), 'more instruction')}"
    yield ""


def bound_lines(instructions: Sequence[InstructionRun], bound: Bound, indent: str = "  ") -> Iterator[str]:
    named = _limit_text(instructions, bound.limit) if bound.limit else f"not known: {bound.reason}"
    yield from titled("bound by:", [named], indent)
    limits = sorted(bound.limits, key=lambda limit: -limit.cycles)
    numbers = [f"{'≤' * limit.at_most}{'~' * limit.is_rough}{limit.cycles:.2f}" for limit in limits]
    width = max(map(len, numbers), default=0)
    for index, (number, limit) in enumerate(zip(numbers, limits, strict=True)):
        start = f"{indent}{'' if index else 'limits:':{_TITLE_WIDTH}}{number:>{width}} "
        yield paragraph(f"cycles for {_limit_text(instructions, limit)}", start)
    if bound.next:
        limit, change = bound.next.limit, bound.next.change
        yield from titled("next:", [f"{change}, bound by {_limit_text(instructions, limit)}"], indent)
    if bound.without_ports:
        yield some_forms("no ports:", bound.without_ports, indent)
    if bound.explanation:
        yield from ("", *_explanation(instructions, bound.explanation, indent), "")


def _explanation(
    instructions: Sequence[InstructionRun], shares: Sequence[Share], indent: str
) -> Iterator[str]:
    """Not a `table`, which would drop or wrap the columns of a core with twenty ports."""
    ports = sorted({port for share in shares for port in share.ports or ()})
    columns: list[tuple[str, Sequence[float | None]]] = [
        ("chain", [x.latency for x in shares]),
        ("slots", [x.slots for x in shares]),
        *((port, [(x.ports or {}).get(port) for x in shares]) for port in ports),
    ]
    cells = []
    for title, numbers in columns:
        total = sum(x or 0 for x in numbers)
        texts = [
            title,
            *("" if x is None else f"{round(x, 2):g}".replace("0.", ".", x < 1) for x in (*numbers, total)),
        ]
        cells.append([printable(text).rjust(max(map(len, texts))) for text in texts])
    names = (
        f"{instructions[x.instruction].text}{'  (ports not known)' * (x.ports is None and bool(ports))}"
        for x in shares
    )
    rows = [
        f"{indent}{' '.join(row)}  {name}"
        for name, *row in zip(["instruction", *names, "in all"], *cells, strict=True)
    ]
    yield from (paint(rows[0], Style.STRONG), *rows[1:-1], paint(rows[-1], Style.STRONG))


def _limit_text(instructions: Sequence[InstructionRun], limit: Limit) -> str:
    if limit.chain:
        cause = f", with {limit.cause}" if limit.cause else ""
        return f"the chain through {_chain(instructions, limit.chain)}{cause}"
    if limit.ports:
        return brief_limit(limit)
    if limit.kind is LimitKind.MISPREDICTIONS:
        return "mispredicted branches"
    if limit.kind is LimitKind.SCHEDULER:
        return "the scheduling of integer instructions that wait for each other"
    if limit.cause:
        return f"a long path that fills the {limit.cause}" if limit.kind is LimitKind.WINDOW else limit.cause
    return f"the throughput of {limit.form}" if limit.form else f"the issue width of {limit.width}"


def _registers(registers: Sequence[LiveRegister]) -> str:
    return ", ".join(register.register for register in registers) or "none"


def _chain(instructions: Sequence[InstructionRun], chain: CarriedChain) -> str:
    steps = (instructions[link.instruction] for link in chain.links[:_MOST_LINKS])
    names = [f"{step.text.split()[0]} ({step.offset:x})" for step in steps]
    names += [f"{len(chain.links) - _MOST_LINKS:,} more"] * (len(chain.links) > _MOST_LINKS)
    passes = f", over {len(chain.through)} passes" * (len(chain.through) > 1)
    return f"{', '.join(dict.fromkeys(chain.through))}: {' -> '.join(names)}{passes}"
