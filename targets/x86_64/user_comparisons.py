"""What x86-64's conditions and vector compares ask of their values."""

import re

from opbench.targets.model import Instruction
from opbench.targets.user_code import Comparison, Relation

_CONDITION = re.compile(r"(?:j|set|cmov)n?([abeglsz])e?")
_RELATIONS = {
    **dict.fromkeys("ez", Relation.EQUAL),
    **dict.fromkeys("gls", Relation.SIGNED),
    **dict.fromkeys("ab", Relation.UNSIGNED),
}
_INTEGERS = re.compile(r"v?pcmp(eq|gt|u|)([bwdq])")
_FLOATS = re.compile(r"v?cmp[ps][hsd]")


def comparison(instruction: Instruction) -> Comparison | None:
    form = instruction.form
    if found := _CONDITION.fullmatch(form.mnemonic):
        return Comparison(_RELATIONS[found[1]])
    if form.mnemonic in ("adc", "sbb"):
        return Comparison(Relation.UNSIGNED)
    if not (found := _INTEGERS.fullmatch(form.mnemonic)) and not (
        _FLOATS.fullmatch(form.mnemonic) and form.element_bits
    ):
        return None
    kind, bits = (found[1], 8 << "bwdq".index(found[2])) if found else ("", 0)
    predicate = instruction.value([x.name for x in form.operands if x.explicit and not x.parent][-1])
    if kind == "eq" or (isinstance(predicate, int) and predicate % 4 == 0):
        return Comparison(Relation.EQUAL, bits)
    return Comparison(Relation.UNSIGNED if kind == "u" else Relation.SIGNED, bits)
