"""Spells new definitions as the model's file spells its own."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar

from opbench.bench.llvm.names import common_start
from opbench.bench.llvm.patch.layout import FIELDS, Layout
from opbench.bench.llvm.schedule import Cost, Schedule

T = TypeVar("T")

_DESCRIPTIVE = re.compile(r"(\w+?_)\d+(c|cyc)\d*(?:_\d+\w+)")
"""A name that gives the cost, as N1Write_4c_1V does."""
_NUMBERED = re.compile(r"\w+Group\d+\w*")
_WIDTH = 80
_MOST_LISTED, _MOST_LISTED_AMONG_PATTERNS = 24, 4
_SHARED_LETTERS, _MOST_ALTERNATIVES = 3, 6


def _usual(items: Iterable[T], default: T) -> T:
    return next((item for item, _ in Counter(items).most_common(1)), default)


class Style:
    def __init__(self, schedule: Schedule, layout: Layout) -> None:
        self._model, self._records = schedule.model, schedule.records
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
        self._names_loads = any(mentioned)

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

    def latency(self, cycles: int, load: int) -> str:
        """With the load's part by name, where the file does so."""
        model = self._records[self._model]
        names = sorted(field for field in model if field.endswith("LoadLatency") and model[field] == load)
        if self._names_loads and names and cycles >= load:
            return f"!add({self._model}.{names[0]}, {cycles - load})"
        return str(cycles)

    def write(self, name: str, cost: Cost, load: int) -> str:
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
        return f"def {name} : SchedWriteRes<{self.listed(use.resource for use in cost.uses)}> {{{body}}}\n"

    def override(self, entries: Sequence[str], opcodes: Sequence[str]) -> str:
        is_short = len(opcodes) <= (_MOST_LISTED_AMONG_PATTERNS if self._has_patterns else _MOST_LISTED)
        patterns = [] if is_short else self.patterns(opcodes)
        operator, items = (
            ("instregex", patterns) if 0 < 2 * len(patterns) <= len(opcodes) else ("instrs", opcodes)
        )
        head = f"{self._def} InstRW<[{', '.join(entries)}],"
        line = f"{head} ({operator} "
        lines = []
        if len(line) + 2 * max(map(len, items)) > _WIDTH and len(line + ", ".join(items)) + 3 > _WIDTH:
            lines, line = [head], f"{' ' * len(self._def + ' InstRW<')}({operator} "
        indent = len(line)
        for item in items:
            if len(line) > indent and len(line + item) + 3 > _WIDTH:
                lines.append(line.rstrip())
                line = " " * indent
            line += f"{item}, "
        return "\n".join([*lines, f"{line[:-2]})>;\n"])

    def patterns(self, opcodes: Iterable[str]) -> list[str]:
        """Quoted regular expressions for just these opcodes, as in "VADDP(D|S)(Z|Z128)(rr|rrk)$"."""
        endings = defaultdict(set)
        for opcode in opcodes:
            parts = re.fullmatch(r"(.[A-Z0-9_]*?)([YZ]?\d*)([a-z].*|)", opcode)
            stem, size, ending = parts.groups() if parts else (opcode, "", "")
            endings[stem, size].add(ending)
        sizes = defaultdict(set)
        for (stem, size), found in endings.items():
            sizes[stem, _choice(found)].add(size)
        stems = defaultdict(list)
        for (stem, ending), found in sorted(sizes.items()):
            stems[stem[:_SHARED_LETTERS], _choice(found) + ending].append(stem)
        return [
            f'"{self._anchor}{_choice(alike[at : at + _MOST_ALTERNATIVES])}{rest}$"'
            for (_, rest), alike in stems.items()
            for at in range(0, len(alike), _MOST_ALTERNATIVES)
        ]


def _choice(words: Iterable[str]) -> str:
    """llvm-tblgen refuses an empty alternative."""
    ordered = sorted(words)
    start = common_start(ordered)
    rest = [word.removeprefix(start) for word in ordered]
    return start + (f"({'|'.join(filter(None, rest))}){'?' * ('' in rest)}" if any(rest) else "")
