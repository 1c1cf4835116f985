"""Which of a probe's cases an x86-64 form belongs to, and which forms gather a total."""

import re

from opbench.targets.model import Form

# No core fuses a compare that has both memory and an immediate, or an update of memory.
_BEFORE_A_BRANCH = re.compile(r"(cmp|test) (?!mem\d+, imm).*|(add|sub|and|or|xor|inc|dec) reg.*")
_OPPOSITES = {
    "jno": "jo",
    "jae": "jb",
    "jne": "je",
    "ja": "jbe",
    "jns": "js",
    "jnp": "jp",
    "jge": "jl",
    "jg": "jle",
}
_MOVE = re.compile(r"mov reg(32|64), reg\1")
_AFTER_A_MOVE = re.compile(r"\w+ reg(32|64)(, (reg\1|imm\d+|1))?")
_UNITS = {
    "float add": r"v?(add|sub|addsub|min|max)[ps][sdh]",
    "float multiply": r"v?mul[ps][sdh]|vfn?m(add|sub)+\d{3}[ps][sdh]",
    "integer multiply": r"v?p(mul|madd|dp)\w+",
    "shuffle": r"v?(p?unpck|p?shuf|pack|perm|palignr)\w*",
    "integer add": r"v?p(add|sub|min|max|avg|abs)\w+",
}
_OPERATIONS = {
    "add": r"add|inc|dec|lea|v?add[ps][sdh]|v?padd[bwdq]",
    "multiply": r"imul|v?mul[ps][sdh]|v?pmull[wdq]",
    "and": r"v?p?and(p[sd]|[dq])?",
    "or": r"v?p?or(p[sd]|[dq])?",
    "xor": r"v?p?xor(p[sd]|[dq])?",
    "least": r"v?p?min[psu][sdbwqh]",
    "most": r"v?p?max[psu][sdbwqh]",
}
_ADDENDS = {"231": "op1", "213": "op3", "132": "op2"}


def pair(first: Form, second: Form) -> tuple[str, str] | None:
    jump = _OPPOSITES.get(second.mnemonic, second.mnemonic)
    if jump in _OPPOSITES.values():
        return (first.mnemonic, jump) if _BEFORE_A_BRANCH.fullmatch(first.name) else None
    is_move = _MOVE.fullmatch(first.name) and _AFTER_A_MOVE.fullmatch(second.name)
    return ("mov", second.mnemonic) if is_move else None


def vector_unit(form: Form) -> str | None:
    return next((unit for unit, pattern in _UNITS.items() if re.fullmatch(pattern, form.mnemonic)), None)


def accumulation(form: Form) -> tuple[str, ...]:
    mnemonic = form.mnemonic
    if fused := re.fullmatch(r"vfn?madd(\d{3})[ps][sdh]", mnemonic):
        return "add", _ADDENDS[fused[1]]
    if re.fullmatch(r"sub|v?sub[ps][sdh]|v?psub[bwdq]|vpdp\w+d|vpmadd52\w+", mnemonic):
        return "add", "op2" if "sub" in mnemonic and mnemonic[0] == "v" else "op1"
    operation = next((x for x, pattern in _OPERATIONS.items() if re.fullmatch(pattern, mnemonic)), None)
    return (operation, "op1", "op2", "op3", *["op2.base"] * (mnemonic == "lea")) if operation else ()
