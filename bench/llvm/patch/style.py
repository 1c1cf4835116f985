"""Spells new definitions as the model's file spells its own."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import TypeVar

from opbench.bench.llvm.names import common_start
from opbench.bench.llvm.patch.layout import FIELDS, Layout
from opbench.bench.llvm.patch.statements import Statement, bumped
from opbench.bench.llvm.patterns import parts_of, patterns
from opbench.bench.llvm.schedule import Cost, Schedule

T = TypeVar("T")

_DESCRIPTIVE = re.compile(r"(\w+?_)\d+(c|cyc)\d*(?:_\d+\w+)")
"""A name that gives the cost, as N1Write_4c_1V does."""
_NUMBERED = re.compile(r"\w+Group\d+\w*")
_WIDTH = 80
_MOST_NAMED, _MOST_NARROW_LINES = 3, 2
_MOST_LISTED, _MOST_LISTED_AMONG_PATTERNS = 24, 4


def _usual(items: Iterable[T], default: T) -> T:
    return next((item for item, _ in Counter(items).most_common(1)), default)


class Style:
    def __init__(self, schedule: Schedule, layout: Layout) -> None:
        self._model, self._records = schedule.model, schedule.records
        self._opcodes = set(schedule.opcodes)
        named = [write for write, one in schedule.definitions.items() if one.record == write]
        used = {name for _, record in schedule.own("InstRW") for name in record["OperandReadWrites"]}
        named = [write for write in named if write in used] or named
        self._descriptive = _usual(
            (x.groups() if (x := _DESCRIPTIVE.fullmatch(one)) else None for one in named), None
        )
        self._prefix = _usual(
            (x[0] for one in named if (x := re.match(r"\w*?Write", one))), f"{self._model}Write"
        )
        self._unit_prefix = common_start(schedule.resources.units)
        writes = list(filter(None, map(layout.statement, named)))
        orders = [tuple(field for field in one.fields if field in FIELDS.values()) for one in writes]
        self._order = _usual((order for order in orders if len(order) == len(FIELDS)), tuple(FIELDS.values()))
        self._spells_defaults = _usual(map(len, orders), 0) == len(FIELDS)
        self.overrides = list(filter(None, (layout.statement(name) for name, _ in schedule.own("InstRW"))))
        self._def = _usual(
            ("def:" if one.code.startswith("def:") else "def :" for one in self.overrides), "def :"
        )
        self._has_patterns = _usual(("instregex" in one.code for one in self.overrides), False)
        self._anchor = _usual(
            ("^" * ('"^' in x.file[x.span]) for x in self.overrides if "instregex" in x.code), ""
        )
        self._comma = _usual((x[1] for one in writes if (x := re.search(r"<\[\w+(, ?)", one.code))), ", ")
        mentioned = (re.findall(rf"{self._model}\.(\w*LoadLatency)", one.code) for one in writes)
        model = self._records[self._model]
        fields = sorted(field for field in model if field.endswith("LoadLatency")) if any(mentioned) else []
        self._loads: dict[str, int] = {f"{self._model}.{field}": model[field] for field in fields}
        statements = list(filter(None, (layout.statement(x.record) for x in schedule.definitions.values())))
        code = "".join(file.code for file in {one.file for one in statements})
        self._aliases = dict(re.findall(r"\bdefvar\s+(\w+)\s*=\s*(\w+)\s*;", code))
        written = {word for one in statements for word in re.findall(r"\w+", one.code)}
        counts = Counter(self._aliases.values())
        self._spelled = {
            name: alias for alias, name in self._aliases.items() if counts[name] == 1 and name not in written
        }

    def is_generic(self, write: str) -> bool:
        """Its name says nothing of which instructions have it, so any with that cost may."""
        return bool(_DESCRIPTIVE.fullmatch(write) or _NUMBERED.fullmatch(write))

    def suits(self, write: str, cost: Cost) -> bool:
        """False if the write's name would then lie."""
        return not _DESCRIPTIVE.fullmatch(write) or write == self.name(cost, "")

    def name(self, cost: Cost | None, subject: str) -> str:
        if not (self._descriptive and cost):
            return self._prefix + subject
        stem, unit = self._descriptive
        held = max((use.cycles for use in cost.uses), default=1)
        counts = Counter(use.resource.removeprefix(self._unit_prefix) for use in cost.uses)
        units = "_".join(f"{count}{name}" for name, count in counts.items()) or "0Z"
        return f"{stem}{cost.latency}{unit}{held if held > 1 else ''}_{units}"

    def listed(self, items: Iterable[object]) -> str:
        return f"[{self._comma.join(map(str, items))}]"

    def resources(self, cost: Cost, origins: Iterable[Statement]) -> str:
        """A list may give a resource by another name, such as Zn3Multiplier."""
        words = (word for one in origins for word in re.findall(r"\w+", one.code))
        spelled = self._spelled | {self._aliases.get(word, word): word for word in words}
        return self.listed(spelled.get(use.resource, use.resource) for use in cost.uses)

    def latency(self, cycles: int, load: int) -> str:
        """With the load's part by name, where the file does so."""
        name = next((name for name, value in self._loads.items() if value == load), None)
        return bumped(name, cycles - load) if name and cycles >= load else str(cycles)

    def moved_latency(self, expression: str, change: int, load: int) -> str:
        """One that names the wrong kind of load gets the right one, and no number to make up for it."""
        old = next((name for name in self._loads if name in expression), None)
        new = next((name for name, value in self._loads.items() if value == load), None)
        if old and new and 0 < load - self._loads[old] <= change:
            return bumped(expression.replace(old, new), change - load + self._loads[old])
        return bumped(expression, change)

    def write(self, name: str, cost: Cost, load: int, origins: Sequence[Statement]) -> str:
        """`origins` are the definitions that it is an exception to."""
        named = (cycles for one in origins for text, cycles in self._loads.items() if text in one.code)
        load = load or next(named, 0)
        cycles = [use.cycles for use in cost.uses]
        values = {
            "Latency": (self.latency(cost.latency, load), True),
            "ReleaseAtCycles": (self.listed(cycles), any(one != 1 for one in cycles)),
            "NumMicroOps": (str(cost.uops), cost.uops != 1),
        }
        lets = [
            f"let {one} = {values[one][0]};" for one in self._order if self._spells_defaults or values[one][1]
        ]
        body = f" {lets[0]} " if len(lets) == 1 else "".join(f"\n  {let}" for let in lets) + "\n"
        return f"def {name} : SchedWriteRes<{self.resources(cost, origins)}> {{{body}}}\n"

    def override(self, entries: Sequence[str], opcodes: Sequence[str]) -> str:
        is_short = len(opcodes) <= (_MOST_LISTED_AMONG_PATTERNS if self._has_patterns else _MOST_LISTED)
        patterns = [] if is_short else self.patterns(opcodes)
        operator, items = (
            ("instregex", patterns) if 0 < 2 * len(patterns) <= len(opcodes) else ("instrs", opcodes)
        )
        head = f"{self._def} InstRW<[{', '.join(entries)}],"
        line = f"{head} ({operator} "
        lines = []
        room, length = _WIDTH - len(line), len(", ".join(items)) + 3
        if length > room and (2 * max(map(len, items)) > room or length > _MOST_NARROW_LINES * room):
            lines, line = [head], f"{' ' * len(self._def + ' InstRW<')}({operator} "
        indent = len(line)
        for item in items:
            if len(line) > indent and len(line + item) + 3 > _WIDTH:
                lines.append(line.rstrip())
                line = " " * indent
            line += f"{item}, "
        return "\n".join([*lines, f"{line[:-2]})>;\n"])

    def patterns(self, opcodes: Collection[str]) -> list[str]:
        return [f'"{self._anchor}{one}"' for one in patterns(opcodes, self._opcodes)]


def subject_of(opcodes: Sequence[str]) -> str:
    """What to name their write after, as SHLD_SHRDrri8 for six opcodes."""
    stems, sizes, endings = (list(dict.fromkeys(some)) for some in zip(*map(parts_of, opcodes), strict=True))
    # CLFLUSH is name enough for CLFLUSHOPT too, and MOVSS for VMOVSS.
    stems = [
        x for x in stems if not any(x != other and x.startswith((other, f"V{other}")) for other in stems)
    ]
    shared = (sizes[0] if len(sizes) == 1 else "") + common_start(endings).rstrip("_")
    return "_".join(stems) + shared if len(stems) <= _MOST_NAMED else f"{stems[0]}{shared}_etc"
