"""Makes one target's table."""

import json
import lzma
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from opbench.targets.llvm.forms import Flow
from opbench.targets.llvm.maintain import aarch64, corrections, immediates, naming, pattern, spelling
from opbench.targets.llvm.maintain.bank import Bank
from opbench.targets.llvm.maintain.isas import Isa
from opbench.targets.llvm.maintain.llvm import RELEASE, Llvm, Setup
from opbench.targets.llvm.maintain.operands import Draft, Operands, also_reads_destination
from opbench.targets.llvm.maintain.records import Opcode, Records
from opbench.targets.llvm.maintain.syntax import Choice, Hole, Syntax
from opbench.targets.llvm.table import FormRow, OperandRow, Table, TraitsRow, checked_constraints
from opbench.targets.model import Kind

_PREFETCH = re.compile(r"r?prf.*|pl[di].*|pref.*")
_LOAD = re.compile(r"(ev)?l[bhwdxfv]|vld")
_STORE = re.compile(r"(e?v)?st")
_T = TypeVar("_T")
_UNLEARNT: list[Syntax | None] = [None]
_FLOWS = {
    "isReturn": Flow.RETURN,
    "isCall": Flow.CALL,
    "isIndirectBranch": Flow.INDIRECT_BRANCH,
    "isBranch": Flow.BRANCH,
}


def write(value: object, path: Path) -> None:
    text = json.dumps(value, separators=(",", ":"))
    # A small dictionary keeps the reader's memory small too.
    packed = lzma.compress(
        text.encode(), filters=[{"id": lzma.FILTER_LZMA2, "preset": 6, "dict_size": 1 << 21}]
    )
    unfinished = path.with_suffix(".part")
    unfinished.write_bytes(packed)
    unfinished.replace(path)


class Pool:
    def __init__(self) -> None:
        self.values: list[Any] = []
        self._places: dict[str, int] = {}

    def add(self, value: object) -> int:
        place = self._places.setdefault(repr(value), len(self.values))
        if place == len(self.values):
            self.values.append(value)
        return place


@dataclass(frozen=True)
class _Entry:
    row: FormRow
    claim: tuple[object, ...]
    """Of the forms that would have one name, that with the least claim keeps it."""


