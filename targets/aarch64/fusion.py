"""Throughput blocks that show whether a core fuses a compare with the branch that follows it."""

from functools import partial

from opbench.targets.aarch64.build import INSTRUCTION_BYTES, X, changed, make
from opbench.targets.idioms import Case, Recipe, Scratch
from opbench.targets.model import Instruction
from opbench.targets.plain_forms import AFTER_COMPARE, APART_FROM_COMPARE, FUSION_FILLERS
from opbench.targets.values import word


def _block(between: int, branch: Instruction, scratch: Scratch) -> list[Recipe]:
    """For `b.ne`. The fillers are no NOPs, which some cores fuse too."""
    one = scratch.constant(X, word(1))
    fillers = [make("mov reg64, reg64", scratch.temporary(X, "filler"), one)] * FUSION_FILLERS
    onward = changed(branch, {"op1": INSTRUCTION_BYTES})
    return [Recipe([make("cmp reg64, reg64", one, one), *fillers[:between], onward, *fillers[between:]], 1)]


CASES = (
    Case(AFTER_COMPARE, recipes=partial(_block, 0)),
    Case(APART_FROM_COMPARE, recipes=partial(_block, 1)),
)
