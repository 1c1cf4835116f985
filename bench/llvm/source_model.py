"""What a checkout's model of a CPU says of each measured form, and where it says so."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from opbench.bench.llvm import predicates, tblgen
from opbench.bench.llvm.checkout import Checkout
from opbench.bench.llvm.disassembly import McInst
from opbench.bench.llvm.generated import Tables
from opbench.bench.llvm.processors import find_processor
from opbench.bench.llvm.records import Records
from opbench.bench.llvm.schedule import Schedule, Slot
from opbench.results.analysis.predictions import Answers, Prediction, SchedClass, Source
from opbench.results.records.run import FormResult


@dataclass(frozen=True, slots=True)
class Placed:
    """A form's place in the model."""

    opcode: str
    slots: tuple[Slot, ...]
    instruction: McInst = field(default=McInst(""), compare=False)

    @property
    def chosen(self) -> list[str]:
        return [write for slot in self.slots for write in slot.chosen]


class SourceModel:
    def __init__(self, program: str, checkout: Checkout, cpu: str) -> None:
        self.program, self.checkout = program, checkout
        actions = (tblgen.RECORDS, tblgen.INSTRUCTIONS, tblgen.SUBTARGET)
        abridged, instructions, subtarget = tblgen.generate(program, checkout, actions)
        records = Records(abridged)
        self.processor = find_processor(records, cpu)
        self.schedule = Schedule(records, self.processor.model)
        self.tables = Tables(instructions, subtarget, self.processor.model)

    def place(self, forms: Iterable[FormResult], disassembled: Mapping[str, McInst]) -> dict[str, Placed]:
        """Opcodes are renamed between releases, so llvm-mc's stands in for one that the checkout lacks."""
        placed = {}
        for form in forms:
            # The recorded one comes first: it tells `lock add` from `add`, as the compiler does.
            seen = disassembled.get(form.form, McInst(""))
            opcode = next(
                (one for one in (form.llvm_opcode, seen.opcode) if one in self.tables.opcodes), None
            )
            if opcode:
                seen = replace(seen, opcode=opcode)
                placed[form.form] = Placed(opcode, self.schedule.slots(opcode, self.decider(seen)), seen)
        return placed

    def decider(self, instruction: McInst) -> Callable[[str], bool | None]:
        """Says whether a variant's predicate holds for it."""
        records, backend = self.schedule.records, self.checkout.backend
        return partial(predicates.holds, instruction=instruction, records=records, backend=backend)

    def source_of(self, record: str, name: str = "") -> Source:
        file, line = self.schedule.records.place(record)
        return Source(name or record, self.checkout.path_of(file), line)

    def predict(self, forms: Iterable[FormResult], placed: Mapping[str, Placed]) -> Answers:
        """The figures are those of the generated tables. The records add where they come from."""
        answers: Answers = {}
        described: dict[Placed, Prediction | str] = {}
        for form in forms:
            one = placed.get(form.form)
            if one and one not in described:
                described[one] = self._prediction(one)
            answers[form.form] = described[one] if one else "this LLVM has no opcode for it"
        return answers

    def _prediction(self, placed: Placed) -> Prediction | str:
        prediction = self.tables.predict(placed.opcode, placed.chosen)
        if prediction is None:
            return f"LLVM's model of {self.processor.name} does not cover it"
        schedule = self.schedule
        leaves = [leaf for slot in placed.slots for leaf in slot.leaves if leaf in schedule.definitions]
        override = schedule.overrides.get(placed.opcode)
        records = [("InstRW", override)] if override else []
        for leaf in dict.fromkeys(leaves):
            records.append((leaf, schedule.definitions[leaf].record))
            if other := schedule.definitions[leaf].alias_of:
                records.append((other, schedule.definitions[other].record))
        sources = tuple(self.source_of(record, name) for name, record in records)
        used: Counter[str] = Counter()
        for leaf in leaves:
            for resource, cycles in schedule.definitions[leaf].cost.uses:
                used[resource] += cycles
        name = ", ".join(write for slot in placed.slots for write in slot.chosen or [slot.write])
        return replace(prediction, resources=tuple(used.items()), sched_class=SchedClass(name, sources))
