"""Changes single statements of a TableGen file, and leaves the rest of their text as it is."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence

from opbench.bench.llvm.patch.draft import part
from opbench.bench.llvm.patch.evidence import Axis
from opbench.bench.llvm.patch.layout import FIELDS, Multiclass
from opbench.bench.llvm.patch.statements import Edit, Span, Statement, bumped
from opbench.bench.llvm.patch.style import Style
from opbench.bench.llvm.schedule import Cost, Schedule


def _resources(statement: Statement, span: Span, old: Cost, new: Cost, style: Style) -> str:
    before, after = ([use.resource for use in cost.uses] for cost in (old, new))
    return statement.file[span] if before == after else style.resources(new, [statement])


def edit_def(statement: Statement, old: Cost, new: Cost, load: int, style: Style) -> Iterator[Edit]:
    """Of a SchedWriteRes or a WriteRes."""
    file, ports = statement.file, statement.arguments[-1]
    yield Edit(*ports, _resources(statement, ports, old, new, style))
    added = []
    for axis, field in FIELDS.items():
        span, before, after = statement.fields.get(field), part(old, axis), part(new, axis)
        if axis is Axis.THROUGHPUT:
            before, after = ([use.cycles for use in uses] for uses in (before, after))
            if not span and set(after) <= {1}:
                continue
        if before == after:
            continue
        if axis is Axis.THROUGHPUT:
            value = style.listed(after)
        elif axis is Axis.LATENCY and span:
            value = style.moved_latency(file[span], after - before, load)
        else:
            value = bumped(file[span], after - before) if span else str(after)
        if span:
            yield Edit(*span, value)
        else:
            added.append(f"let {field} = {value};")
    last = statement.span.end - 1
    if added and file.text[last] == ";":
        yield Edit(last, last + 1, f" {{ {' '.join(added)} }}")
    elif added:
        is_block = file.text[last - 1] == "\n"
        yield Edit(last, last, "".join(f"  {let}\n" if is_block else f"{let} " for let in added))


def edit_defm(
    statement: Statement, multiclass: Multiclass, old: Cost, new: Cost, load_uops: int, style: Style
) -> Iterator[Edit]:
    """`load_uops` is the change in those that a pair adds for its load."""
    file, given, roles = statement.file, statement.arguments, multiclass.roles
    before = [*(file[span] for span in given), *multiclass.defaults[len(given) :]]
    after = before.copy()
    changes = {"latency": new.latency - old.latency, "uops": new.uops - old.uops, "load uops": load_uops}
    for role in filter(changes.get, roles):
        after[roles[role]] = bumped(before[roles[role]], changes[role])
    after[roles["ports"]] = _resources(statement, given[roles["ports"]], old, new, style)
    if [use.cycles for use in old.uses] != (cycles := [use.cycles for use in new.uses]):
        after[roles["cycles"]] = style.listed(cycles)
    yield from (Edit(*span, text) for span, text in zip(given, after, strict=False))
    needed = max((at + 1 for at, text in enumerate(after) if text != before[at]), default=0)
    yield Edit(given[-1].end, given[-1].end, "".join(f", {text}" for text in after[len(given) : needed]))


def defm(multiclass: Multiclass, write: str, cost: Cost, load: int, origin: Statement, style: Style) -> str:
    arguments = [write, *multiclass.defaults[1:]]
    values = {
        "ports": style.resources(cost, [origin]),
        "latency": style.latency(cost.latency, load),
        "cycles": style.listed(use.cycles for use in cost.uses),
        "uops": str(cost.uops),
    }
    for role, value in values.items():
        arguments[multiclass.roles[role]] = value
    return f"defm : {multiclass.name}<{', '.join(arguments)}>;"


def without_opcodes(statement: Statement, leaving: Collection[str], schedule: Schedule, style: Style) -> Edit:
    """An opcode may have only one InstRW in a model, so it must leave the old to get a new."""
    file, span = statement.file, statement.arguments[1]
    head = re.compile(r"\(\s*(instrs|instregex)\b").match(file.code, span.start)
    items = file.items(head.end())[0] if head else []
    if not head or not all(re.fullmatch(r'\w+|"[^"]*"', file[item]) for item in items):
        return Edit(*span, f"(sub {file[span]}, (instrs {', '.join(sorted(leaving))}))")

    def rewritten(text: str) -> list[str]:
        opcodes = [text] if head[1] == "instrs" else schedule.matching(text.strip('"'))
        staying = [opcode for opcode in opcodes if opcode not in leaving]
        return [text] if staying == opcodes else style.patterns(staying)

    return Edit(head.end(), items[-1].end, _relisted(file.text, head.end(), items, rewritten))


def _relisted(text: str, start: int, items: Sequence[Span], rewritten: Callable[[str], list[str]]) -> str:
    """Keeps the line breaks and comments between the items that stay."""
    column = items[0].start - text.rfind("\n", 0, items[0].start) - 1
    pieces: list[str] = []
    carried = None
    for item in items:
        gap = text[start : item.start].replace(",", "", item is not items[0])
        if carried is not None and (not pieces or "\n" in carried or "\n" not in gap):
            gap = carried
        new = rewritten(text[item.start : item.end])
        if new:
            pieces.append(gap + f",\n{' ' * column}".join(new))
        carried, start = None if new else gap, item.end
    return ",".join(pieces)