class TableMaker:
    def __init__(self, isa: Isa, records: Records, llvm: Llvm) -> None:
        self._isa = isa
        self._records = records
        self._llvm = llvm
        self._bank = Bank(isa, records)
        self._as_member = cache(self._bank.as_member)
        self._class = cache(self._add_class)
        self._pool = Pool()
        self._is_aarch64 = isa.name == "aarch64"
        usual = spelling.setup_of(isa.modes[0], records) if isa.modes else Setup(isa.triple, "")
        shared = [spelling.setup_of(mode, records) for mode in isa.modes if not mode.own_features]
        self._setups = {setup: place for place, setup in enumerate(shared or [usual])}
        self._accesses = llvm.disassembler(usual).memory_accesses()

    def make(self) -> dict[str, Any]:
        learnt = spelling.learn_all(self._isa, self._records, self._bank, self._llvm)
        entries = [
            self._entry(opcode, syntax)
            for name, opcode in self._records.opcodes.items()
            for syntax in learnt.get(name) or _UNLEARNT
        ]
        rows = _with_unique_names(entries)
        table = Table(
            llvm=RELEASE,
            dialects=[{**setup._asdict(), "comment": self._isa.comment} for setup in self._setups],
            registers=[list(row) for row in self._bank.rows.values()],
            forms=[list(row) if row.mask else list(row[:-2]) for row in rows],
            aliases=self._aliases(rows),
            pool=self._pool.values,
        )
        return vars(table)

    def _aliases(self, rows: list[FormRow]) -> dict[str, list[str]]:
        own: dict[str, set[str]] = defaultdict(set)
        for row in rows:
            own[row.mnemonic].add(row.opcode)
        found: dict[str, set[str]] = defaultdict(set)
        for alias in self._records.aliases:
            if word := re.match(r"[a-z][\w.]*", alias.mnemonic):
                found[word[0]].add(alias.opcode)
        for row in rows:  # The printer may know an opcode only by an alias, as it does PowerPC's `subf`.
            opcode = self._records.opcodes[row.opcode]
            if re.fullmatch(r"[a-z][\w.]*", opcode.mnemonic) and self._isa.modes:
                found[opcode.mnemonic].add(row.opcode)
        for synonym, mnemonic in self._records.synonyms:
            found[synonym.lower()].update(own.get(mnemonic, ()))
        return {
            name: sorted(opcodes) for name, opcodes in sorted(found.items()) if opcodes and name not in own
        }

    def _access(self, opcode: Opcode, mnemonic: str, learnt: bool) -> str:
        if (corrected := _look_up(self._isa.accesses, mnemonic)) is not None:
            return corrected
        if _PREFETCH.fullmatch(mnemonic):
            return ""
        if self._is_aarch64 and learnt:
            return aarch64.access(mnemonic)
        declared = "r" * ("mayLoad" in opcode.flags) + "w" * ("mayStore" in opcode.flags)
        known = self._accesses.get(opcode.name, declared)
        if not known and learnt and any(operand.address for operand in opcode.operands):
            # LLVM does not mark the loads and stores that it never generates.
            return "w" if _STORE.match(mnemonic) else "r" if _LOAD.match(mnemonic) else ""
        return known

    def _in_declared_classes(self, opcode: Opcode, syntax: Syntax) -> Syntax:
        assert syntax.setup
        slots = []
        for slot in syntax.slots:
            declared = (
                opcode.operands[min(slot.operands[0], len(opcode.operands) - 1)].registers
                if slot.is_register
                else None
            )
            if declared and (declared != "pointer" or "64" in syntax.setup.triple):
                slot = replace(
                    slot, values=tuple(self._as_member(str(name), declared) for name in slot.values)
                )
            slots.append(slot)
        return replace(syntax, slots=tuple(slots))

    def _entry(self, opcode: Opcode, learnt: Syntax | None) -> _Entry:
        pseudo = spelling.is_pseudo(self._isa, opcode)
        mnemonic = learnt.mnemonic if learnt else pattern.mnemonic_of(self._isa, opcode, pseudo)
        syntax = learnt or pattern.syntax_of(opcode, self._bank, mnemonic)
        if learnt:
            opcode = corrections.corrected(self._isa, opcode, syntax)
            syntax = self._in_declared_classes(opcode, syntax) if not self._is_aarch64 else syntax
        access = self._access(opcode, mnemonic, bool(learnt))
        operands = Operands(
            self._isa, opcode, syntax, self._bank, access, bool(_PREFETCH.fullmatch(mnemonic))
        )
        drafts = operands.drafts
        if learnt:
            name = naming.spelled_name(syntax, operands, self._bank)
            if re.fullmatch(self._isa.merging, name):
                also_reads_destination(drafts)
        else:
            name = naming.listed_name(mnemonic, operands, self._bank)
        constraints = [(draft.name, draft.constraint) for draft in drafts if draft.constraint]
        checked_constraints(opcode.name, [draft.name for draft in drafts], constraints)
        traits = self._traits(opcode, syntax, name, mnemonic, operands.post_indexed)
        bits = self._access_bits(opcode, name, mnemonic) if access else 0
        target = operands.drafts and traits.flow and next((d for d in reversed(drafts) if d.explicit), None)
        encodes = self._is_aarch64 and learnt is not None
        rows = [self._operand(d, bits, opcode.size if d is target else None, encodes) for d in drafts]
        row = FormRow(
            name,
            mnemonic,
            opcode.name,
            self._template(syntax, operands),
            self._pool.add([self._pool.add(row) for row in rows]),
            self._pool.add(constraints),
            self._pool.add(traits),
            word=syntax.word if encodes else 0,
            mask=_fixed_mask(syntax) if encodes else 0,
        )
        return _Entry(row, (traits.unrunnable is not None, traits.dialect, len(opcode.name), opcode.name))

    def _template(self, syntax: Syntax, operands: Operands) -> str:
        def write(hole: Hole) -> str:
            position = next(n for n, draft in enumerate(operands.drafts) if draft is operands.written[hole])
            spellings = syntax.slots[hole.slot].spellings[hole.column]
            return f"{{{position}:{self._pool.add(spellings)}}}" if spellings else f"{{{position}}}"

        return "".join(
            re.sub(r"[{}]", r"\g<0>\g<0>", p) if isinstance(p, str) else write(p) for p in syntax.parts
        )

    def _operand(self, draft: Draft, bits: int, next_instruction: int | None, encodes: bool) -> OperandRow:
        row = OperandRow(draft.name, draft.kind.value, draft.access, draft.isa_name, draft.explicit)
        row = row._replace(parent=draft.parent, role=draft.role and draft.role.value)
        slot = draft.slot
        if not slot or not slot.values:
            return row._replace(bits=bits if draft.kind is Kind.MEMORY else 0)
        if slot.is_register:
            row = row._replace(registers=self._class(draft.class_name, slot.values))
        else:
            values = (
                slot.values if isinstance(slot.values, range) else _compact([int(v) for v in slot.values])
            )
            allowed = (
                {"range": [values.start, values.stop, values.step]} if isinstance(values, range) else values
            )
            default = immediates.default_of(draft, values, bits, next_instruction)
            row = row._replace(immediate=self._pool.add((allowed, default)))
        if encodes and draft.encoded:
            field = {"bits": slot.bits} if slot.bits else {"mask": slot.mask, "codes": slot.codes}
            row = row._replace(field=self._pool.add(field))
        return row

    def _add_class(self, name: str, members: Sequence[Choice]) -> int:
        return self._pool.add((name, [self._bank.places[str(member)] for member in members]))

    def _access_bits(self, opcode: Opcode, name: str, mnemonic: str) -> int:
        if self._is_aarch64:
            return aarch64.access_bits(name)
        return opcode.access_bytes * 8 or _look_up(self._isa.access_bits, mnemonic) or 0

    def _unrunnable(self, opcode: Opcode, syntax: Syntax, mnemonic: str) -> str | None:
        isa = self._isa
        if reason := spelling.obstacle(isa, opcode):
            return reason
        if re.fullmatch(isa.privileged, mnemonic) or isa.privileged_file in opcode.files:
            return "privileged"
        if self._is_aarch64 and aarch64.is_privileged(opcode, syntax):
            return "privileged"
        if mnemonic == "movprfx":
            return spelling.ONLY_A_PREFIX
        if not isa.modes or syntax.setup:
            return None
        if "isAsmParserOnly" in opcode.flags:
            return "pseudo-instruction"
        return "no assembly text is known to select this opcode"

    def _traits(
        self, opcode: Opcode, syntax: Syntax, name: str, mnemonic: str, post_indexed: bool
    ) -> TraitsRow:
        features = [clause for clause in opcode.features if "!" not in clause]
        extensions = [clause for clause in features if clause not in ("64bit", "thumb-mode", "gp64", "fp64")]
        element_bits = (
            aarch64.element_bits(name) if self._is_aarch64 else _look_up(self._isa.floating, mnemonic)
        )
        return TraitsRow(
            extension=_extension(extensions),
            features=features,
            floating=element_bits is not None,
            element_bits=element_bits or 0,
            unrunnable=self._unrunnable(opcode, syntax, mnemonic),
            flow=next((flow.value for flag, flow in _FLOWS.items() if flag in opcode.flags), None),
            dialect=self._setups.setdefault(syntax.setup, len(self._setups)) if syntax.setup else 0,
            alias=syntax.alias,
            post_indexed=post_indexed,
        )


