"""Throughput blocks for instructions that jump."""

import re

from opbench.targets.aarch64.blocks import signer
from opbench.targets.aarch64.build import INSTRUCTION_BYTES, LINK, NZCV, changed, make
from opbench.targets.idioms import Case, Code, Recipe, Scratch, Special
from opbench.targets.model import Form, Instruction
from opbench.targets.registers import Register
from opbench.targets.values import ONES, ZERO, word

# A predictor holds only so many taken branches for each line of code, so try them spread out.
_PADDINGS = [[make("nop")] * count for count in (0, 1, 3, 7)]
_CALLS = 16

_N, _Z, _C, _V = (1 << bit for bit in (31, 30, 29, 28))
# Flags under which the first condition holds and the second does not, then flags for the reverse.
_CONDITIONS = {
    ("eq", "ne"): (_Z, 0), ("hs", "lo"): (_C, 0), ("mi", "pl"): (_N, 0), ("vs", "vc"): (_V, 0),
    ("hi", "ls"): (_C, 0), ("ge", "lt"): (0, _N), ("gt", "le"): (0, _Z),
}  # fmt: skip


def _aimed(branch: Instruction, instructions: int) -> Instruction:
    """A distance counts from the branch itself."""
    target = [operand for operand in branch.form.operands if operand.immediate][-1]
    return changed(branch, {target.name: instructions * INSTRUCTION_BYTES})


def _taken(instance: Instruction, scratch: Scratch) -> list[Recipe]:
    return [Recipe([_aimed(instance, 1 + len(padding)), *padding], 1) for padding in _PADDINGS]


def _not_taken(instance: Instruction, scratch: Scratch) -> list[Recipe]:
    return [Recipe([instance], 1)]


def _either_way(operand: str, not_taken: bytes, taken: bytes) -> Special:
    return Special(
        cases=(
            Case("not taken", {operand: not_taken}, recipes=_not_taken),
            Case("taken", {operand: taken}, recipes=_taken),
        )
    )


def on_flags(form: Form) -> Special:
    condition = form.mnemonic.partition(".")[2]
    for (first, second), (holds, fails) in _CONDITIONS.items():
        if condition in (first, second):
            flags = (fails, holds) if condition == first else (holds, fails)
            return _either_way(f"flags.{NZCV.name}", *(word(value, NZCV.bits) for value in flags))
    return Special(cases=(Case("taken", recipes=_taken),))  # `al` and `nv` both mean always.


def on_register(form: Form) -> Special:
    return _either_way("op1", *((ZERO, ONES) if form.mnemonic.endswith("nz") else (ONES, ZERO)))


def _point(branch: Instruction, skipped: int) -> Code:
    """Code that aims an indirect branch that many instructions past its own end."""
    register = branch.value("op1")
    assert isinstance(register, Register)
    key = re.fullmatch(r"bl?ra([ab])z?", branch.form.mnemonic)
    signing = [signer(f"i{key[1]}", *branch.reads()[: 1 if key[0].endswith("z") else 2])] if key else []
    return [make("adr reg64, imm", register, (1 + len(signing) + skipped) * INSTRUCTION_BYTES), *signing]


def _indirect_jumps(instance: Instruction, scratch: Scratch) -> list[Recipe]:
    return [Recipe([*_point(instance, 1 + len(padding)), instance, *padding], 1) for padding in _PADDINGS]


def _function(instance: Instruction) -> Code:
    mnemonic = instance.form.mnemonic
    return (
        [make(f"paci{mnemonic[-1]}sp"), instance]
        if mnemonic in ("retaa", "retab")
        else [make("ret reg64", LINK)]
    )


def _calls(instance: Instruction, scratch: Scratch) -> list[Recipe]:
    """Calls to a function that only returns, which lies at the start of the block."""
    call = make("bl imm", 0) if instance.form.mnemonic.startswith("ret") else instance
    is_direct = call.form.mnemonic == "bl"
    recipes = []
    for padding in _PADDINGS:
        function = [*_function(instance), *padding]
        code = [*([] if is_direct else _point(call, 1)), _aimed(make("b imm", 0), 1 + len(function))]
        start = len(code)
        code += function
        for _ in range(_CALLS):
            code += [_aimed(call, start - len(code)) if is_direct else call, *padding[:1]]
        recipes.append(Recipe(code, _CALLS))
    return recipes


JUMP = Special(cases=(Case(recipes=_taken),))
INDIRECT_JUMP = Special(cases=(Case(recipes=_indirect_jumps),))
CALL = Special(cases=(Case(recipes=_calls, note="a call together with its return"),))
RETURN = Special(cases=(Case(recipes=_calls, note="a return together with its call"),))
