"""Throughput blocks that show whether a core fuses a compare with the branch that follows it."""

from functools import partial

from opbench.targets.idioms import Case, Recipe, Scratch
from opbench.targets.model import Instruction
from opbench.targets.plain_forms import AFTER_COMPARE, APART_FROM_COMPARE, FUSION_FILLERS
from opbench.targets.values import word
from opbench.targets.x86_64.build import make
from opbench.targets.x86_64.registers import GPR


def _block(between: int, branch: Instruction, scratch: Scratch) -> list[Recipe]:
    """For `jne`, which a compare of a register with itself never lets jump."""
    one = scratch.constant(GPR[64], word(1))
    # Not NOPs, which some cores fuse too.
    fillers = [make("mov reg64, reg64", scratch.temporary(GPR[64], "filler"), one)] * FUSION_FILLERS
    return [Recipe([make("cmp reg64, reg64", one, one), *fillers[:between], branch, *fillers[between:]], 1)]


CASES = (
    Case(AFTER_COMPARE, recipes=partial(_block, 0)),
    Case(APART_FROM_COMPARE, recipes=partial(_block, 1)),
)
