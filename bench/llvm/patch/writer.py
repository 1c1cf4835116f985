"""Turns a draft into the new text of the model's files."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import count
from statistics import median

from opbench.bench.llvm.patch import edits
from opbench.bench.llvm.patch.draft import Draft, Split
from opbench.bench.llvm.patch.evidence import Axis
from opbench.bench.llvm.patch.layout import Layout
from opbench.bench.llvm.patch.statements import Edit, Statement, TdFile
from opbench.bench.llvm.patch.style import Style, subject_of
from opbench.bench.llvm.schedule import Cost, Schedule, Slot
from opbench.targets.errors import OpbenchError


class Writer:
    def __init__(
        self,
        schedule: Schedule,
        layout: Layout,
        style: Style,
        draft: Draft,
        loads: Mapping[str, int],
        slowed: Collection[str],
        in_full_scheduler: Mapping[str, int],
    ) -> None:
        """`loads` has the cycles of each opcode's load. `slowed` has the opcodes whose latency grows."""
        self._schedule, self._layout, self._style, self._draft = schedule, layout, style, draft
        self._loads, self._in_full_scheduler = loads, in_full_scheduler
        # Without its ReadAdvance, a longer load would hold up the instruction's registers too.
        self._reads = {opcode: reads for opcode in slowed if (reads := schedule.dropped_reads(opcode))}
        self._edits: dict[str, list[Edit]] = defaultdict(list)
        self._taken = set(schedule.records.of("SchedReadWrite"))
        self._maybe_unused: set[str] = set()
        self._generic: dict[Cost, list[tuple[str, Statement]]] = defaultdict(list)
        for write in filter(style.is_generic, schedule.definitions):
            if write not in schedule.forwarded and (statement := layout.statement(write)):
                self._generic[_unordered(draft.cost(write))].append((write, statement))
        self.branches: dict[tuple[str, Slot], str] = {}
        """For an opcode and a slot with a variant, the write that the variant now selects."""
        self._mended = list(dict.fromkeys(write for write, _ in draft.mended))
        self.changed = len(self._mended)
        """How many definitions, with the InstRWs that get other writes."""
        self.added = 0
        """How many InstRWs."""

    def texts(self) -> dict[str, str]:
        """By the name of each file that changes."""
        leaders = {folded: write for write, folded in self._layout.folded.items()}
        for write in dict.fromkeys(leaders.get(write, write) for write in self._mended):
            self._mend(write)
        self._split()
        self._restore_reads()
        edited = {
            name: TdFile(name, self._layout.file(name).edited(found)) for name, found in self._edits.items()
        }
        unused = {write for write in self._maybe_unused if not self._style.is_generic(write)}
        return {name: _without_unused(file, unused) for name, file in edited.items()}

    def _statement(self, record: str) -> Statement:
        statement = self._layout.statement(record)
        assert statement, "the plan changes only what has a statement"
        return statement

    def _mend(self, write: str) -> None:
        definition, cost = self._schedule.definitions[write], self._draft.cost(write)
        statement = self._statement(definition.record)
        found = self._edits[statement.file.name]
        if cost.latency != definition.cost.latency and (remark := self._remark(write, cost)):
            found.append(Edit(statement.span.start, statement.span.start, remark))
        if definition.alias_of:
            name, text = self._write_for(cost, write.removeprefix("Write"), 0, statement, [write])
            self._maybe_unused.add(definition.alias_of)
            found += [
                Edit(statement.span.start, statement.span.start, text),
                Edit(*statement.arguments[1], name),
            ]
        elif statement.keyword == "def":
            loads = {
                cycles for opcode, cycles in self._loads.items() if write in self._schedule.list_of(opcode)
            }
            load = loads.pop() if len(loads) == 1 else 0
            found += edits.edit_def(statement, self._draft.inherited(write), cost, load, self._style)
        else:
            found += self._mend_defm(write, statement)

    def _remark(self, name: str, cost: Cost) -> str:
        """On the latency of a write or an opcode, for whoever times it in a long loop and finds another."""
        cycles = self._in_full_scheduler.get(name, 0)
        return f"// A chain that fills the scheduler takes {cycles} cycles a link.\n" * (
            cycles > cost.latency
        )

    def _mend_defm(self, write: str, statement: Statement) -> list[Edit]:
        draft, multiclass = self._draft, self._layout.multiclass(statement.parent)
        assert multiclass, "the plan changes only those that it knows"
        folded = self._layout.folded.get(write, "")
        axes = {axis for axis in Axis if (folded, axis) in draft.mended}
        if axes <= ({Axis.UOPS} if "load uops" in multiclass.roles else set()):
            load_uops = draft.cost(folded).uops - draft.inherited(folded).uops if axes else 0
            old, new = draft.inherited(write), draft.cost(write)
            return list(edits.edit_defm(statement, multiclass, old, new, load_uops, self._style))
        # The two halves of a pair no longer differ by just a load, so each gets a line of its own.
        single = self._layout.single_multiclass(statement.parent)
        assert single, "the plan changes only those that it can part"
        cycles = draft.original(folded).latency - draft.original(write).latency
        second = edits.defm(single, folded, draft.cost(folded), cycles, statement, self._style)
        return [
            Edit(*statement.span, edits.defm(single, write, draft.cost(write), 0, statement, self._style)),
            Edit(statement.next_line, statement.next_line, second + "\n"),
        ]

    def _write_for(
        self, cost: Cost, subject: str, load: int, place: Statement, replaced: Sequence[str]
    ) -> tuple[str, str]:
        """The name of a write for use at `place`, and its definition unless one stands before that."""
        for name, statement in self._generic[_unordered(cost)]:
            if statement.file is place.file and statement.span.start <= place.span.start:
                return name, ""
        name = self._free(self._style.name(cost, subject))
        origins = (self._layout.statement(self._schedule.definitions[write].record) for write in replaced)
        text = self._style.write(name, cost, load, list(filter(None, origins)))
        if not self._style.is_generic(name):
            return name, text
        # Such writes stand together at the top of a file.
        earlier = (one for some in self._generic.values() for _, one in some if one.file is place.file)
        first_use = min(one.span.start for one in (place, *self._style.overrides) if one.file is place.file)
        home = max(
            (one for one in earlier if one.span.start < first_use), key=lambda one: one.span, default=None
        )
        if not home:
            return name, text
        self._generic[_unordered(cost)].append((name, home))
        self._insert(home, home.next_line, text)
        return name, ""

    def _free(self, name: str) -> str:
        free = next(
            one for number in count(1) if (one := name + f"_{number}" * (number > 1)) not in self._taken
        )
        self._taken.add(free)
        return free

    def _insert(self, beside: Statement, position: int, text: str) -> None:
        code, scope = beside.file.code, f"let SchedModel = {self._schedule.model} in {{"
        opened = (one.end() for one in re.finditer(scope.replace(" ", r"\s*"), code[:position]))
        if text and not any(code.count("{", at, position) >= code.count("}", at, position) for at in opened):
            text = f"{scope}\n{text}}}\n"
        self._edits[beside.file.name].append(Edit(position, position, text))

    def _split(self) -> None:
        schedule = self._schedule
        groups: dict[str | None, dict[object, list[str]]] = defaultdict(lambda: defaultdict(list))
        for opcode, split in sorted(self._draft.splits.items()):
            key = frozenset(split.items()), *schedule.list_of(opcode), *self._reads.get(opcode, ())
            groups[schedule.overrides.get(opcode)][key].append(opcode)
        followed: dict[Statement, list[str]] = defaultdict(list)
        for override, found in groups.items():
            sets = list(found.values())
            if override:
                statement = self._statement(override)
                sets = self._vacate(override, statement, sets)
                followed[statement] += [self._override(opcodes, statement) for opcodes in sets]
            else:
                for opcodes in sets:
                    home = self._home(self._draft.splits[opcodes[0]])
                    followed[home].append(self._override(opcodes, home))
        for statement, blocks in followed.items():
            if blocks:
                is_crowded = statement.file.text[statement.next_line :][:1] != "\n"
                self._insert(statement, statement.next_line, "\n" + "\n".join(blocks) + "\n" * is_crowded)

    def _restore_reads(self) -> None:
        """In the InstRWs whose write was mended in place."""
        schedule = self._schedule
        for override in sorted({schedule.overrides[opcode] for opcode in self._reads}):
            members = schedule.members(schedule.records[override]["Instrs"])
            reads = {tuple(schedule.dropped_reads(opcode)) for opcode in members}
            statement = self._layout.statement(override)
            if statement and len(reads) == 1 and self._draft.splits.keys().isdisjoint(members):
                end = statement.arguments[0].end - 1
                if statement.parent == "InstRW" and statement.file.text[end] == "]":
                    text = "".join(f", {read}" for read in reads.pop())
                    self._edits[statement.file.name].append(Edit(end, end, text))

    def _vacate(self, override: str, statement: Statement, sets: list[list[str]]) -> list[list[str]]:
        """Takes the opcodes out of their InstRW. Returns the sets that still need one."""
        record, found = self._schedule.records[override], self._edits[statement.file.name]
        members = self._schedule.members(record["Instrs"])
        leaving = {opcode for opcodes in sets for opcode in opcodes}
        if leaving == set(members):
            # The largest set keeps the statement, with other writes.
            heirs = max(sets, key=len)
            self.changed += 1
            entries, text = self._entries(heirs, statement)
            self._insert(statement, statement.span.start, text)
            found.append(Edit(*statement.arguments[0], f"[{', '.join(entries)}]"))
            self._maybe_unused.update(record["OperandReadWrites"])
            sets, leaving = [opcodes for opcodes in sets if opcodes is not heirs], leaving.difference(heirs)
        if leaving:
            found.append(edits.without_opcodes(statement, leaving, self._schedule, self._style))
        return sets

    def _home(self, split: Split) -> Statement:
        """Beside the definition that it is an exception to, unless the file has its InstRWs at the end."""
        definitions, overrides = self._schedule.definitions, self._style.overrides
        records = [
            one
            for _, slot in split
            for one in (*slot.variants, *(definitions[x].record for x in slot.leaves))
        ]
        statements = list(filter(None, map(self._layout.statement, records)))
        own = max(statements, key=lambda one: one.span, default=None)
        last = max(overrides, key=lambda one: one.span, default=own)
        if last is None:
            raise OpbenchError(f"cannot find a place for a new InstRW in {self._schedule.model}")
        if own is None or own.file is not last.file:
            return last
        classes = (
            self._layout.statement(one.record) for write, one in definitions.items() if one.record != write
        )
        middle = median([one.span.start for one in classes if one] or [0])
        return own if min((one.span.start for one in overrides), default=0) < middle else last

    def _override(self, opcodes: Sequence[str], place: Statement) -> str:
        entries, text = self._entries(opcodes, place)
        self.added += 1
        return text + self._style.override(entries, opcodes)

    def _entries(self, opcodes: Sequence[str], place: Statement) -> tuple[list[str], str]:
        """The new list of writes and reads; and the definitions that it needs."""
        first, subject = opcodes[0], subject_of(opcodes)
        split, load = self._draft.splits[first], self._loads.get(first, 0)
        entries = self._schedule.list_of(first) + self._reads.get(first, [])
        positions = [at for at, name in enumerate(entries) if self._schedule.is_write(name)]
        text = ""
        for index, position in enumerate(positions):
            names = {}
            for slot, cost in ((slot, cost) for (at, slot), cost in split.items() if at == index):
                names[slot], definition = self._write_for(cost, subject, load, place, slot.leaves)
                entries[position] = names[slot]
                is_retimed = cost.latency != self._draft.slot_cost(slot).latency
                text += self._remark(first, cost) * is_retimed + definition
            if any(slot.variants for slot in names):
                entries[position], definition = self._variant(names, subject)
                self.branches |= {(opcode, slot): name for opcode in opcodes for slot, name in names.items()}
                text += definition
        return entries, text

    def _variant(self, names: Mapping[Slot, str], subject: str) -> tuple[str, str]:
        """A copy that selects other writes, so that the opcodes keep their idioms."""
        statement = self._statement(next(iter(names)).variants[0])
        name = self._free(self._style.name(None, f"{subject}Variant"))
        start = statement.file.code.index(statement.name, statement.span.start)
        changes = [
            Edit(*span, f"[{write}]") for slot, write in names.items() for span in self._layout.branches(slot)
        ]
        changes += [
            Edit(0, statement.span.start, ""),
            Edit(start, start + len(statement.name), name),
            Edit(statement.span.end, len(statement.file.text), "\n"),
        ]
        return name, statement.file.edited(changes)


def _unordered(cost: Cost) -> Cost:
    return cost._replace(uses=tuple(sorted(cost.uses)))


def _without_unused(file: TdFile, writes: set[str]) -> str:
    """The text without those of the writes that nothing names any more."""
    while True:
        lone = (
            found[0]
            for write in sorted(writes)
            if len(found := list(re.finditer(rf"\b{write}\b", file.code))) == 1
        )
        statements = [(one[0], file.statement_at(file.line_of(one.start()))) for one in lone]
        removals = [
            statement.removal() for write, statement in statements if statement and statement.name == write
        ]
        if not removals:
            return file.text
        file = TdFile(file.name, file.edited(removals))
