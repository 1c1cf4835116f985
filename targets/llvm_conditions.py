"""The opcodes in which LLVM makes the condition an operand, where our forms have it in the mnemonic."""

import re
from collections.abc import Sequence

# In the order of their encodings.
_X86 = ("o", "no", "b", "ae", "e", "ne", "be", "a", "s", "ns", "p", "np", "l", "ge", "le", "g")
_X86_XADD = ("o", "no", "b", "nb", "z", "nz", "be", "nbe", "s", "ns", "p", "np", "l", "nl", "le", "nle")
_ARM = ("eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le", "al", "nv")

# The opcodes, which of their immediates is the condition, the mnemonic, and the conditions' names.
_FAMILIES = (
    (r"CMOV\d+r[rm]", -1, "cmov{}", _X86),
    (r"SETCC[rm]", -1, "set{}", _X86),
    (r"JCC_\d", -1, "j{}", _X86),
    (r"CMPCCXADDmr\d+", -1, "cmp{}xadd", _X86_XADD),
    (r"Bcc", 0, "b.{}", _ARM),
    (r"BCcc", 0, "bc.{}", _ARM),
)


def mnemonic_of(opcode: str, immediates: Sequence[int]) -> str | None:
    """None if the opcode has no such operand, or it holds no condition."""
    for opcodes, position, mnemonic, conditions in _FAMILIES:
        if re.fullmatch(opcodes, opcode) and immediates and immediates[position] < len(conditions):
            return mnemonic.format(conditions[immediates[position]])
    return None
