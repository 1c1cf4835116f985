"""Which of a probe's cases an AArch64 form belongs to, and which forms gather a total."""

import re

from opbench.targets.model import Form
from opbench.targets.registers import VECTOR

_BEFORE_A_BRANCH = re.compile(r"(cmp|cmn|tst|adds|subs|ands) (reg\d\d, ){1,2}(reg\d\d|imm)")
_OPPOSITES = {"b.ne": "b.eq", "b.pl": "b.mi", "b.vc": "b.vs", "b.ge": "b.lt", "b.gt": "b.le"}
_OTHER_PAIRS = {("add", "cbz"), ("adrp", "add"), ("movz", "movk"), ("mov", "add"), ("aese", "aesmc")}
_UNITS = {
    "float add": r"f(add|sub|abd|min|max)(nm)?",
    "float multiply": r"fn?(mul|ml[as]|madd|msub)",
    "integer multiply": r"[su]?(mul|ml[as])l?2?|[su]dot",
    "shuffle": r"(zip|uzp|trn)[12]|ext|tb[lx]",
    "integer add": r"add|sub|[su](min|max|q?add|q?sub)",
}
_OPERATIONS = {
    "add": r"f?add|adds",
    "multiply": r"f?mul",
    "and": r"and",
    "or": r"orr",
    "xor": r"eor",
    "least": r"[suf]min(nm)?",
    "most": r"[suf]max(nm)?",
}
_ADDENDS = {r"f?sub|subs": "op2", r"f?ml[as]|[su]ml[as]l2?|[su]dot": "op1", r"f?m(add|sub)": "op4"}


def pair(first: Form, second: Form) -> tuple[str, str] | None:
    if second.mnemonic.startswith("b."):
        names = first.mnemonic.replace("cmn", "cmp"), _OPPOSITES.get(second.mnemonic, second.mnemonic)
        return names if _BEFORE_A_BRANCH.fullmatch(first.name) else None
    names = first.mnemonic, second.mnemonic.replace("cbnz", "cbz")
    return names if names in _OTHER_PAIRS else None


def vector_unit(form: Form) -> str | None:
    if not any(x.registers and x.registers.file == VECTOR for x in form.operands):
        return None
    return next((unit for unit, pattern in _UNITS.items() if re.fullmatch(pattern, form.mnemonic)), None)


def accumulation(form: Form) -> tuple[str, ...]:
    if addend := next((x for pattern, x in _ADDENDS.items() if re.fullmatch(pattern, form.mnemonic)), None):
        return "add", addend
    operation = next((x for x, pattern in _OPERATIONS.items() if re.fullmatch(pattern, form.mnemonic)), None)
    return (operation, "op2", "op3") if operation else ()
