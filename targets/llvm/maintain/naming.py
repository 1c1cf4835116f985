"""Form names: a mnemonic with operand kinds. Runs are keyed on them, so they must never change."""

import re

from opbench.targets.llvm.maintain.bank import Bank
from opbench.targets.llvm.maintain.operands import Draft, Operands
from opbench.targets.llvm.maintain.syntax import Hole, Syntax
from opbench.targets.model import Kind
from opbench.targets.registers import GENERAL

_NAMED_KINDS = {r".*(ccode|pred_|cc$|cond).*": "cond", r".*prfop": "prfop", r"frm.*": "rounding"}


def _register_kind(draft: Draft, spellings: tuple[str, ...] | None, bank: Bank) -> str:
    assert draft.slot
    row = bank.rows[str(draft.slot.values[0])]
    if len(draft.slot.values) == 1:
        return row.name
    if row.file == GENERAL:
        # Each half of a pair is written as a register of its own.
        written = bank.by_name.get(spellings[0], row) if spellings else row
        return f"reg{min(written.bits, row.bits)}"
    if not spellings:
        return draft.class_name.lower()
    letters, *others = {re.sub(r"\d", "", spelling) for spelling in spellings}
    return letters if letters.isalpha() and not others else re.split(r"\d", row.name)[0]


def _immediate_kind(draft: Draft, spellings: tuple[str, ...] | None) -> str:
    if not spellings or (re.fullmatch(r"-?\w*\d", spellings[-1]) and spellings[-1][0] in "-0123456789"):
        return "imm"
    if re.fullmatch(r"-?\d+\.\d.*", spellings[-1]):
        return "fimm"
    if draft.type == "sve_pred_enum":
        return "pattern"
    return next((kind for types, kind in _NAMED_KINDS.items() if re.fullmatch(types, draft.type)), "option")


def spelled_name(syntax: Syntax, operands: Operands, bank: Bank) -> str:
    """The text of a learnt form, with a kind in place of each value."""

    def kind(hole: Hole) -> str:
        draft, spellings = operands.written[hole], syntax.slots[hole.slot].spellings[hole.column]
        if draft.kind is Kind.REGISTER:
            return _register_kind(draft, spellings, bank)
        return _immediate_kind(draft, spellings)

    text = "".join(part if isinstance(part, str) else "\0" + kind(part) for part in syntax.parts)
    text = re.sub(r"[#$%]?\0", "", text).replace("{ ", "{").replace(" }", "}")
    return re.sub(r",(?! )", ", ", text).lower()


def listed_name(mnemonic: str, operands: Operands, bank: Bank) -> str:
    """For a form that is only described: its mnemonic, then its operands' kinds."""
    kinds = [
        _register_kind(draft, None, bank) if draft.kind is Kind.REGISTER else draft.kind[:3]
        for draft in operands.drafts
        if draft.explicit and "." not in draft.name
    ]
    return f"{mnemonic} {', '.join(kinds)}".strip()