def _extension(clauses: list[str]) -> str:
    """The most particular feature: `fullfp16` rather than the `neon` that goes with it."""
    names = [clause.split("|")[0] for clause in clauses]
    particular = [name for name in names if name not in ("neon", "fp-armv8", "sve", "thumb2", "vector")]
    return (particular or names or ["base"])[-1]


def _look_up(rows: dict[str, _T], mnemonic: str) -> _T | None:
    return next((value for mnemonics, value in rows.items() if re.fullmatch(mnemonics, mnemonic)), None)


def _compact(values: list[int]) -> range | list[int]:
    if (
        len(values) > 2
        and list(steps := range(values[0], values[-1] + 1, values[1] - values[0])[: len(values) + 1])
        == values
    ):
        return steps
    return values


def _fixed_mask(syntax: Syntax) -> int:
    mask = 0xFFFFFFFF
    for slot in syntax.slots:
        mask &= ~slot.mask
    return mask


def _with_unique_names(entries: list[_Entry]) -> list[FormRow]:
    """Where forms would share a name, all but one have their opcode added to it."""
    names: dict[int, str] = {}
    taken: set[str] = set()
    owners: set[tuple[str, str]] = set()
    for place, entry in sorted(enumerate(entries), key=lambda item: item[1].claim):
        name, opcode = entry.row.name, entry.row.opcode
        if (name, opcode) not in owners:
            owners.add((name, opcode))
            choices = (name, f"{name} ({opcode.lower()})", f"{name} ({opcode.lower()} 2)")
            names[place] = next(choice for choice in choices if choice not in taken)
            taken.add(names[place])
    return [entries[place].row._replace(name=name) for place, name in sorted(names.items())]
