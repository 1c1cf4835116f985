"""Throughput blocks for instructions that jump."""

from collections.abc import Iterator

from opbench.targets.idioms import Address, Case, Code, Recipe, Scratch
from opbench.targets.model import Instruction
from opbench.targets.registers import Register
from opbench.targets.values import ONES, ZERO, word
from opbench.targets.x86_64 import registers as r
from opbench.targets.x86_64.build import make
from opbench.targets.x86_64.encoding import instantiate
from opbench.targets.x86_64.padding import nops, padded, size

# A branch predictor holds only so many taken branches for each line of code, so try them spread out.
_PADDINGS = (0, 2, 4)
_CALLS = 16
_RIP = r.REGISTERS["rip"]

_CF, _PF, _ZF, _SF, _OF = 0x1, 0x4, 0x40, 0x80, 0x800
# The flags under which each condition holds, and its opposite does not. With none set, it is the reverse.
_CONDITIONS = {
    ("o", "no"): _OF, ("b", "ae"): _CF, ("e", "ne"): _ZF, ("be", "a"): _ZF,
    ("s", "ns"): _SF, ("p", "np"): _PF, ("l", "ge"): _SF, ("le", "g"): _ZF,
}  # fmt: skip


def _paddings() -> Iterator[Code]:
    """Seven bytes each, and never run."""
    return ([*nops(7)] * count for count in _PADDINGS)


def _aimed(branch: Instruction, distance: int) -> Instruction:
    return instantiate(branch.form, {"op1": distance})


def _taken(instance: Instruction, scratch: Scratch) -> list[Recipe]:
    return [Recipe([_aimed(instance, size(padding)), *padding], 1) for padding in _paddings()]


def _not_taken(instance: Instruction, scratch: Scratch) -> list[Recipe]:
    return [Recipe([instance], 1), Recipe(padded([instance] * 6, most=3), 6)]


def _flag_contents(flags: int) -> dict[str, bytes]:
    return {register.name: word(flags >> register.offset) for register in (r.CARRY, r.OTHER_FLAGS)}


def conditional(condition: str) -> tuple[Case, ...]:
    pair, flags = next((pair, flags) for pair, flags in _CONDITIONS.items() if condition in pair)
    holds, fails = (flags, 0) if condition == pair[0] else (0, flags)
    return (
        Case("not taken", _flag_contents(fails), recipes=_not_taken),
        Case("taken", _flag_contents(holds), recipes=_taken),
    )


def on_zero(counter: str) -> tuple[Case, ...]:
    return (
        Case("not taken", {counter: word(1)}, recipes=_not_taken),
        Case("taken", {counter: ZERO}, recipes=_taken),
    )


def loop(counter: str, mnemonic: str) -> tuple[Case, ...]:
    flags = _flag_contents(_ZF if mnemonic == "loope" else 0)
    return (Case("not taken", {counter: word(1)}), Case("taken", {counter: ONES, **flags}, recipes=_taken))


def _point(instance: Instruction, skipped: Code, scratch: Scratch) -> Code:
    """Code that aims an indirect branch just past `skipped`, which must follow it."""
    register = instance.value("op1")
    store: Code = []
    if not isinstance(register, Register):
        register, base = scratch.temporary(r.GPR[64], "branch target"), instance.value("op1.base")
        assert isinstance(base, Register)
        store = [make("mov mem64, reg64", Address(base, 0), register)]
    return [make("lea reg64, mem", register, Address(_RIP, size([*store, *skipped]))), *store]


def _indirect_jumps(instance: Instruction, scratch: Scratch) -> list[Recipe]:
    blocks = ([instance, *padding] for padding in _paddings())
    return [Recipe([*_point(instance, block, scratch), *block], 1) for block in blocks]


def _calls(instance: Instruction, scratch: Scratch) -> list[Recipe]:
    """Calls to a function that only returns, which lies at the start of the block."""
    is_return = instance.form.mnemonic == "ret"
    call, function = (make("call rel32"), instance) if is_return else (instance, make("ret"))
    is_direct = call.form.name.endswith("rel32")
    recipes = []
    for padding in _paddings():
        over = make("jmp rel8", size([function, *padding]))
        code = [*([] if is_direct else _point(call, [over], scratch)), over]
        start = len(code)
        code += [function, *padding]
        for _ in range(_CALLS):
            code.append(_aimed(call, -size([*code[start:], call])) if is_direct else call)
        recipes.append(Recipe(code, _CALLS))
    return recipes


JUMP = (Case(recipes=_taken),)
INDIRECT_JUMP = (Case(recipes=_indirect_jumps),)
CALL = (Case(recipes=_calls, note="a call together with its return"),)
RETURN = (Case(immediates={"op1": 0}, recipes=_calls, note="a return together with its call"),)
