"""The plainest forms of each kind. Their throughputs show what a core can do, if its ports do not."""

from collections.abc import Mapping
from enum import StrEnum


class Work(StrEnum):
    ISSUE = "instructions"
    INTEGER = "integer instructions"
    VECTOR = "vector instructions"
    LOAD = "loads"
    VECTOR_LOAD = "vector loads"
    STORE = "stores"
    VECTOR_STORE = "vector stores"


_X86_SIMPLE = ("add", "and", "cmp", "or", "sub", "xor")
_X86_MOVES = ("movups", "movaps", "movdqu", "movdqa", "vmovups", "vmovaps", "vmovdqu", "vmovdqa")

# There are several of each, since a run or an imported table may lack some.
PLAIN_FORMS: Mapping[str, Mapping[Work, tuple[str, ...]]] = {
    "x86-64": {
        # Not `nop`, which some cores fuse in pairs.
        Work.ISSUE: ("mov reg64, reg64", "mov reg32, reg32", "movaps xmm, xmm", "vmovaps xmm, xmm"),
        Work.INTEGER: tuple(f"{x} reg64, reg64" for x in _X86_SIMPLE),
        Work.VECTOR: tuple(f"{x} xmm, xmm" for x in ("pand", "por", "pxor", "andps", "orps", "paddd")),
        Work.LOAD: tuple(f"{x} reg64, mem64" for x in ("mov", *_X86_SIMPLE)),
        Work.VECTOR_LOAD: tuple(f"{x} xmm, mem128" for x in _X86_MOVES),
        Work.STORE: ("mov mem64, reg64", "mov mem32, reg32", "push reg64"),
        Work.VECTOR_STORE: tuple(f"{x} mem128, xmm" for x in _X86_MOVES),
    },
    "aarch64": {
        Work.ISSUE: ("nop", "mov reg64, reg64"),
        Work.INTEGER: ("add reg64, reg64, reg64", "add reg64, reg64, imm"),
        Work.VECTOR: ("add v.4s, v.4s, v.4s", "and v.16b, v.16b, v.16b"),
        Work.LOAD: ("ldr reg64, [reg64, imm]",),
        Work.VECTOR_LOAD: ("ldr d, [reg64, imm]", "ldr q, [reg64, imm]"),
        Work.STORE: ("str reg64, [reg64, imm]",),
        Work.VECTOR_STORE: ("str d, [reg64, imm]", "str q, [reg64, imm]"),
    },
}

# The same instructions are timed with a compare just before the branch, and with it earlier.
AFTER_COMPARE, APART_FROM_COMPARE = "not taken, after a compare", "not taken, apart from its compare"
FUSION_FORMS: Mapping[str, tuple[str, ...]] = {"x86-64": ("jne rel8",), "aarch64": ("b.ne imm",)}
"""The branches that have those two variants."""
COMPARES = "cmp", "test", "tst"
"""What those figures stand for, as the first of a pair."""
FUSION_FILLERS = 5
"""So many moves go with the pair, so that the issue width is the limit, and not the ports for branches."""
