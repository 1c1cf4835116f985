"""Picks an ordinary value for each immediate."""

from collections.abc import Sequence

from opbench.targets.llvm.maintain.operands import Draft
from opbench.targets.model import Role

_ORDINARY_WORDS = ("all", "ne", "pldl1keep", "dyn", "ish", "sy", "1.0", "1.00000000", "1.000000e+00")


def default_of(draft: Draft, values: Sequence[int], access_bits: int, next_instruction: int | None) -> int:
    """`next_instruction` is given for a branch's target, so that taking the branch changes nothing."""
    assert draft.slot
    if spellings := draft.slot.spellings[0]:
        return next(
            (values[spellings.index(word)] for word in _ORDINARY_WORDS if word in spellings), values[0]
        )
    if next_instruction is not None:
        wishes = [next_instruction]
    elif draft.role is Role.DISPLACEMENT:
        wishes = [access_bits // 8 or 16, 16, 8, -(access_bits // 8 or 16)]
    else:
        wishes = [1] if draft.name.endswith(".lane") else [3]
    above_one = (value for value in values if value > 1) if len(values) <= 1 << 13 else ()
    wishes += [next(iter(above_one), values[1] - values[0] if len(values) > 1 else 0), 1, values[-1]]
    return next(wish for wish in wishes if wish in values)
