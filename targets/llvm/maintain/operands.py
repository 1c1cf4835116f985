"""A form's operands as the model has them: named, with their access, ties and roles."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from opbench.targets.llvm.maintain import pattern
from opbench.targets.llvm.maintain.bank import Bank
from opbench.targets.llvm.maintain.isas import Isa
from opbench.targets.llvm.maintain.layout import Place, places_of
from opbench.targets.llvm.maintain.records import Declared, Opcode
from opbench.targets.llvm.maintain.syntax import Hole, Slot, Syntax
from opbench.targets.llvm.table import EARLY_CLOBBER
from opbench.targets.model import Kind, Role
from opbench.targets.registers import FLAGS


@dataclass
class Draft:
    name: str
    kind: Kind
    access: str = ""
    isa_name: str | None = None
    explicit: bool = True
    slot: Slot | None = None
    class_name: str = ""
    encoded: bool = False
    """It carries its slot's field; an operand tied to it does not."""
    constraint: str | None = None
    parent: str | None = None
    role: Role | None = None
    type: str = ""


class Operands:
    def __init__(
        self, isa: Isa, opcode: Opcode, syntax: Syntax, bank: Bank, access: str, prefetches: bool
    ) -> None:
        self._opcode = opcode
        self._syntax = syntax
        self._bank = bank
        self._access = access
        self._ties = pattern.ties(opcode)
        self._early = pattern.early_clobbers(opcode)
        self._places = places_of(isa, opcode, syntax, bool(access) or prefetches)
        self._number = 0
        self._memories: dict[object, Draft] = {}
        self._primaries: dict[int, Draft] = {}
        self.drafts: list[Draft] = []
        self.written: dict[Hole, Draft] = {}
        for place in self._places:
            if place.hole not in self.written:
                self.written[place.hole] = self._add(place)
        self._add_implicit()
        self._keep_writeback_apart()

    @property
    def post_indexed(self) -> bool:
        text = "".join(part if isinstance(part, str) else "_" for part in self._syntax.parts)
        return bool(self._syntax.setup and self._memories and re.search(r"\[_[^],]*\], [^\[{]*$", text))

    def _declared(self, slot: Slot) -> tuple[list[Declared], list[Declared]]:
        """A slot's outputs and inputs."""
        places = set(slot.operands)
        places |= {place for pair in self._ties.items() if places & set(pair) for place in pair}
        last = len(self._opcode.operands) - 1
        found = [self._opcode.operands[min(place, last)] for place in sorted(places) if last >= 0]
        # A list of any registers is declared as an input even where it is loaded, as is Arm's S bit.
        outputs = [
            o
            for o in found
            if o.output or o.type == "cc_out" or ("reglist" in o.type and self._access == "r")
        ]
        return outputs, [operand for operand in found if operand not in outputs]

    def _next_name(self, place: Place) -> str:
        self._number = max(self._number, place.commas) + 1
        return f"op{self._number}"

    def _append(self, draft: Draft) -> Draft:
        taken, stem, count = {other.name for other in self.drafts}, draft.name, 1
        while draft.name in taken:
            count += 1
            draft.name = f"{stem}{count}"
        self.drafts.append(draft)
        return draft

    def _rewritten_at(self, place: Place) -> Place | None:
        """Where the same register is written again as an operand of its own."""
        spellings = self._syntax.slots[place.hole.slot].spellings
        again = (
            other
            for other in self._places
            if other.hole.slot == place.hole.slot and other.hole != place.hole and other.commas > place.commas
        )
        return next((o for o in again if spellings[o.hole.column] == spellings[place.hole.column]), None)

    def _add(self, place: Place) -> Draft:
        slot = self._syntax.slots[place.hole.slot]
        outputs, inputs = self._declared(slot)
        if primary := self._primaries.get(place.hole.slot):
            first = next(other for other in self._places if other.hole.slot == place.hole.slot)
            if place is not self._rewritten_at(first) or not outputs or not inputs or primary.parent:
                return primary
            return self._tied_input(self._next_name(place), primary, inputs[0])
        declared = next(iter(inputs if place.address else outputs + inputs), None)
        draft = Draft("", Kind.REGISTER if slot.is_register else Kind.IMMEDIATE, slot=slot, encoded=True)
        if declared:
            draft.isa_name, draft.type, draft.class_name = (
                declared.name,
                declared.type,
                declared.registers or "",
            )
        if place.address:
            self._name_address_part(draft, place)
        elif place.bracket and place.bracket[0] == "lane" and self._syntax.setup:
            self._number = max(self._number, place.commas + 1)
            draft.name = f"op{self._number}.{'slice' if slot.is_register else 'lane'}"
        else:
            draft.name = self._next_name(place)
        self._primaries[place.hole.slot] = self._append(draft)
        if slot.is_register:
            draft.access = "r" if not outputs else "rw" if place.address else "w"
            if outputs and self._early & {self._opcode.operands.index(output) for output in outputs}:
                draft.constraint = EARLY_CLOBBER
            if outputs and inputs and not place.address and not self._rewritten_at(place):
                self._tied_input(f"{draft.name}.in", draft, inputs[0])
        return draft

    def _tied_input(self, name: str, primary: Draft, declared: Declared) -> Draft:
        draft = Draft(
            name, Kind.REGISTER, "r", declared.name, slot=primary.slot, class_name=primary.class_name
        )
        draft.constraint = primary.name
        return self._append(draft)

    def _name_address_part(self, draft: Draft, place: Place) -> None:
        if place.address not in self._memories:
            # With two addresses, the first is the destination.
            several = len({other.address for other in self._places if other.address}) > 1
            access = self._access if not several else "r" if self._memories and self._access else self._access
            if several and not self._memories and self._opcode.mnemonic.startswith(("mv", "cpy")):
                access = "w"
            self._memories[place.address] = self._append(Draft(self._next_name(place), Kind.MEMORY, access))
        memory = self._memories[place.address]
        slots = [
            self._syntax.slots[other.hole.slot] for other in self._places if other.address == place.address
        ]
        # The base is declared first, though it may be written last.
        registers = sorted((slot for slot in slots if slot.is_register), key=lambda slot: max(slot.operands))
        role: Role | None
        if draft.kind is Kind.REGISTER:
            role = Role.BASE if draft.slot is registers[0] else Role.INDEX
        else:
            role = Role.SCALE if re.search(r"(ls[lr]|asr|ror|xt.) #$", place.before) else Role.DISPLACEMENT
            role = None if place.before.endswith((":", "(")) else role
        if any(other.parent == memory.name and other.role is role for other in self.drafts):
            role = None
        part = role or (
            "align" if place.before.endswith(":") else (draft.isa_name or "part").split(".")[-1].lower()
        )
        draft.name, draft.parent, draft.role = f"{memory.name}.{part}", memory.name, role

    def _add_implicit(self) -> None:
        accesses: dict[str, set[str]] = {}
        for place, name in self._syntax.constants:
            if not re.fullmatch(r"[WX]ZR|ZERO.*", name):
                outputs, inputs = self._declared(Slot((place,), (name,), True))
                accesses.setdefault(name, set()).update("w" * len(outputs) + "r" * len(inputs))
        for letter, names in (("r", self._opcode.uses), ("w", self._opcode.defines)):
            for name in names:
                accesses.setdefault(name, set()).add(letter)
        for name, access in accesses.items():
            row = self._bank.rows[name]
            own = f"flags.{row.name}" if row.file == FLAGS else row.name
            slot = Slot((), (name,), True)
            self._append(Draft(own, Kind.REGISTER, "".join(sorted(access)), name, False, slot))

    def _keep_writeback_apart(self) -> None:
        """A load that moves its base may not load into that base; LLVM says so only of the base."""
        if self._syntax.setup and any(d.role is Role.BASE and "w" in d.access for d in self.drafts):
            for draft in self.drafts:
                if draft.explicit and draft.kind is Kind.REGISTER and "w" in draft.access:
                    draft.constraint = EARLY_CLOBBER


def also_reads_destination(drafts: Sequence[Draft]) -> None:
    """For a partial write that LLVM does not tie to an input."""
    first = drafts[0]
    if first.access == "w" and not any(draft.constraint == first.name for draft in drafts):
        first.access = "rw"
