"""The plain parts of a TableGen file's text."""

import textwrap
from collections.abc import Collection, Iterable, Sequence

from opbench.bench.llvm.patterns import patterns

WIDTH = 80
RULE = "//===" + "-" * (WIDTH - 10) + "===//"
_MOST_LISTED = 8


def comment(text: str, indent: str = "") -> str:
    lead = f"{indent}// "
    return textwrap.fill(text, WIDTH, initial_indent=lead, subsequent_indent=lead, break_on_hyphens=False)


def heading(title: str, *paragraphs: str) -> str:
    return "\n".join([RULE, "\n//\n".join(map(comment, (title, *paragraphs))), RULE])


def listed(items: Iterable[object]) -> str:
    return f"[{', '.join(map(str, items))}]"


def filled(head: str, items: Sequence[str], tail: str, indent: int | None = None) -> str:
    """Items with commas, on as many lines as they need."""
    lines, line = [], head
    for at, item in enumerate(items):
        word = item + (tail if at == len(items) - 1 else ", ")
        if at and len(line + word.rstrip()) > WIDTH:
            lines.append(line.rstrip())
            line = " " * (len(head) if indent is None else indent)
        line += word
    return "\n".join([*lines, line])


def override(entries: Sequence[str], opcodes: Sequence[str], known: Collection[str]) -> str:
    found = [f'"^{x}"' for x in patterns(opcodes, known)] if len(opcodes) > _MOST_LISTED else []
    is_shorter = 0 < len("".join(found)) < 0.75 * len("".join(opcodes))
    operator, items = ("instregex", found) if is_shorter else ("instrs", opcodes)
    head, short = filled("def : InstRW<[", entries, "],"), f" ({operator} {', '.join(items)})>;"
    if len(head + short) <= WIDTH:
        return head + short
    if is_shorter:
        return f"{head} (instregex\n" + filled("  ", items, ")>;")
    return f"{head}\n" + filled(f"{' ' * len('def : InstRW<')}(instrs ", items, ")>;")
