"""Pads code that Intel's µop cache would not take, and that its decoders run at a fraction of the speed."""

from opbench.targets.idioms import Address, Code, Recipe, Scratch
from opbench.targets.model import Instruction
from opbench.targets.x86_64.build import make
from opbench.targets.x86_64.encoding import encode
from opbench.targets.x86_64.registers import REGISTERS

_WINDOW_BYTES = 16
_MOST_IN_A_WINDOW = 6
_LONGEST_NOP = 8
_FAR_WORDS = range(0x100, 0x280, 8)
"""Displacements that take four bytes."""


def size(code: Code) -> int:
    return sum(len(encode(instruction)) for instruction in code)


def padded(code: Code, most: int = _MOST_IN_A_WINDOW) -> Code:
    """Up to `most` instructions in each window, with none across or at its end, and NOPs for the rest."""
    windows: list[list[Instruction]] = [[]]
    for instruction in code:
        if len(windows[-1]) == most or size([*windows[-1], instruction]) >= _WINDOW_BYTES:
            windows.append([])
        windows[-1].append(instruction)
    return [x for window in windows for x in (*window, *nops(_WINDOW_BYTES - size(window)))]


def thinned(code: Code, every: int) -> Code:
    """With the longest NOP after every so many instructions."""
    groups = (code[start : start + every] for start in range(0, len(code), every))
    return [x for group in groups for x in (*group, *nops(_LONGEST_NOP))]


def long_updates(every: int, instance: Instruction, _: Scratch) -> list[Recipe]:
    """Updates of memory with few enough µops to the byte. Golden Cove decodes denser ones one a cycle."""
    form, values = instance
    at = form.positions["op1.disp"]
    code = [Instruction(form, (*values[:at], distance, *values[at + 1 :])) for distance in _FAR_WORDS]
    return [Recipe(thinned(code, every), len(code))]


def nops(length: int) -> Code:
    """That many bytes of them."""
    rax = REGISTERS["rax"]
    addresses = {3: Address(rax, 0), 4: Address(rax, 1), 5: Address(rax, 1, rax)}
    addresses |= {7: Address(rax, 0x100), _LONGEST_NOP: Address(rax, 0x100, rax)}
    code = []
    while length:
        taken = max(
            (bytes_ for bytes_ in addresses if length - bytes_ in (0, 1) or length - bytes_ > 2), default=1
        )
        code.append(make("nop mem32", addresses[taken]) if taken > 1 else make("nop"))
        length -= taken
    return code
